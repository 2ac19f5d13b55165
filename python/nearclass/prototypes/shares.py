"""Which classes a batch holds, and how much of each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearclass._checks import Floats, Ints, as_real_array, some_of

_EM_ROUNDS = 30
_NOISE_MARGIN = 1.5
_SAMPLING_MARGIN = 4.0  # uncertain rows carry less evidence than counting them would suggest


@dataclass(frozen=True)
class Shares:
    """What a batch is believed to hold.

    Attributes:
        of_class: Each class's share, summing to 1.
        groups: Each class's group. Assignments are steered to give each group its total share;
            within a group the shares are only a prior.
        presence: From 0 to 1: the factor on each class's odds in later predictions.
        known: Whether the user gave the shares.
    """

    of_class: Floats
    groups: Ints
    presence: Floats
    known: bool = False


def known_shares(proportions: Any, classes: NDArray[Any]) -> Shares:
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
    shares /= shares.sum()
    return Shares(shares, np.arange(len(shares)), presence(shares, floor=1e-6), known=True)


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


def cautious_shares(probabilities: Floats, weights: Floats, noise: float) -> Floats:
    """Estimate class shares, believing in unevenness only as far as it exceeds what errors cause.

    Misplaced prototypes make an even batch look uneven, by `noise`, and so does a small sample.
    Acting on that would hand a weak class's rows to its strong neighbour.
    """
    shares = likeliest_shares(probabilities, weights)
    sampling = len(shares) / max(float(weights.sum()), 1e-9)
    expected = _NOISE_MARGIN * noise + _SAMPLING_MARGIN * sampling
    doubt = (expected / max(unevenness(shares), expected)) ** 2
    return (1 - doubt) * shares + doubt / len(shares)


def presence(shares: Floats, floor: float = 0.3) -> Floats:
    """Discount classes far below an even share. The floor keeps them usable on later batches."""
    return np.minimum(1.0, floor + 2 * shares * len(shares))
