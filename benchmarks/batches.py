"""Exact search in batches of every size, index build included.

python -m benchmarks.batches [PEER ...]    # prints the table; NEARCLASS_SIMD limits the peers too
"""

import importlib.util
import sys
from collections.abc import Sequence
from functools import partial

import numpy as np

import nearclass as nc
from nearclass import _core
from nearclass.evaluation.protocols.output import markdown_table

from . import data, peers
from .measure import best_seconds, in_unit, speedup

CELLS = {
    "1 query": (1, 10),
    "30 queries": (30, 10),
    "100 queries": (100, 10),
    "2,000 queries": (2000, 10),
    "2,000 at k = 100": (2000, 100),
}
NAMES = [data.embeddings_named(kind) for kind in data.EMBEDDINGS]
PEERS = [peer for peer in ("faiss", "NumPy", "usearch") if importlib.util.find_spec(peer.lower())]

Speedups = dict[tuple[str, str, str], float]


def measure(rivals: Sequence[str]) -> Speedups:
    searchers = [peers.searcher(peer, _core.config()["threads"]) for peer in rivals]
    speedups: Speedups = {}
    for name in NAMES:
        queries, reference = data.embedding_problem(name)
        for cell, (count, k) in CELLS.items():
            calls = [partial(one, queries[:count], reference, k) for one in (nc.knn, *searchers)]
            ours, *theirs = best_seconds(*calls, turns=4)
            speedups |= {(name, cell, p): t / ours for p, t in zip(rivals, theirs, strict=True)}
    return speedups


def table(speedups: Speedups, rivals: Sequence[str]) -> str:
    rows = [
        [name, peer, *(f"{speedups[name, cell, peer]:.1f}" for cell in CELLS)]
        for name in NAMES
        for peer in rivals
    ]
    return markdown_table(["Reference", "Peer", *CELLS], rows)


class Batches:
    params = (NAMES, list(CELLS), [f"{peer} ({peers.kernel_of(peer)})" for peer in PEERS])
    param_names = ["data", "batch", "peer"]

    def setup_cache(self) -> Speedups:
        return measure(PEERS)

    @in_unit("x the peer's speed")
    def track_speedup(self, speedups: Speedups, name: str, cell: str, peer: str) -> float:
        return speedups[name, cell, peer.split()[0]]


class SelfSearch:
    """6,350 embeddings search themselves."""

    params = ([data.embeddings_named(kind) for kind in ("SigLIP", "DINOv2")], [10, 100])
    param_names = ["data", "k"]

    def setup(self, name: str, k: int) -> None:
        self.peer = peers.searcher("faiss", _core.config()["threads"])
        rows = data.embeddings(name, np.random.default_rng(0))
        self.problem = rows, rows, k

    @in_unit("x faiss's speed")
    def track_speedup(self, *_: object) -> float:
        return speedup(lambda: nc.knn(*self.problem), lambda: self.peer(*self.problem), 3)


class Panorama:
    """Against faiss's exact index that prunes, with both indexes built beforehand.

    It gets the points on their principal axes, which more than doubles its speed, and the levels
    and batch size that were fastest in a grid of 2 to 48 by 64 to 1,024.
    """

    # The problem, k, and Panorama's levels and batch size.
    CASES = {
        data.embeddings_named("SigLIP"): (data.embedding_problem, 10, 12, 64),
        data.named("RootSIFT"): (data.search_problem, 1, 8, 128),
    }
    params = list(CASES)
    param_names = ["data"]

    def setup(self, name: str) -> None:
        peers.require("faiss")
        import faiss

        problem, self.k, levels, batch_size = self.CASES[name]
        self.queries, reference = problem(name)
        width = reference.shape[1]
        self.ours = nc.Index(reference)
        self.theirs = faiss.IndexPreTransform(
            faiss.PCAMatrix(width, width), faiss.IndexFlatL2Panorama(width, levels, batch_size)
        )
        self.theirs.train(reference)
        self.theirs.add(reference)

    @in_unit("x Panorama's speed")
    def track_speedup(self, name: str) -> float:
        ours, theirs = (partial(i.search, self.queries, self.k) for i in (self.ours, self.theirs))
        return speedup(ours, theirs, 3)


if __name__ == "__main__":
    chosen = sys.argv[1:] or PEERS
    print(f"nearclass: {_core.config()['simd']}", *(f"{p}: {peers.kernel_of(p)}" for p in chosen))
    print(table(measure(chosen), chosen))
