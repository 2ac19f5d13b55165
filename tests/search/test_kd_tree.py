"""The kd-tree on awkward points, against float64 brute force and, bit for bit, the scan."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pytest
from numpy.typing import NDArray

import nearclass as nc
from search_reference import assert_best

Array = NDArray[Any]
N_QUERIES = 40


def with_rare_others(points: Array) -> Array:
    return np.where(np.arange(len(points))[:, None] % 9, points[np.arange(len(points)) % 4], points)


def far_apart(points: Array) -> Array:
    return points * np.resize([1e-42, 1e-20, 1, 1e20, 3e38], (len(points), 1))


def by_halves(points: Array) -> Array:
    """Each cut at the middle takes off only a few of these."""
    return np.sign(points) * 0.5 ** (np.arange(len(points)) % 140)[:, None]


# Each reshapes points that are uniform between -1 and 1.
LAYOUTS: dict[str, Callable[[Array], Array]] = {
    "uniform": lambda points: points,
    "offset": lambda points: points + 1e6,
    "one step apart": lambda points: 1 + (points > 0) * 2.0**-23,
    "squares underflow": lambda points: points * 1e-25,
    "squares are denormal": lambda points: points * 1e-20,
    "least sound squares": lambda points: points * 1e-14,
    "denormal": lambda points: points * 2e-44,
    "greatest sound squares": lambda points: points * 1e16,
    "squares overflow": lambda points: points * 1e22,
    "gaps overflow": lambda points: points * 3e38,
    "every scale": far_apart,
    "deep": by_halves,
    "grid": lambda points: np.round(4 * points),
    "grid of tenths": lambda points: np.round(4 * points) / 10,
    "collinear": lambda points: points[:, :1] * np.arange(points.shape[1], 0, -1),
    "flat": lambda points: points * (np.arange(points.shape[1]) == 0),
    "duplicates": with_rare_others,
    "a few of each": lambda points: points[np.arange(len(points)) % 90],
    "signed zeros": lambda points: points * 0,
}


def uniform(count: int, width: int) -> Array:
    return np.random.default_rng(width).uniform(-1, 1, (count, width))


def check(queries: Array, reference: Array, k: int, **groups: Array) -> None:
    found = nc.knn(queries, reference, k, method="kdtree", **groups)
    np.testing.assert_array_equal(found, nc.knn(queries, reference, k, method="scan", **groups))
    some = np.s_[:N_QUERIES]
    allowed = groups["exclude"][some, None] != groups["groups"] if groups else True
    assert_best([part[some] for part in found], queries[some], reference, "l2", allowed)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("width", [1, 2, 3, 9])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_awkward_points(layout: str, width: int, dtype: type) -> None:
    points = LAYOUTS[layout](uniform(700, width)).astype(dtype)
    for k in (1, 10, 70):
        check(points[:N_QUERIES], points[N_QUERIES:], k)


@pytest.mark.parametrize(("scale", "offset"), [(1e149, 0), (1e-160, 0), (1e-322, 0), (1, 1e15)])
def test_the_ends_of_float64(scale: float, offset: float) -> None:
    points = uniform(400, 3) * scale + offset
    check(points[:N_QUERIES], points[N_QUERIES:], 5)


@pytest.mark.parametrize("query_type", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("reference_type", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("layout", ["uniform", "grid of tenths", "duplicates"])
def test_mixed_types(layout: str, reference_type: type, query_type: type) -> None:
    points = LAYOUTS[layout](uniform(500, 3))
    check(points[:100].astype(query_type), points.astype(reference_type), 4)


@pytest.mark.parametrize("scale", [1e-100, 1e8, 1e100])
def test_queries_on_another_scale(scale: float) -> None:
    points = uniform(300, 2)
    check(points[:N_QUERIES] * scale, points.astype(np.float32), 3)


@pytest.mark.parametrize("count", [1, 31, 32, 33, 65])
def test_every_point_is_asked_for(count: int) -> None:
    points = uniform(count, 2).astype(np.float32)
    check(points, points, count)
    with pytest.raises(ValueError, match="k"):
        nc.knn(points, points, count + 1, method="kdtree")


@pytest.mark.parametrize("layout", ["uniform", "grid", "duplicates", "signed zeros"])
@pytest.mark.parametrize("k", [1, 10, 250])
def test_groups_may_leave_fewer_than_k(layout: str, k: int) -> None:
    points = LAYOUTS[layout](uniform(300, 2)).astype(np.float32)
    groups = np.arange(300) // 7 % 3
    check(points, points, k, groups=groups, exclude=groups)


@pytest.mark.parametrize("layout", ["uniform", "grid", "grid of tenths", "duplicates"])
def test_a_radius_includes_its_edge(layout: str) -> None:
    points = LAYOUTS[layout](uniform(300, 2)).astype(np.float32)
    distances, rows = nc.knn(points, points, 300, method="scan")
    radii = distances[np.arange(300), np.arange(300) % 50]
    found = nc.Index(points, "kdtree").search_radius(points, radii)[1]
    for own, all_rows, is_within in zip(found, rows, distances <= radii[:, None], strict=True):
        np.testing.assert_array_equal(own, all_rows[is_within])


@pytest.mark.parametrize("layout", ["uniform", "duplicates"])
def test_a_tree_built_on_many_threads_searches_itself_or_a_part(layout: str) -> None:
    points = LAYOUTS[layout](uniform(20_000, 3)).astype(np.float32)
    whole = nc.knn(points, points, 3, method="kdtree", n_jobs=3)
    np.testing.assert_array_equal(whole, nc.knn(points.copy(), points, 3, n_jobs=1))
    part = nc.knn(points[:N_QUERIES], points, 3, method="kdtree")
    np.testing.assert_array_equal(part, [result[:N_QUERIES] for result in whole])
    assert_best(part, points[:N_QUERIES], points, "l2")


def test_no_queries() -> None:
    points = uniform(50, 2)
    assert nc.knn(points[:0], points, 2, method="kdtree")[1].shape == (0, 2)
