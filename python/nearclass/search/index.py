"""Exact search, for one batch of queries or for many."""

import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearclass import _core
from nearclass._checks import Floats, Ints
from nearclass._config import core_jobs
from nearclass.search import arguments
from nearclass.search.contents import Contents
from nearclass.search.radius import within_limits

Neighbours = tuple[NDArray[np.float32], NDArray[np.int64]]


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

    Builds only as much of an index as these queries repay. The arguments and the result are
    those of `Index` and `Index.search`.
    """
    arguments.check_method(method, metric)
    points = arguments.as_points(reference, "reference")
    queries, reference = points if queries is reference else queries, points
    groups = arguments.as_groups(groups, "groups", len(reference))
    queries, exclude = arguments.as_queries(queries, exclude, reference, groups)
    k, jobs = arguments.check_k(k, queries, reference), core_jobs(n_jobs)
    engine = _core.Index(reference, metric, method, queries, k, jobs)
    costs, rows = engine.search(queries, k, exclude, groups, None, jobs)
    return _scores(costs, metric), rows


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
        arguments.check_method(method, metric)
        self._method, self._metric, self._n_jobs = method, metric, core_jobs(n_jobs)
        points, groups = _points_and_groups(reference, "reference", groups)
        self._hold(Contents.of(points.copy() if points.flags.writeable else points, groups))

    def search(self, queries: Any, k: int = 1, *, exclude: Any = None) -> Neighbours:
        """Return scores (float32) and rows (int64), both (n, k), nearest first.

        Scores are squared distances, or similarities. Ties go to the lower row. `exclude` names,
        for each query or for all, a group to leave out; where fewer than `k` points remain, the
        row is -1 and the score the worst infinity.
        """
        contents = self._contents()
        queries, exclude = arguments.as_queries(queries, exclude, contents.points, contents.groups)
        k = arguments.check_k(k, queries, contents.points)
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
        queries, exclude = arguments.as_queries(queries, exclude, contents.points, contents.groups)
        radii = arguments.as_radii(radius, len(queries), self._metric)
        _core.check_points(queries, "queries", self._n_jobs)

        def search(some: Ints, k: int, limits: Floats) -> Neighbours:
            chosen, own_groups = queries[some], None if exclude is None else exclude[some]
            engine = self._engine_for(contents, chosen, k)
            return engine.search(chosen, k, own_groups, contents.groups, limits, self._n_jobs)

        limits = radii if self._metric == "l2" else -radii
        costs, places = within_limits(search, limits, len(contents.rows))
        return [_scores(own, self._metric) for own in costs], list(map(contents.rows_at, places))

    def add(self, points: Any, *, groups: Any = None) -> Ints:
        """Add points, with their groups if the index has groups, and return their new rows."""
        with self._lock:
            latest = self._parts[-1]
            points, groups = _points_and_groups(points, "points", groups, latest.points.shape[1])
            is_new = latest.next_row == 0
            if (groups is None) != (latest.groups is None) and len(points) and not is_new:
                raise ValueError("either all of an index's points have groups, or none")
            _core.check_points(points, "points", self._n_jobs)
            added = Contents.of(points.copy(), groups, latest.next_row)
            if len(points):
                self._parts.append(added)
                self._engine, self._is_changing = None, True
            return added.rows.copy()

    def remove(self, rows: Any) -> None:
        """Remove the points of these rows. The others keep theirs, and no row is used again."""
        with self._lock:
            self._parts = [self._contents().without(rows)]
            self._engine, self._is_changing = None, True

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
        self._engine = None
        self._is_changing = False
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
            if self._parts == [contents]:
                was_changing, self._is_changing = self._is_changing, False
                if self._engine is None and not was_changing:
                    self._engine = _core.Index(*settings, None, 1, self._n_jobs)
                if self._engine is not None:
                    return self._engine
        return _core.Index(*settings, queries, k, self._n_jobs)


def _points_and_groups(
    values: Any, name: str, groups: Any, width: int | None = None
) -> tuple[Floats, Ints | None]:
    points = arguments.as_points(values, name, width)
    return points, arguments.as_groups(groups, "groups", len(points))


def _scores(costs: Any, metric: str) -> Any:
    return costs if metric == "l2" else np.subtract(0, costs, out=costs)
