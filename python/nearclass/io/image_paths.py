"""Matching a path, as another program or machine spells it, to an item."""

import os
import posixpath
import re
import unicodedata
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote

from nearclass.io.folders import SPLIT
from nearclass.io.names import as_read_back, folded

_ABSOLUTE = re.compile(r"/|\w+:/")
# Label Studio's addresses.
_UPLOADED = re.compile(r".*/upload/\d+/([^/]+)")
_PREFIXED = re.compile(r"(?:.*/)?(?:upload/\d+|images(?:/\d+)?)/[0-9a-f]{8}-([^/]+)")
_SERVED = re.compile(r".*/data/local-files/?\?d=(.+)")


class ItemIndex:
    """A name may have more folders in front than its item, or fewer, and may lack the suffix."""

    def __init__(self, items: list[str]) -> None:
        self._items, self._exact = items, defaultdict[str, set[int]](set)
        for position, item in enumerate(items):
            self._exact[item].add(position)

    @cached_property
    def _alike(self) -> tuple[dict[str, set[int]], ...]:
        """Return the items by their names as our tables spell them, their paths, and their ends."""
        written, whole, tails = (defaultdict[str, set[int]](set) for _ in range(3))
        for position, item in enumerate(self._items):
            written[as_read_back(item)].add(position)
            path = _folded(_as_path(item))
            uploaded = re.sub(r"[^-\w./]", "", path)  # as Label Studio renames it
            for form in {path, uploaded, posixpath.splitext(path)[0]}:
                whole[form].add(position)
                for _, tail in _splits(form):
                    tails[tail].add(position)
        return written, whole, tails

    def find(self, name: str) -> tuple[set[int], str]:
        """Return the items that fit, and the folders that the name has in front of theirs."""
        if exact := self._exact.get(name):
            return exact, ""
        written, whole, tails = self._alike
        for path in map(_as_path, _paths_behind(name)):
            exact = written.get(name) or self._exact.get(path)
            if alike := exact or whole.get(_folded(path)) or tails.get(_folded(path)):
                return alike, ""
            for home, tail in _splits(path):
                if alike := whole.get(_folded(tail)):
                    return alike, home
        return set(), ""


def ends_in(home: str, pattern: str) -> bool:
    """Say whether the last folders of `home` fit a pattern, in which only `*` is special."""
    folders = re.escape(_folded(_as_path(pattern)).rstrip("/")).replace(r"\*", ".*")
    return bool(re.fullmatch(f"(.*/)?{folders}/", _folded(home)))


def leads_through(name: str, pattern: str) -> bool:
    """Say whether a name lies below such a folder, or names no folder at all."""
    homes = [home for home, _ in _splits(_as_path(name))]
    return not homes or any(ends_in(home, pattern) for home in homes)


def is_home(home: str, root: Path, is_only: bool) -> bool:
    """Say whether the folders in front of a name are those that `root` lies in.

    Of a path from another machine only the end can agree. That is enough if it `is_only`, and if
    the folder at which the two part is neither a split nor on this disk.
    """
    named = [part for part in home.split("/") if part not in ("", ".", "..")][::-1]
    for here in {Path(os.path.abspath(root)), root.resolve()}:  # noqa: PTH100 (keeps links)
        pairs = list(zip(named, [here, *here.parents], strict=False))
        differing = [(n, own) for n, own in pairs if _folded(n) != _folded(own.name)]
        if not differing:
            return True
        name, own = differing[0]
        is_foreign = _ABSOLUTE.match(home) and not os.path.exists(own.parent / name)  # noqa: PTH110
        if is_foreign and own != here and is_only and not SPLIT.fullmatch(name.lower()):
            return True
    return False


def _paths_behind(address: str) -> list[str]:
    """Undo the address under which Label Studio serves a file. An upload has two names."""
    if served := _SERVED.fullmatch(address):
        return [f"/{unquote(served[1])}"]
    stored, given = (form.fullmatch(address.replace("\\", "/")) for form in (_UPLOADED, _PREFIXED))
    return [unquote(stored[1]) if stored else address, *([unquote(given[1])] if given else [])]


def _as_path(name: str) -> str:
    path = unicodedata.normalize("NFC", name).replace("\\", "/")
    return re.sub(r"(?<!:)//+", "/", path).removeprefix("./")


def _folded(path: str) -> str:
    """Windows and macOS ignore case, and Label Studio turns spaces into underscores."""
    return folded(path).replace(" ", "_")


def _splits(path: str) -> list[tuple[str, str]]:
    """Cut a path after each folder, the first first."""
    return [(path[: slash.end()], path[slash.end() :]) for slash in re.finditer("/", path)]
