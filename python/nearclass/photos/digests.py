"""Knowing an image by its content."""

import hashlib
import os
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from nearclass._checks import Floats, some_of
from nearclass.io import FeatureSet
from nearclass.io.data import Data, origin, select_items
from nearclass.io.outputs import naming
from nearclass.photos.data import recorded_extractor

_BLOCK = 1 << 20
_ROUNDING = 0.1  # of features' length: a network in bfloat16 can be 0.08 off


def file_digest(path: Path, copy_to: BinaryIO | None = None) -> str:
    """Return the first half of a file's SHA-256. What is read can be copied on the way."""
    total = hashlib.sha256()
    with path.open("rb") as file:
        while block := _read(file, path):
            total.update(block)
            if copy_to:
                copy_to.write(block)
    return total.hexdigest()[:32]


def digest_if_readable(path: Path) -> str | None:
    try:
        return file_digest(path) if path.is_file() else None
    except OSError:
        return None


def check_images(data: Data, digest_of: Callable[[Path], str | None] = digest_if_readable) -> None:
    """Refuse a file from `embed` whose images were replaced since. Missing ones pass."""
    if not (isinstance(data, FeatureSet) and data.paths and data.path):
        return
    if data.digests:
        images = zip(data.items, data.paths, data.digests, strict=True)
        replaced = [item for item, path, then in images if digest_of(path) not in (then, None)]
    else:
        replaced = _described_otherwise(data, data.paths, data.path.stat().st_mtime_ns)
    if replaced:
        raise ValueError(
            f"{data.path} describes images that have changed since it was written: "
            f"{some_of(replaced)}. Run embed again, or give the folder of images"
        )


def missing_images(data: Data) -> list[str]:
    """Return the items of a file from `embed` whose images are no longer there."""
    if not (isinstance(data, FeatureSet) and data.paths):
        return []
    are_found = map(os.path.isfile, data.paths)  # which never raises
    return [item for item, is_found in zip(data.items, are_found, strict=True) if not is_found]


def found_images(data: Data, consequence: str) -> Data:
    """Return the items whose images are there, and name the others. Refuse if there is none."""
    if not (missing := missing_images(data)):
        return data
    assert data.paths
    if len(missing) == len(data.items):
        raise ValueError(
            f"none of the images of {origin(data)} is found, such as {data.paths[0]}. "
            "Put them back, run embed again, or give the folder of images"
        )
    message = f"these images of {origin(data)} are missing, so they {consequence}"
    warnings.warn(f"{message}: {some_of(missing)}", stacklevel=3)
    gone = set(missing)
    return select_items(data, [n for n, item in enumerate(data.items) if item not in gone])


def _described_otherwise(data: FeatureSet, paths: list[Path], written: int) -> list[str]:
    """An older file has no digests, so describe again each image that was touched after it."""
    dates = {n: path.stat() for n, path in enumerate(paths) if os.path.isfile(path)}  # noqa: PTH113
    touched = [n for n, date in dates.items() if max(date.st_mtime_ns, date.st_ctime_ns) > written]
    if not (touched and (extractor := recorded_extractor(data))):
        return []
    now = extractor.extract([paths[n] for n in touched])
    features = {touched[n]: row for n, row in zip(now.usable, now.features, strict=True)}
    return [data.items[n] for n in touched if not _are_alike(features.get(n), data.features[n])]


def _are_alike(new: Floats | None, old: Floats) -> bool:
    if new is None or new.shape != old.shape:
        return False
    return bool(np.linalg.norm(new - old) <= _ROUNDING * np.linalg.norm(old))


def _read(file: BinaryIO, path: Path) -> bytes:
    with naming(path):
        return file.read(_BLOCK)
