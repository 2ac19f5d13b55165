"""Refusing an output before the long work, and before it could replace an input."""

import os
from collections.abc import Iterable
from pathlib import Path


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """An input counts under any name, such as a link's."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder: name the file to write")
    if path.is_file():
        if any(os.path.exists(one) and path.samefile(one) for one in inputs):  # noqa: PTH110 (never raises)
            raise ValueError(f"{path} is an input: name another file to write")
        if not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
            raise ValueError(f"{path} cannot be written: it is read-only")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not path.exists() and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise ValueError(f"{path} cannot be written: {folder} is not a writable folder")
