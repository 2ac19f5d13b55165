"""Which items share a card, and which cards of no known class belong together."""

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from nearclass._checks import Floats, Ints
from nearclass.core.statistics import chunks
from nearclass.engine.copies import group_copies

MOST_CLUSTERED = 2000
FARTHEST = 0.7  # cosine distance within a group of alike items

_LEAST_GROUP = 3


def burst_numbers(points: Floats, n_classes: int) -> Ints:
    """Give a burst or a set of copies one number.

    A large collection is searched a stretch at a time, since a burst's files lie together.
    """
    if points.shape[1] == 0:
        return np.arange(len(points))
    parts = chunks(len(points))
    return np.concatenate([p.start + group_copies(points[p], n_classes, True) for p in parts])


def alike_groups(points: Floats) -> tuple[list[Ints], Ints]:
    """Return the positions in each group, the largest first, and those that are in none."""
    if len(points) < _LEAST_GROUP:
        return [], np.arange(len(points))
    numbers = fcluster(linkage(points, "complete", "cosine"), FARTHEST, "distance")
    sizes = np.bincount(numbers)
    largest = np.argsort(-sizes, kind="stable")[: (sizes >= _LEAST_GROUP).sum()]
    groups: list[Ints] = [np.flatnonzero(numbers == number) for number in largest]
    return groups, np.flatnonzero(sizes[numbers] < _LEAST_GROUP)
