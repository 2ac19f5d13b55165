"""Independent pieces of work, run wherever `joblib.parallel_config` says."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import joblib

Shared = TypeVar("Shared")
Piece = TypeVar("Piece")
Result = TypeVar("Result")


def worker_count() -> int:
    """Return how many workers the caller has configured; 1 means this process."""
    return int(joblib.effective_n_jobs(None))


def parallel_map(
    function: Callable[[Shared, Piece], Result], shared: Shared, pieces: Iterable[Piece]
) -> Iterator[Result]:
    """Yield `function(shared, piece)` for each piece, in order."""
    if worker_count() == 1:
        return (function(shared, piece) for piece in pieces)
    run = joblib.Parallel(return_as="generator")
    return run(joblib.delayed(function)(shared, piece) for piece in pieces)
