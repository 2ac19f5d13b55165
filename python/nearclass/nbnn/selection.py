"""Which images enter and leave the training set in a round (section 4)."""

from typing import NamedTuple

import numpy as np

from nearclass._checks import Floats, Ints, Mask

# Rescaling the metrics leaves one image exactly on the margin's bound of 1. This puts it inside,
# however it was rounded.
MARGIN = 1.001


class Change(NamedTuple):
    """Images by their positions in the pool."""

    added: Ints
    added_codes: Ints
    removed: Ints


def by_margin(distances: Floats, codes: Ints, is_source: Mask, per_class: int) -> Change:
    """Select as the paper does, except that a class keeps its last training image."""
    unlabelled = np.flatnonzero(~is_source & (codes < 0))
    chosen, added_codes = choose_targets(distances[unlabelled], per_class)
    members = np.bincount(np.append(codes[codes >= 0], added_codes))
    sources = np.flatnonzero(is_source & (codes >= 0))
    leaving = choose_sources(distances[sources], codes[sources], np.minimum(per_class, members - 1))
    return Change(unlabelled[chosen], added_codes, sources[leaving])


def by_confidence(posteriors: Floats, codes: Ints, per_class: int) -> Change:
    """Add the surest images of the pool's batch, which has these `posteriors`, and remove none.

    A class stops at half of the images predicted for it, so one that the batch lacks takes few.
    """
    n_source, n_classes = len(codes) - len(posteriors), posteriors.shape[1]
    predicted, taken = posteriors.argmax(axis=1), codes[n_source:] >= 0
    room = np.bincount(predicted, minlength=n_classes) // 2
    room -= np.bincount(codes[n_source:][taken], minlength=n_classes)
    ranked = np.argsort(-posteriors.max(axis=1), kind="stable")
    chosen = _first_of_each_class(ranked[~taken[ranked]], predicted, room.clip(0, per_class))
    return Change(n_source + chosen, predicted[chosen], chosen[:0])


def margins(distances: Floats, codes: Ints) -> Floats:
    """Return how much nearer each image is to class `codes` than to the nearest rival."""
    own = np.arange(len(codes)), codes
    rivals = distances.copy()
    rivals[own] = np.inf
    return rivals.min(axis=1) - distances[own]


def choose_targets(distances: Floats, per_class: int) -> tuple[Ints, Ints]:
    """Return the images to pseudo-label, and their predicted classes.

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
