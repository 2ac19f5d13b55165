"""A set that searches itself, and the other paths on which the scans save work."""

import numpy as np
import pytest

import nearclass as nc
from nearclass import _core
from nearclass.engine.graph import Graph, group_copies
from nearclass.engine.labelled import copy_radii
from search_reference import METRICS, assert_best

ONCE = "coded scan of each pair once"
FLAWS = ["none", "lattice", "duplicates", "identical", "sorted", "islands", "outliers", "offset"]


def points_with(flaw, count, width, dtype=np.float32):
    rng = np.random.default_rng(count)
    points = rng.normal(size=(count, width))
    if flaw == "lattice":
        points = np.round(0.4 * points)
    elif flaw == "duplicates":
        points = points[rng.integers(count // 4, size=count) * (rng.random(count) < 0.5)]
    elif flaw == "identical":
        points[:] = points[0]
    elif flaw == "sorted":
        points[:, 0] += np.linspace(0, 40, count)
    elif flaw == "islands":
        points += 300 * rng.normal(size=(3, width))[rng.integers(3, size=count)]
    elif flaw == "outliers":
        points[[0, 70, count // 2, -1]] *= [[1e17], [0], [1e4], [1e-20]]
    elif flaw == "offset":
        points += 1e4
    return points.astype(dtype)


def directly(queries, reference, k, metric, exclude=None, groups=None, limits=None):
    """The direct scan's costs and rows, which it gives to an index that expects one query."""
    engine = _core.Index(reference, metric, "scan", queries[:1], k, 1)
    assert engine.describe() == "direct scan"
    return engine.search_in_doubles(queries, k, exclude, groups, limits, 1)


def itself(points, k, metric, exclude=None, groups=None, limits=None, n_jobs=2):
    engine = _core.Index(points, metric, "auto", points, k, n_jobs)
    assert engine.describe() == ONCE
    return engine.search_in_doubles(points, k, exclude, groups, limits, n_jobs)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("flaw", FLAWS)
def test_a_set_searches_itself_as_brute_force_does(flaw, metric):
    points, own = points_with(flaw, 777, 128), np.arange(777)
    np.testing.assert_array_equal(itself(points, 6, metric), directly(points, points, 6, metric))
    scores, rows = nc.knn(points, points, 3, metric=metric, groups=own, exclude=own)
    some = np.s_[::35]
    assert_best((scores[some], rows[some]), points[some], points, metric, own[some, None] != own)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize(("count", "width", "k"), [(17, 2000, 2), (129, 513, 4), (1100, 31, 2)])
def test_any_size_precision_and_number_of_threads(count, width, k, dtype):
    points = points_with("lattice", count, width, dtype)
    expected = directly(points, points, k, "l2")
    for n_jobs in range(1, 6):
        np.testing.assert_array_equal(itself(points, k, "l2", n_jobs=n_jobs), expected)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("n_groups", [1, 2, 40])
def test_groups_and_limits_hold_for_both_points_of_a_pair(metric, n_groups):
    points, rng = points_with("duplicates", 421, 200), np.random.default_rng(n_groups)
    exclude, groups = rng.integers(n_groups + 1, size=421), np.arange(421) * n_groups // 421
    limits = directly(points, points, 9, metric)[0][np.arange(421), rng.integers(9, size=421)]
    for terms in [(exclude, groups), (None, None, limits), (exclude, groups, limits)]:
        expected = directly(points, points, 5, metric, *terms)
        np.testing.assert_array_equal(itself(points, 5, metric, *terms), expected)


def test_k_may_be_the_whole_set():
    points, own = points_with("duplicates", 67, 1 << 14), np.arange(67)
    for k in (66, 67):
        expected = directly(points, points, k, "l2", own, own)
        np.testing.assert_array_equal(itself(points, k, "l2", own, own), expected)


@pytest.mark.parametrize("flaw", ["none", "lattice", "duplicates"])
@pytest.mark.parametrize(("k", "scale"), [(100, 1), (100, 1e30), (257, 1e-30), (600, 1)])
def test_long_shortlists_are_ranked_as_the_direct_scan_ranks(flaw, k, scale):
    points = points_with(flaw, 600, 64) * np.float32(scale)
    for queries in (points[:40], points[::2].copy()):
        engine = _core.Index(points, "l2", "auto", queries, k, 2)
        found = engine.search_in_doubles(queries, k, None, None, None, 2)
        assert engine.describe() == "coded scan"
        np.testing.assert_array_equal(found, directly(queries, points, k, "l2"))


@pytest.mark.parametrize("flaw", ["none", "lattice", "outliers"])
@pytest.mark.parametrize("k", [1, 5, 70])
def test_sketches_in_bytes_prune_exactly(flaw, k):
    points = points_with(flaw, 3001, 128) * 0.9 ** np.arange(128, dtype=np.float32)
    points[100:400] = points[400:700]
    queries, reference = points[:150], points[50:]
    engine = _core.Index(reference, "l2", "auto", None, 1, 2)
    assert engine.describe().endswith("of 8 bits") or nc.show_config()["simd"] == "portable"
    found = engine.search_in_doubles(queries, k, None, None, None, 2)
    np.testing.assert_array_equal(found, directly(queries, reference, k, "l2"))


def test_a_set_that_differs_in_its_last_bit_is_another_set():
    points = points_with("none", 300, 128)
    others = points.copy()
    assert _core.Index(points, "l2", "auto", others, 2, 1).describe() == ONCE
    others[-1, -1] = np.nextafter(others[-1, -1], np.float32(9))
    assert _core.Index(points, "l2", "auto", others, 2, 1).describe() == "coded scan"


def test_nan_in_a_set_that_searches_itself_is_named():
    points = points_with("none", 300, 128)
    points[211, 5] = np.nan
    with pytest.raises(ValueError, match=r"NaN.* row 211"):
        nc.knn(points, points)


def in_form(form):
    return lambda points: nc.knn(*[form(points)] * 2, 3)


@pytest.mark.parametrize(
    "call",
    [
        in_form(np.asfortranarray),
        in_form(np.ndarray.tolist),
        in_form(np.float16),
        in_form(np.int8),
        Graph.of,
        lambda points: group_copies(points, 2),
        lambda points: copy_radii(points, None, 1.0),
        nc.NeighborsTransformer().fit_transform,
        lambda points: nc.NeighborsTransformer(metric="cosine").fit(points).kneighbors(),
    ],
)
def test_callers_compute_each_pair_once(call, monkeypatch):
    engines, build = [], _core.Index

    def build_and_keep(*arguments):
        engines.append(build(*arguments))
        return engines[-1]

    monkeypatch.setattr(_core, "Index", build_and_keep)
    call(points_with("none", 400, 384))
    assert [engine.describe() for engine in engines] == [ONCE]
