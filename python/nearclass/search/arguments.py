"""Checks of the arguments of a search. The core looks for NaN itself, which is faster."""

from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, as_matrix, as_real_array, check_choice, check_integer
from nearclass._config import require_memory

METRICS = ("l2", "ip", "cosine")
METHODS = ("auto", "kdtree", "scan")


def check_method(method: Any, metric: Any) -> None:
    check_choice(method, "method", METHODS)
    if check_choice(metric, "metric", METRICS) != "l2" and method == "kdtree":
        raise ValueError(f"a kd-tree cannot search by metric={metric!r}: leave method out")


def as_points(values: Any, name: str, groups: Any, width: int | None = None) -> tuple[Floats, Any]:
    points = as_matrix(values, name, width=width, finite=False, half=True)
    return points, as_groups(groups, "groups", len(points))


def as_queries(
    queries: Any, exclude: Any, reference: Floats, groups: Ints | None
) -> tuple[Floats, Ints | None]:
    if queries is not reference:
        queries = as_matrix(queries, "queries", width=reference.shape[1], finite=False)
    if exclude is not None and groups is None:
        raise ValueError("exclude needs groups: the group of each reference point")
    return queries, as_groups(exclude, "exclude", len(queries))


def check_k(k: Any, queries: Floats, reference: Floats) -> int:
    if len(reference) == 0:
        raise ValueError("reference is empty: there must be at least one point to search")
    if (k := check_integer(k, "k")) > len(reference):
        raise ValueError(f"k is {k}, but reference has only {len(reference)} points")
    require_memory(12 * k * len(queries), "the result", "lower k, or search fewer queries at once")
    return k


def as_groups(groups: Any, name: str, count: int) -> Ints | None:
    if groups is None:
        return None
    groups = np.asarray(groups)
    if groups.shape not in ((), (count,)) or (groups.size and groups.dtype.kind not in "iu"):
        given = f"{groups.dtype} of shape {groups.shape}"
        raise ValueError(f"{name} must be {count} integers, one per row, not {given}")
    return np.broadcast_to(groups, count).astype(np.int64)


def as_limits(radius: Any, count: int, metric: str) -> Floats:
    """Return each query's highest cost, which is a squared distance or minus a similarity."""
    radii = as_real_array(radius, "radius").astype(np.float64)
    if radii.shape not in ((), (count,)) or np.isnan(radii).any():
        raise ValueError(f"radius must be one number, or {count} numbers, one per query")
    if metric == "l2" and (radii < 0).any():
        raise ValueError("radius is a squared distance, so it cannot be negative")
    return np.broadcast_to(radii if metric == "l2" else -radii, count)
