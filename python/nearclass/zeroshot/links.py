"""The two links from attributes to classes, which have one interface.

`Regression` places prototypes. `Pooling` is for attributes that change a class's spread too.
"""

from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from nearclass._checks import Floats, Ints
from nearclass.core.statistics import (
    class_means,
    one_hot,
    root_mean_square,
    shrunk_means,
    squared_distances,
    within_spread,
)
from nearclass.prototypes.points import Prototypes
from nearclass.prototypes.whitening import Whitening, WhiteningParameters, fit_whitening

MAX_WIDTH = 128  # of features and of attributes, for pooling: each attribute costs a covariance
_FARTHEST = 3.5  # times the usual distance from a class
_LEAST_VARIANCE = 1e-4  # of a column whose classes typically have a variance of 1


@dataclass(frozen=True)
class SeenClasses:
    """All that is kept of the labelled rows, once whitened: one entry for each class with any."""

    whitening: Whitening
    means: Floats
    prototypes: Prototypes
    spread: float


@dataclass(frozen=True)
class Regression:
    """Kernel ridge regression, by which an unseen class's prototype is a blend of the seen.

    Attributes:
        standardize: Put the attributes on one scale.
        locality: The RBF kernel's rate, over the mean squared distance between seen classes. Near
            0 the regression is linear.
        ridge: The penalty, relative to the kernel's fall over that distance.
    """

    standardize: bool = False
    locality: float = 0.3
    ridge: float = 0.1

    fixed: ClassVar[str | None] = None  # why unlabelled rows may not move its classes

    def fit(self, X: Floats, codes: Ints, parameters: WhiteningParameters) -> SeenClasses:
        codes = np.unique(codes, return_inverse=True)[1]
        whitening, counts = fit_whitening(X, codes, parameters), np.bincount(codes)
        rows = whitening.compact(X)
        means = class_means(rows, codes, len(counts))
        spread = within_spread(rows, codes, means)
        points = shrunk_means(means, counts, spread)
        return SeenClasses(whitening, means, Prototypes.of(points, counts), spread)

    def predict(self, known: Prototypes, means: Floats, seen: Floats, others: Floats) -> Prototypes:
        """Place the others, from the `known` classes, their `means`, and both sets' attributes."""
        return Prototypes.of(self.blends(seen, others) @ means, np.zeros(len(others), int))

    def blends(self, seen: Floats, others: Floats) -> Floats:
        """Return (others, seen) weights, summing to 1, from the two sets' attributes."""
        centre = seen.mean(axis=0)
        spans = np.ptp(seen, axis=0)
        units = np.where(spans > 0, spans if self.standardize else spans.max(), np.inf)
        seen, others = (seen - centre) / units, (others - centre) / units
        typical = 2 * root_mean_square(seen) ** 2

        def kernel(rows: Floats) -> Floats:
            falls = np.expm1(-self.locality * squared_distances(rows, seen) / typical)
            return falls / -np.expm1(-self.locality)

        # The border of ones fits an intercept that the ridge does not shrink.
        system = np.ones((len(seen) + 1, len(seen) + 1))
        system[:-1, :-1], system[-1, -1] = kernel(seen) + self.ridge * np.eye(len(seen)), 0
        similarities = np.vstack([kernel(others).T, np.ones(len(others))])
        return np.linalg.solve(system, similarities)[:-1].T


def candidate_regressions(ridge: float | None) -> list[Regression]:
    """List the settings to try, the default first so that it wins ties."""
    ridges = (0.1, 0.03, 0.3, 0.01, 1.0, 0.001) if ridge is None else (ridge,)
    return [Regression(*values) for values in product((False, True), (0.3, 0.01, 1.0), ridges)]


@dataclass(frozen=True)
class Gaussians(Prototypes):
    """Prototypes that each have a covariance: (classes, width, width)."""

    covariances: Floats

    def scores(self, rows: Floats) -> Floats:
        """Return each class's offset, less the logarithm of how far its log density lags the best.

        Densities have Student's tails. Even so a row far from every class has the widest lags,
        and without the logarithm it would be the surest of all.
        """
        width, volumes = rows.shape[1], np.linalg.slogdet(self.covariances)[1]
        densities = -volumes / 2 - width * np.log1p(self.mahalanobis(rows) / width)
        return self.offsets - np.log1p(densities.max(axis=1, keepdims=True) - densities)

    def mahalanobis(self, rows: Floats) -> Floats:
        """Return each row's squared distance from each class, in that class's own metric."""
        roots = np.linalg.inv(np.linalg.cholesky(self.covariances))
        residuals = ((rows - m) @ root.T for m, root in zip(self.points, roots, strict=True))
        squares = np.column_stack([np.einsum("ij,ij->i", each, each) for each in residuals])
        return np.minimum(squares, np.finfo(np.float64).max)  # a stray row's can overflow

    def towards_rows(
        self, rows: Floats, memberships: Floats | csr_array, parts: Floats
    ) -> "Gaussians":
        """Mix each class with its rows, which make up that part of it, and match the moments."""
        means, covariances = _moments(rows, memberships)
        moved, part = self.towards(means, parts), parts[:, None, None]
        gaps = np.einsum("ci,cj->cij", means - self.points, means - self.points)
        mixed = (1 - part) * self.covariances + part * (covariances + (1 - part) * gaps)
        return Gaussians(moved.points, moved.offsets, moved.pseudo_counts, mixed)

    def distances(self, rows: Floats) -> Floats:
        """Return the distance from the nearest class, beside that from "none of them".

        Classes may share a mean, so the others are no rivals. A row is of none if it lies
        several times as far out as usual.
        """
        squares = self.mahalanobis(rows)
        is_nearest = squares == squares.min(axis=1, keepdims=True)
        farthest = _FARTHEST * rows.shape[1] ** 0.5
        return np.where(is_nearest, np.sqrt(squares).clip(max=farthest), farthest)

    def usual_distances(self, spread: float) -> Floats:
        is_own = np.eye(len(self.points), dtype=bool)
        return np.where(is_own, 1, _FARTHEST) * self.points.shape[1] ** 0.5

    def nearest_distance(self, rows: Floats) -> float:
        return float(np.sqrt(self.mahalanobis(rows).min(axis=1)).mean())


@dataclass(frozen=True)
class Pooling:
    """Makes an unseen class's Gaussian as a product of experts (Hinton 2002).

    An attribute's expert is one Gaussian over the seen classes, each weighted by how much of the
    attribute it has. A class is the geometric mean of the experts of its own attributes.

    Attributes:
        absences: Whether lacking an attribute has an expert too, as in naive Bayes. If not, an
            attribute is a cause, and its absence says nothing.
    """

    absences: bool

    fixed: ClassVar[str | None] = "are Gaussians"  # one could take over another's rows

    def fit(self, X: Floats, codes: Ints, parameters: WhiteningParameters) -> SeenClasses:
        """Estimate each class's covariance as if it had one more row, of the typical spread."""
        codes = np.unique(codes, return_inverse=True)[1]
        scaling, counts = _column_scaling(X, codes), np.bincount(codes)
        rows, n = scaling(X), counts[:, None, None]
        means = class_means(rows, codes, len(counts))
        own = _moments(rows, one_hot(codes, len(counts)))[1]
        covariances = (n * own + np.diag(np.ptp(rows, axis=0) > 0)) / (n + 1)
        classes = Gaussians.of(means, counts, covariances)
        return SeenClasses(scaling, means, classes, within_spread(rows, codes, means))

    def predict(self, known: Any, means: Floats, seen: Floats, others: Floats) -> Prototypes:
        members, experts = self._strengths(seen, seen), self._strengths(others, seen)
        members, experts = (members / members.sum(axis=0)).T, experts / experts.sum(axis=1)[:, None]
        centres = members @ means
        # A handful of class means says how far they scatter, but nothing about correlations.
        between = [np.diag(w @ (means - c) ** 2) for w, c in zip(members, centres, strict=True)]
        precisions = np.linalg.inv(np.tensordot(members, known.covariances, 1) + between)
        pooled = np.linalg.inv(np.tensordot(experts, precisions, 1))
        points = _times(pooled, experts @ _times(precisions, centres))
        return Gaussians.of(points, np.zeros(len(others), int), pooled)

    def _strengths(self, attributes: Floats, seen: Floats) -> Floats:
        """Put attributes between 0 and 1, with one more that every class has."""
        least, spans = seen.min(axis=0), np.ptp(seen, axis=0)
        present = ((attributes - least)[:, spans > 0] / spans[spans > 0]).clip(0, 1)
        absent = [1 - present] if self.absences else []
        return np.column_stack([present, *absent, np.ones(len(attributes))])


POOLINGS = (Pooling(absences=False), Pooling(absences=True))


def _column_scaling(X: Floats, codes: Ints) -> Whitening:
    """Give each column a variance of 1 in the median class, which one wild class cannot sway."""
    centre, spans = X.mean(axis=0, dtype=np.float64), np.ptp(X, axis=0).astype(np.float64)
    units = np.where(spans > 0, spans, np.inf)  # so that squares neither overflow nor vanish
    rows = (X - centre) / units
    typical = np.median([rows[codes == code].var(axis=0) for code in np.unique(codes)], axis=0)
    variances = np.where(typical > _LEAST_VARIANCE**2 * rows.var(axis=0), typical, rows.var(axis=0))
    weights = 1 / units / np.sqrt(np.where(spans > 0, variances, 1))
    no_axes = np.empty((len(spans), 0))
    return Whitening(WhiteningParameters(True, 1.0, False), centre, weights, no_axes, np.empty(0))


def _moments(rows: Floats, memberships: Floats | csr_array) -> tuple[Floats, Floats]:
    """Return the means and covariances of weighted rows. Few rows show little correlation."""
    width, counts = rows.shape[1], memberships.sum(axis=0)
    by_class = csr_array(memberships.T)
    means, covariances = np.empty((len(counts), width)), np.empty((len(counts), width, width))
    for code, (start, stop) in enumerate(pairwise(by_class.indptr)):
        own, weights = rows[by_class.indices[start:stop]], by_class.data[start:stop] / counts[code]
        means[code] = weights @ own
        covariances[code] = (own - means[code]).T * weights @ (own - means[code])
    believed = 1 - (width / (counts + width))[:, None, None] ** 2
    diagonal = np.eye(width)
    return means, covariances * np.maximum(diagonal, believed) + _LEAST_VARIANCE * diagonal


def _times(matrices: Floats, vectors: Floats) -> Floats:
    return np.einsum("cij,cj->ci", matrices, vectors)
