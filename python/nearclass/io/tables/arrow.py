"""Arrow, imported on first use: a command on images alone reads no table."""

from importlib import import_module
from typing import Any


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self._module), name)


pa, pc = _Deferred("pyarrow"), _Deferred("pyarrow.compute")
