"""Images, read as a viewer shows them."""

import io
import os
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nearclass.core.extras import MissingExtraError, require
from nearclass.io import pixels
from nearclass.io.guards import MAX_IMAGE_BYTES, MAX_PIXELS
from nearclass.io.pixels import ORIENTATION, Decoded, UnusableImageError, check_dimensions

if TYPE_CHECKING:
    from PIL.Image import Image

_FORMATS = ("JPEG", "PNG", "TIFF", "WEBP", "BMP", "GIF", "PPM", "AVIF", "JPEG2000")
_JPEG_MARKER = re.compile(rb"\xff[^\x00\xff\xd0-\xd7]|\Z")  # the others occur inside a scan
_RAW_SIGNATURE = re.compile(
    rb"FUJIFILM|IIR[OS]|MMOR|IIU\0|FOVb|\0MRM|.{4}ftypcrx|.{6}HEAPCCDR|(II|MM).{6}(CR\x02|IIII)",
    re.DOTALL,
)
_LEAST_PREVIEW = 640  # pixels on the long side; anything smaller is a thumbnail
_pillow_limit_lock = threading.Lock()


def read_image(source: Any, *, min_side: int | None = None) -> "Image":
    """Return an upright 8-bit RGB image, with white behind whatever is transparent.

    Args:
        source: A path, a file's bytes, an open file, a Pillow image, or an array or tensor with
            the channels first or last.
        min_side: Lets a large JPEG be decoded at a fraction of its size, but no smaller than this.

    Raises:
        UnusableImageError: If it is damaged, too large or in another format.
    """
    if not isinstance(picture := decode(source, min_side), Decoded):
        return picture
    with _naming_damage():
        image = require("PIL.Image", "images").fromarray(picture.as_pixels())
        image.info["icc_profile"] = picture.profile
        return _as_shown(image, picture.orientation)


def decode(source: Any, min_side: int | None = None) -> "Decoded | Image":
    """Return an image as it is shown, or its values if they may need scaling to 8 bits."""
    pillow, source = require("PIL.Image", "images"), content_of(source)
    if not isinstance(source, (bytes, pillow.Image)):
        return source if isinstance(source, Decoded) else pixels.of_array(source)
    with _naming_damage():
        if not isinstance(source, bytes):
            image, orientation = source.copy(), source.getexif().get(ORIENTATION)
        elif _is_raw(source):
            found, orientation = _raw_picture(source)
            image = _load(found, min_side) if isinstance(found, bytes) else pillow.fromarray(found)
        elif deep := pixels.beyond_pillow(source):
            return deep
        else:
            image, orientation = _load(source, min_side), None
            with suppress(Exception):  # viewers show an image whose EXIF block is damaged
                orientation = image.getexif().get(ORIENTATION)
        if not image.mode.startswith(("I", "F")):
            return _as_shown(image, orientation)
        values, key = np.asarray(image), image.info.get("transparency")
        alpha = None if key is None else np.where(values == key, 0, 255).astype(np.uint8)
        return Decoded(values[:, :, None], alpha, image.info.get("icc_profile"), orientation)


def content_of(source: Any) -> Any:
    """Return the bytes of a path or an open file, and anything else as it is."""
    if isinstance(source, (str, os.PathLike)):
        return read_file(source)
    if hasattr(source, "read"):
        if source.seekable():  # a model reads the same file when it fits and when it predicts
            source.seek(0)
        return source.read()
    return bytes(source) if isinstance(source, (bytearray, memoryview)) else source


def read_file(path: str | os.PathLike[str]) -> bytes:
    try:
        if (size := Path(path).stat().st_size) > MAX_IMAGE_BYTES:
            raise UnusableImageError(f"{size:,} bytes is past the limit of {MAX_IMAGE_BYTES:,}")
        if not Path(path).is_file():
            raise UnusableImageError("not a regular file")
        return Path(path).read_bytes()
    except OSError as error:
        raise UnusableImageError(f"unreadable file: {error.strerror}") from None


@contextmanager
def _naming_damage() -> Iterator[None]:
    try:
        yield
    except (UnusableImageError, MemoryError, MissingExtraError):
        raise
    except Exception as error:  # the decoders raise many kinds
        raise UnusableImageError(f"damaged image: {error}") from None


def _load(content: bytes, min_side: int | None, may_lack_end: bool = True) -> "Image":
    if content.startswith(b"\xff\xd8") and content.endswith(bytes(64)):
        content = content.rstrip(b"\0") + b"\0"  # an unfinished download, whose zeros would decode
    image = _open(content)
    check_dimensions(*image.size)
    if min_side:
        image.draft(None, (min_side, min_side))
    try:
        with _allowing(image.width * image.height):
            image.load()
    except OSError:
        is_open = may_lack_end and image.format in ("JPEG", "MPO")
        endings = _jpeg_endings(content, len(image.getbands())) if is_open else ()
        both = [_load(ended, min_side, may_lack_end=False) for ended in endings]
        if not both or both[0].tobytes() != both[1].tobytes():
            raise
        return both[0]
    return image


def _open(content: bytes) -> "Image":
    """Read the header alone. `Image.open` would refuse a 200-megapixel photo."""
    from PIL import Image

    if not content:
        raise UnusableImageError("empty file")
    Image.init()
    if content[4:8] == b"ftyp" and b"avi" not in content[8:32]:
        return require("pillow_heif", "images").HeifImageFile(io.BytesIO(content))
    for name in filter(Image.OPEN.__contains__, _FORMATS):
        opener, recognises = Image.OPEN[name]
        if recognises and recognises(content[:16]) is True:
            return opener(io.BytesIO(content), "")
    raise UnusableImageError("not a JPEG, PNG, TIFF, WebP, HEIC, AVIF, BMP or GIF image")


@contextmanager
def _allowing(n_pixels: int) -> Iterator[None]:
    """Lift Pillow's own, lower limit for as long as one image past it takes to decode."""
    from PIL import Image

    with _pillow_limit_lock:
        limit = Image.MAX_IMAGE_PIXELS
        if limit is not None and n_pixels > limit:
            Image.MAX_IMAGE_PIXELS = MAX_PIXELS
            try:
                yield
            finally:
                Image.MAX_IMAGE_PIXELS = limit
            return
    yield


def _as_shown(image: "Image", orientation: Any) -> "Image":
    from PIL import Image, ImageCms

    profile = image.info.get("icc_profile")
    alpha = image.convert("RGBA").getchannel("A") if image.has_transparency_data else None
    image.info.pop("transparency", None)
    own_mode = {"1": "L", "L": "L", "LA": "L", "CMYK": "CMYK", "LAB": "LAB"}.get(image.mode, "RGB")
    image = image if image.mode == own_mode else image.convert(own_mode)
    if profile:
        with suppress(Exception):  # viewers ignore a damaged or unsuitable colour profile
            own, standard = io.BytesIO(profile), ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, own, standard, outputMode="RGB") or image
    image = image if image.mode == "RGB" else image.convert("RGB")
    if alpha:
        image = Image.composite(image, Image.new("RGB", image.size, "white"), alpha)
    # ImageOps.exif_transpose also rewrites the other tags, and fails if one is malformed.
    turn = Image.Transpose
    turns = {2: turn.FLIP_LEFT_RIGHT, 3: turn.ROTATE_180, 4: turn.FLIP_TOP_BOTTOM}
    turns |= {5: turn.TRANSPOSE, 6: turn.ROTATE_270, 7: turn.TRANSVERSE, 8: turn.ROTATE_90}
    image = image.transpose(turns[orientation]) if orientation in turns else image.copy()
    image.info = {}  # or reading the result again would turn and convert it again
    return image


def _jpeg_endings(content: bytes, n_components: int) -> Iterator[bytes]:
    """Yield a JPEG that lacks its end marker, with each of two fillers and that marker.

    If the two decode alike, no pixel came from a filler. Nothing is yielded if a scan is missing.
    """
    content = content.rstrip(b"\xff")  # half a marker, or erased flash memory
    end, n_left = 2, 64 * n_components  # coefficients that have yet to get their last bit
    while (marker := _JPEG_MARKER.search(content, end)) and marker[0] and n_left > 0:
        end = marker.end() + int.from_bytes(content[marker.end() : marker.end() + 2], "big")
        if marker[0] == b"\xff\xda" and end <= len(content) and content[end - 1] & 15 == 0:
            n_left -= content[marker.end() + 2] * (content[end - 2] - content[end - 3] + 1)
    if marker and n_left <= 0:
        for filler in (b"\x55" * 64, b"\xa6" * 64):
            # Restart markers let the filler in wherever the scan was cut.
            restarts = b"".join(filler + bytes([0xFF, 0xD0 + n]) for n in range(8))
            yield content[: marker.start()] + restarts + filler + b"\xff\xd9"


def _is_raw(content: bytes) -> bool:
    """Most camera RAW files are TIFFs whose first page is a thumbnail, or nothing."""
    is_signed = bool(_RAW_SIGNATURE.match(content))
    if is_signed or not content.startswith(pixels.TIFF_STARTS):
        return is_signed
    with pixels.open_tiff(io.BytesIO(content)) as file:
        page = file.pages[0]
        is_stub = (page.is_reduced or not page.size) and (page.subifds or "Make" in page.tags)
        return bool(is_stub) or "DNGVersion" in page.tags or page.photometric == 32803  # a mosaic


def _raw_picture(content: bytes) -> tuple[Any, int | None]:
    """Return the camera's large JPEG preview or else the sensor's data, and the orientation."""
    rawpy, pillow = require("rawpy", "images"), require("PIL.Image", "images")
    try:
        with rawpy.imread(io.BytesIO(content)) as raw:
            check_dimensions(raw.sizes.raw_width, raw.sizes.raw_height)
            with suppress(rawpy.LibRawError, OSError):  # it has no preview, or a damaged one
                data = raw.extract_thumb().data
                size = pillow.open(io.BytesIO(data)).size if isinstance(data, bytes) else data.shape
                if max(size) >= _LEAST_PREVIEW:
                    return data, {3: 3, 5: 8, 6: 6}.get(raw.sizes.flip)
            return raw.postprocess(half_size=True, use_camera_wb=True), None
    except rawpy.LibRawError:
        raise UnusableImageError("camera RAW that LibRaw cannot read: export it as JPEG") from None
