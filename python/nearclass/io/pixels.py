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

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_JPEG2000_SIZES = b"\xff\x4f\xff\x51"
_PNG_START = b"\x89PNG"
_DEEP_COLOUR = (b"\x10\x02", b"\x10\x04", b"\x10\x06")  # a PNG's bit depth and colour type
_NO_DATA = -9999, 1e30  # and beyond
_TAILS = 0.5, 99.5  # the percentiles that a stretch maps to black and white


class UnusableImageError(ValueError):
    """An image is unreadable, too large, or has nothing to describe."""


class Decoded(NamedTuple):
    values: Pixels
    profile: bytes | None = None
    orientation: int | None = None


def check_dimensions(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnusableImageError(f"{width} x {height} is past the limit of {MAX_PIXELS:,} pixels")


def of_array(array: Any) -> Pixels:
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
    return _with_alpha(np.atleast_3d(values), has_alpha=values.shape[2:] == (4,))


def beyond_pillow(content: bytes) -> Decoded | None:
    """Decode what Pillow refuses, or cuts to its top 8 bits. Return None for any other image."""
    if content.startswith(_PNG_START) and content[24:26] in _DEEP_COLOUR:
        from PIL.PngImagePlugin import PngImageFile

        header = PngImageFile(io.BytesIO(content))
        check_dimensions(*header.size)
        values = require("imagecodecs", "images").png_decode(content)
        pixels = _with_alpha(values, has_alpha=values.shape[2] % 2 == 0)
        return Decoded(pixels, header.info.get("icc_profile"), header.getexif().get(0x0112))
    if content[4:8] == b"jP  " or content.startswith(_JPEG2000_SIZES):
        sizes = content[content.find(_JPEG2000_SIZES) :][:43]
        if sizes[41:] != b"\x03\x0f":  # three bands of 16 bits
            return None
        check_dimensions(*struct.unpack_from(">II", sizes, 8))
        return Decoded(of_measurements(require("imagecodecs", "images").jpeg2k_decode(content)))
    if not content.startswith(_TIFF_STARTS):
        return None
    with require("tifffile", "images").TiffFile(io.BytesIO(content)) as file:
        page = file.pages[0]
        # tifffile saves an (h, w, bands) array as h narrow pages.
        if file.is_shaped and 2 * page.imagewidth <= min(len(file.pages), page.imagelength):
            raise _too_many_bands(page.imagewidth, page.dtype)
        is_plain = page.bitspersample in (1, 2, 4, 8) and page.sampleformat == 1
        has_bands = page.samplesperpixel > (1 if page.photometric < 2 else 4)
        is_colour_model = page.photometric > 2  # a palette, CMYK or Lab
        return None if is_colour_model or (is_plain and not has_bands) else _from_tiff(page)


def of_measurements(values: Any, clear: Any = False) -> Pixels:
    """Scale to 8 bits. Pixels without data become black, and those that are `clear` white.

    White is 65,535 for 16 bits, and else the first of 1, 255 and 65,535 that fits. A picture that
    would then be dark or flat is stretched between its percentiles, unless it only has 8 bits.
    """
    if values.dtype == np.uint8:
        return values
    whites = (65535,) if values.dtype.kind == "u" and values.itemsize == 2 else (1, 255, 65535)
    values = values.astype(np.promote_types(values.dtype, np.float32))
    known = (values > _NO_DATA[0]) & (values < _NO_DATA[1])
    if not (data := values[known]).size:
        raise UnusableImageError("no pixel holds data")
    white = next((white for white in whites if data.max() <= white), 0) * (data.min() >= 0)
    low, high = np.percentile(data, _TAILS)
    low, high = (low, high) if high > low else (data.min(), data.max())
    is_visible = high > white / 4 and high - low > white / 16
    if white and (is_visible or high == low or _has_8_bits(data * (255 / white))):
        low, high = 0, white
    scaled = (np.where(known, values, low) - low) * (255 / ((high - low) or 1))
    return np.where(clear, 255, np.rint(scaled.clip(0, 255))).astype(np.uint8)


def _has_8_bits(levels: Any) -> bool:
    return bool(levels.max() > 0.5 and np.allclose(levels, np.rint(levels), rtol=2e-3, atol=1e-3))


def _with_alpha(values: Any, has_alpha: bool) -> Pixels:
    """A last band of more than 8 bits that is nowhere opaque is a measurement, such as infrared."""
    colours = of_measurements(values[:, :, :-1] if has_alpha else values)
    opaque = 255 if values.dtype == np.uint8 else float(values[:, :, -1].max())
    if has_alpha and opaque in (1, 255, 65535):
        return np.dstack([colours, np.rint(values[:, :, -1] * (255 / opaque)).astype(np.uint8)])
    return colours[:, :, 0] if colours.shape[2] == 1 else colours


def _too_many_bands(n_bands: int, dtype: Any) -> UnusableImageError:
    return UnusableImageError(
        f"a TIFF of {n_bands} bands of {dtype}, with no one picture: "
        "save one band, or three as red, green and blue"
    )


def _from_tiff(page: Any) -> Decoded:
    n_bands = page.samplesperpixel
    check_dimensions(page.imagewidth, page.imagelength)
    has_alpha = n_bands in (2, 4) and set(page.extrasamples[-1:]) & {1, 2}
    if (
        n_bands > 4
        or (n_bands == 2 and not has_alpha)
        or page.imagedepth > 1
        or page.dtype.kind == "c"
    ):
        raise _too_many_bands(n_bands, page.dtype)
    values = page.asarray()
    values = np.atleast_3d(np.moveaxis(values, 0, 2) if page.axes[0] == "S" else values)
    if "GDAL_NODATA" in page.tags and values.dtype != np.uint8:
        values = np.where(values == page.nodata, np.nan, values)
    pixels = _with_alpha(values if has_alpha else values[:, :, :3], bool(has_alpha))
    if page.photometric == 0 and not has_alpha:  # zero is white
        pixels = 255 - pixels
    return Decoded(pixels, page.tags.valueof(34675), page.tags.valueof(0x0112))
