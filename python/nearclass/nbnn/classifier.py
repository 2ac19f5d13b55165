"""NBNN: the class whose descriptors lie nearest to an image's."""

from typing import Any

import numpy as np

from nearclass._bag_base import BagClassifier
from nearclass._base import fit_temperature
from nearclass._checks import Floats, Ints, check_integer
from nearclass._gallery import ROWS_PER_CHUNK, Gallery, sum_by_image
from nearclass._labels import UNLABELLED
from nearclass._parallel import parallel_map
from nearclass.bags import Bags
from nearclass.nbnn.frame import Frame, fit_frame

# Probabilities are calibrated on about this many descriptors, but at least this many images.
_CALIBRATION_ROWS, _CALIBRATION_IMAGES = 1 << 14, 100


class GalleryClassifier(BagClassifier):
    """What the NBNN family shares: a gallery of descriptors, and prediction from it.

    The gallery lists the source images first, then any that adapting added.
    """

    n_jobs: int | None
    frame_: Frame
    gallery_: Gallery
    source_codes_: Ints
    source_distance_: float

    def descriptor_distances(self, bag: Any) -> Floats:
        """Return the distance of each of one image's descriptors to each class: (m, classes)."""
        return self._descriptor_distances(self._check_items([np.asarray(bag)]))[0]

    def _store_source(self, bags: Bags, codes: Ints, width: int) -> None:
        self.frame_ = fit_frame(bags, width)
        self.gallery_ = Gallery(*self.frame_.apply(bags), codes, len(self.classes_))
        self.source_codes_ = codes

    def _calibrate(self) -> None:
        """Set the temperature from source images that leave their own descriptors out."""
        gallery = self.gallery_
        wanted = max(_CALIBRATION_IMAGES, int(_CALIBRATION_ROWS / gallery.sizes.mean()))
        ranks = np.linspace(0, len(gallery) - 1, min(wanted, len(gallery))).round().astype(int)
        images = np.argsort(gallery.codes, kind="stable")[ranks]
        sample = gallery.subset(images)
        local = self._search(sample.descriptors, np.repeat(images, sample.sizes))
        distances = sum_by_image(local, sample.offsets)
        self.temperature_ = fit_temperature(scores_of(distances), sample.codes)
        self.source_distance_ = nearest_class_distance(distances, sample.sizes)

    def _forget_adaptation(self) -> None:
        source, codes = self.gallery_, self.source_codes_
        if len(source) > len(codes) or (source.codes < 0).any():
            offsets = source.offsets[: len(codes) + 1]
            self.gallery_ = Gallery(
                source.descriptors[: offsets[-1]], offsets, codes, source.n_classes
            )

    def _pool_with(self, bags: Bags, codes: Ints) -> Gallery:
        """Return a gallery of the source images followed by `bags`."""
        source, n_source = self.gallery_, len(self.source_codes_)
        descriptors, offsets = self.frame_.apply(bags)
        end = source.offsets[n_source]
        return Gallery(
            np.concatenate([source.descriptors[:end], descriptors]),
            np.concatenate([source.offsets[:n_source], end + offsets]),
            np.concatenate([self.source_codes_, codes]),
            source.n_classes,
        )

    def _adapt(self, X: Bags, codes: Ints) -> None:
        labelled = codes != UNLABELLED
        self.gallery_ = self._pool_with(X[labelled], codes[labelled])

    def _scores(self, X: Bags) -> Floats:
        chunks = parallel_map(_score_chunk, self, X.chunks(ROWS_PER_CHUNK))
        return np.concatenate([np.empty((0, len(self.classes_))), *chunks])

    def _descriptor_distances(self, bags: Bags) -> tuple[Floats, Ints]:
        descriptors, offsets = self.frame_.apply(bags)
        return self._search(descriptors, self._own_images(bags)), offsets

    def _own_images(self, bags: Bags) -> Ints | None:
        """Name, for each descriptor, a gallery image that it must not match."""
        return None

    def _search(self, descriptors: Floats, own_images: Ints | None) -> Floats:
        raise NotImplementedError


class NBNN(GalleryClassifier):
    """Naive Bayes nearest neighbour (Boiman, Shechtman and Irani, 2008).

    An image goes to the class that minimises the sum, over its descriptors, of the squared
    distance to the nearest descriptor of that class. `adapt` only adds labelled target images.

    Args:
        local_neighbors: If given, use Local NBNN with this many neighbours (10 is usual): one
            search for all classes instead of one for each, which is faster with many classes.
        n_components: Project descriptors onto this many principal axes first.
        n_jobs: Threads. None follows OMP_NUM_THREADS and threadpoolctl, and -1 is every core.
    """

    def __init__(
        self,
        *,
        local_neighbors: int | None = None,
        n_components: int | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.local_neighbors = local_neighbors
        self.n_components = n_components
        self.n_jobs = n_jobs

    def _fit(self, X: Bags, codes: Ints) -> None:
        if self.local_neighbors is not None:
            check_integer(self.local_neighbors, "local_neighbors")
        wanted = X.width if self.n_components is None else self.n_components
        self._store_source(X, codes, min(X.width, check_integer(wanted, "n_components")))
        self._calibrate()

    def _search(self, descriptors: Floats, own_images: Ints | None) -> Floats:
        if self.local_neighbors is None:
            return self.gallery_.distances(descriptors, None, own_images, self.n_jobs)
        return self.gallery_.local_distances(
            descriptors, self.local_neighbors, own_images, self.n_jobs
        )


def scores_of(distances: Floats) -> Floats:
    """Score classes by distance relative to the image's mean, so that bag size cancels."""
    finite = np.isfinite(distances)
    mean = np.where(finite, distances, 0).sum(axis=1) / np.maximum(finite.sum(axis=1), 1)
    return -distances / np.where(mean > 0, mean, 1)[:, None]


def nearest_class_distance(distances: Floats, sizes: Ints) -> float:
    """Return the images' mean root distance per descriptor to their nearest class."""
    nearest = np.sqrt(distances.min(axis=1).clip(min=0) / sizes)
    return float(nearest[np.isfinite(nearest)].mean()) if np.isfinite(nearest).any() else 0.0


def _score_chunk(model: GalleryClassifier, bags: Bags) -> Floats:
    return scores_of(sum_by_image(*model._descriptor_distances(bags)))
