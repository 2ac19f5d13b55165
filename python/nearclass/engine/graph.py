"""The neighbour graph of a batch: propagation over it, and what it says of clusters and copies."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from nearclass._checks import Floats, Ints
from nearclass.core.statistics import class_means, squared_lengths
from nearclass.search import knn

NEIGHBOURS = 8  # the usual 5 to 10
TOO_FEW_ITEMS = 2 * NEIGHBOURS  # to show clusters
SMOOTHING = 0.6  # α of label propagation: near 1, hubs swallow the classes of weak features
DIFFUSION = 0.9  # α of the diffusion kernel
MODES = 256  # the eigenvectors of the graph that the diffusion kernel keeps

# Squared distances, as parts of that between two items drawn at random.
BURST = 0.15
COPY = 0.01

_LINKS = 4  # the neighbours among which copies are sought
_STEPS = 8  # of propagation: after these, 2% of the series is left
_LEAST_COSINE = 1e-3  # so that no item is cut off


@dataclass(frozen=True, eq=False)
class Graph:
    """Each unit row's nearest other rows, nearest first, and its affinity to each."""

    neighbours: Ints
    affinities: Floats

    @classmethod
    def of(cls, points: Floats) -> "Graph":
        itself, k = np.arange(len(points)), min(NEIGHBOURS, 1 + len(points) // NEIGHBOURS)
        squares, neighbours = knn(points, points, k, groups=itself, exclude=itself)
        return cls(neighbours, affinities(squares))

    def normalised(self) -> csr_array:
        """Return S = D^-½ W D^-½ of Zhou et al. (2004), in which hubs count for less."""
        one_way = edges(self.affinities, self.neighbours, len(self.neighbours))
        both_ways = one_way + one_way.T
        scales = 1 / np.sqrt(both_ways.sum(axis=1))
        return csr_array(both_ways * scales[:, None] * scales)

    def propagate(self, values: Floats, smoothing: float = SMOOTHING) -> Floats:
        """Iterate F ← α S F + (1 − α) `values`, and return F as a weighted mean of the values."""
        graph = self.normalised()
        start = spread = np.column_stack([values, np.ones(len(values))])
        for _ in range(_STEPS):
            spread = smoothing * (graph @ spread) + (1 - smoothing) * start
        return spread[:, :-1] / spread[:, -1:]

    def diffusion_coordinates(self) -> Floats:
        """Return unit rows whose products are the kernel (I − α S)⁻², on its smoothest modes.

        Those come from subspace iteration, which repeated eigenvalues do not trouble.
        """
        graph = self.normalised().astype(np.float32)
        n_items = graph.shape[0]
        basis = np.random.default_rng(0).standard_normal((n_items, min(n_items, MODES)), np.float32)
        for _ in range(4):
            for _ in range(_STEPS):
                basis = (2 * (graph @ basis) + basis) / 3
            basis = np.linalg.qr(basis)[0]
        values, rotation = np.linalg.eigh(basis.T @ (graph @ basis))
        coordinates = basis @ rotation / (1 - DIFFUSION * values)
        return coordinates / np.linalg.norm(coordinates, axis=1, keepdims=True)

    def kappa(self, labels: Ints, by_affinity: bool = False) -> float:
        """Return Cohen's kappa between neighbours' labels: 1 for clusters, and 0 for chance.

        An item looks at no more neighbours than it has classmates. One label for all gives 0.
        """
        sizes = np.bincount(labels)
        counted = np.arange(self.neighbours.shape[1]) < sizes[labels, None] - 1
        weights = counted * (self.affinities if by_affinity else 1)
        hits = weights[labels[self.neighbours] == labels[:, None]].sum() / (weights.sum() or 1)
        chance = (sizes**2).sum() / len(labels) ** 2
        return float((hits - chance) / max(1 - chance, 1e-9))


def affinities(squares: Floats) -> Floats:
    """Turn squared distances on the unit sphere into cosines cubed (Iscen et al. 2019)."""
    return np.maximum(1 - squares.astype(np.float64) / 2, _LEAST_COSINE) ** 3


def edges(weights: Floats, neighbours: Ints, n_items: int) -> csr_array:
    """Return the sparse (queries, items) matrix of these weights."""
    starts = np.arange(len(neighbours) + 1) * neighbours.shape[1]
    return csr_array((weights.ravel(), neighbours.ravel(), starts), (len(neighbours), n_items))


def group_copies(rows: Floats, n_classes: int, in_sequence: bool = False) -> Ints:
    """Give the rows that show one item the same number, counting from 0 as they come.

    Copies and bursts would otherwise be each other's only neighbours, and outvote the rest.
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
