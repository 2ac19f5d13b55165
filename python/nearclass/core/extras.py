"""Optional dependencies."""

import sys
from importlib import import_module
from types import ModuleType


class MissingExtraError(ImportError):
    """A feature was asked for whose extra is not installed."""


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say in one line which extra brings it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise _missing(error.name or module, extra) from None


def import_without(module: str, unwanted: str) -> ModuleType:
    """Import `module` as if `unwanted`, which it would import if it could, were not installed."""
    if unwanted in sys.modules:
        return import_module(module)
    sys.modules[unwanted] = None  # type: ignore[assignment]
    try:
        return import_module(module)
    finally:
        del sys.modules[unwanted]


def version_of(package: str, extra: str) -> str:
    """Return a package's version without importing it, or say which extra brings it."""
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version(package)
    except PackageNotFoundError:
        raise _missing(package, extra) from None


def _missing(name: str, extra: str) -> MissingExtraError:
    return MissingExtraError(f"{name} is not installed: run pip install 'nearclass[{extra}]'")
