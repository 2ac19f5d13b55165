"""Independent pieces of work, run wherever `joblib.parallel_config` says."""

import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

import joblib
from joblib.parallel import LokyBackend, get_active_backend

from nearclass._extras import require

Shared = TypeVar("Shared")
Piece = TypeVar("Piece")
Result = TypeVar("Result")

CONNECT_SECONDS = 10


@contextmanager
def workers(jobs: int | None = None, scheduler: str | None = None) -> Iterator[None]:
    """Spread the block's work over `jobs` processes (-1: one a core), or over a Dask cluster."""
    if scheduler is not None:
        if jobs not in (None, 1):
            raise ValueError("give either a number of jobs or a scheduler, not both")
        with _connect(scheduler) as client, joblib.parallel_config("dask", client=client):
            yield
    elif jobs is None:
        yield
    elif jobs >= 1 or jobs == -1:
        with joblib.parallel_config(n_jobs=jobs):
            yield
    else:
        raise ValueError(f"jobs must be at least 1, or -1 for one on each core, not {jobs}")


def worker_count() -> int:
    """Return how many workers the caller has configured; 1 means this process."""
    return int(joblib.effective_n_jobs(None))


def parallel_map(
    function: Callable[[Shared, Piece], Result], shared: Shared, pieces: Iterable[Piece]
) -> Iterator[Result]:
    """Yield `function(shared, piece)` for each piece, in order.

    `shared` travels to each worker once, so `function` must leave it unchanged. Pieces are drawn
    as workers come free. A lone piece runs in this process, and so does a call from a worker.
    """
    backend, _ = get_active_backend()
    pieces = iter(pieces)
    if hasattr(backend, "client") or worker_count() > 1:
        first = list(islice(pieces, 2))
        pieces = chain(first, pieces)
        if len(first) == 2:
            return _fan_out(backend, function, shared, pieces)
    return (function(shared, piece) for piece in pieces)


def _fan_out(
    backend: Any, function: Callable[[Any, Any], Result], shared: Any, pieces: Iterable[Any]
) -> Iterator[Result]:
    with _deliver(shared, backend) as (fetch, options):
        # The piece is bound, not passed: joblib would scatter an argument to one Dask worker,
        # and it would be lost with that worker.
        tasks = (joblib.delayed(partial(_run, function, fetch, piece))() for piece in pieces)
        try:
            yield from joblib.Parallel(return_as="generator", batch_size=1, **options)(tasks)
        except BrokenExecutor as error:
            raise ChildProcessError(
                "a worker ended in mid-task, perhaps for lack of memory: use fewer on each machine"
            ) from error


def _run(function: Callable[[Any, Any], Result], fetch: Callable[[], Any], piece: Any) -> Result:
    with joblib.parallel_config("sequential", n_jobs=1):
        return function(fetch(), piece)


@contextmanager
def _deliver(shared: Any, backend: Any) -> Iterator[tuple[Callable[[], Any], dict[str, Any]]]:
    """Put `shared` within reach: give a small function that fetches it, and joblib's options."""
    if hasattr(backend, "client"):
        from nearclass._cluster import ClusterBackend, on_every_worker

        with on_every_worker(backend.client, shared) as fetch:
            yield fetch, {"backend": ClusterBackend(client=backend.client), "n_jobs": -1}
    elif isinstance(backend, LokyBackend):
        with tempfile.TemporaryDirectory(prefix="nearclass-") as folder:
            path = Path(folder, "shared.pickle")
            # The wrapper lets a class defined in a script or notebook travel too.
            path.write_bytes(pickle.dumps(joblib.wrap_non_picklable_objects([shared], False)))
            yield partial(_read_once, path), {}
    else:
        yield (lambda: shared), {}


@lru_cache(maxsize=1)
def _read_once(path: Path) -> Any:
    return pickle.loads(path.read_bytes())[0]


def _connect(scheduler: str) -> Any:
    distributed = require("distributed", "dask")
    try:
        return distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise ConnectionError(
            f"no Dask scheduler answers at {scheduler}: start one with `dask scheduler`"
        ) from None
