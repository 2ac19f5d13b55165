"""What names, and any example images, say of an image before the model has seen a batch."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from nearclass._checks import Floats, Ints, Mask
from nearclass.core.statistics import (
    class_means,
    shrunk_means,
    squared_distances,
    unit_length,
    within_spread,
)
from nearclass.prototypes.kept import SourceFit
from nearclass.trust.strangers import RIVALS
from nearclass.zeroshot.names import constants


@dataclass(frozen=True, eq=False)
class NameFit(SourceFit):
    """`texts` holds each class's unit text embedding, or zeros if it has only examples."""

    texts: Floats

    @property
    def named(self) -> Mask:
        return np.count_nonzero(self.texts, axis=1) > 0

    def weigh(self, X: Floats) -> Floats:
        largest = np.abs(X).max(axis=1, keepdims=True).astype(np.float64)  # so no square overflows
        return unit_length(X / np.where(largest > 0, largest, 1))

    def scores(self, X: Floats) -> Floats:
        """Return the cosines with the names, as the examples amend them."""
        rows = self.weigh(X)
        logits = np.where(self.named, rows @ self.texts.T / self.temperature, -np.inf)
        if len(self.source.rows):
            logits = self._examples.amend(logits, rows, self.named)
        return logits * self.temperature

    def margins(self, X: Floats) -> tuple[Floats, Ints]:
        return logit_margins(self.scores(X) / self.temperature)

    @property
    def typical_margins(self) -> Floats:
        return np.full(len(self.texts), constants.CLEAR_MARGIN)

    def domain_gap(self, X: Floats) -> float:
        return float("nan")  # names come from no domain

    @cached_property
    def _examples(self) -> "Examples":
        return Examples.of(self.weigh(self.source.rows), self.source.codes)


@dataclass(frozen=True, eq=False)
class Examples:
    """The `classes` that have examples, and their `means`.

    Attributes:
        spreads: A new item's usual squared distance from each mean.
        weight: From 0 to 1, rising with the number of examples.
    """

    classes: Ints
    means: Floats
    spreads: Floats
    weight: float

    @classmethod
    def of(cls, rows: Floats, codes: Ints) -> "Examples":
        classes, codes, counts = np.unique(codes, return_inverse=True, return_counts=True)
        means, spare = class_means(rows, codes, len(classes)), len(rows) - len(classes)
        spread = (spare * within_spread(rows, codes, means) + constants.USUAL_SPREAD) / (spare + 1)
        weight = len(rows) / (len(rows) + constants.EXAMPLE_INERTIA * len(classes))
        return cls(classes, shrunk_means(means, counts, spread), spread * (1 + 1 / counts), weight)

    def amend(self, logits: Floats, rows: Floats, named: Mask) -> Floats:
        """Add the examples' evidence, in a way that is fair to the classes that have none.

        An image is far nearer to any image than to any text. So examples only share out what the
        names give to their classes together, and a class without a name competes with all the
        names as far as its examples reach.
        """
        squares, has_name = squared_distances(rows, self.means), named[self.classes]
        amended, scale = logits.copy(), constants.EXAMPLE_SCALE / 2
        reach = np.tile(constants.NAMELESS_REACH * self.spreads[~has_name], (len(rows), 1))
        if has_name.any():
            before = logits[:, self.classes[has_name]]
            after = before - self.weight * scale * squares[:, has_name]
            amended[:, self.classes[has_name]] = after + _total(before) - _total(after)
            reach = np.minimum(reach, squares[:, has_name].min(axis=1, keepdims=True))
        amended[:, ~named] = _total(logits) + scale * (reach - squares[:, ~has_name])
        return amended


def logit_margins(logits: Floats) -> tuple[Floats, Ints]:
    """Return each row's lead over the next few classes, and the class that leads."""
    ranked = -np.sort(-logits, axis=1)[:, : 1 + RIVALS]
    return ranked[:, 0] - ranked[:, 1:].mean(axis=1), logits.argmax(axis=1)


def _total(logits: Floats) -> Floats:
    return logsumexp(logits, axis=1, keepdims=True)
