"""Inner products and cosines, and the scan of coded points that serves them."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import nearclass as nc
from search_reference import METRICS, assert_best, problems

few = problems(st.integers(1, 70), st.integers(1, 200), st.integers(1, 40))
# Enough work for the coded scan: by slices of the reference, and by batches of queries.
wide = problems(st.sampled_from([65, 256, 300, 530]), st.integers(800, 1100), st.just(25))
many = problems(st.sampled_from([5, 40, 130]), st.integers(300, 400), st.just(550))


@pytest.mark.parametrize("metric", METRICS)
@settings(max_examples=40)
@given(problem=st.one_of(few, wide, many), n_groups=st.integers(2, 5))
def test_every_metric_equals_brute_force(metric, problem, n_groups):
    queries, reference, k = problem
    assert_best(nc.knn(queries, reference, k, metric=metric), queries, reference, metric)
    groups, exclude = np.arange(len(reference)) % n_groups, np.arange(len(queries)) % 6
    found = nc.Index(reference, metric=metric, groups=groups).search(queries, k, exclude=exclude)
    assert_best(found, queries, reference, metric, exclude[:, None] != groups)


@pytest.mark.parametrize("metric", METRICS)
@settings(max_examples=25)
@given(problem=wide, n_jobs=st.integers(1, 3))
def test_a_batch_gives_each_query_what_it_gets_alone(metric, problem, n_jobs):
    queries, reference, k = problem
    scores, rows = nc.knn(queries, reference, k, metric=metric, n_jobs=n_jobs)
    for query in range(0, len(queries), 3):
        alone = nc.knn(queries[query : query + 1], reference, k, metric=metric)
        np.testing.assert_array_equal(alone, (scores[[query]], rows[[query]]))


def hard_points(kind, rng, count, width):
    noise = rng.normal(size=(count, width))
    signs = rng.choice([-1.0, 1.0], (count, 1))
    return {
        "noise": noise,  # too alike in distance for bytes
        "parallel": signs * (1 + 0.01 * noise),  # the largest sums of products
        "two spikes": signs * (np.arange(width) % 256 // 32 == 0) * (np.arange(width) % 16 == 0)
        + 0.001 * noise,  # the largest single products
        "uneven lengths": noise * np.exp(5 * rng.normal(size=(count, 1))),
        "copies": noise[:2][rng.integers(2, size=count)],
        "zeros": noise * (rng.random((count, 1)) < 0.5),
    }[kind].astype(np.float32)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", ["noise", "parallel", "two spikes", "uneven lengths", "zeros"])
def test_points_that_strain_the_codes(kind, metric):
    points = hard_points(kind, np.random.default_rng(0), 820, 2100)
    queries, reference = points[:20], points[20:]
    assert_best(nc.knn(queries, reference, 4, metric=metric), queries, reference, metric)


@pytest.mark.parametrize("metric", METRICS)
def test_thousands_of_copies_give_the_lowest_rows(metric):
    points = hard_points("copies", np.random.default_rng(0), 12_000, 64)
    rows = nc.knn(points[:40], points, 3, metric=metric)[1]
    expected = [np.flatnonzero((points == query).all(axis=1))[:3] for query in points[:40]]
    np.testing.assert_array_equal(rows, expected)


def test_the_origin_has_a_cosine_of_zero():
    scores, rows = nc.knn([[0, 0], [-1, 0]], [[3, 0], [0, 0], [-2, 0]], 3, metric="cosine")
    assert scores.tolist() == [[0, 0, 0], [1, 0, -1]]
    assert rows.tolist() == [[0, 1, 2], [2, 1, 0]]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("n_queries", "width"), [(2, 37), (600, 3), (1100, 3), (40, 150)])
def test_float16_gives_what_its_float32_copy_does(metric, n_queries, width):
    rng = np.random.default_rng(0)
    points = (rng.normal(size=(1500, width)) * 10.0 ** rng.integers(-6, 4, (1500, 1))).astype("f2")
    found = nc.knn(points[:n_queries], points, 5, metric=metric)
    expected = nc.knn(points[:n_queries].astype("f4"), points.astype("f4"), 5, metric=metric)
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize(("n_queries", "width"), [(0, 9), (1, 9), (1100, 3), (50, 9), (50, 200)])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_every_engine_names_the_first_bad_row(metric, dtype, n_queries, width, value):
    points = np.random.default_rng(0).normal(size=(1500, width)).astype(dtype)
    points[[703, 1400], -1] = value
    with pytest.raises(ValueError, match=r"reference has NaN.* row 703"):
        nc.knn(np.zeros((n_queries, width), "f4"), points, metric=metric)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"metric": "l1"}, "metric must be"), ({"metric": "ip", "method": "kdtree"}, "cannot search")],
)
def test_a_metric_that_is_not_served_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        nc.knn(np.eye(2), np.eye(2), **options)
