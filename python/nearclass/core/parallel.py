"""Independent pieces of work, run wherever `joblib.parallel_config` says."""

import multiprocessing
import os
import pickle
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager, suppress
from functools import cache, lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

import joblib
from joblib.parallel import LokyBackend, get_active_backend

from nearclass.core.extras import require

Shared = TypeVar("Shared")
Piece = TypeVar("Piece")
Result = TypeVar("Result")
Work = Callable[[Any], Any]  # on one piece

CONNECT_SECONDS = 10

_TASKS_PER_THREAD = 2  # one running, and one on its way
_ENDED = "a worker ended in mid-task, perhaps for lack of memory: use fewer on each machine"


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
    return 1 if _is_in_worker() else int(joblib.effective_n_jobs(None))


def dask_client() -> Any:
    """Return the client of the Dask cluster that the caller has configured, or None."""
    return getattr(get_active_backend()[0], "client", None)


def has_workers() -> bool:
    return worker_count() > 1 or not (dask_client() is None or _is_in_worker())


def parallel_map(
    function: Callable[[Shared, Piece], Result], shared: Shared, pieces: Iterable[Piece]
) -> Iterator[Result]:
    """Yield `function(shared, piece)` for each piece, in order.

    `shared` travels to each worker once, so `function` must leave it unchanged. Pieces are drawn
    as workers come free. A lone piece runs in this process, and so does a call from a worker.
    """
    pieces = iter(pieces)
    first = list(islice(pieces, 2 if has_workers() else 0))
    if len(first) < 2:
        return (function(shared, piece) for piece in chain(first, pieces))
    work, pieces = partial(_without_workers, function, shared), chain(first, pieces)
    return _on_dask(client, work, pieces) if (client := dask_client()) else _on_joblib(work, pieces)


def _is_in_worker() -> bool:
    """Whoever started it: a worker that waited for its fellows could wait forever."""
    with suppress(KeyError, ValueError):  # Dask is not in use, or this is no task of its
        return sys.modules["distributed"].get_worker() is not None
    return bool(get_active_backend()[0].nesting_level)


def _without_workers(function: Callable[..., Result], *arguments: Any) -> Result:
    with joblib.parallel_config("sequential", n_jobs=1):
        return function(*arguments)


def _on_joblib(work: Work, pieces: Iterable[Any]) -> Iterator[Any]:
    """Processes read `work` from a file, since joblib would send it with every piece."""
    with tempfile.TemporaryDirectory(prefix="nearclass-") as folder:
        if isinstance(get_active_backend()[0], LokyBackend):
            path = Path(folder, "work.pickle")
            # The wrapper lets a class defined in a script or notebook travel too.
            path.write_bytes(pickle.dumps(joblib.wrap_non_picklable_objects(work, False)))
            work = partial(_work_from_file, path)
        try:
            parallel = joblib.Parallel(return_as="generator", batch_size=1)
            yield from parallel(map(joblib.delayed(work), pieces))
        except BrokenExecutor as error:
            raise ChildProcessError(_ENDED) from error


def _work_from_file(path: Path, piece: Any) -> Any:
    _end_with_parent()
    return _read_once(path)(piece)


@lru_cache(maxsize=1)
def _read_once(path: Path) -> Work:
    return pickle.loads(path.read_bytes())


@cache
def _end_with_parent() -> None:
    """joblib's workers would outlive a program that is killed, by minutes."""

    def watch(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    if multiprocessing.parent_process():
        threading.Thread(target=watch, args=[os.getppid()], daemon=True).start()


def _on_dask(client: Any, work: Work, pieces: Iterable[Any]) -> Iterator[Any]:
    """joblib's own Dask backend would lose a piece with its worker, and wait for it forever.

    Scattered data dies with its workers too. So `work` travels as a plugin, which the scheduler
    keeps, and hands to every worker that joins or restarts.
    """
    distributed = require("distributed", "dask")
    plugin, name = distributed.WorkerPlugin(), f"nearclass-{uuid4().hex}"
    plugin.work = work
    client.register_plugin(plugin, name=name)
    executor, sent = client.get_executor(pure=False), deque[Future[Any]]()
    try:
        for piece in pieces:
            sent.append(executor.submit(partial(_work_from_plugin, name, piece)))
            unfinished = [future for future in sent if not future.done()]
            if len(unfinished) >= _TASKS_PER_THREAD * max(sum(client.nthreads().values()), 1):
                wait(unfinished, return_when=FIRST_COMPLETED)
            while sent and sent[0].done():
                yield sent.popleft().result()
        while sent:
            yield sent.popleft().result()
    except distributed.KilledWorker as error:
        raise ChildProcessError(_ENDED) from error
    finally:
        executor.shutdown(wait=False)
        if client.status == "running":
            client.unregister_worker_plugin(name)


def _work_from_plugin(name: str, piece: Any) -> Any:
    return require("distributed", "dask").get_worker().plugins[name].work(piece)


def _connect(scheduler: str) -> Any:
    distributed = require("distributed", "dask")
    try:
        return distributed.Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise ConnectionError(
            f"no Dask scheduler answers at {scheduler}: start one with `dask scheduler`"
        ) from None
