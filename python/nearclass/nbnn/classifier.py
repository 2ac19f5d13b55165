"""NBNN: the class whose descriptors lie nearest to an image's."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from nearclass._checks import Floats, Ints, Labels, Mask, check_integer
from nearclass.bags import Bags, as_bags
from nearclass.core.classifier import Classifier, Fit
from nearclass.core.estimator import Can, declare, from_fit
from nearclass.core.labels import UNLABELLED
from nearclass.core.layout import Layout
from nearclass.core.parallel import parallel_map
from nearclass.core.statistics import evenly_spaced
from nearclass.engine.labelled import DROPPED, recognise
from nearclass.nbnn.frame import Frame, fit_frame
from nearclass.search.gallery import ROWS_PER_CHUNK, Gallery, sum_by_image
from nearclass.trust.calibration import fit_temperature

# Probabilities are calibrated on about this many descriptors, but at least this many images.
_CALIBRATION_ROWS, _CALIBRATION_IMAGES = 1 << 14, 100
_SAME_MEAN = 1e-9  # a squared distance in the frame: above rounding, and far below other images


@dataclass(frozen=True, eq=False)
class GalleryFit(Fit):
    """The source's descriptors, and how held-out source images fared among them."""

    frame: Frame
    gallery: Gallery
    temperature: float
    source_distance: float  # a descriptor's mean distance to the nearest class


@dataclass(frozen=True, eq=False)
class GalleryChange:
    """The target images that joined the gallery, and the source images that left it."""

    added: Gallery
    removed: Ints

    def applied_to(self, source: Gallery) -> Gallery:
        """Return the gallery to search. It is joined once, and never saved."""
        if not self._joined:
            joined = source.followed_by(self.added)
            joined.codes[self.removed] = -1
            self._joined.append(joined)
        return self._joined[0]

    @cached_property
    def _joined(self) -> list[Gallery]:
        return []

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}


Fitted = TypeVar("Fitted", bound=GalleryFit)
Adapted = TypeVar("Adapted", bound=GalleryChange)


class GalleryClassifier(Classifier[Fitted, Adapted]):
    """What the NBNN family shares: a gallery of descriptors, and prediction from it."""

    n_components: int | None
    n_jobs: int | None

    _can = Can.HOLD_LABELS | Can.VOTE
    temperature_ = from_fit("temperature")

    @property
    def _gallery(self) -> Gallery:
        """The source images, followed by any that adapting added."""
        source = self._fitted.gallery
        return source if self._adapted is None else self._adapted.applied_to(source)

    def descriptor_distances(self, bag: Any) -> Floats:
        """Return the distance of each of one image's descriptors to each class: (m, classes).

        It is infinite for a class that only `partial_fit` has brought.
        """
        bags = as_bags([np.asarray(bag)], width=self.n_features_in_)
        found = self._descriptor_distances(bags)[0]
        distances = np.full((len(found), len(self.classes_)), np.inf, found.dtype)
        taught = self._records.taught
        for code, home in enumerate(taught.labelled.homes if taught else range(found.shape[1])):
            if home != DROPPED:
                distances[:, home] = np.minimum(distances[:, home], found[:, code])
        return distances

    def _frame_width(self, bags: Bags) -> int:
        wanted = bags.width if self.n_components is None else self.n_components
        return min(bags.width, check_integer(wanted, "n_components"))

    def _fit_gallery(
        self, bags: Bags, codes: Ints, layout: Layout, metrics: Floats | None = None
    ) -> GalleryFit:
        """Keep the source, and calibrate on images that leave their own descriptors out."""
        frame = fit_frame(bags, self._frame_width(bags))
        gallery = Gallery(*frame.apply(bags), codes, layout.n_classes)
        wanted = max(_CALIBRATION_IMAGES, int(_CALIBRATION_ROWS / gallery.sizes.mean()))
        images = np.argsort(gallery.codes, kind="stable")[evenly_spaced(len(gallery), wanted)]
        sample = gallery.subset(images)
        local = self._search(gallery, metrics, sample.descriptors, np.repeat(images, sample.sizes))
        distances = sum_by_image(local, sample.offsets)
        temperature = fit_temperature(scores_of(distances), sample.codes)
        distance = nearest_class_distance(distances, sample.sizes)
        return GalleryFit(layout, frame, gallery, temperature, distance)

    def _as_gallery(self, bags: Bags, codes: Ints) -> Gallery:
        return Gallery(*self._fitted.frame.apply(bags), codes, self._fitted.layout.n_classes)

    def _taught_items(self) -> tuple[Any, Labels]:
        taught, frame = self._taught_gallery(), self._fitted.frame
        return frame.undo(taught.descriptors, taught.offsets), self.classes_[taught.codes]

    def _recognise(self, X: Bags, exactly: bool = False) -> Ints:
        return self._find(X, self._taught_gallery())

    def _is_source(self, X: Bags) -> Mask:
        return self._find(X, self._fitted.gallery) != UNLABELLED

    def _taught_gallery(self) -> Gallery:
        return self._adapted.added if self._adapted else self._fitted.gallery.subset(np.arange(0))

    def _find(self, bags: Bags, gallery: Gallery) -> Ints:
        """Return each image's place in `gallery`, where its mean descriptor gives it away."""
        if not (len(gallery) and len(bags)):
            return np.full(len(bags), UNLABELLED)
        means = [_means(*self._fitted.frame.apply(part)) for part in bags.chunks(ROWS_PER_CHUNK)]
        known = _means(gallery.descriptors, gallery.offsets)
        return recognise(np.concatenate(means), known, np.full(len(known), _SAME_MEAN))

    def _scores(self, X: Bags) -> Floats:
        chunks = parallel_map(type(self)._chunk_scores, self, X.chunks(ROWS_PER_CHUNK))
        return np.concatenate([np.empty((0, len(self.classes_))), *chunks])

    def _chunk_scores(self, bags: Bags) -> Floats:
        return scores_of(sum_by_image(*self._descriptor_distances(bags)))

    def _descriptor_distances(self, bags: Bags) -> tuple[Floats, Ints]:
        descriptors, offsets = self._fitted.frame.apply(bags)
        own_images = self._own_images(bags)
        return self._search(self._gallery, self._metrics(), descriptors, own_images), offsets

    def _own_images(self, bags: Bags) -> Ints | None:
        """Name, for each descriptor, a gallery image that it must not match."""
        return None

    def _metrics(self) -> Floats | None:
        return None

    def _search(
        self, gallery: Gallery, metrics: Floats | None, descriptors: Floats, own_images: Ints | None
    ) -> Floats:
        return gallery.distances(descriptors, metrics, own_images, self.n_jobs)


@declare("nbnn", takes="bags", fitted=GalleryFit, adapted=GalleryChange, method="nbnn")
@dataclass(eq=False, repr=False, kw_only=True)
class NBNN(GalleryClassifier[GalleryFit, GalleryChange]):
    """Naive Bayes nearest neighbour (Boiman, Shechtman and Irani, 2008).

    An image goes to the class that minimises the sum, over its descriptors, of the squared
    distance to the nearest descriptor of that class. `adapt` only adds labelled target images.

    Args:
        local_neighbors: If given, use Local NBNN with this many neighbours (10 is usual): one
            search for all classes instead of one for each, which is faster with many classes.
        n_components: Project descriptors onto this many principal axes first.
        n_jobs: Threads. None follows OMP_NUM_THREADS and threadpoolctl, and -1 is every core.
    """

    local_neighbors: int | None = None
    n_components: int | None = None
    n_jobs: int | None = None

    def _fit(self, X: Bags, codes: Ints, layout: Layout) -> GalleryFit:
        if self.local_neighbors is not None:
            check_integer(self.local_neighbors, "local_neighbors")
        return self._fit_gallery(X, codes, layout)

    def _adapt(self, X: Bags, codes: Ints) -> GalleryChange | None:
        added = self._as_gallery(X[codes != UNLABELLED], codes[codes != UNLABELLED])
        return GalleryChange(added, np.arange(0)) if len(added) else None

    def _search(
        self, gallery: Gallery, metrics: Floats | None, descriptors: Floats, own_images: Ints | None
    ) -> Floats:
        if self.local_neighbors is None:
            return super()._search(gallery, metrics, descriptors, own_images)
        return gallery.local_distances(descriptors, self.local_neighbors, own_images, self.n_jobs)


def scores_of(distances: Floats) -> Floats:
    """Score classes by distance relative to the image's mean, so that bag size cancels."""
    finite = np.isfinite(distances)
    mean = np.where(finite, distances, 0).sum(axis=1) / np.maximum(finite.sum(axis=1), 1)
    return -distances / np.where(mean > 0, mean, 1)[:, None]


def nearest_class_distance(distances: Floats, sizes: Ints) -> float:
    """Return the images' mean root distance per descriptor to their nearest class."""
    nearest = np.sqrt(distances.min(axis=1).clip(min=0) / sizes)
    return float(nearest[np.isfinite(nearest)].mean()) if np.isfinite(nearest).any() else 0.0


def _means(descriptors: Floats, offsets: Ints) -> Floats:
    return sum_by_image(descriptors, offsets) / np.diff(offsets)[:, None]
