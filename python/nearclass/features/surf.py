"""SURF descriptors, as in the DA-NBNN paper."""

from typing import TYPE_CHECKING, Any

import numpy as np

from nearclass._checks import check_integer, check_number
from nearclass._extras import require
from nearclass.features.cache import Description
from nearclass.features.extractor import Extractor, grey_pixels

if TYPE_CHECKING:
    from PIL.Image import Image


class SURF(Extractor):
    """A bag of 64-d unit descriptors per image, from mahotas' SURF.

    Args:
        width: Images are resized to this many pixels across.
        threshold: The least response of an interest point.
        n_octaves: How many doublings of scale are searched.
        max_points: How many of the strongest interest points are kept.
        cache: Whether to keep the descriptors of files on disk.
    """

    def __init__(
        self,
        *,
        width: int = 300,
        threshold: float = 0.1,
        n_octaves: int = 4,
        max_points: int = 1024,
        cache: bool = True,
    ) -> None:
        self.width = width
        self.threshold = threshold
        self.n_octaves = n_octaves
        self.max_points = max_points
        self.cache = cache

    def _settings(self) -> dict[str, Any]:
        return {
            "width": check_integer(self.width, "width", 16),
            "threshold": check_number(self.threshold, "threshold"),
            "n_octaves": check_integer(self.n_octaves, "n_octaves"),
            "max_points": check_integer(self.max_points, "max_points"),
        }

    def _describe(self, image: "Image") -> Description:
        surf = require("mahotas.features.surf", "images")
        grey = grey_pixels(image, self.width)
        points = surf.surf(
            grey, self.n_octaves, threshold=self.threshold, max_points=self.max_points
        )
        lengths = np.linalg.norm(points[:, 6:], axis=1)
        points, lengths = points[lengths > 0], lengths[lengths > 0]
        return Description(points[:, 6:] / lengths[:, None], points[:, 1::-1] / grey.shape[::-1])
