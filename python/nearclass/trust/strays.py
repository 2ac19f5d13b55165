"""Rows that measure nothing: a no-data marker, a row far out of scale, all zeros."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, Mask, some_of
from nearclass.core.statistics import chunks

_TOO_FAR = 10.0  # times the radius that holds nine rows in ten
_TOO_FLAT = 0.01  # of a typical row's range of values
_LEAST_WIDTH = 8  # a narrower row may be constant by chance
_SAMPLE = 2000


class StrayRowsWarning(UserWarning):
    """Some rows were set aside; `rows` holds their positions."""

    def __init__(self, rows: list[int]) -> None:
        super().__init__(rows)
        self.rows = rows

    def __str__(self) -> str:
        return f"set aside as constant or far out of scale: rows {some_of(self.rows)} of X"


@dataclass(frozen=True, eq=False)
class InlierBounds:
    """Where a set's rows lie, by robust statistics that a few strays cannot move.

    Attributes:
        centre, scales: Each column's median, and its unit of distance.
        radius: A row farther from the centre than this is stray.
        least_range: So is a row whose values span no more than this.
    """

    centre: Floats
    scales: Floats
    radius: float
    least_range: float

    @classmethod
    def of(cls, X: Floats) -> "InlierBounds":
        sample = _sample(X)
        centre = np.median(sample, axis=0)
        scales = np.quantile(np.abs(sample - centre), 0.9, axis=0, method="lower")
        if not scales.any():  # most rows are alike, so nothing gives a scale
            return cls(centre, np.ones(len(centre)), np.inf, -np.inf)
        scales = np.maximum(scales, np.median(scales[scales > 0]))
        return cls(centre, scales, np.inf, 0.0).around(X, 0.9)

    @classmethod
    def of_directions(cls, width: int) -> "InlierBounds":
        """Return the bounds of rows whose length means nothing: only constant ones are stray."""
        least_range = 0.0 if width >= _LEAST_WIDTH else -np.inf
        return cls(np.zeros(width), np.ones(width), np.inf, least_range)

    def around(self, X: Floats, quantile: float) -> "InlierBounds":
        """Return the bounds of other rows, in the same units."""
        sample = _sample(X)
        moved = replace(self, centre=np.median(sample, axis=0))
        radius = _TOO_FAR * np.quantile(moved._distances(sample), quantile, method="lower")
        if X.shape[1] < _LEAST_WIDTH or self.least_range < 0:
            return replace(moved, radius=float(radius), least_range=-np.inf)
        least_range = _TOO_FLAT * np.median(np.ptp(sample, axis=1))
        return replace(moved, radius=float(radius), least_range=float(least_range))

    def including(self, X: Floats) -> "InlierBounds":
        """Widen the bounds, so that rows like these lie well inside."""
        radius = max(self.radius, 2 * self._distances(X).max())
        flattest = float(np.ptp(X, axis=1).min()) / 2 or -np.inf
        return replace(self, radius=float(radius), least_range=min(self.least_range, flattest))

    def excludes(self, X: Floats) -> Mask:
        with np.errstate(over="ignore"):
            return (self._distances(X) > self.radius) | (np.ptp(X, axis=1) <= self.least_range)

    def _distances(self, X: Floats) -> Floats:
        distances = np.empty(len(X))
        with np.errstate(over="ignore"):
            for rows in chunks(len(X)):
                distances[rows] = np.linalg.norm((X[rows] - self.centre) / self.scales, axis=1)
        return distances


def source_strays(X: Floats, codes: Ints) -> tuple[Mask, InlierBounds]:
    """Mark the stray rows of a labelled set, and return the bounds of the others.

    Odd rows that make up a fifth of their class or more may be what that class looks like.
    """
    bounds = InlierBounds.of(X)
    is_odd = bounds.excludes(X)
    is_stray = is_odd & (5 * np.bincount(codes, is_odd) < np.bincount(codes))[codes]
    return is_stray, bounds.including(X[~is_stray] if is_stray.any() else X)


def batch_strays(X: Floats, source: InlierBounds) -> tuple[Mask, InlierBounds]:
    """Mark the rows that lie outside both the source's bounds and the batch's, and return those."""
    bounds = source.around(X, 0.5)
    is_stray = source.excludes(X) & bounds.excludes(X)
    if is_stray.all():
        raise ValueError("X has nothing to adapt to: each row is constant or far out of scale")
    return is_stray, bounds


def set_aside(is_stray: Mask, *arrays: Any) -> tuple[Any, ...]:
    """Return the arrays without the stray rows, and name those in a warning."""
    if not is_stray.any():
        return arrays
    warnings.warn(StrayRowsWarning(np.flatnonzero(is_stray).tolist()), stacklevel=2)
    return tuple(array[~is_stray] for array in arrays)


def _sample(X: Floats) -> Floats:
    """A fixed shuffle, since a stride could fall in step with the classes."""
    return X[np.random.default_rng(0).permutation(len(X))[:_SAMPLE]].astype(np.float64)
