"""One copy of an object on each worker of a Dask cluster. Imported only when one is in use."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from uuid import uuid4

from distributed import Client, WorkerPlugin, get_worker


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
