"""Awkward search problems, and their answers by brute force in float64."""

import numpy as np
from hypothesis import strategies as st

from nbnn_reference import assert_exact

METRICS = ["l2", "ip", "cosine"]


def descriptors(rng, count, width):
    """Points with a falling spectrum, which the scan can prune."""
    mixing = np.linalg.qr(np.random.default_rng(width).normal(size=(width, width)))[0]
    return rng.normal(size=(count, width)) * 0.75 ** np.arange(width) @ mixing


@st.composite
def problems(draw, widths, n_reference, n_queries):
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    n, m, width = draw(n_reference), draw(n_queries), draw(widths)
    points = descriptors(rng, n + m, width)
    flaw = draw(st.sampled_from(["none", "duplicates", "outliers", "lattice", "flat", "islands"]))
    if flaw == "duplicates":
        points = points[rng.integers(max(1, n // 3), size=n + m)]
    elif flaw == "outliers":
        points[rng.integers(n + m, size=4)] *= draw(st.sampled_from([1e3, 1e8, 1e17]))
    elif flaw == "lattice":
        points = np.round(4 * points)
    elif flaw == "flat":
        points[:, 2:] = 0
    elif flaw == "islands":
        points += 1e4 * rng.normal(size=(3, width))[rng.integers(3, size=n + m)]
    offset = draw(st.sampled_from([0, 0, 1e3, -1e9]))
    points = (points + offset) * draw(
        st.sampled_from([1, 1, 1e-30, 1e-8, 255, 1e19 / (1 + offset**2)])
    )
    dtypes = st.sampled_from([np.float32, np.float32, np.float64])
    k = draw(st.sampled_from([1, 1, 2, 10, 70]))
    return points[n:].astype(draw(dtypes)), points[:n].astype(draw(dtypes)), min(k, n)


def assert_best(found, queries, reference, metric, allowed=True):
    """Check a search by any metric. Similarities within float64's rounding count as ties."""
    if metric == "l2":
        return assert_exact(found, queries, reference, allowed)
    scores, rows = found
    a, b = np.asarray(queries, float), np.asarray(reference, float)
    if metric == "cosine":
        a, b = (x / np.linalg.norm(x, axis=1, keepdims=True).clip(1e-300) for x in (a, b))
    truth = np.where(allowed, a @ b.T, -np.inf)
    best = np.argsort(-truth, axis=1)[:, : rows.shape[1]]
    expected = np.take_along_axis(truth, best, axis=1)
    assert (scores.dtype, rows.dtype) == (np.float32, np.int64)
    np.testing.assert_array_equal(rows >= 0, np.isfinite(expected))
    assert (scores[rows < 0] == -np.inf).all()
    sizes = np.abs(a) @ np.abs(b).T
    rounding = 1e-13 * sum(np.take_along_axis(sizes, x, axis=1) for x in (rows, best))[rows >= 0]
    reached = np.take_along_axis(truth, rows, axis=1)[rows >= 0]
    assert (np.abs(reached - expected[rows >= 0]) <= rounding).all()
    with np.errstate(over="ignore"):
        low, high = ((reached + sign * rounding).astype(np.float32) for sign in (-1, 1))
    assert ((low <= scores[rows >= 0]) & (scores[rows >= 0] <= high)).all()
    ordered = np.sort(rows, axis=1)
    assert ((ordered[:, 1:] != ordered[:, :-1]) | (ordered[:, 1:] < 0)).all()
    return None
