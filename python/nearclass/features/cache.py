"""Features and converted networks on disk, within a limit on their size.

The folder may be shared with other processes and hold a user's files. So files are replaced whole,
and any may vanish. A file's time is that of its last use.
"""

import hashlib
import json
import math
import os
import re
import stat
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
from platformdirs import user_cache_path

from nearclass._checks import Floats
from nearclass.io.outputs import DRAFTS, atomic_write

_VERSION = 3  # goes up whenever the same file and settings would give other descriptors
_DEFAULT_GB = 10  # the embeddings of a million photographs, by two networks
_KEPT = 0.9  # of the limit, by an eviction: the rest is written before the next scan
_BLOCK = 4096  # bytes, of which a file takes a whole number
_TALLY = ".nearclass-tally"  # has a byte for each block in use, so that processes add without locks

_HEX = "[0-9a-f]"
_OWN_NAME = re.compile(rf"networks|\w+-{_HEX}{{16}}|\.DS_Store|{_TALLY}")  # at the cache's top
_ENTRY = re.compile(rf"\w+-{_HEX}{{16}}/({_HEX}{{2}})/\1{_HEX}{{30}}\.(npz|nearclass)")


class Description(NamedTuple):
    """One image's (m, d) descriptors, and the (x, y) of each as fractions of the image's size."""

    descriptors: Floats
    places: Floats


class Cache:
    """One maker's entries. A damaged entry is a miss, and a failed write only a warning."""

    def __init__(self, name: str, settings: dict[str, Any]) -> None:
        key = json.dumps([_VERSION, settings], sort_keys=True, default=str)
        self._folder = cache_folder() / f"{name}-{digest(key.encode())[:16]}"
        self._writable = True

    def path(self, key: str, suffix: str = ".npz") -> Path:
        return self._folder / key[:2] / f"{key}{suffix}"

    def get(self, key: str) -> Description | None:
        path = self.path(key)
        with suppress(Exception), path.open("rb") as file:  # damage raises many kinds
            mark_used(path)
            return Description(**np.load(file, allow_pickle=False))
        return None

    def put(self, key: str, description: Description) -> None:
        if not self._writable:
            return
        try:
            with writing(self.path(key)) as file:
                np.savez(file, descriptors=description.descriptors, places=description.places)
        except OSError as error:
            self._writable = False
            message = f"features are not cached ({error}): set NEARCLASS_CACHE to another folder"
            warnings.warn(message, stacklevel=2)


def cache_folder() -> Path:
    """Return NEARCLASS_CACHE, or else this system's usual place for caches."""
    usual = user_cache_path("nearclass", appauthor=False, opinion=False)
    return Path(os.environ.get("NEARCLASS_CACHE") or usual)


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def mark_used(path: Path) -> None:
    with suppress(OSError):  # the cache is read-only
        os.utime(path)


@contextmanager
def writing(path: Path) -> Iterator[BinaryIO]:
    """Write an entry at its `Cache.path`, and then evict if the cache is over its limit."""
    cache, most_blocks = path.parents[2], _limit_in_gb() * 1e9 / _BLOCK
    if not path.parent.exists():
        _make_private(cache, path.parents[1])
    with atomic_write(path, durable=False, private=True) as file:
        yield file
        n_bytes = file.tell()
    with suppress(OSError), (cache / _TALLY).open("ab", buffering=0) as tally:
        is_uncounted = tally.tell() == 0
        tally.write(bytes(math.ceil(n_bytes / _BLOCK)))
        if is_uncounted or tally.tell() > most_blocks:
            tally.truncate(_evict(cache, _KEPT * most_blocks))


def _limit_in_gb() -> float:
    given = os.environ.get("NEARCLASS_CACHE_GB") or _DEFAULT_GB
    with suppress(ValueError):
        if float(given) >= 0:
            return float(given)
    raise ValueError(f"NEARCLASS_CACHE_GB must be a number of gigabytes, or inf, not {given!r}")


def _make_private(cache: Path, folder: Path) -> None:
    """Features tell of the photographs. The cache is closed too, unless it holds other things."""
    for path in (cache, folder):
        path.mkdir(0o700, parents=True, exist_ok=True)
    with suppress(OSError):  # it is another user's, or the disk has no modes
        folder.chmod(0o700)
        if all(_OWN_NAME.fullmatch(path.name) for path in cache.iterdir()):
            cache.chmod(0o700)


def _evict(cache: Path, most_blocks: float) -> int:
    """Delete the least recently used files beyond so many blocks, and count the blocks that stay.

    It scans twice, since a list of millions of paths would take a gigabyte.
    """
    files = np.fromiter((file[1:] for file in _entries(cache, most_blocks)), (np.int64, 2))
    times, blocks = files[np.argsort(-files[:, 0])].T
    if len(too_old := times[blocks.cumsum() > most_blocks]) == 0:
        return int(blocks.sum())
    for path, last_use, _ in _entries(cache, most_blocks):
        with suppress(OSError):
            if last_use <= too_old[0] and _is_own(path):
                path.unlink()
    return int(blocks[times > too_old[0]].sum())


def _entries(cache: Path, most_blocks: float) -> Iterator[tuple[Path, int, int]]:
    """Yield each entry or abandoned draft, with the time of its last use and its blocks.

    One that cannot fit counts as never used, or it would push out all the others.
    """
    for path in cache.glob(f"*-{_HEX * 16}/{_HEX * 2}/*"):
        with suppress(OSError):  # another process has evicted it
            facts = path.lstat()
            is_entry = _ENTRY.fullmatch("/".join(path.parts[-3:])) and stat.S_ISREG(facts.st_mode)
            if is_entry or (path.match(DRAFTS) and facts.st_mtime < time.time() - 3600):
                blocks = math.ceil(facts.st_size / _BLOCK)
                yield path, facts.st_mtime_ns if blocks <= most_blocks else 0, blocks


def _is_own(path: Path) -> bool:
    """Other programs name files by digests too, so a file's name or its first array must say so."""
    with path.open("rb") as file:
        return "nearclass" in path.name or file.read(45).endswith(b"descriptors.npy")
