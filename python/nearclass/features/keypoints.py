"""Bags of descriptors at an image's keypoints: RootSIFT, and SURF as in the DA-NBNN paper."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from nearclass._checks import Floats, check_integer, check_number
from nearclass.core.estimator import declare
from nearclass.core.extras import require
from nearclass.features.cache import Description
from nearclass.features.extractor import Extractor, Scaled

if TYPE_CHECKING:
    from PIL.Image import Image

# SURF's lengths are in units of a point's scale.
_REACH = 15.5  # of a descriptor's window at any angle
_GRID = np.arange(20) - 9.5
_WEIGHTS = np.exp(-(_GRID[:, None] ** 2 + _GRID**2) / (2 * 3.3**2))
_CELLS = np.repeat(np.eye(4), 5, axis=1)  # sums the grid's 20 lines in fives


@declare("rootsift", takes="images", fitted=Scaled)
@dataclass(eq=False, repr=False, kw_only=True)
class RootSIFT(Extractor):
    """Bags of 128-d descriptors: OpenCV's SIFT, L1-normalised and square-rooted (extra `images`).

    Args:
        width: Images are resized to this many pixels across.
        threshold: The least contrast of a keypoint.
        max_points: About how many of the strongest keypoints are kept. Most photographs reach the
            default, which matters: NBNN favours the classes that have more descriptors.
        scale: How images of more than 8 bits are read: see `Extractor`.
        cache: Whether to keep the descriptors of files on disk.
    """

    width: int = 300
    threshold: float = 0.005
    max_points: int = 300
    scale: Any = "auto"
    cache: bool = True

    def _settings(self) -> dict[str, Any]:
        return {
            "width": check_integer(self.width, "width", 16),
            "threshold": check_number(self.threshold, "threshold"),
            "max_points": check_integer(self.max_points, "max_points"),
        }

    def _describe(self, image: "Image") -> Description:
        cv2 = require("cv2", "images")
        grey = _grey_pixels(image, self.width)
        sift = cv2.SIFT_create(nfeatures=self.max_points, contrastThreshold=self.threshold)
        keypoints, histograms = sift.detectAndCompute(grey, None)
        if not keypoints:
            return Description(np.empty((0, 128)), np.empty((0, 2)))
        descriptors = np.sqrt(histograms / histograms.sum(axis=1, keepdims=True).clip(1))
        places = np.array([keypoint.pt for keypoint in keypoints]) / grey.shape[::-1]
        return Description(descriptors, places)


@declare("surf", takes="images", fitted=Scaled)
@dataclass(eq=False, repr=False, kw_only=True)
class SURF(Extractor):
    """Bags of 64-d unit descriptors, at the interest points that mahotas finds (extra `images`).

    Args:
        width: Images are resized to this many pixels across.
        threshold: The least response of an interest point.
        n_octaves: How many doublings of scale are searched.
        max_points: How many of the strongest points are kept. Most photographs reach the default,
            which matters: NBNN favours the classes that have more descriptors.
        margin: Edge pixels are repeated this far, so that points near an edge can be described.
        upright: Whether to describe points as they stand. By default each is turned to its
            dominant direction, which suits images that may be rotated.
        scale: How images of more than 8 bits are read: see `Extractor`.
        cache: Whether to keep the descriptors of files on disk.
    """

    width: int = 300
    threshold: float = 0.1
    n_octaves: int = 4
    max_points: int = 300
    margin: int = 48
    upright: bool = False
    scale: Any = "auto"
    cache: bool = True

    def _settings(self) -> dict[str, Any]:
        return {
            "width": check_integer(self.width, "width", 16),
            "threshold": check_number(self.threshold, "threshold"),
            "n_octaves": check_integer(self.n_octaves, "n_octaves"),
            "max_points": check_integer(self.max_points, "max_points"),
            "margin": check_integer(self.margin, "margin", 0),
            "upright": bool(self.upright),
        }

    def _describe(self, image: "Image") -> Description:
        surf = require("mahotas.features.surf", "images")
        grey = _grey_pixels(image, self.width)
        integral = surf.integral(np.pad(grey, self.margin, mode="edge"))
        points = surf.interest_points(
            integral, self.n_octaves, threshold=self.threshold, is_integral=True
        )
        # Each row starts with y, x and scale, and the strongest come first.
        y_x, scales = points[:, :2], points[:, 2]
        to_edge = np.minimum(y_x, np.array(integral.shape) - 1 - y_x).min(axis=1)
        points = points[to_edge >= np.maximum(self.margin, _REACH * scales)][: self.max_points]
        if self.upright:
            descriptors = upright_descriptors(integral, points)
        else:
            points, descriptors = np.hsplit(surf.descriptors(integral, points, True), [6])
        lengths = np.linalg.norm(descriptors, axis=1)
        usable = lengths > 0
        places = (points[usable, 1::-1] - self.margin) / grey.shape[::-1]
        return Description(descriptors[usable] / lengths[usable, None], places)


def upright_descriptors(integral: Floats, points: Floats) -> Floats:
    """Return Bay et al.'s U-SURF, which mahotas lacks, at rows of (y, x, scale).

    Haar responses on a 20 × 20 grid are weighted by a Gaussian; each of 4 × 4 cells then sums
    dx, dy, |dx| and |dy|.
    """
    y, x, scale = points[:, :3].T[:, :, None, None]
    row_length, sums = integral.shape[1], integral.ravel()
    centre = (y + scale * _GRID[:, None]).astype(int) * row_length + (x + scale * _GRID).astype(int)
    right = np.maximum(np.rint(scale).astype(int), 1)
    down = right * row_length
    diagonal = sums[centre + down + right] - sums[centre - down - right]
    antidiagonal = sums[centre + down - right] - sums[centre - down + right]
    dx = diagonal + antidiagonal - 2 * (sums[centre + down] - sums[centre - down])
    dy = diagonal - antidiagonal - 2 * (sums[centre + right] - sums[centre - right])
    responses = _WEIGHTS * np.stack([dx, dy, abs(dx), abs(dy)], axis=1)
    return (_CELLS @ responses @ _CELLS.T).reshape(len(points), 64)


def _grey_pixels(image: "Image", width: int) -> Any:
    """Return 8-bit grey pixels, `width` wide, or narrower if that would be over 4 times as high."""
    from PIL.Image import Resampling

    scale = min(width / image.width, 4 * width / image.height)
    size = max(round(image.width * scale), 1), max(round(image.height * scale), 1)
    return np.asarray(image.convert("L").resize(size, Resampling.BICUBIC))
