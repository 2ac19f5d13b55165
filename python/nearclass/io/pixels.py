"""Arrays and scientific images, of any depth and range, as 8-bit pixels."""

import io
import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearclass._checks import as_real_array
from nearclass.core.extras import require
from nearclass.io.guards import MAX_PIXELS

Pixels = NDArray[np.uint8]

TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
JPEG2000_SIZES = b"\xff\x4f\xff\x51"
PNG_START = b"\x89PNG"
ORIENTATION = 0x0112  # its tag in EXIF and TIFF
_DEEP_COLOUR = (b"\x10\x02", b"\x10\x04", b"\x10\x06")  # a PNG's bit depth and colour type
_NO_DATA = -9999, 1e30  # and beyond
_TAILS = 0.5, 99.5  # the percentiles that a stretch maps to black and white


class UnusableImageError(ValueError):
    """An image is unreadable, too large, or has nothing to describe."""


class Decoded(NamedTuple):
    """An image whose (h, w, bands) `values` still have their own depth."""

    values: Any
    alpha: Pixels | None = None
    profile: bytes | None = None
    orientation: int | None = None
    is_zero_white: bool = False

    def as_pixels(self) -> Pixels:
        pixels = self.values if self.values.dtype == np.uint8 else to_8_bits(self.values)
        pixels = 255 - pixels if self.is_zero_white else pixels
        pixels = pixels if self.alpha is None else np.dstack([pixels, self.alpha])
        return pixels[:, :, 0] if pixels.shape[2] == 1 else pixels


def check_dimensions(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnusableImageError(f"{width} x {height} is past the limit of {MAX_PIXELS:,} pixels")


def of_array(array: Any) -> Decoded:
    values = as_real_array(array, "an image")
    if values.ndim == 3 and values.shape[2] not in (1, 3, 4) and values.shape[0] in (1, 3, 4):
        values = np.moveaxis(values, 0, 2)
    if values.size == 0 or values.ndim < 2 or values.shape[2:] not in ((), (1,), (3,), (4,)):
        raise ValueError(
            "an image must be (h, w), or have 1, 3 or 4 channels first or last, "
            f"not the shape {values.shape}"
        )
    if not np.isfinite(values).all():
        raise UnusableImageError("the pixels hold NaN or infinity")
    return Decoded(*_split_alpha(np.atleast_3d(values), has_alpha=values.shape[2:] == (4,)))


def beyond_pillow(content: bytes) -> Decoded | None:
    """Decode what Pillow refuses, or cuts to its top 8 bits. Return None for any other image."""
    if content.startswith(PNG_START) and content[24:26] in _DEEP_COLOUR:
        from PIL.PngImagePlugin import PngImageFile

        header = PngImageFile(io.BytesIO(content))
        check_dimensions(*header.size)
        values = require("imagecodecs", "images").png_decode(content)
        bands = _split_alpha(values, has_alpha=values.shape[2] % 2 == 0)
        return Decoded(*bands, header.info.get("icc_profile"), header.getexif().get(ORIENTATION))
    if is_jpeg2000(content):
        sizes = content[content.find(JPEG2000_SIZES) :][:43]
        if sizes[41:] != b"\x03\x0f":  # three bands of 16 bits
            return None
        check_dimensions(*struct.unpack_from(">II", sizes, 8))
        return Decoded(require("imagecodecs", "images").jpeg2k_decode(content))
    if not content.startswith(TIFF_STARTS):
        return None
    with open_tiff(io.BytesIO(content)) as file:
        page = file.pages[0]
        # tifffile saves an (h, w, bands) array as h narrow pages.
        if file.is_shaped and 2 * page.imagewidth <= min(len(file.pages), page.imagelength):
            raise _too_many_bands(page.imagewidth, page.dtype)
        is_plain = page.bitspersample in (1, 2, 4, 8) and page.sampleformat == 1
        has_bands = page.samplesperpixel > (1 if page.photometric < 2 else 4)
        is_colour_model = page.photometric > 2  # a palette, CMYK or Lab
        is_rgb_or_palette = page.photometric <= 3 or page.compression == 7  # JPEG decodes to RGB
        is_map = "GDAL_NODATA" in page.tags and page.bitspersample == 8 and is_rgb_or_palette
        is_for_pillow = is_colour_model or (is_plain and not has_bands)
        return None if is_for_pillow and not is_map else _from_tiff(page)


def is_jpeg2000(content: bytes) -> bool:
    return content[4:8] == b"jP  " or content.startswith(JPEG2000_SIZES)


def open_tiff(file: Any) -> Any:
    return require("tifffile", "images").TiffFile(file, offset=0)


def holds_data(values: Any) -> Any:
    return (values > _NO_DATA[0]) & (values < np.float32(_NO_DATA[1]))


def tails(data: Any) -> tuple[float, float]:
    low, high = np.percentile(data, _TAILS)
    return (low, high) if high > low else (data.min(), data.max())


def usual_white(data: Any) -> int:
    """Return 65,535 for 16 bits, and else the first of 1, 255 and 65,535 that fits, or 0."""
    whites = (65535,) if data.dtype.kind == "u" and data.itemsize == 2 else (1, 255, 65535)
    return next((white for white in whites if 0 <= data.min() <= float(data.max()) <= white), 0)


def has_8_bits(data: Any, white: int) -> bool:
    levels = data * np.float32(255 / white if white else 0)
    return bool(levels.max() > 0.5 and np.allclose(levels, np.rint(levels), rtol=2e-3, atol=1e-3))


def to_8_bits(given: Any, scale: tuple[float, float] | None = None) -> Pixels:
    """Map `scale` to black and white. Without one, a dark or flat picture is stretched."""
    values = given.astype(np.promote_types(given.dtype, np.float32))
    known = holds_data(values)
    if not (data := values[known]).size:
        raise UnusableImageError("no pixel holds data")
    low, high = scale or tails(data)
    if not scale and (white := usual_white(given[known])):
        is_visible = high > white / 4 and high - low > white / 16
        if is_visible or high == low or has_8_bits(data, white):
            low, high = 0, white
    scaled = (np.where(known, values, low) - low) * (255 / ((high - low) or 1))
    return np.rint(scaled.clip(0, 255)).astype(np.uint8)


def _split_alpha(values: Any, has_alpha: bool) -> tuple[Any, Pixels | None]:
    """A last band of more than 8 bits that is nowhere opaque is a measurement, such as infrared."""
    opaque = 255 if values.dtype == np.uint8 else float(values[:, :, -1].max())
    if has_alpha and opaque in (1, 255, 65535):
        return values[:, :, :-1], np.rint(values[:, :, -1] * (255 / opaque)).astype(np.uint8)
    return values[:, :, :-1] if has_alpha else values, None


def _too_many_bands(n_bands: int, dtype: Any) -> UnusableImageError:
    return UnusableImageError(
        f"a TIFF of {n_bands} bands of {dtype}, with no one picture: "
        "save one band, or three as red, green and blue"
    )


def _from_tiff(page: Any) -> Decoded:
    n_bands = page.samplesperpixel
    check_dimensions(page.imagewidth, page.imagelength)
    has_alpha = n_bands in (2, 4) and set(page.extrasamples[-1:]) & {1, 2}
    is_flat = page.imagedepth <= 1 and page.dtype.kind != "c"
    if n_bands > 4 or (n_bands == 2 and not has_alpha) or not is_flat:
        raise _too_many_bands(n_bands, page.dtype)
    values = page.asarray()
    values = np.atleast_3d(np.moveaxis(values, 0, 2) if page.axes[0] == "S" else values)
    values, alpha = _split_alpha(values if has_alpha else values[:, :, :3], bool(has_alpha))
    is_zero_white = page.photometric == 0 and not has_alpha
    missing = values == page.nodata if "GDAL_NODATA" in page.tags else None
    if page.photometric == 3:  # a palette
        values = (page.colormap.T[values[:, :, 0]] >> 8).astype(np.uint8)
    if missing is not None and values.dtype == np.uint8:  # where one band alone is a colour
        values[missing.all(axis=2)] = 255 * is_zero_white
    elif missing is not None:
        values = np.where(missing, np.nan, values)
    profile, orientation = page.tags.valueof(34675), page.tags.valueof(ORIENTATION)
    return Decoded(values, alpha, profile, orientation, is_zero_white)
