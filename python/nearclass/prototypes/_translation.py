"""The part of a domain shift that all classes share."""

from dataclasses import dataclass

import numpy as np

from nearclass._checks import Floats, Ints
from nearclass._labels import UNLABELLED
from nearclass.prototypes._adaptation import GUESSES_PER_LABEL
from nearclass.prototypes._shares import likeliest_shares

_ROUNDS = 15
_MAX_ROWS = 4000
_CLEAR_GAIN = 0.1  # in log-likelihood per row


@dataclass(frozen=True)
class _Fit:
    shares: Floats
    log_likelihoods: Floats


def estimate_translation(rows: Floats, codes: Ints, means: Floats, spread: float) -> Floats:
    """Return the vector by which a batch lies off the class `means`, all in whitened space.

    Subtracting the batch's mean would be wrong whenever its class shares differ from the source's.
    So shares and translation are fitted together, from two starts: no translation, and matching
    means. The second is believed only if it explains the batch clearly better.

    Args:
        rows, codes: The batch and its labels, if any.
        means: The source's class means.
        spread: A source row's mean squared distance from its class mean.
    """
    labelled = codes != UNLABELLED
    # The translation across the means' span needs no assignment, so only the span is searched.
    _, lengths, axes = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)
    axes = axes[: max(int((lengths > 1e-6 * lengths[0]).sum()), 1)]
    sample = np.arange(len(rows)) % (len(rows) // _MAX_ROWS + 1) == 0
    points, centres = rows[sample | labelled] @ axes.T, means @ axes.T
    known = codes[sample | labelled]
    if labelled.any():
        far_start = (rows[labelled] - means[codes[labelled]]).mean(axis=0) @ axes.T
    else:
        far_start = points.mean(axis=0) - centres.mean(axis=0)
    least_variance = max(0.25 * spread / rows.shape[1], 1e-12)
    near, far = (
        _fit_mixture(points - start, known, centres, least_variance) for start in (0.0, far_start)
    )
    gains = far.log_likelihoods - near.log_likelihoods
    is_clear = len(gains) >= 5 and gains.mean() > _CLEAR_GAIN + 3 * gains.std() / len(gains) ** 0.5
    translation = rows.mean(axis=0, dtype=np.float64) - (far if is_clear else near).shares @ means
    signal = max(float(translation @ translation) - spread / len(rows), 0.0)
    evidence = len(rows) * signal
    return translation * evidence / (evidence + GUESSES_PER_LABEL * spread + 1e-30)


def _fit_mixture(points: Floats, codes: Ints, centres: Floats, least_variance: float) -> _Fit:
    """Fit shares, one variance and one translation of all `centres`, by EM."""
    allowed = (codes[:, None] == UNLABELLED) | (codes[:, None] == np.arange(len(centres)))
    n, width = points.shape
    assignments = None
    for _ in range(_ROUNDS):
        squares = (points**2).sum(axis=1)[:, None] - 2 * points @ centres.T + (centres**2).sum(1)
        squares = np.where(allowed, squares, np.inf)
        nearest = squares.min(axis=1)
        total = nearest.sum() if assignments is None else squares[allowed] @ assignments[allowed]
        variance = max(total / points.size, least_variance)
        odds = np.exp((nearest[:, None] - squares) / (2 * variance))
        shares = likeliest_shares(odds, np.ones(n))
        evidence = odds @ shares
        assignments = odds * shares / evidence[:, None]
        points = points - (points.mean(axis=0) - assignments.mean(axis=0) @ centres)
    log_likelihoods = np.log(evidence) - nearest / (2 * variance) - width / 2 * np.log(variance)
    return _Fit((odds * shares / evidence[:, None]).mean(axis=0), log_likelihoods)
