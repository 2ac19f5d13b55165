"""How alike two items are, for the purpose of sharing a label."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearclass._checks import Floats
from nearclass.core.statistics import squared_lengths
from nearclass.engine.labelled import DROPPED, Labelled

DECAY = 0.4  # of the Gaussian kernel, for each root of the number of classes

_LEAST_KEPT = 0.1


@dataclass(frozen=True, eq=False)
class Inputs:
    """What a model knows of some items without their labels.

    Attributes:
        points: Their embeddings, of length 1.
        coordinates: Their diffusion coordinates in the batch: short for an item unlike it, and
            of no width if there is no batch.
        priors: The model's calibrated probabilities, with 0 only for a class that it lacks.
        known: From 0 to 1: how surely each item is of none of those.
    """

    points: Floats
    coordinates: Floats
    priors: Floats
    known: Floats

    def __getitem__(self, items: Any) -> "Inputs":
        return Inputs(*(values[items] for values in vars(self).values()))

    def among(self, labelled: Labelled) -> "Inputs":
        """Go from the fitted classes to a person's. What a dropped class had is not known.

        A merged class has the larger of its priors: with their sum it would win all unsure items.
        """
        priors = np.zeros((len(self.priors), len(labelled.classes) + 1))
        np.maximum.at(priors.T, labelled.homes, self.priors.T + 1e-300)
        priors = priors[:, :-1] + 1e-300 * (labelled.homes == DROPPED).all()
        # Never 0, so that such an item's other classes keep their order.
        kept = labelled.summed(self.priors).sum(axis=1).clip(_LEAST_KEPT, 1)
        known = kept * (self.known if labelled.has_new_classes else 1.0)
        return replace(self, priors=priors / priors.sum(axis=1, keepdims=True), known=known)

    def kernel(self, other: "Inputs", scale: float) -> Floats:
        # In float64, or a tight collection's distances would be lost to rounding.
        cosines = np.minimum(self.points.astype(np.float64) @ other.points.T, 1)
        return self._joined(cosines, self.coordinates @ other.coordinates.T, scale)

    @property
    def variances(self) -> Floats:
        return self._joined(np.ones(len(self.points)), squared_lengths(self.coordinates), 0.0)

    def _joined(self, cosines: Floats, diffusion: Floats, scale: float) -> Floats:
        """Average a Gaussian kernel with the diffusion kernel and the cosine.

        Those two need a batch, which gives the points their centre.
        """
        gaussian = np.exp(scale * (cosines - 1))
        return (gaussian + diffusion + cosines) / 3 if self.coordinates.shape[1] else gaussian


def kernel_scale(variance: float, n_classes: int) -> float:
    """The more classes share the points' `variance`, the less far a label should reach.

    Among fewer than ten, a longer reach would let a labelled class take its neighbours' items.
    """
    return DECAY * max(n_classes, 10) ** 0.5 / variance
