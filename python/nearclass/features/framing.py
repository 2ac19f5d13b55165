"""Fitting a picture into a network's input: whole, or cropped as its processor would."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from nearclass._checks import Floats

if TYPE_CHECKING:
    from PIL.Image import Image

Size = tuple[int, int]  # width and height

_MAX_ASPECT = 8  # a processor scales the short side up, which would make a thin strip enormous
_STRIP_LENGTH = 2048  # more than networks take
_MOST_LEVELS = 0.5  # of 255, on average: torchvision resizes almost as Pillow does


class Crop(NamedTuple):
    """A picture is resized, to a shortest edge or a width and height, and cut to `size`."""

    resized: int | Size
    size: Size

    def share(self, image_size: Size) -> Floats:
        """Return how much of the width and of the height survives."""
        return np.minimum(np.divide(self.size, self._resized(image_size)), 1)

    def apply(self, image: "Image", resample: int | None) -> "Image":
        resized = self._resized(image.size)
        left, top = (np.subtract(resized, self.size) // 2).tolist()
        box = left, top, left + self.size[0], top + self.size[1]
        return image.resize(resized, resample).crop(box)

    def _resized(self, size: Size) -> Size:
        if not isinstance(self.resized, int):
            return self.resized
        return size[0] * self.resized // min(size), size[1] * self.resized // min(size)


class Preparation(NamedTuple):
    """What a processor does, with Pillow alone: resize, crop, and scale each colour."""

    crop: Crop  # which may cut nothing off
    resample: int | None
    strips: str | None  # how thin strips are made fit: see `_thickened`
    black: list[float]
    white: list[float]

    def __call__(self, image: "Image") -> Floats:
        image = self.crop.apply(_thickened(image, self.strips), self.resample)
        black, white = np.array([self.black, self.white], np.float32)[:, :, None, None]
        colours = np.asarray(image).transpose(2, 0, 1).astype(np.float32, order="C")
        return (colours * ((white - black) / 255) + black)[None]


@dataclass(frozen=True, eq=False)
class Framing:
    """A network's published preprocessing, with its central crop or without."""

    processor: Any

    def tensors(self, image: "Image", is_cropped: bool) -> Any:
        """Return what the processor keeps, or all of the image squashed to the size of that."""
        if is_cropped or not self.crop:
            return self.processor(_thickened(image, self._strips(is_cropped)), return_tensors="pt")
        return self._uncropped(image.resize(self.crop.size, self._resample), return_tensors="pt")

    def imitation(self, is_cropped: bool, pictures: list["Image"]) -> Preparation | None:
        """Return the preparation that gives these pictures' `tensors`, if one does."""
        from PIL.Image import Resampling, new

        def pixels(image: "Image") -> Floats:
            return self.tensors(image, is_cropped)["pixel_values"].numpy()

        black, white = (pixels(new("RGB", (64, 64), colour)) for colour in ("black", "white"))
        if black.shape[:-2] != (1, 3) or self._resample not in [None, *Resampling]:
            return None
        size = black.shape[3], black.shape[2]
        crop = self.crop if is_cropped and self.crop else Crop(size, size)
        colours = (colour[0, :, 0, 0].tolist() for colour in (black, white))
        found = Preparation(crop, self._resample, self._strips(is_cropped), *colours)
        errors = [np.abs(found(picture) - pixels(picture)).mean() for picture in pictures]
        return found if max(errors) <= _MOST_LEVELS * np.abs(white - black).mean() / 255 else None

    @cached_property
    def crop(self) -> Crop | None:
        """Processors state a crop in many ways, so see whether a mark at the edge gets through."""
        from PIL.Image import new

        blank, marked = new("RGB", (600, 300)), new("RGB", (600, 300))
        marked.paste("white", (0, 0, 4, 300))
        before, after = (self.tensors(image, True)["pixel_values"] for image in (blank, marked))
        if not before.equal(after):
            return None
        (height, width), settings = before.shape[-2:], self.processor.to_dict()
        resized = settings.get("size") or {}
        if edge := resized.get("shortest_edge"):  # by ConvNeXt's convention, that of the crop
            return Crop(int(edge / (settings.get("crop_pct") or 1)), (width, height))
        return Crop((resized.get("width", width), resized.get("height", height)), (width, height))

    @cached_property
    def _uncropped(self) -> Any:
        """The processor for images that have their final size."""
        if timm_settings := getattr(self.processor, "data_config", None):
            return type(self.processor)(timm_settings | {"crop_pct": 1.0})
        processor = copy.copy(self.processor)
        processor.do_resize = processor.do_center_crop = False
        return processor

    @property
    def _resample(self) -> Any:
        return getattr(self.processor, "resample", None)

    def _strips(self, is_cropped: bool) -> str | None:
        """A strip that Pillow squashes for the processor needs no help."""
        return "shortened" if is_cropped else None if self.crop else "widened"


def _thickened(image: "Image", how: str | None) -> "Image":
    """Have a thin strip "shortened" for a processor that crops, or "widened" for one that squashes.

    Processors also mistake a height of 1 or 3 for the channel axis.
    """
    short, long = sorted(image.size)
    if how is None or (short > 4 and long <= _MAX_ASPECT * short):
        return image
    if how == "shortened":
        width, height = (round(min(n, _MAX_ASPECT * short) * 64 / short) for n in image.size)
        return image.resize((width, height))
    sides = np.array(image.size) * _STRIP_LENGTH // long
    return image.resize(sides.clip(_STRIP_LENGTH // _MAX_ASPECT).tolist())
