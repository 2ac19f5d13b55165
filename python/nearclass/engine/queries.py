"""Choosing the items whose labels would teach most."""

import numpy as np

from nearclass._checks import Floats, Ints
from nearclass.engine.process import NOISE

CANDIDATES = 1000  # a sample of this many stands for a larger collection
LEAST_DOUBT = 0.02  # a model can be sure of a whole cluster, and wrong


def most_informative(covariance: Floats, doubts: Floats, n: int, n_asked: int = 0) -> Ints:
    """Greedily take the item whose label most reduces the others' variance (Cohn 1996).

    Each counts by its chance of being wrong, in `doubts`. A choice lowers the variance around it
    whatever the answer will be, which spreads the choices over the collection. The first `n_asked`
    items have been chosen already.
    """
    covariance, weights = covariance.astype(np.float32), (doubts + LEAST_DOUBT).astype(np.float32)
    reach = weights @ covariance**2
    chosen: list[int] = []
    for turn in range(min(n_asked + n, len(doubts))):
        gains = reach / (covariance.diagonal().clip(0) + NOISE)
        gains[chosen] = -np.inf
        chosen.append(best := turn if turn < n_asked else int(gains.argmax()))
        column = covariance[best] / np.sqrt(covariance[best, best] + np.float32(NOISE))
        reach += column * (column * (weights @ column**2) - 2 * (weights * column) @ covariance)
        covariance -= np.outer(column, column)
    return np.array(chosen[n_asked:], dtype=np.int64)
