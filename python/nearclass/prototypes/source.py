"""What `PrototypeClassifier` keeps of its source, and which labelled rows join that later."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, Labels, Mask
from nearclass.core.statistics import (
    class_means,
    evenly_spaced,
    ranks_in_class,
    squared_distances,
    squared_lengths,
)
from nearclass.engine.graph import BURST
from nearclass.engine.labelled import DROPPED, Labelled, digest
from nearclass.engine.open_set import typical_margins
from nearclass.engine.rows import CalibratedFit
from nearclass.prototypes.points import Prototypes
from nearclass.prototypes.whitening import Scaling, Whitening
from nearclass.search import knn

CLEAR_MARGIN = 0.2  # wider within one domain, but known items from another have about this much

_KEPT_ROWS, _KEPT_PER_CLASS = 10_000, 50  # whichever is more
_ROWS_PER_DISTANCE = 3
_LEAST_EXAMPLES = 10  # of a class: fewer do not show which domain they come from
_SAME_DOMAIN = 1.1  # the largest domain gap
_SAMPLE = 200


@dataclass(frozen=True, eq=False)
class Source:
    """Labelled rows as they were given, which let a model adapt without its data.

    `added` marks those that came as labels after `fit`.
    """

    rows: Floats
    codes: Ints
    added: Mask

    def sample(self, n_classes: int, rng: np.random.Generator) -> "Source":
        """Copy the rows, less some of the large classes'."""
        limit = max(_KEPT_ROWS, _KEPT_PER_CLASS * n_classes)
        ranks = ranks_in_class(self.codes, rng)
        return self.select(np.sort(np.argsort(ranks, kind="stable")[:limit]))

    def select(self, chosen: Any) -> "Source":
        return Source(self.rows[chosen], self.codes[chosen], self.added[chosen])

    def holds(self, X: Floats) -> Mask:
        return np.array([digest(row) in self._digests for row in X], dtype=bool)

    @cached_property
    def _digests(self) -> set[str]:
        return set(map(digest, self.rows))


@dataclass(frozen=True, eq=False)
class PrototypeFit(CalibratedFit):
    """The classes as points in whitened space, at the temperature that held-out rows called for.

    Attributes:
        whitening: The map to that space.
        spread: A held-out row's mean squared distance from its own prototype.
        held_out_distance: Its mean distance from the nearest one.
        step: How far `adapt` may move a prototype.
    """

    whitening: Whitening
    prototypes: Prototypes
    spread: float
    held_out_distance: float
    step: float


@dataclass(frozen=True, eq=False)
class DomainFit(PrototypeFit):
    """Adds the `source`, and the `scaling` that comes before whitening.

    Attributes:
        linear_means, linear_spread: The class means, and a held-out row's squared distance from
            its own, before whitened rows are normalised.
        held_out_accuracy: NaN if no class had a row to spare.
    """

    source: Source
    scaling: Scaling
    linear_means: Floats
    linear_spread: float
    held_out_accuracy: float

    def whiten(self, X: Floats) -> Floats:
        return self.whitening(self.scaling(X))

    def weigh(self, X: Floats) -> Floats:
        return self.whitening.weigh(self.scaling(X))

    def domain_gap(self, X: Floats) -> float:
        """Measured before rows are normalised, which would hide how far off they lie."""
        if np.isnan(self.held_out_distance):
            return float("nan")
        squares = squared_distances(self.whitening.linear(self.scaling(X)), self.linear_means)
        return float(np.sqrt(squares.min(axis=1).mean() / max(self.linear_spread, 1e-12)))

    def class_distances(self, X: Floats) -> Floats:
        return class_distances(self.whiten(X), self._whitened_source, self.source.codes)

    @cached_property
    def typical_margins(self) -> Floats:
        rows = self._whitened_source
        distances = class_distances(rows, rows, self.source.codes, leave_out=True)
        return np.minimum(typical_margins(distances), CLEAR_MARGIN)

    @cached_property
    def _whitened_source(self) -> Floats:
        return self.whiten(self.source.rows)


def class_distances(
    queries: Floats, rows: Floats, codes: Ints, *, leave_out: bool = False
) -> Floats:
    """Return each query's mean distance to the nearest few `rows` of each class.

    With `leave_out` the queries are the rows, and none is its own neighbour.
    """
    itself = np.arange(len(rows))
    distances = np.empty((len(queries), codes.max() + 1))
    for code in range(distances.shape[1]):
        members = itself[codes == code]
        apart = {"groups": members, "exclude": itself} if leave_out else {}
        k = max(min(_ROWS_PER_DISTANCE, len(members) - leave_out), 1)
        distances[:, code] = np.sqrt(knn(queries, rows[members], k, **apart)[0]).mean(axis=1)
    return distances


def grown_source(
    fitted: DomainFit, labelled: Labelled, batch: Floats | None
) -> tuple[Source, Labels] | None:
    """Return the source and its classes, if other labels than before should be part of it.

    Further examples from the source's domain can be carried over to any batch there. But a class
    with rows from the target would win the others' items in the target, so those stay labels only.
    """
    old, joins = fitted.source, _source_like(fitted, labelled, batch)
    codes = labelled.homes[old.codes]
    has_labels = np.array_equal(codes[old.added], labelled.codes[joins])
    if has_labels and np.array_equal(old.rows[old.added], labelled.rows[joins]):
        return None
    own = ~old.added & (codes != DROPPED)
    present, codes = np.unique(np.append(codes[own], labelled.codes[joins]), return_inverse=True)
    if len(present) < 2:
        return None
    rows = np.vstack([old.rows[own], labelled.rows[joins]])
    return Source(rows, codes, np.arange(len(codes)) >= own.sum()), labelled.classes[present]


def _source_like(fitted: DomainFit, labelled: Labelled, batch: Floats | None) -> Mask:
    """Mark the rows of classes that have many outside the `batch`, and nearer to the source.

    Without a batch, those of a known class must fit it as well as the source's own do.
    """
    source, codes, n_classes = fitted.source, labelled.codes, len(labelled.classes)
    own = np.flatnonzero(~source.added)

    def if_many(chosen: Mask) -> Mask:
        return chosen & (np.bincount(codes, chosen) >= _LEAST_EXAMPLES)[codes]

    if batch is None:
        is_new = ~np.isin(np.arange(n_classes), labelled.homes[source.codes[own]])
        joins = if_many(np.ones(len(codes), dtype=bool))
        for code in np.unique(codes[joins & ~is_new[codes]]):
            if fitted.domain_gap(labelled.rows[codes == code]) > _SAME_DOMAIN:
                joins[codes == code] = False
        return joins
    if not (joins := if_many(~labelled.with_batch)).any():
        return joins
    sample = batch[evenly_spaced(len(batch), _SAMPLE)]
    near = BURST * np.median(squared_lengths(sample - np.median(sample, axis=0)))
    joins[joins] = knn(labelled.rows[joins], batch)[0][:, 0] > near
    if not (joins := if_many(joins)).any():
        return joins
    here, there = (
        np.median(fitted.weigh(rows), axis=0)
        for rows in (source.rows[own[evenly_spaced(len(own), _SAMPLE)]], sample)
    )
    means = class_means(fitted.weigh(labelled.rows[joins]), codes[joins], n_classes)
    return joins & (squared_lengths(means - here) < squared_lengths(means - there))[codes]
