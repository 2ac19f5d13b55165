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


class Crop(NamedTuple):
    """A picture is resized, to a shortest edge or a width and height, and cut to `size`."""

    resized: int | Size
    size: Size

    def share(self, image_size: Size) -> Floats:
        """Return how much of the width and of the height survives."""
        return np.minimum(np.divide(self.size, self._resized(image_size)), 1)

    def apply(self, image: "Image", resample: int) -> "Image":
        resized = self._resized(image.size)
        left, top = (np.subtract(resized, self.size) // 2).tolist()
        box = left, top, left + self.size[0], top + self.size[1]
        return image.resize(resized, resample).crop(box)

    def _resized(self, size: Size) -> Size:
        if not isinstance(self.resized, int):
            return self.resized
        return size[0] * self.resized // min(size), size[1] * self.resized // min(size)


@dataclass(frozen=True, eq=False)
class Framing:
    """A network's published preprocessing, with its central crop or without."""

    processor: Any

    def whole(self, image: "Image") -> Any:
        """Return the tensors of all of the image, squashed to the size that a crop would have."""
        if self.crop_size:
            resample = getattr(self.processor, "resample", None)
            return self._uncropped(image.resize(self.crop_size, resample), return_tensors="pt")
        return self._process(widened(image))

    def cropped(self, image: "Image") -> Any:
        """Return the tensors of what the processor keeps."""
        return self._process(shortened(image))

    @cached_property
    def crop_size(self) -> Size | None:
        """The width and height that the processor crops to, if it does.

        Processors state a crop in many ways, so see whether a mark at the edge gets through.
        """
        from PIL.Image import new

        blank, marked = new("RGB", (600, 300)), new("RGB", (600, 300))
        marked.paste("white", (0, 0, 4, 300))
        before, after = (self._process(image)["pixel_values"] for image in (blank, marked))
        return (before.shape[-1], before.shape[-2]) if before.equal(after) else None

    @cached_property
    def crop(self) -> Crop | None:
        """The central crop as the processor's settings state it, if they do."""
        settings = self.processor.to_dict()
        size, crop = (settings.get(key) or {} for key in ("size", "crop_size"))
        edge, share = size.get("shortest_edge"), settings.get("crop_pct")
        if edge and share and edge < 384:  # ConvNeXt's and ResNet's convention
            return Crop(int(edge / share), (edge, edge))
        if not (settings.get("do_center_crop") and crop):
            return None
        resized = edge or (size.get("width", 1), size.get("height", 1))
        return Crop(resized, (crop["width"], crop["height"]))

    @cached_property
    def _uncropped(self) -> Any:
        """The processor for images that have their final size."""
        if timm_settings := getattr(self.processor, "data_config", None):
            return type(self.processor)(timm_settings | {"crop_pct": 1.0})
        processor = copy.copy(self.processor)
        processor.do_resize = processor.do_center_crop = False
        return processor

    def _process(self, image: "Image") -> Any:
        return self.processor(images=image, return_tensors="pt")


def widened(image: "Image") -> "Image":
    """Make a thin strip fit for a processor that will squash it."""
    if not _is_too_thin(image):
        return image
    sides = np.array(image.size) * _STRIP_LENGTH // max(image.size)
    return image.resize(sides.clip(_STRIP_LENGTH // _MAX_ASPECT).tolist())


def shortened(image: "Image") -> "Image":
    """Make a thin strip fit for a processor that will crop it."""
    if not _is_too_thin(image):
        return image
    short = min(image.size)
    width, height = (round(min(n, _MAX_ASPECT * short) * 64 / short) for n in image.size)
    return image.resize((width, height))


def _is_too_thin(image: "Image") -> bool:
    """Processors also mistake a height of 1 or 3 for the channel axis."""
    return max(image.size) > _MAX_ASPECT * min(image.size) or min(image.size) <= 4
