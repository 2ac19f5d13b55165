"""Classes as points."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from nearclass._checks import Floats, Ints
from nearclass.core.statistics import squared_distances, squared_lengths

# How many rows of a batch it takes to count as much as one that `fit` was given.
SOURCE_ROW_WEIGHT = 3.0


@dataclass(frozen=True)
class Prototypes:
    """One point per class in whitened space.

    Attributes:
        points: (classes, width).
        offsets: Added to each class's score, to make up for a point that is only a guess.
        pseudo_counts: How many rows of a batch it takes to pull a point half way to their mean.
    """

    points: Floats
    offsets: Floats
    pseudo_counts: Floats

    @classmethod
    def of(cls, points: Floats, counts: Ints, *more: Floats) -> "Prototypes":
        """Return the prototypes of classes that have so many labelled rows."""
        return cls(points, np.zeros(len(counts)), SOURCE_ROW_WEIGHT * counts, *more)

    def __getitem__(self, classes: Any) -> "Prototypes":
        return type(self)(*(values[classes] for values in vars(self).values()))

    def followed_by(self, other: "Prototypes") -> "Prototypes":
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return type(self)(*map(np.concatenate, pairs))

    def scores(self, rows: Floats) -> Floats:
        """Return each class's offset less half its squared distance from each row."""
        constant = self.offsets - (self.points**2).sum(axis=1) / 2
        lengths = squared_lengths(rows)[:, None]
        return rows @ self.points.T.astype(rows.dtype) + constant - lengths / 2

    def towards(self, means: Floats, parts: Floats) -> "Prototypes":
        """Move each point a part of the way to its mean, and take that part off its offset."""
        points = self.points + parts[:, None] * (means - self.points)
        return Prototypes(points, (1 - parts) * self.offsets, self.pseudo_counts)

    def towards_rows(
        self, rows: Floats, memberships: Floats | csr_array, parts: Floats
    ) -> "Prototypes":
        """Like `towards`, for the means of `rows` under (rows, classes) weights."""
        counts = np.maximum(memberships.sum(axis=0), 1e-12)[:, None]
        return self.towards(memberships.T.astype(rows.dtype) @ rows / counts, parts)

    def distances(self, rows: Floats) -> Floats:
        return np.sqrt(squared_distances(rows, self.points))

    def usual_distances(self, spread: float) -> Floats:
        """Return the `distances` of a row of each class, whose squared own one is `spread`."""
        return np.sqrt(spread + squared_distances(self.points, self.points))

    def nearest_distance(self, rows: Floats) -> float:
        """Return the rows' mean distance to their nearest point."""
        halves = (self.offsets - self.scores(rows)).min(axis=1)
        return float(np.sqrt(2 * np.maximum(halves, 0)).mean())
