"""An index that is changed, stored, and searched by radius."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nearclass as nc
from search_reference import METRICS, assert_best, problems

every_metric = pytest.mark.parametrize("metric", METRICS)


@every_metric
@pytest.mark.parametrize(("width", "dtype"), [(3, "f8"), (12, "f4"), (200, "f2")])
def test_rows_keep_their_numbers_through_changes_and_files(metric, width, dtype, tmp_path):
    rng = np.random.default_rng(width)
    points, groups = rng.normal(size=(900, width)).astype(dtype), np.arange(900) % 7
    queries, exclude = rng.normal(size=(30, width)), np.arange(30) % 7
    held = np.arange(900) < 400

    def check(index):
        assert len(index) == held.sum()
        for _ in range(2):  # the second search builds the whole index again
            found = index.search(queries, 6, exclude=exclude)
            assert_best(found, queries, points, metric, held & (exclude[:, None] != groups))

    index = nc.Index(points[:400], metric=metric, groups=groups[:400])
    for start, stop in ((400, 401), (401, 700), (700, 900)):
        rows = index.add(points[start:stop], groups=groups[start:stop])
        assert rows.tolist() == list(range(start, stop))
        held[rows] = True
        check(index)
        gone = np.append(index.search(queries)[1], stop - 1)
        index.remove(gone)
        held[gone] = False
        check(index)
        check(pickle.loads(pickle.dumps(index)))
        nc.save(index, tmp_path / "index.npz")
        index = nc.load(tmp_path / "index.npz")
        check(index)
    assert (tmp_path / "index.npz").stat().st_size < points.nbytes + 20_000


def test_an_index_can_start_and_end_empty(tmp_path):
    index = nc.Index(np.empty((0, 2)), metric="ip")
    index.add(np.eye(2, dtype="f4"), groups=[5, 6])
    assert index.search([[1, 0]], 2, exclude=5)[1].tolist() == [[1, -1]]
    index.remove([0, 1])
    nc.save(index, tmp_path / "index.npz")
    index = nc.load(tmp_path / "index.npz")
    assert repr(index) == "<Index of 0 points in 2 dimensions by ip>"
    assert index.search_radius([[1, 0]], 0)[1][0].tolist() == []
    with pytest.raises(ValueError, match="reference is empty"):
        index.search([[1, 0]])
    assert index.add([[1, 1]], groups=0).tolist() == [2]


def test_finer_points_are_not_rounded_to_the_first_ones():
    index = nc.Index(np.zeros((1, 1), "f2"))
    index.add([[1e9], [1e9 + 1]])
    assert index.search([[1e9 + 0.75]])[1].tolist() == [[2]]


def test_a_change_reaches_neither_a_copy_nor_the_callers_array():
    points = np.eye(3, dtype="f4")
    index = nc.Index(points[:2])
    twin = copy.copy(index)
    index.add(np.broadcast_to(points[2:], (1, 3)))  # a read-only view of a buffer that is reused
    points[:] = 9
    index.remove(0)
    assert index.search(np.eye(3))[1].ravel().tolist() == [1, 1, 2]
    assert twin.search(np.eye(3))[1].ravel().tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda index: index.add([[1, 1, 1], [0, np.nan, 0]]), "points has NaN.* row 1"),
        (lambda index: index.add([[1, 1]]), "points has 2 columns, but 3"),
        (lambda index: index.add([[1, 1, 1]], groups=1), "all of an index's points have groups"),
        (lambda index: index.remove([1, 3]), "no row 3, so nothing was removed"),
        (lambda index: index.remove([0]), "no row 0"),
        (lambda index: index.remove([-1]), "no row -1"),
        (lambda index: index.remove([False, True]), "rows must be integers"),
        (lambda index: index.search_radius(np.eye(3), -1), "cannot be negative"),
        (lambda index: index.search_radius(np.eye(3), [1, 2]), "or 3 numbers"),
        (lambda index: index.search_radius(np.eye(3), np.nan), "radius must be"),
    ],
)
def test_a_refused_call_changes_nothing(change, message):
    index = nc.Index(np.eye(3))
    index.remove([0])
    before = pickle.dumps(index)
    with pytest.raises(ValueError, match=message):
        change(index)
    assert pickle.dumps(index) == before


def test_threads_add_and_search_at_once():
    points = np.random.default_rng(0).normal(size=(400, 30))
    index = nc.Index(points[:100])

    def add_and_find(start):
        rows = index.add(points[start : start + 10])
        return rows, index.search(points[start : start + 10])[1][:, 0]

    with ThreadPoolExecutor(4) as pool:
        added, found = np.concatenate(list(pool.map(add_and_find, range(100, 400, 10))), axis=1)
    np.testing.assert_array_equal(found, added)
    assert sorted(added) == list(range(100, 400))


@every_metric
@settings(max_examples=25)
@given(
    problem=problems(st.sampled_from([2, 9, 70]), st.integers(5, 600), st.just(24)),
    method=st.sampled_from(["auto", "scan"]),
)
def test_a_radius_gives_the_start_of_the_whole_ranking(metric, problem, method):
    queries, reference, _ = problem
    groups, exclude = np.arange(len(reference)) % 5, np.arange(24) % 6
    index = nc.Index(reference, method, metric=metric, groups=groups)
    index.remove([1])
    all_scores, all_rows = index.search(queries, len(index), exclude=exclude)
    edges = np.arange(24), np.linspace(0, len(index) - 1, 24, dtype=int)
    radii = all_scores[edges]
    # Scores that float32 has rounded to almost nothing cannot stand for their points.
    radii = np.where(np.abs(radii) < 1e-37, 1e-30, radii)
    found = zip(*index.search_radius(queries, radii, exclude=exclude), strict=True)
    for query, (scores, rows) in enumerate(found):
        ranked, radius = all_scores[query], radii[query]
        if np.isinf(radius) and all_rows[edges][query] >= 0:
            continue  # nor can those that overflowed
        inside = (ranked <= radius if metric == "l2" else ranked >= radius) & (all_rows[query] >= 0)
        np.testing.assert_array_equal(scores, ranked[inside])
        np.testing.assert_array_equal(rows, all_rows[query, inside])


def test_a_radius_includes_its_edge():
    scores, rows = nc.Index([[0], [1], [2], [3]]).search_radius([[0], [9]], 4)
    assert [own.tolist() for own in (*scores, *rows)] == [[0, 1, 4], [], [0, 1, 2], []]


def test_a_radius_holds_distances_that_overflow_float32():
    scores, rows = nc.Index([[0], [1e20], [1e30]]).search_radius([[0]], 1e50)
    assert (scores[0].tolist(), rows[0].tolist()) == ([0, np.inf], [0, 1])


def test_an_index_of_tight_clusters_answers_again_and_again():
    """Bytes cannot tell these points apart, so the index makes and keeps its finer code."""
    rng = np.random.default_rng(0)
    points = rng.normal(size=(2, 600))[np.arange(1040) % 2] + 0.01 * rng.normal(size=(1040, 600))
    queries, reference = np.split(points.astype("f4"), [40])
    index = nc.Index(reference)
    for some in (queries[:1], queries, queries[1:2]):
        assert_best(index.search(some, 5), some, reference, "l2")
