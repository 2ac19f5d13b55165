"""The same jobs, done as well as other libraries allow."""

import importlib.util
from collections.abc import Callable
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from nearclass.nbnn.metric import best_scale
from nearclass.nbnn.selection import choose_sources, choose_targets

from .data import Array


def require(peer: str) -> None:
    """Have asv skip a benchmark whose peer is not installed."""
    is_optional = peer in ("faiss", "pykdtree", "pynanoflann", "usearch")
    if is_optional and not importlib.util.find_spec(peer):
        raise NotImplementedError(f"{peer} is not installed")


def searcher(peer: str, threads: int) -> Callable[[Array, Array, int], Any]:
    """Return a function that builds the peer's exact index and searches it."""
    require(peer)
    if peer == "faiss":
        import faiss

        return faiss.knn
    if peer == "NumPy":
        return _matrix_product_search
    if peer == "usearch":
        from usearch.index import search as exact

        return lambda q, r, k: exact(r, q, k, "l2sq", exact=True, threads=threads)
    if peer == "scikit-learn":
        from sklearn.neighbors import NearestNeighbors

        return lambda q, r, k: NearestNeighbors(n_neighbors=k, n_jobs=threads).fit(r).kneighbors(q)
    if peer == "cKDTree":
        from scipy.spatial import cKDTree

        return lambda q, r, k: cKDTree(r).query(q, k, workers=threads)
    if peer == "pykdtree":  # its threads are OpenMP's, as ours are
        from pykdtree.kdtree import KDTree

        return lambda q, r, k: KDTree(r).query(q, k, sqr_dists=True)
    import pynanoflann

    def search(queries: Array, reference: Array, k: int) -> Any:
        tree = pynanoflann.KDTree(n_neighbors=k, leaf_size=20)
        tree.fit(reference)
        return tree.kneighbors(queries, n_jobs=threads)

    return search


def kernel_of(peer: str) -> str:
    """Return the instructions that a peer multiplies with, as it names them."""
    require(peer)
    if peer == "usearch":
        from usearch.index import Index

        return str(Index(ndim=128, metric="l2sq", dtype="f32").hardware_acceleration)
    importlib.import_module(module := peer.lower())
    own = (library for library in threadpool_info() if module in library["filepath"])
    return next((f"OpenBLAS {lib['architecture']}" for lib in own if "architecture" in lib), "BLAS")


def _matrix_product_search(queries: Array, reference: Array, k: int) -> Any:
    half_squares = np.einsum("ij,ij->i", reference, reference) / 2
    step, found = max((1 << 24) // len(reference), 64), []
    for start in range(0, len(queries), step):
        costs = queries[start : start + step] @ reference.T
        np.subtract(half_squares, costs, out=costs)
        best = costs.argmin(axis=1)[:, None] if k == 1 else np.argpartition(costs, k - 1)[:, :k]
        order = np.take_along_axis(costs, best, axis=1).argsort(axis=1)
        found.append(np.take_along_axis(best, order, axis=1))
    return np.concatenate(found)


def mahalanobis_distances(X: Array, Y: Array, metrics: Array, rows: Any) -> Array:
    """One BLAS product per class, in chunks that stay in cache."""
    distances = np.empty(rows.shape, np.float32)
    for start in range(0, len(X), 2048):
        chunk = slice(start, start + 2048)
        for code, metric in enumerate(metrics):
            residuals = Y.take(rows[chunk, code], axis=0)
            residuals -= X[chunk]
            distances[chunk, code] = np.einsum("ij,ij->i", residuals @ metric, residuals)
    return distances


def triplet_loss(
    scatters: Array, y: Any, metrics: Array, weights: Array
) -> tuple[float, Array, Array]:
    """Two batched BLAS products, with λ = 0.5. `scatters` is (classes, images, entries).

    The entries are whole matrices, or packed upper triangles as ours are.
    """
    width = metrics.shape[1]
    upper = np.triu_indices(width)
    is_packed = scatters.shape[2] < width * width
    flat = (
        (metrics * (2 - np.eye(width, dtype=np.float32)))[:, upper[0], upper[1]]
        if is_packed
        else metrics
    )
    flat = np.ascontiguousarray(flat.reshape(len(metrics), -1))
    distances = (scatters @ flat[:, :, None])[..., 0].T
    own = np.arange(len(y)), y
    slack = np.maximum(1 + distances[own][:, None] - distances, 0)
    slack[own] = 0
    coefficients = -(slack > 0).astype(np.float32)
    coefficients[own] = 1 - coefficients.sum(axis=1)
    coefficients *= weights[:, None] / 2
    sums = (np.ascontiguousarray(coefficients.T)[:, None] @ scatters)[:, 0]
    if is_packed:
        place = np.empty((width, width), np.intp)
        place[upper] = place[upper[::-1]] = np.arange(len(upper[0]))
        sums = sums.take(place.ravel(), axis=1)
    return (
        weights @ (distances[own] + slack.sum(axis=1)) / 2,
        sums.reshape(metrics.shape),
        distances,
    )


def faiss_pass(bags: list[Array], codes: Any, n_classes: int) -> Array:
    """Return each image's scatter towards each class, its own descriptors left out."""
    import faiss

    descriptors = np.concatenate(bags)
    owners = np.repeat(np.arange(len(bags)), [len(bag) for bag in bags])
    scatters = []
    for code in range(n_classes):
        in_class = codes[owners] == code
        nearest = np.empty_like(descriptors)
        searches = [(~in_class, in_class)]
        searches += [(owners == i, in_class & (owners != i)) for i in np.flatnonzero(codes == code)]
        for queries, allowed in searches:
            reference = descriptors[allowed]
            nearest[queries] = reference[faiss.knn(descriptors[queries], reference, 1)[1][:, 0]]
        residuals = np.split(descriptors - nearest, np.flatnonzero(np.diff(owners)) + 1)
        scatters.append([(r.T @ r).ravel() for r in residuals])
    return np.array(scatters)


def learn_metrics(scatters: Array, y: Any, weights: Array, identity: Array) -> Array:
    """The package's own solver, in NumPy."""
    metrics, velocity, iterates = identity, np.zeros_like(identity), []
    for step in range(1, 42):
        value, gradient, distances = triplet_loss(scatters, y, metrics, weights)
        iterates.append((value, metrics, distances))
        velocity = 0.7 * velocity + 0.25 * (len(metrics) / step) ** 0.5 * gradient / np.linalg.norm(
            gradient
        )
        values, vectors = np.linalg.eigh(metrics - velocity)
        metrics = vectors * values.clip(min=0)[:, None] @ vectors.swapaxes(1, 2)
    _, metrics, distances = min(iterates, key=lambda iterate: iterate[0])
    return metrics * best_scale(distances, y, weights / 2, weights / 2)


def danbnn(source: list[Array], y: Any, target: list[Array], n_rounds: int = 5) -> Any:
    """DA-NBNN on NumPy and faiss, with a full search each round. Returns the target's classes."""
    n, n_classes = len(source), y.max() + 1
    scale = float(0.5 / np.concatenate(source).var(axis=0).sum()) ** 0.5
    bags, codes = [bag * scale for bag in source + target], np.r_[y, [-1] * len(target)]
    metrics = identity = np.stack([np.eye(source[0].shape[1], dtype=np.float32)] * n_classes)
    for k in range(n_rounds + 1):
        scatters = faiss_pass(bags, codes, n_classes)
        if k:
            training = np.flatnonzero(codes >= 0)
            weights = np.where(training < n, 1 - 0.1 * k, 0.1 * k).astype(np.float32)
            metrics = learn_metrics(scatters[:, training], codes[training], weights, identity)
        distances = np.einsum("cie,ce->ic", scatters, metrics.reshape(n_classes, -1))
        unlabelled, sources = n + np.flatnonzero(codes[n:] < 0), np.flatnonzero(codes[:n] >= 0)
        chosen, pseudo_labels = choose_targets(distances[unlabelled], 2)
        quotas = np.full(n_classes, 2)
        codes[sources[choose_sources(distances[sources], codes[sources], quotas)]] = -1
        codes[unlabelled[chosen]] = pseudo_labels
    return distances[n:].argmin(axis=1)
