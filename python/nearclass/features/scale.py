"""The values that stand for black and white in a collection's images of more than 8 bits."""

import io
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, TypeGuard

import numpy as np
from scipy.ndimage import minimum_filter

from nearclass.io import pixels
from nearclass.io.images import UnusableImageError, decode
from nearclass.io.pixels import Decoded

Scale = tuple[float, float]  # the values of black and of white

_MOST_IMAGES = 1000  # that are decoded to find a scale


def check_scale(scale: Any) -> str | Scale:
    if isinstance(scale, str) and scale in ("auto", "each"):
        return scale
    with suppress(TypeError, ValueError):
        black, white = map(float, scale)
        if not isinstance(scale, str) and -np.inf < black < white < np.inf:
            return black, white
    raise ValueError(
        f"scale must be 'auto', 'each', or the values of black and a larger white, not {scale!r}"
    )


def find_scale(images: Sequence[Any]) -> Scale | None:
    """Return a range that holds each image's percentiles, or None if 8 bits hold them all."""
    deep = [image for image in images if may_be_deep(image)]
    chosen = np.random.default_rng(0).permutation(len(deep))[:_MOST_IMAGES]
    sample = [levels for n in chosen if (levels := _levels_of(deep[n]))]
    lows, highs, peaks, whites, have_8_bits = np.reshape(sample, (-1, 5)).T
    if have_8_bits.all():
        return None
    # Small bright things count where many images have them, and a single glint does not.
    low, high = float(lows.min()), float(max(highs.max(), np.quantile(peaks, 0.75)))
    # The usual range lets files of features be mixed, so keep it where it costs under a bit.
    if whites.all() and high - low > whites.max() / 2:
        return 0.0, float(whites.max())
    if high <= low:
        return None
    n_digits = 3 - int(np.floor(np.log10(high - low)))  # so that a person can give the scale again
    return round(low, n_digits), round(high, n_digits)


def on_scale(image: Any, scale: Scale | None) -> Any:
    """Return what `read_image` takes: the image, in 8 bits by this scale if it has more."""
    if not (scale and may_be_deep(image)):
        return image
    if not _is_deep(picture := decode(image)):
        return picture
    values = pixels.to_8_bits(picture.values, scale)
    _check_units(picture.values[pixels.holds_data(picture.values)], *scale)
    return picture._replace(values=values)


def _check_units(data: Any, black: float, white: float) -> None:
    """Values in other units would all come out white, or black."""
    median, high = np.percentile(data.astype(np.float32), [50, 99.5])
    is_fraction = data.dtype.kind == "f" and 0 < data.max() <= 1 and white >= 255
    if median > 2 * white - black or high < 2 * black - white or is_fraction:
        raise UnusableImageError(
            f"its values, around {median:g}, lie far outside the scale of {black:g} to {white:g}: "
            "convert them, or fit with a --scale that holds them"
        )


def _is_deep(picture: Any) -> TypeGuard[Decoded]:
    return isinstance(picture, Decoded) and picture.values.dtype != np.uint8


def may_be_deep(image: Any) -> bool:
    """Say from its type or its header whether an image may have more than 8 bits."""
    with suppress(OSError):  # which reading it will report
        if isinstance(image, (bytes, bytearray, memoryview)):
            return _has_deep_header(io.BytesIO(image))
        if hasattr(image, "read"):
            return image.seekable() and _has_deep_header(image)
        if hasattr(image, "getbands"):
            return image.mode.startswith(("I", "F"))
        if not isinstance(image, (str, os.PathLike)):
            return not str(getattr(image, "dtype", "")).endswith("uint8")
        if Path(image).is_file():
            with Path(image).open("rb") as file:
                return _has_deep_header(file)
    return False


def _has_deep_header(file: BinaryIO) -> bool:
    file.seek(0)
    start = file.read(4096)
    file.seek(0)
    if start.startswith(pixels.PNG_START):
        return start[24:25] == b"\x10"
    if pixels.is_jpeg2000(start):
        return start.partition(pixels.JPEG2000_SIZES)[2][38:39] != b"\x07"  # its bits, less one
    with suppress(Exception):  # a damaged header raises many kinds
        if start.startswith(pixels.TIFF_STARTS):
            return pixels.open_tiff(file).pages[0].dtype not in (np.uint8, bool)
        if start.startswith(b"P"):
            from PIL.PpmImagePlugin import PpmImageFile

            return may_be_deep(PpmImageFile(file))
    return False


def _levels_of(image: Any) -> tuple[float, float, float, int, bool] | None:
    """Return an image's two percentiles, its peak, its usual white, and whether 8 bits hold it."""
    try:
        picture = decode(image)
    except UnusableImageError:
        return None
    if not (_is_deep(picture) and (known := pixels.holds_data(picture.values)).any()):
        return None
    white = pixels.usual_white(picture.values[known])
    values = picture.values.astype(np.promote_types(picture.values.dtype, np.float32))
    low, high = pixels.tails(data := values[known])
    if low == high and low in (0, 65535):  # a blank or saturated frame
        return None
    peak = minimum_filter(np.where(known, values, low), (3, 3, 1)).max()  # not a hot pixel
    return low, high, peak, white, pixels.has_8_bits(data, white)
