"""Copies and bursts, which would otherwise be each other's only neighbours and outvote the rest."""

import numpy as np
from scipy.sparse.csgraph import connected_components

from nearclass._checks import Floats, Ints
from nearclass.core.statistics import class_means, squared_lengths
from nearclass.engine.graph import TOO_FEW_ITEMS, edges
from nearclass.search import knn

# Squared distances, as parts of that between two items drawn at random.
BURST = 0.15
COPY = 0.01

_LINKS = 4


def group_copies(rows: Floats, n_classes: int, in_sequence: bool = False) -> Ints:
    """Give the rows that show one item the same number, counting from 0 as they come.

    If the rows are `in_sequence`, as a camera's files are, a short burst shows by its order.
    """
    if len(rows) <= _LINKS:
        return np.arange(len(rows))
    itself, rows = np.arange(len(rows)), (rows - rows.mean(axis=0)).astype(np.float32)
    squares, neighbours = knn(rows, rows, _LINKS, groups=itself, exclude=itself)
    typical = 2 * float(squared_lengths(rows).mean())
    copies, bursts = (
        _tight_groups(rows, squares, neighbours, part * typical) for part in (COPY, BURST)
    )
    # A few alike items do no harm, and may well be of different classes.
    is_burst = np.bincount(bursts)[bursts] > _LINKS
    if in_sequence:
        is_burst |= ~np.isin(bursts, bursts[itself - bursts >= np.bincount(bursts)[bursts]])
    leaders = np.where(is_burst, bursts, copies)
    # So few bursts are likelier to be the classes themselves.
    are_classes = len(np.unique(leaders)) <= TOO_FEW_ITEMS + n_classes
    return np.unique(copies if are_classes else leaders, return_inverse=True)[1]


def _tight_groups(rows: Floats, squares: Floats, neighbours: Ints, limit: float) -> Ints:
    """Join the neighbours within `limit`, and return the first row of each row's group.

    A chain that reaches farther stays apart.
    """
    links = edges((squares <= limit).astype(float), neighbours.copy(), len(rows))
    links.eliminate_zeros()
    n_groups, groups = connected_components(links, directed=False)
    is_far = squared_lengths(rows - class_means(rows, groups, n_groups)[groups]) > limit / 2
    first = np.unique(groups, return_index=True)[1][groups]
    return np.where(np.isin(groups, groups[is_far]), np.arange(len(rows)), first)
