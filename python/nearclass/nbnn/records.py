"""What the NBNN family learns in `fit`, and adds in `adapt`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints
from nearclass.core.classifier import Fit
from nearclass.engine.batch import Batch
from nearclass.nbnn.consensus import Consensus
from nearclass.nbnn.frame import Frame
from nearclass.nbnn.vlad import Codebook
from nearclass.search.gallery import Gallery
from nearclass.trust import AdaptationCheck


@dataclass(frozen=True, eq=False)
class GalleryFit(Fit):
    """The source's descriptors, and how held-out source images fared among them."""

    frame: Frame
    gallery: Gallery
    temperature: float
    source_distance: float  # a descriptor's mean distance to the nearest class


@dataclass(frozen=True, eq=False)
class MetricFit(GalleryFit):
    metrics: Floats  # in the coordinates of `frame`
    n_iter: int


@dataclass(frozen=True, eq=False)
class CodebookFit(MetricFit):
    codebook: Codebook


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


@dataclass(frozen=True, eq=False)
class MetricChange(GalleryChange):
    metrics: Floats


@dataclass(frozen=True)
class RoundSummary:
    round: int
    gamma_t: float
    objective: float
    active_triplets: int
    added: list[int]
    removed: list[int]
    added_labels: list[Any]


@dataclass(frozen=True, eq=False)
class PseudoLabelling(MetricChange):
    """The outcome of DA-NBNN's rounds."""

    temperature: float
    pseudo_labelled: dict[str, int]  # each added image's place in the gallery, by its digest
    history: list[RoundSummary]
    check: AdaptationCheck
    consensus: Consensus | None  # both are None if the distances alone decide
    batch: Batch | None


NONE_REMOVED = np.empty(0, np.int64)
