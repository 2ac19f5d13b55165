"""Descriptors on disk, found by the image's content and the extractor's settings."""

import hashlib
import json
import os
import sys
import warnings
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nearclass._checks import Floats
from nearclass.io.atomic import atomic_write

_VERSION = 2  # goes up whenever the same file and settings would give other descriptors


class Description(NamedTuple):
    """One image's (m, d) descriptors, and the (x, y) of each as fractions of the image's size."""

    descriptors: Floats
    places: Floats


def cache_folder() -> Path:
    """Return NEARCLASS_CACHE, or else this system's usual place for caches."""
    if chosen := os.environ.get("NEARCLASS_CACHE"):
        return Path(chosen)
    variable = "LOCALAPPDATA" if sys.platform == "win32" else "XDG_CACHE_HOME"
    usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
    return Path(os.environ.get(variable) or usual).expanduser() / "nearclass"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


class Cache:
    """One extractor's entries. A damaged entry is a miss, and a failed write only a warning."""

    def __init__(self, name: str, settings: dict[str, Any]) -> None:
        key = json.dumps([_VERSION, settings], sort_keys=True, default=str)
        self._folder = cache_folder() / f"{name}-{digest(key.encode())[:16]}"
        self._writable = True

    def get(self, key: str) -> Description | None:
        try:
            with self._path(key).open("rb") as file, np.load(file) as entry:
                return Description(entry["descriptors"], entry["places"])
        except Exception:
            return None

    def put(self, key: str, description: Description) -> None:
        if not self._writable:
            return
        try:
            with atomic_write(self._path(key), durable=False) as file:
                np.savez(file, descriptors=description.descriptors, places=description.places)
        except OSError as error:
            self._writable = False
            message = f"features are not cached ({error}): set NEARCLASS_CACHE to another folder"
            warnings.warn(message, stacklevel=2)

    def _path(self, key: str) -> Path:
        return self._folder / key[:2] / f"{key}.npz"
