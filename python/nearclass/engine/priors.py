"""Which classes a batch holds, and how much of each."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearclass._checks import Floats, as_real_array, some_of

SHARE_NOISE = 0.4  # how uneven errors alone make an even batch look

_EM_ROUNDS = 30


def known_shares(proportions: Any, classes: NDArray[Any]) -> Floats:
    """Read a mapping from class to share, or one share for each of `classes`."""
    if hasattr(proportions, "items"):
        given, labels = dict(proportions.items()), classes.tolist()
        if unknown := [label for label in given if label not in labels]:
            raise ValueError(f"class_proportions names unknown classes: {some_of(unknown)}")
        proportions = [given.get(label, 0.0) for label in labels]
    shares = as_real_array(proportions, "class_proportions").astype(np.float64)
    if shares.shape != classes.shape:
        raise ValueError(
            f"class_proportions must map classes to shares, or list all {len(classes)} in order"
        )
    if not (np.isfinite(shares).all() and shares.min() >= 0 and shares.sum() > 0):
        raise ValueError("class_proportions must be finite, not negative, and not all zero")
    return shares / shares.sum()


def likeliest_shares(probabilities: Floats, weights: Floats) -> Floats:
    """Fit class shares to rows' probabilities under even shares, by EM (Saerens et al. 2002)."""
    shares = np.full(probabilities.shape[1], 1 / probabilities.shape[1])
    for _ in range(_EM_ROUNDS):
        shares = shares * (weights / (probabilities @ shares) @ probabilities) + 1e-9
        shares /= shares.sum()
    return shares


def unevenness(shares: Floats) -> float:
    """Return the squared coefficient of variation: 0 if even, k − 1 if one class in k is there."""
    return float(shares.var() / shares.mean() ** 2)


def shrinkage(shares: Floats, n_items: float, noise: float = SHARE_NOISE) -> float:
    """Return how far estimated `shares` should be drawn towards even ones, from 0 to 1.

    It is 1 unless they are more uneven than the model's errors (`noise`) and a sample of this size
    would make an even batch look.
    """
    expected = noise + 2 * len(shares) / max(n_items, 1e-9)
    return (expected / max(unevenness(shares), expected)) ** 2


def learnt_prior(probabilities: Floats, evenness: float) -> Floats:
    """Return the likeliest shares, drawn towards even ones by `evenness`."""
    shares = likeliest_shares(probabilities, np.ones(len(probabilities)))
    return evenness / len(shares) + (1 - evenness) * shares


def with_prior(posteriors: Floats, prior: Floats) -> Floats:
    """Apply Bayes' rule to posteriors that assumed an even prior."""
    joint = (posteriors + 1e-12) * prior
    return joint / joint.sum(axis=1, keepdims=True)


def matching_prior(probabilities: Floats, shares: Floats, strength: float = 1.0) -> Floats:
    """Return the prior under which the rows' posteriors average `shares` (Sinkhorn scaling).

    With a `strength` below 1 they only come nearer, as in unbalanced transport.
    """
    odds, prior = probabilities + 1e-12, shares + 1e-30
    for _ in range(_EM_ROUNDS):
        prior = ((shares + 1e-30) / (1 / (odds @ prior) @ odds)) ** strength
        prior /= prior.sum()
    return prior
