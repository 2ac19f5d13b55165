"""What joblib's Dask backend lacks for workers that end. Imported only when it is in use."""

from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any
from uuid import uuid4

from distributed import Client, KilledWorker, WorkerPlugin, get_worker
from joblib._dask import DaskDistributedBackend


class ClusterBackend(DaskDistributedBackend):
    def effective_n_jobs(self, n_jobs: int | None) -> int:
        """Count at least two, or joblib would leave a cluster's only worker idle."""
        return max(2, super().effective_n_jobs(n_jobs))

    def submit(self, func: Any, callback: Any = None) -> Any:
        """Also report a task that the scheduler gives up, for which joblib would wait forever."""

        def report(done: Any) -> None:
            if error := done.exception():
                callback(BrokenExecutor(error) if isinstance(error, KilledWorker) else error)

        future = super().submit(func, callback)
        future.add_done_callback(report)
        return future


class _Holder(WorkerPlugin):
    def __init__(self, value: Any) -> None:
        self.value = value


@contextmanager
def on_every_worker(client: Client, value: Any) -> Iterator[Callable[[], Any]]:
    """Send `value` to each worker, and give a function that returns it there.

    Scattered data dies with the workers that hold it. The scheduler keeps a plugin, and hands it
    to every worker that joins or restarts.
    """
    name = f"nearclass-{uuid4().hex}"
    client.register_plugin(_Holder(value), name=name)
    try:
        yield partial(_fetch, name)
    finally:
        if client.status == "running":
            client.unregister_worker_plugin(name)


def _fetch(name: str) -> Any:
    holder: Any = get_worker().plugins[name]
    return holder.value
