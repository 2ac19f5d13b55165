import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nearclass as nc
from nbnn_reference import assert_exact
from search_reference import descriptors, problems

METHODS = ["auto", "kdtree", "scan"]


small = problems(st.integers(1, 70), st.integers(1, 400), st.integers(1, 60))
prunable = problems(st.sampled_from([24, 33, 64, 67, 129]), st.integers(900, 1300), st.just(30))


@pytest.mark.parametrize("method", METHODS)
@given(problem=small)
def test_search_equals_brute_force(method, problem):
    queries, reference, k = problem
    assert_exact(nc.knn(queries, reference, k, method=method), queries, reference)
    assert_exact(nc.Index(reference, method).search(queries, k), queries, reference)


@given(problem=prunable)
def test_pruned_search_equals_brute_force(problem):
    queries, reference, k = problem
    assert_exact(nc.Index(reference, "scan").search(queries, k), queries, reference)


@pytest.mark.parametrize("method", METHODS)
@given(problem=small, n_groups=st.integers(1, 5))
def test_a_query_skips_its_own_group(method, problem, n_groups):
    queries, reference, k = problem
    groups, exclude = np.arange(len(reference)) % n_groups, np.arange(len(queries)) % 6
    found = nc.Index(reference, method, groups=groups).search(queries, k, exclude=exclude)
    assert_exact(found, queries, reference, allowed=exclude[:, None] != groups)


@pytest.mark.parametrize("k", [1, 7])
def test_many_batches_of_an_image_against_the_others(k):
    points = descriptors(np.random.default_rng(0), 3000, 32).astype(np.float32)
    images = np.arange(3000) // 150
    distances, rows = nc.knn(points, points, k, groups=images, exclude=images)
    some = np.s_[::17]
    assert_exact((distances[some], rows[some]), points[some], points, images[some, None] != images)


@given(problem=small)
def test_the_engines_agree_to_the_last_bit(problem):
    tree, scan = (nc.knn(*problem, method=method) for method in ("kdtree", "scan"))
    np.testing.assert_array_equal(tree, scan)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("width", [1, 3, 30])
@pytest.mark.parametrize("values", [[0], [-2], [7], [-1, 1, 5]])
def test_hundreds_of_identical_points(method, width, values):
    reference = np.resize(values, 900)[:, None] * np.ones(width)
    rows = nc.Index(reference, method).search(reference[:1] + 0.1, 2)[1]
    assert rows.tolist() == [[0, len(values)]]


@pytest.mark.parametrize("width", [2, 3, 8, 17])
def test_neighbours_that_16_bits_cannot_rank(width):
    rng = np.random.default_rng(width)
    sphere = rng.normal(size=(3000, width))
    sphere *= (1 + 1e-5 * rng.random((3000, 1))) / np.linalg.norm(sphere, axis=1, keepdims=True)
    queries = 1e-6 * rng.normal(size=(20, width))
    truth = ((queries[:, None] - sphere) ** 2).sum(axis=2).argsort()[:, :5]
    np.testing.assert_array_equal(nc.Index(sphere, "scan").search(queries, 5)[1], truth)


def test_queries_that_defeat_the_sketches_fall_back_exactly():
    rng = np.random.default_rng(0)
    reference = descriptors(rng, 1000, 48)
    queries, index = 1e6 * rng.normal(size=(800, 48)), nc.Index(reference)
    assert "pruned" in repr(index)
    distances, rows = index.search(queries, 2)
    assert_exact((distances[::9], rows[::9]), queries[::9], reference)


def test_the_engine_follows_the_data():
    rng = np.random.default_rng(0)
    assert "kd-tree" in repr(nc.Index(rng.random((2000, 3))))
    assert "scan pruned" in repr(nc.Index(descriptors(rng, 1000, 64)))
    assert repr(nc.Index(rng.normal(size=(2000, 64)))).endswith("coded scan>")


@pytest.mark.parametrize(("method", "width"), [("kdtree", 3), ("scan", 3), ("scan", 40)])
def test_ties_go_to_the_lower_row_on_any_number_of_threads(method, width):
    points = np.round(3 * descriptors(np.random.default_rng(1), 14_000, width)).astype(np.float32)
    queries, reference = points[:1100], points[1100:]
    results = [nc.knn(queries, reference, 3, method=method, n_jobs=n) for n in (1, 2, 3)]
    for other in results[1:]:
        np.testing.assert_array_equal(other, results[0])
    truth = ((queries[:50, None] - reference) ** 2).sum(axis=2)
    np.testing.assert_array_equal(results[0][1][:50], truth.argsort(kind="stable")[:, :3])


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "form",
    [
        lambda a: a.astype(np.uint8),
        lambda a: a.astype(np.int64) + 2**40,
        lambda a: a.astype(np.float16),
        lambda a: a.astype(">f4"),
        lambda a: a.astype(np.longdouble),
        np.asfortranarray,
        lambda a: np.repeat(a, 2, axis=1)[:, ::2],
        read_only,
        np.ndarray.tolist,
        lambda a: pytest.importorskip("pandas").DataFrame(a),
        lambda a: pytest.importorskip("torch").tensor(a, requires_grad=True),
    ],
)
def test_any_form_of_array_gives_the_same_result(form):
    points = np.random.default_rng(2).integers(200, size=(90, 7)).astype(np.float32)
    found = nc.knn(form(points[:30]), form(points[30:]), 2)
    np.testing.assert_array_equal(found, nc.knn(points[:30], points[30:], 2))


def test_memory_mapped_input_is_not_copied(tmp_path):
    np.save(tmp_path / "points.npy", np.random.default_rng(3).random((20_000, 64), np.float32))
    points = np.load(tmp_path / "points.npy", mmap_mode="r")
    nc.knn(points[:1], points[:1])  # imports
    tracemalloc.start()
    rows = nc.knn(points, points[:50])[1], nc.Index(points).search(points[:50])[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < points.nbytes / 8
    assert rows[0][:50, 0].tolist() == rows[1][:, 0].tolist() == list(range(50))


def test_an_index_outlives_changes_to_its_array_and_pickles():
    points = np.random.default_rng(4).random((300, 9), np.float32)
    queries, index = points[:20].copy(), nc.Index(points)
    points[:] = 0
    for searched in (index, pickle.loads(pickle.dumps(index))):
        assert searched.search(queries)[1][:, 0].tolist() == list(range(20))


@pytest.mark.parametrize("method", METHODS)
def test_no_queries_give_an_empty_result(method):
    distances, rows = nc.Index(np.eye(40), method).search(np.empty((0, 40)), 2)
    assert distances.shape == rows.shape == (0, 2)


def with_value(value, row):
    points = np.ones((9, 3), np.float64 if value == 1e200 else np.float32)
    points[row, 1] = value
    return points


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"queries": with_value(np.nan, 4)}, "queries has NaN.* row 4"),
        ({"reference": with_value(-np.inf, 8)}, "reference has NaN, infinity.* row 8"),
        ({"reference": with_value(1e200, 2)}, "reference .* beyond 1e150 in row 2"),
        ({"queries": np.ones((2, 4))}, "queries has 4 columns, but 3"),
        ({"queries": np.ones(3)}, "queries must be 2-d"),
        ({"queries": [[1, 2, 3], [1]]}, "queries must be a rectangular"),
        ({"queries": [["a", "b", "c"]]}, "queries must hold numbers"),
        ({"reference": np.empty((0, 3))}, "reference is empty"),
        ({"k": 4}, "k is 4, but reference has only 3"),
        ({"k": 0}, "k must be an integer of at least 1"),
        ({"k": 1.5}, "k must be an integer"),
        ({"method": "ball"}, "method must be one of"),
        ({"exclude": 0}, "exclude needs groups"),
        ({"groups": [0, 1]}, "groups must be 3 integers"),
        ({"n_jobs": 0}, "n_jobs must be"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        nc.knn(**{"queries": np.eye(3), "reference": np.eye(3), **arguments})
