"""Which images enter and leave the training set in a round (section 4)."""

import numpy as np

from nearclass._checks import Floats, Ints

# Rescaling the metrics leaves one image exactly on the margin's bound of 1. This puts it inside,
# however it was rounded.
MARGIN = 1.001


def margins(distances: Floats, codes: Ints) -> Floats:
    """Return how much nearer each image is to class `codes` than to the nearest rival."""
    own = np.arange(len(codes)), codes
    rivals = distances.copy()
    rivals[own] = np.inf
    return rivals.min(axis=1) - distances[own]


def choose_targets(distances: Floats, per_class: int) -> tuple[Ints, Ints]:
    """Return the images to adopt, and their predicted classes.

    For each class these are the images inside the margin band and closest to its bound, or
    failing that the closest outside it.
    """
    predicted = distances.argmin(axis=1)
    margin = margins(distances, predicted)
    ranked = np.lexsort((np.abs(margin - MARGIN), margin > MARGIN))
    chosen = _first_of_each_class(ranked, predicted, np.full(distances.shape[1], per_class))
    return chosen, predicted[chosen]


def choose_sources(distances: Floats, codes: Ints, quotas: Ints) -> Ints:
    """Return the images to remove: for each class up to its quota, farthest beyond the margin."""
    margin = margins(distances, codes)
    ranked = np.argsort(-margin, kind="stable")
    return _first_of_each_class(ranked[margin[ranked] > MARGIN], codes, quotas)


def _first_of_each_class(ranked: Ints, codes: Ints, quotas: Ints) -> Ints:
    firsts = [ranked[codes[ranked] == code][:quota] for code, quota in enumerate(quotas)]
    return np.sort(np.concatenate(firsts))
