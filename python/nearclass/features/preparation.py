"""What a network's processor does to a picture, done with Pillow alone."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nearclass._checks import Floats
from nearclass.features.framing import Crop, Size, shortened, widened
from nearclass.features.network import Network, Use

if TYPE_CHECKING:
    from PIL.Image import Image

_MOST_LEVELS = 0.5  # of 255, on average: torchvision resizes almost as Pillow does


@dataclass(frozen=True)
class Preparation:
    """Resize to `size`, or crop; then take each colour from 0 to 255 to `black` to `white`."""

    size: Size
    resample: int
    crop: Crop | None
    widens: bool  # a thin strip, as `Framing` does
    black: tuple[float, ...]
    white: tuple[float, ...]

    @classmethod
    def from_plain(cls, fields: list[Any]) -> "Preparation":
        """Undo `astuple`, as JSON has kept it."""
        size, resample, crop, *others = map(_tupled, fields)
        return cls(size, resample, crop and Crop(*crop), *others)

    def __call__(self, image: "Image") -> Floats:
        if self.crop:
            image = self.crop.apply(shortened(image), self.resample)
        else:
            image = (widened(image) if self.widens else image).resize(self.size, self.resample)
        black, white = np.array([self.black, self.white], np.float32)[:, :, None, None]
        colours = np.asarray(image).transpose(2, 0, 1).astype(np.float32, order="C")
        return (colours * ((white - black) / 255) + black)[None]


def imitation(network: Network, use: Use, pictures: list["Image"]) -> Preparation | None:
    """Return the preparation that gives the processor's pixels for these pictures, if one does."""
    from PIL.Image import Resampling, new

    def pixels(image: "Image") -> Floats:
        return network.inputs(image, use)["pixel_values"].numpy()

    black, white = (pixels(new("RGB", (64, 64), colour)) for colour in ("black", "white"))
    resample = getattr(network.framing.processor, "resample", None)
    if black.shape[:2] != (1, 3) or black.ndim != 4 or resample not in [None, *Resampling]:
        return None
    size, framing = (black.shape[3], black.shape[2]), network.framing
    crop = (framing.crop or Crop(size, size)) if use.crop else None
    if crop and crop.size != size:
        return None
    found = Preparation(
        size,
        int(Resampling.BICUBIC if resample is None else resample),
        crop,
        framing.crop_size is None,
        *(tuple(colour[0, :, 0, 0].tolist()) for colour in (black, white)),
    )
    level = np.abs(white - black).mean() / 255
    errors = [np.abs(found(picture) - pixels(picture)).mean() for picture in pictures]
    return found if max(errors) <= _MOST_LEVELS * level else None


def _tupled(value: Any) -> Any:
    return tuple(map(_tupled, value)) if isinstance(value, list) else value
