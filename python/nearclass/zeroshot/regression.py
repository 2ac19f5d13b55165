"""Regressed prototypes: by kernel ridge regression, an unseen one is a blend of the seen."""

from dataclasses import dataclass
from itertools import product
from typing import ClassVar

import numpy as np

from nearclass._checks import Floats, Ints
from nearclass.core.statistics import (
    class_means,
    root_mean_square,
    shrunk_means,
    squared_distances,
    within_spread,
)
from nearclass.prototypes.points import Prototypes
from nearclass.prototypes.whitening import Whitening, WhiteningParameters, fit_whitening


@dataclass(frozen=True)
class SeenClasses:
    """All that is kept of the labelled rows, once whitened: one entry for each class with any."""

    whitening: Whitening
    means: Floats
    prototypes: Prototypes
    spread: float


@dataclass(frozen=True)
class Regression:
    """The link from attributes to classes that share one covariance. `Pooling` is the other.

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

    def predict(
        self, known: Prototypes, means: Floats, seen: Floats, others: Floats
    ) -> dict[str, Floats]:
        """Return the fields that place the others, from the seen classes and both's attributes."""
        return {"points": self.blends(seen, others) @ means}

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
