"""The pictures that a network is calibrated and checked on.

None is a user's, so an image's features never depend on which others came first.
"""

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from PIL.Image import Image


def texture() -> "Image":
    """Return a picture that tries the whole network, and needs no file."""
    from PIL.Image import Resampling, fromarray

    colours = np.random.default_rng(0).integers(256, size=(6, 8, 3), dtype=np.uint8)
    return fromarray(colours).resize((320, 240), Resampling.NEAREST)


def for_calibration() -> list["Image"]:
    """Return a scene and an object, as users' pictures come: whole, grey, tiny, and on white."""
    from PIL.ImageOps import expand

    return [
        variant
        for photo in _photographs()
        for variant in (
            photo,
            photo.crop((200, 150, 400, 350)).convert("L").convert("RGB"),
            photo.crop((400, 300, 464, 364)),
            expand(photo.crop((170, 80, 450, 360)), 140, "white"),
        )
    ]


def for_checking() -> list["Image"]:
    """Return the texture, and a tall and a wide picture that calibration did not see as such."""
    scene, flower = _photographs()
    return [texture(), scene.crop((60, 20, 330, 425)), flower.crop((100, 90, 601, 331))]


def _photographs() -> list["Image"]:
    from PIL.Image import fromarray
    from sklearn.datasets import load_sample_images

    return [fromarray(pixels) for pixels in load_sample_images().images]
