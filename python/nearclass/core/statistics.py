"""Rows summarised by class."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import csr_array
from scipy.special import betaincinv
from sklearn.utils import gen_batches
from sklearn.utils.extmath import row_norms

from nearclass._checks import Floats, Ints, Mask

_ROWS_PER_CHUNK = 2048
_SCORES_PER_CHUNK = 1 << 21


def chunks(n_rows: int, n_classes: int = 1, most: int | None = None) -> list[slice]:
    """Cut rows into runs whose float64 copies, and scores for every class, stay small."""
    step = min(most or _ROWS_PER_CHUNK, max(_SCORES_PER_CHUNK // n_classes, 1))
    return list(gen_batches(n_rows, step)) if n_rows else []


def by_chunks(function: Callable[[Any], Any], X: Any) -> Any:
    """Join what `function` gives for each chunk of the items, of which there may be none."""
    return np.concatenate([function(X[rows]) for rows in chunks(max(len(X), 1))])


def evenly_spaced(n_items: int, most: int) -> Ints:
    """Return the positions of at most so many items, from the first to the last."""
    return np.linspace(0, n_items - 1, min(most, n_items)).round().astype(np.int64)


def one_hot(codes: Ints, n_classes: int) -> csr_array:
    """Return sparse (rows, classes) memberships."""
    n_rows = len(codes)
    return csr_array((np.ones(n_rows), codes, np.arange(n_rows + 1)), (n_rows, n_classes))


def class_means(X: Floats, codes: Ints, n_classes: int) -> Floats:
    """Return each class's mean row in float64, or zeros for a class without rows."""
    sums = np.zeros((n_classes, X.shape[1]))
    for rows in chunks(len(X)):
        sums += one_hot(codes[rows], n_classes).T @ X[rows]
    return sums / np.maximum(np.bincount(codes, minlength=n_classes), 1)[:, None]


def ranks_in_class(codes: Ints, rng: np.random.Generator) -> Ints:
    """Number each class's rows from 0, in a random order."""
    order = np.lexsort((rng.random(len(codes)), codes))
    ranks = np.empty(len(codes), dtype=np.int64)
    ranks[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return ranks


def class_weights(codes: Ints) -> Floats:
    """Return row weights that sum to 1 and give each class present the same total."""
    counts = np.bincount(codes)
    return 1 / (counts[codes] * np.count_nonzero(counts))


def balanced_accuracy(predicted: Ints, codes: Ints) -> float:
    """Return the accuracy of each class present, averaged."""
    return float(class_weights(codes) @ (predicted == codes))


def clopper_pearson(hits: Any, n: Any, level: float) -> tuple[Floats, Floats]:
    """Return the exact bounds on a share. The counts need not be whole."""
    tail = (1 - level) / 2
    low, high = betaincinv(hits, n - hits + 1, tail), betaincinv(hits + 1, n - hits, 1 - tail)
    return np.where(hits > 0, low, 0.0), np.where(hits < n, high, 1.0)


def squared_distances(X: Floats, points: Floats) -> Floats:
    """Return (rows, points) squared distances in float64, accurate far from the origin too."""
    origin = points.mean(axis=0, dtype=np.float64)
    points = points - origin
    distances = np.empty((len(X), len(points)))
    for rows in chunks(len(X)):
        centred = X[rows] - origin
        distances[rows] = (centred**2).sum(axis=1)[:, None] - 2 * centred @ points.T
    return np.maximum(distances + (points**2).sum(axis=1), 0)


def root_mean_square(rows: Floats) -> float:
    """Return the typical length of `rows`, or 1 if all are zero, so that it can divide."""
    largest = float(np.abs(rows).max(initial=0))
    if largest == 0:
        return 1.0
    return largest * float(np.sqrt(((rows / largest) ** 2).sum(axis=1).mean()))


def squared_lengths(rows: Floats) -> Floats:
    return row_norms(rows, squared=True)


def unit_length(rows: Floats) -> Floats:
    """Scale each row to length 1. A row of zeros stays as it is."""
    return rows / np.maximum(np.sqrt(squared_lengths(rows)), np.finfo(rows.dtype).tiny)[:, None]


def within_spread(rows: Floats, codes: Ints, means: Floats) -> float:
    """Return a row's mean squared distance from its class's true mean; 0 if it cannot be told."""
    total = sum(((rows[chunk] - means[codes[chunk]]) ** 2).sum() for chunk in chunks(len(rows)))
    return float(total) / max(len(rows) - len(np.unique(codes)), 1)


def shrunk_means(means: Floats, counts: Ints, spread: float) -> Floats:
    """Draw each mean towards the centre by as much as it is noise (empirical Bayes).

    In many dimensions, the mean of a few rows is far from every other row, and would never win.
    """
    centre, noise = means.mean(axis=0), spread / counts
    between = ((means - centre) ** 2).sum() / max(len(means) - 1, 1)
    signal = max(between - noise.mean(), between / 10, 1e-300)
    return centre + (signal / (signal + noise))[:, None] * (means - centre)


def first_not_clearly_worse(hits: Mask, required_gain: float = 0.0) -> int:
    """Return the first of the (candidates, rows) that the best one does not clearly beat.

    That takes a sign test at two standard errors, and putting right a share `required_gain` of
    the candidate's errors.
    """
    behind = hits[hits.sum(axis=1).argmax()].astype(int) - hits
    noise, required = 2 * np.sqrt(np.abs(behind).sum(axis=1)), required_gain * (~hits).sum(axis=1)
    return int((behind.sum(axis=1) <= np.maximum(noise, required)).argmax())
