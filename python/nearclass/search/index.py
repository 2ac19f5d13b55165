"""Exact search, for one batch of queries or for many. The core looks for NaN, which is faster."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearclass import _core
from nearclass._checks import (
    Floats,
    Ints,
    as_matrix,
    as_real_array,
    check_choice,
    check_integer,
    some_of,
)
from nearclass._config import core_jobs, require_memory

Neighbours = tuple[NDArray[np.float32], NDArray[np.int64]]

_FIRST_K, _GROWTH = 32, 8  # a radius is searched for ever more neighbours
_NEIGHBOURS_AT_ONCE = 1 << 22
_FLOAT32_STEP = 2.0**-23


def knn(
    queries: Any,
    reference: Any,
    k: int = 1,
    *,
    metric: str = "l2",
    method: str = "auto",
    groups: Any = None,
    exclude: Any = None,
    n_jobs: int | None = None,
) -> Neighbours:
    """Find each query's `k` nearest rows of `reference`, exactly.

    Builds only as much of an index as these queries repay. The arguments are those of `Index` and
    `Index.search`.

    Returns:
        Squared distances or similarities (float32) and rows (int64), both (n, k), nearest first.
    """
    _check_method(method, metric)
    points, groups = _as_points(reference, "reference", groups)
    if queries is reference:  # converted once, so that the core sees a search among themselves
        queries = points
    queries, exclude = _as_queries(queries, exclude, points, groups)
    k, jobs = check_k(k, queries, points), core_jobs(n_jobs)
    engine = _core.Index(points, metric, method, queries, k, jobs)
    costs, rows = engine.search(queries, k, exclude, groups, None, jobs)
    return _scores(costs, metric), rows


@dataclass(frozen=True, eq=False)
class Contents:
    """What an index holds. Adding or removing points gives new contents, and leaves these alone."""

    points: Floats
    groups: Ints | None
    rows: Ints  # rising. A point keeps its row when others are removed
    next_row: int

    @classmethod
    def of(cls, points: Floats, groups: Ints | None, first_row: int = 0) -> "Contents":
        next_row = first_row + len(points)
        return cls(points, groups, np.arange(first_row, next_row, dtype=np.int64), next_row)

    @classmethod
    def joined(cls, parts: Sequence["Contents"]) -> "Contents":
        """An empty part has no say in the points' precision."""
        filled = [part for part in parts if len(part.rows)] or [parts[0]]
        groups = [part.groups for part in filled if part.groups is not None]
        return cls(
            np.concatenate([part.points for part in filled]),
            np.concatenate(groups) if groups else None,
            np.concatenate([part.rows for part in filled]),
            parts[-1].next_row,
        )

    def without(self, rows: Any) -> "Contents":
        rows = np.asarray(rows)
        if rows.size and rows.dtype.kind not in "iu":
            raise ValueError(f"rows must be integers, as search gives them, not {rows.dtype}")
        if len(absent := np.setdiff1d(rows, self.rows)):
            raise ValueError(f"the index has no row {some_of(absent)}, so nothing was removed")
        kept = ~np.isin(self.rows, rows)
        groups = None if self.groups is None else self.groups[kept]
        return Contents(self.points[kept], groups, self.rows[kept], self.next_row)

    def rows_at(self, places: Ints) -> Any:
        """Turn places in `points` into rows. -1, for "not found", stays."""
        if len(self.rows) == self.next_row:
            return places
        return np.where(places < 0, places, self.rows[places])


class Index:
    """An exact index, which any number of threads may search and change.

    Args:
        reference: The (n, d) points, of which there may be none yet. They are copied, unless the
            array is read-only, and keep their precision: float16, float32 or float64.
        method: "kdtree", "scan", or "auto" to choose by the number of dimensions.
        metric: "l2" for squared distances, or the similarity "ip" (inner product) or "cosine".
        groups: An integer for each point, such as its image's number, for `search` to exclude.
        n_jobs: Threads. None follows OMP_NUM_THREADS and threadpoolctl, and -1 is every core.
    """

    _searched: Floats | None  # what the last search went through, and any engine kept for that
    _engine: _core.Index | None

    def __init__(
        self,
        reference: Any,
        method: str = "auto",
        *,
        metric: str = "l2",
        groups: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        _check_method(method, metric)
        self._method, self._metric, self._n_jobs = method, metric, core_jobs(n_jobs)
        points, groups = _as_points(reference, "reference", groups)
        self._hold(Contents.of(points.copy() if points.flags.writeable else points, groups))

    def search(self, queries: Any, k: int = 1, *, exclude: Any = None) -> Neighbours:
        """Return scores (float32) and rows (int64), both (n, k), nearest first.

        Scores are squared distances, or similarities. Ties go to the lower row. `exclude` names,
        for each query or for all, a group to leave out; where fewer than `k` points remain, the
        row is -1 and the score the worst infinity.
        """
        contents = self._contents()
        queries, exclude = _as_queries(queries, exclude, contents.points, contents.groups)
        k = check_k(k, queries, contents.points)
        engine = self._engine_for(contents, queries, k)
        costs, places = engine.search(queries, k, exclude, contents.groups, None, self._n_jobs)
        return _scores(costs, self._metric), contents.rows_at(places)

    def search_radius(
        self, queries: Any, radius: Any, *, exclude: Any = None
    ) -> tuple[list[Floats], list[Ints]]:
        """Return a list of scores and a list of rows, with an array for each query, nearest first.

        `radius`, for each query or for all, is a score as `search` gives them: the largest squared
        distance, or the least similarity.
        """
        contents = self._contents()
        queries, exclude = _as_queries(queries, exclude, contents.points, contents.groups)
        limits = _as_limits(radius, len(queries), self._metric)
        _core.check_points(queries, "queries", self._n_jobs)
        # A cost is judged as the float32 that is returned, so that a radius copied from a result
        # includes its own point. One that overflows is left to the engine, which has float64.
        generous = limits * (1 + np.sign(limits) * _FLOAT32_STEP)
        scores: list[Floats] = [np.empty(0, np.float32)] * len(queries)
        rows: list[Ints] = [np.empty(0, np.int64)] * len(queries)
        waiting, k, n_found = list(range(len(queries))), min(_FIRST_K, len(contents.rows)), 0
        while waiting and k:
            unfinished, step = [], max(_NEIGHBOURS_AT_ONCE // k, 1)
            for some in np.split(np.array(waiting), range(step, len(waiting), step)):
                chosen, own = queries[some], None if exclude is None else exclude[some]
                engine = self._engine_for(contents, chosen, k)
                found = engine.search(chosen, k, own, contents.groups, generous[some], self._n_jobs)
                for query, costs, places in zip(some, *found, strict=True):
                    if places[-1] >= 0 and k < len(contents.rows):
                        unfinished.append(query)
                        continue
                    is_within = costs.astype(np.float64) <= limits[query]
                    inside = (places >= 0) & (is_within | np.isinf(costs))
                    scores[query] = _scores(costs[inside], self._metric)
                    rows[query] = contents.rows_at(places[inside])
                    n_found += len(rows[query])
                n_bytes = 12 * (n_found + k * len(unfinished))
                require_memory(n_bytes, "the result", "narrow the radius")
            waiting, k = unfinished, min(k * _GROWTH, len(contents.rows))
        return scores, rows

    def add(self, points: Any, *, groups: Any = None) -> Ints:
        """Add points, with their groups if the index has groups, and return their new rows."""
        with self._lock:
            latest = self._parts[-1]
            points, groups = _as_points(points, "points", groups, latest.points.shape[1])
            is_new = latest.next_row == 0
            if (groups is None) != (latest.groups is None) and len(points) and not is_new:
                raise ValueError("either all of an index's points have groups, or none")
            _core.check_points(points, "points", self._n_jobs)
            added = Contents.of(points.copy(), groups, latest.next_row)
            if len(points):
                self._parts.append(added)
                self._searched = self._engine = None
            return added.rows.copy()

    def remove(self, rows: Any) -> None:
        """Remove the points of these rows. The others keep theirs, and no row is used again."""
        with self._lock:
            self._parts = [self._contents().without(rows)]
            self._searched = self._engine = None

    def __len__(self) -> int:
        return sum(len(part.rows) for part in self._parts)

    def __repr__(self) -> str:
        contents = self._contents()
        count, width = contents.points.shape
        metric = "" if self._metric == "l2" else f" by {self._metric}"
        engine = f": {self._engine_for(contents).describe()}" if count else ""
        return f"<Index of {count} points in {width} dimensions{metric}{engine}>"

    def __getstate__(self) -> dict[str, Any]:
        settings = {name: getattr(self, name) for name in ("_method", "_metric", "_n_jobs")}
        return settings | vars(self._contents())

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._method, self._n_jobs = state["_method"], state["_n_jobs"]
        self._metric = state.get("_metric", "l2")
        if "_reference" in state:  # from the first release
            self._hold(Contents.of(state["_reference"], state["_groups"]))
        else:
            self._hold(Contents(*(state[name] for name in Contents.__dataclass_fields__)))

    def _hold(self, contents: Contents) -> None:
        self._lock = threading.RLock()
        self._parts = [contents]  # joined when they are needed, so that adding stays cheap
        self._searched, self._engine = contents.points, None
        if len(contents.rows):
            self._engine_for(contents)

    def _contents(self) -> Contents:
        with self._lock:
            if len(self._parts) > 1:
                self._parts = [Contents.joined(self._parts)]
            return self._parts[0]

    def _engine_for(self, contents: Contents, queries: Floats | None = None, k: int = 1) -> Any:
        """The first search after a change builds only what it repays, as more changes may come."""
        settings = contents.points, self._metric, self._method
        with self._lock:
            if self._searched is contents.points:
                self._engine = self._engine or _core.Index(*settings, None, 1, self._n_jobs)
                return self._engine
            self._searched, self._engine = contents.points, None
        return _core.Index(*settings, queries, k, self._n_jobs)


def _scores(costs: Any, metric: str) -> Any:
    return costs if metric == "l2" else np.subtract(0, costs, out=costs)


def _check_method(method: Any, metric: Any) -> None:
    check_choice(method, "method", ("auto", "kdtree", "scan"))
    if check_choice(metric, "metric", ("l2", "ip", "cosine")) != "l2" and method == "kdtree":
        raise ValueError(f"a kd-tree cannot search by metric={metric!r}: leave method out")


def _as_points(values: Any, name: str, groups: Any, width: int | None = None) -> tuple[Floats, Any]:
    points = as_matrix(values, name, width=width, finite=False, half=True)
    return points, _as_groups(groups, "groups", len(points))


def _as_queries(
    queries: Any, exclude: Any, reference: Floats, groups: Ints | None
) -> tuple[Floats, Ints | None]:
    if queries is not reference:
        queries = as_matrix(queries, "queries", width=reference.shape[1], finite=False)
    if exclude is not None and groups is None:
        raise ValueError("exclude needs groups: the group of each reference point")
    return queries, _as_groups(exclude, "exclude", len(queries))


def check_k(k: Any, queries: Floats, reference: Floats) -> int:
    if len(reference) == 0:
        raise ValueError("reference is empty: there must be at least one point to search")
    if (k := check_integer(k, "k")) > len(reference):
        raise ValueError(f"k is {k}, but reference has only {len(reference)} points")
    require_memory(12 * k * len(queries), "the result", "lower k, or search fewer queries at once")
    return k


def _as_groups(groups: Any, name: str, count: int) -> Ints | None:
    if groups is None:
        return None
    groups = np.asarray(groups)
    if groups.shape not in ((), (count,)) or (groups.size and groups.dtype.kind not in "iu"):
        given = f"{groups.dtype} of shape {groups.shape}"
        raise ValueError(f"{name} must be {count} integers, one per row, not {given}")
    return np.broadcast_to(groups, count).astype(np.int64)


def _as_limits(radius: Any, count: int, metric: str) -> Floats:
    """Return each query's highest cost, which is a squared distance or minus a similarity."""
    radii = as_real_array(radius, "radius").astype(np.float64)
    if radii.shape not in ((), (count,)) or np.isnan(radii).any():
        raise ValueError(f"radius must be one number, or {count} numbers, one per query")
    if metric == "l2" and (radii < 0).any():
        raise ValueError("radius is a squared distance, so it cannot be negative")
    return np.broadcast_to(radii if metric == "l2" else -radii, count)
