"""What a model keeps of its batch, and the extension of that to any other row."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from nearclass._checks import Floats, Ints, Mask
from nearclass.core.statistics import class_means, root_mean_square, squared_lengths, unit_length
from nearclass.engine.graph import NEIGHBOURS, Graph, affinities, edges
from nearclass.engine.priors import predicted_priors
from nearclass.search import knn

ROUNDING = 1e-6  # a squared distance on the unit sphere that storing a point may cause
HEIGHT = 0.3  # of the sphere's centre above the batch, in units of the batch's spread

_SCARCE = 0.25  # of an even share


@dataclass(frozen=True, eq=False)
class Sphere:
    """Maps rows to their directions from a point at some `height` above the `centre`.

    Without a height, a class amid the others would have no direction.
    """

    centre: Floats
    height: float

    @classmethod
    def around(cls, rows: Floats, height: float = HEIGHT) -> "Sphere":
        centre = rows.mean(axis=0, dtype=np.float64).astype(rows.dtype)
        return cls(centre, height * root_mean_square(rows - centre))

    def __call__(self, rows: Floats) -> Floats:
        height = np.full(len(rows), self.height, rows.dtype)
        return unit_length(np.column_stack([rows - self.centre, height]))


@dataclass(frozen=True, eq=False)
class Link:
    """How some rows attach to a batch.

    Attributes:
        items: The item that each row is a copy of, or -1.
        weights: (new rows, items). They sum to 1 for a row like the batch, and to 0 for none.
    """

    items: Ints
    weights: csr_array

    @property
    def is_new(self) -> Mask:
        return self.items < 0

    def extend(self, stored: Floats, own: Floats | float, smoothing: float) -> Floats:
        """Take one step of propagation from the items' `stored` values (Delalleau et al. 2005).

        `own` holds the values that the new rows have by themselves.
        """
        values, weights = stored[self.items], smoothing * self.weights
        values[self.is_new] = (1 - weights.sum(axis=1))[:, None] * own + weights @ stored
        return values


@dataclass(frozen=True, eq=False)
class Batch:
    """The distinct items of a batch, as points on a sphere.

    Attributes:
        radii: The squared distance within which a row is a copy of each item.
        degree: An item's usual total affinity to its neighbours.
        coordinates: The items' diffusion coordinates.
        posteriors: Their classes as adapting found them, which labels never change.
        smoothing: From 0 to 1: how much those count for a new row among them.
        absence: From 0 to 1: how far each class happens to be missing from the batch.
    """

    sphere: Sphere
    points: Floats
    radii: Floats
    degree: float
    coordinates: Floats
    posteriors: Floats
    smoothing: float
    absence: Floats

    def __getstate__(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def _reference(self) -> Floats:
        return self.points.astype(np.float32)

    @cached_property
    def variance(self) -> float:
        return max(1 - float((self.points.mean(axis=0, dtype=np.float32) ** 2).sum()), ROUNDING)

    def nearest(self, points: Floats, k: int = 1) -> tuple[Floats, Ints]:
        return knn(points, self._reference, k)

    def link(self, points: Floats) -> Link:
        items = np.array([self._places.get(key, -1) for key in _keys(points)], dtype=np.int64)
        points, k = points[items < 0], min(NEIGHBOURS, len(self.points))
        squares, neighbours = self.nearest(points, k)
        is_new = squares[:, 0] > self.radii[neighbours[:, 0]]
        items[items < 0] = np.where(is_new, -1, neighbours[:, 0])
        weights = affinities(squares[is_new])
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), self.degree)
        # A direction alone can hide that a row lies far outside the batch; its elevation shows it.
        weights *= np.minimum((points[is_new, -1:] + 1e-9) / (self._least_elevation + 1e-9), 1) ** 2
        return Link(items, edges(weights, neighbours[is_new], len(self.points)))

    def posteriors_of(self, link: Link, own: Floats, fitted: Callable[[], Floats]) -> Floats:
        """Extend the posteriors, given the new rows' `own` and the `fitted` model's for them.

        A batch says nothing of the classes that it lacks. So a row that is unlike the batch, and
        that the fitted model puts in such a class, stays there.
        """
        posteriors = link.extend(self.posteriors, own, self.smoothing)
        if self.absence.any():
            before, unlike = fitted(), (3 - 3 * link.weights.sum(axis=1)).clip(0, 1)
            kept = (unlike * self.absence[before.argmax(axis=1)])[:, None]
            posteriors[link.is_new] = kept * before + (1 - kept) * posteriors[link.is_new]
        return posteriors

    @cached_property
    def _places(self) -> dict[int, int]:
        """Finds the batch's own rows without a search."""
        return {key: item for item, key in enumerate(_keys(self.points))}

    @cached_property
    def _least_elevation(self) -> float:
        return float(np.quantile(self.points[:, -1].astype(np.float32), 0.05))


@dataclass(frozen=True, eq=False)
class Items:
    """A batch's distinct items while they are adapted to."""

    sphere: Sphere
    points: Floats
    radii: Floats
    graph: Graph

    @classmethod
    def of(cls, rows: Floats, members: Floats, groups: Ints, height: float = HEIGHT) -> "Items":
        """`rows` embeds the items, and `members` the whole batch, whose items `groups` gives."""
        sphere, radii = Sphere.around(rows, height), np.zeros(len(rows))
        points = sphere(rows).astype(np.float32)
        np.maximum.at(radii, groups, squared_lengths(sphere(members) - points[groups]))
        return cls(sphere, points, (np.sqrt(radii) + ROUNDING**0.5) ** 2, Graph.of(points))

    def batch(self, posteriors: Floats, smoothing: float, priors_known: bool = False) -> Batch:
        scarcity = (2 - predicted_priors(posteriors) * posteriors.shape[1] / _SCARCE).clip(0, 1)
        return Batch(
            sphere=self.sphere,
            points=self.points.astype(np.float16),
            radii=self.radii,
            degree=float(self.graph.affinities.sum(axis=1).mean()),
            coordinates=self.graph.diffusion_coordinates().astype(np.float32),
            posteriors=posteriors,
            smoothing=smoothing,
            absence=scarcity * (not priors_known),
        )


def _keys(points: Floats) -> list[int]:
    return [hash(point.tobytes()) for point in points.astype(np.float16)]


def group_means(rows: Floats, groups: Ints) -> Floats:
    is_grouped = groups.max() + 1 < len(rows)
    return class_means(rows, groups, groups.max() + 1).astype(rows.dtype) if is_grouped else rows


def log_posteriors(posteriors: Floats) -> Floats:
    return np.log(np.maximum(posteriors, 1e-300))
