"""Labelled descriptors, searched class by class."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearclass import _core
from nearclass._checks import Floats, Ints
from nearclass._config import core_jobs
from nearclass.bags import offsets_of

ROWS_PER_CHUNK = 1 << 15  # descriptors searched at once: this bounds the memory of a prediction
NO_IMAGE = -1


@dataclass(frozen=True, eq=False)
class Gallery:
    """Images' float32 descriptors, stacked. Only images with a code of 0 or more are searched."""

    descriptors: Floats
    offsets: Ints
    codes: Ints
    n_classes: int

    def __len__(self) -> int:
        return len(self.codes)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @property
    def sizes(self) -> Ints:
        return np.diff(self.offsets)

    def owners(self, rows: Ints) -> Ints:
        """Return the image that each row belongs to."""
        return np.searchsorted(self.offsets, rows, side="right") - 1

    def rows_of(self, images: Ints) -> Ints:
        sizes = self.offsets[images + 1] - self.offsets[images]
        shifts = self.offsets[images] - offsets_of(sizes)[:-1]
        return np.repeat(shifts, sizes) + np.arange(sizes.sum())

    def subset(self, images: Ints) -> "Gallery":
        rows, offsets = self.rows_of(images), offsets_of(self.sizes[images])
        return Gallery(self.descriptors[rows], offsets, self.codes[images], self.n_classes)

    def followed_by(self, other: "Gallery") -> "Gallery":
        return Gallery(
            np.concatenate([self.descriptors, other.descriptors]),
            np.concatenate([self.offsets[:-1], self.offsets[-1] + other.offsets]),
            np.concatenate([self.codes, other.codes]),
            self.n_classes,
        )

    def distances(
        self,
        queries: Floats,
        metrics: Floats | None = None,
        own_images: Ints | None = None,
        n_jobs: int | None = None,
    ) -> Floats:
        """Return each query's distance to each class, under that class's metric if given.

        `own_images` names, for each query, an image that it may not match.
        """
        euclidean = np.empty((self.n_classes, len(queries)), np.float32)
        rows = np.empty(euclidean.shape, np.int64)
        for code in range(self.n_classes):
            found = self._index(code, n_jobs).search(queries, own_images, n_jobs=n_jobs)
            euclidean[code], rows[code] = (column[:, 0] for column in found)
        if metrics is None:
            return euclidean.T
        jobs = core_jobs(n_jobs)
        return _core.mahalanobis_distances(queries, self.descriptors, rows, metrics, jobs)

    def local_distances(
        self, queries: Floats, k: int, own_images: Ints | None = None, n_jobs: int | None = None
    ) -> Floats:
        """Local NBNN (McCann and Lowe, 2012): one search over all classes, for k + 1 neighbours.

        A class with none of the first k is charged the distance of the last.
        """
        index = self._index(None, n_jobs)
        nearest, rows = index.search(queries, own_images, min(k + 1, len(index)), n_jobs=n_jobs)
        background = np.where(rows >= 0, nearest, 0).max(axis=1, keepdims=True)
        distances = np.repeat(background, self.n_classes, axis=1)
        for rank in reversed(range(min(k, len(index)))):
            found = np.flatnonzero(rows[:, rank] >= 0)
            distances[found, self.codes[self.owners(rows[found, rank])]] = nearest[found, rank]
        return distances

    @cached_property
    def _indexes(self) -> dict[int | None, "ImageIndex"]:
        """Built on first use, and never saved."""
        return {}

    def _index(self, code: int | None, n_jobs: int | None) -> "ImageIndex":
        """Return that of one class, or for None that of all."""
        if code not in self._indexes:
            images = np.flatnonzero(self.codes >= 0 if code is None else self.codes == code)
            self._indexes[code] = ImageIndex(self, images, n_jobs=n_jobs)
        return self._indexes[code]


class ImageIndex:
    """An index over some of a gallery's images, which answers in rows of the whole gallery.

    Given the only `queries` that it will meet, it is built to suit them.
    """

    def __init__(
        self,
        gallery: Gallery,
        images: Ints,
        queries: Floats | None = None,
        n_jobs: int | None = None,
    ) -> None:
        rows = gallery.rows_of(images)
        self._owners = gallery.owners(rows)
        self._rows = np.append(rows, -1)  # so that the core's -1, "not found", stays -1
        points = gallery.descriptors[rows]
        self._engine = _core.Index(points, "l2", "auto", queries, 1, core_jobs(n_jobs))

    def __len__(self) -> int:
        return len(self._owners)

    def search(
        self,
        queries: Floats,
        own_images: Ints | None,
        k: int = 1,
        limits: Floats | None = None,
        n_jobs: int | None = None,
    ) -> tuple[Floats, Ints]:
        """Find neighbours outside each query's own image, and no farther than its limit."""
        jobs = core_jobs(n_jobs)
        distances, rows = self._engine.search(queries, k, own_images, self._owners, limits, jobs)
        return distances, self._rows[rows]


def sum_by_image(distances: Floats, offsets: Ints) -> Floats:
    """Add (descriptors, classes) distances up to (images, classes)."""
    return np.add.reduceat(distances, offsets[:-1], axis=0, dtype=np.float64)
