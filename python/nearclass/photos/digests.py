"""Knowing an item by its content, and whether a file from `embed` still describes its images."""

import hashlib
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import numpy as np

from nearclass._checks import Floats, some_of
from nearclass._spool import release_pages
from nearclass.core.statistics import chunks
from nearclass.features import Extractor
from nearclass.io import FeatureSet, ImageFolder
from nearclass.io.data import Data, origin, select_items
from nearclass.io.outputs import naming
from nearclass.store.extractors import extractor_from_text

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


def fingerprints(data: Data) -> list[str]:
    """Name each item by its content, so that it is known again under any path.

    Identical items are told apart by their order. Sorted, the names give a random order.
    """
    if isinstance(data, FeatureSet) and data.digests:
        digests: Iterable[str | None] = data.digests
    elif data.paths:
        digests = map(digest_if_readable, data.paths)
    else:
        assert isinstance(data, FeatureSet)
        digests = _row_digests(data)
    seen, keys = Counter[str | None](), []
    for digest in digests:
        seen[digest] += 1
        # With a letter first, so that no spreadsheet takes it for a number.
        keys.append("x" + hashlib.sha256(f"{digest} {seen[digest]}".encode()).hexdigest()[:16])
    return keys


def fingerprints_at(data: Data, positions: list[int]) -> list[str]:
    """Return those of some items, reading only the other files that could be their copies."""
    read = list(range(len(data.items)))
    if isinstance(data, ImageFolder):
        sizes = [os.path.isfile(path) and path.stat().st_size for path in data.paths]  # noqa: PTH113
        wanted = {sizes[position] for position in positions}
        data = select_items(data, read := [n for n in read if sizes[n] in wanted])
    key_at = dict(zip(read, fingerprints(data), strict=True))
    return [key_at[position] for position in positions]


def recorded_extractor(data: Data) -> Extractor | None:
    """Return the extractor that made a file from `embed`."""
    if isinstance(data, FeatureSet) and data.extractor:
        return extractor_from_text(data.extractor, Path(origin(data)))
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


def found_images(data: Data, consequence: str, needs_one: bool = True) -> Data:
    """Return the items whose images are there, and name those that a file from `embed` lacks."""
    if not (isinstance(data, FeatureSet) and data.paths):
        return data
    missing = {n for n, path in enumerate(data.paths) if not os.path.isfile(path)}  # noqa: PTH113
    if not missing:
        return data
    if needs_one and len(missing) == len(data.items):
        raise ValueError(
            f"none of the images of {origin(data)} is found, such as {data.paths[0]}. "
            "Put them back, run embed again, or give the folder of images"
        )
    message = f"these images of {origin(data)} are missing, so they {consequence}"
    warnings.warn(f"{message}: {some_of([data.items[n] for n in sorted(missing)])}", stacklevel=3)
    return select_items(data, [n for n in range(len(data.items)) if n not in missing])


def _row_digests(data: FeatureSet) -> Iterator[str]:
    order = np.argsort(data.columns, kind="stable") if data.columns else slice(None)
    for part in chunks(len(data.features)):
        for row in data.features[part]:
            yield hashlib.sha256(np.asarray(row, np.float32)[order].tobytes()).hexdigest()
        release_pages()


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
