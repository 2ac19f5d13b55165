"""Exact search of descriptors and points against its peers, index build included."""

import numpy as np
from threadpoolctl import threadpool_limits

import nearclass as nc
from nearclass import _core

from . import data, peers
from .measure import best_seconds, in_unit, resident_megabytes, speedup

THREADS = _core.config()["threads"]
SURF, SIFT, TOKENS = map(data.named, ["SURF", "RootSIFT", "patch tokens"])


class Descriptors:
    """28,800 queries against 6,400 points."""

    params = ([SURF, SIFT, TOKENS, "64-d noise"], [1, 10], ["faiss", "NumPy", "scikit-learn"])
    param_names = ["data", "k", "peer"]
    turns = 3

    def setup(self, name: str, k: int, peer: str) -> None:
        self.peer = peers.searcher(peer, THREADS)
        self.problem = (*data.search_problem(name), k)

    @in_unit("x the peer's speed")
    def track_speedup(self, *_: object) -> float:
        return speedup(lambda: nc.knn(*self.problem), lambda: self.peer(*self.problem), self.turns)


class Points(Descriptors):
    """Uniform points against as many: 200,000 in two dimensions, and 100,000 in more."""

    params = ([f"{d}-d points" for d in (2, 3, 8)], [1, 10], ["cKDTree", "pykdtree", "pynanoflann"])
    turns = 3


class TreesOnDescriptors(Descriptors):
    params = ([SURF], [1], ["cKDTree", "pynanoflann"])
    turns = 1


class Duplicates:
    """20,000 3-d points search themselves. Nearly all are copies of a few."""

    params = ([1, 20, 200], [1, 10])
    param_names = ["originals", "k"]

    @in_unit("x the time of distinct points")
    def track_time(self, originals: int, k: int) -> float:
        rng = np.random.default_rng(0)
        distinct = rng.random((20_000, 3), np.float32)
        copies = distinct[rng.integers(originals, size=len(distinct))]
        copies[::100] = distinct[::100]
        return speedup(lambda: nc.knn(distinct, distinct, k), lambda: nc.knn(copies, copies, k), 2)


class OneQuery:
    params = ([SURF], ["built", "not built"])
    param_names = ["data", "index"]

    def setup(self, name: str, index: str) -> None:
        peers.require("faiss")
        queries, self.reference = data.search_problem(name)
        self.query = queries[:1]

    @in_unit("x faiss's speed")
    def track_speedup(self, name: str, index: str) -> float:
        import faiss

        query, reference = self.query, self.reference
        if index == "not built":
            return speedup(lambda: nc.knn(query, reference), lambda: faiss.knn(query, reference, 1))
        ours, flat = nc.Index(reference), faiss.IndexFlatL2(reference.shape[1])
        flat.add(reference)
        return speedup(lambda: ours.search(query), lambda: flat.search(query, 1))


class ReferenceSize:
    """How the cost of 10,000 queries grows with the reference."""

    params = ([SURF], [1_000, 10_000, 100_000])
    param_names = ["data", "points"]

    def setup(self, name: str, points: int) -> None:
        peers.require("faiss")
        self.queries = data.search_problem(name)[0][:10_000]
        self.reference = np.concatenate(data.bags(name, "amazon", 400))[:points]

    def time_knn(self, *_: object) -> None:
        nc.knn(self.queries, self.reference)

    @in_unit("x faiss's speed")
    def track_speedup(self, *_: object) -> float:
        peer = peers.searcher("faiss", THREADS)
        return speedup(self.time_knn, lambda: peer(self.queries, self.reference, 1), turns=3)


class Engines:
    """The crossover on which the automatic choice rests."""

    params = ([2, 3, 4, 6, 8], [100_000, 1_000_000])
    param_names = ["dimensions", "points"]

    @in_unit("x the kd-tree's speed")
    def track_scan_speedup(self, dimensions: int, points: int) -> float:
        reference = np.random.default_rng(0).random((points + 50_000, dimensions), np.float32)
        queries, reference = reference[points:], reference[:points]
        return speedup(
            lambda: nc.knn(queries, reference, method="scan"),
            lambda: nc.knn(queries, reference, method="kdtree"),
            turns=2,
        )


class Processor:
    """What the search makes of the cores, beside a large BLAS matrix product."""

    params = [SURF, "64-d noise"]
    param_names = ["data"]

    def setup(self, name: str) -> None:
        self.queries, self.reference = data.search_problem(name)
        self.matrix = np.random.default_rng(0).random((1536, 1536), np.float32)

    def _on(self, threads: int, product: bool) -> None:
        if product:
            with threadpool_limits(threads, "blas"):
                self.matrix @ self.matrix
        else:
            nc.knn(self.queries, self.reference, n_jobs=threads)

    @in_unit("of BLAS's speed-up on two threads")
    def track_two_threads(self, name: str) -> float:
        calls = [lambda n=n, p=p: self._on(n, p) for p in (False, True) for n in (1, 2)]
        one, two, blas_one, blas_two = best_seconds(*calls, turns=8)
        return (one / two) / (blas_one / blas_two)


class PlainScan:
    """Where nothing can be pruned, every pair costs 2d operations, on integers."""

    def setup(self) -> None:
        queries, reference = data.search_problem("64-d noise")
        matrix = np.random.default_rng(0).random((2048, 2048), np.float32)
        scan, product = best_seconds(lambda: nc.knn(queries, reference), lambda: matrix @ matrix)
        self.scan_rate = 2 * queries.size * len(reference) / scan
        self.blas_rate = 2 * len(matrix) ** 3 / product

    @in_unit("billion operations a second")
    def track_rate(self) -> float:
        return self.scan_rate / 1e9

    @in_unit("of a BLAS product's rate")
    def track_share_of_blas(self) -> float:
        return self.scan_rate / self.blas_rate


class Memory:
    params = ([SURF], ["nearclass", "faiss", "scikit-learn"])
    param_names = ["data", "library"]

    def setup(self, name: str, library: str) -> None:
        self.search = nc.knn if library == "nearclass" else peers.searcher(library, THREADS)
        self.problem = (*data.search_problem(name), 10)

    @in_unit("MB above the inputs")
    def track_peak(self, *_: object) -> float:
        before, peak = resident_megabytes(lambda: self.search(*self.problem))
        return peak - before
