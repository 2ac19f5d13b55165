"""Which files belong to a photograph, as their names tell, and which names are still free.

Paths are text with forward slashes.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from itertools import count
from posixpath import splitext
from typing import Any, TypeVar

from nearclass.io.folders import IMAGE_SUFFIXES, RAW_SUFFIXES
from nearclass.io.names import folded

T = TypeVar("T")

_FILMS = frozenset({".mov", ".mp4"})
_SIDECARS = _FILMS | {".xmp", ".aae"}
_FROM_CAMERAS = frozenset({".jpg", ".jpeg", ".heic", ".heif", ".hif"})


def owners(paths: Collection[str]) -> dict[str, str]:
    """Return the photograph of each sidecar. The RAW of a pair counts as a sidecar."""
    images = grouped((path for path in paths if _suffix(path) in IMAGE_SUFFIXES), stem_key)
    found = {}
    for path in filter(may_be_sidecar, paths):
        alike = images[stem_key(path)]
        developed = [image for image in alike if not is_raw(image)]
        if candidates := developed or ([] if is_raw(path) else alike):
            found[path] = min(candidates, key=lambda image: _distance(path, image))
    return found


def split(path: str) -> tuple[str, str]:
    """Return the stem and the ending: `a.jpg.xmp` has the stem `a`, as `a.jpg` has."""
    stem = splitext(path)[0]
    if is_sidecar(path) and (_suffix(stem) in IMAGE_SUFFIXES or _suffix(stem) in _FILMS):
        stem = splitext(stem)[0]
    return stem, path[len(stem) :]


def stem_key(path: str) -> tuple[str, str]:
    """Return what a photograph and its sidecars have in common."""
    folder, _, stem = split(path)[0].rpartition("/")
    return folder, folded(stem)


def ending_key(path: str) -> str:
    return folded(split(path)[1])


def is_raw(path: str) -> bool:
    return _suffix(path) in RAW_SUFFIXES


def is_sidecar(path: str) -> bool:
    return _suffix(path) in _SIDECARS


def may_be_sidecar(path: str) -> bool:
    return is_sidecar(path) or is_raw(path)


def grouped(values: Iterable[T], key: Callable[[T], Hashable]) -> defaultdict[Any, list[T]]:
    groups = defaultdict(list)
    for value in values:
        groups[key(value)].append(value)
    return groups


class FreeNames:
    """Chooses names under which no file replaces another, or passes for another's sidecar.

    They are told apart as on a disk that ignores case, where the folder may be copied.
    """

    def __init__(self, taken: Iterable[str]) -> None:
        self._by_stem = grouped(taken, stem_key)
        self._numbers = defaultdict[str, Iterator[int]](lambda: count(2))

    def is_taken(self, place: str) -> bool:
        return ending_key(place) in map(ending_key, self._by_stem[stem_key(place)])

    def take(self, place: str) -> str:
        self._by_stem[stem_key(place)].append(place)
        return place

    def take_like(self, wanted: str, sidecars: Collection[str | None] = ()) -> str:
        """Take this place or a numbered one, for a file whose sidecars lie in these, or nowhere."""
        place, (stem, ending) = wanted, split(wanted)
        while self.is_taken(place) or self._would_pair(place, sidecars):
            place = f"{stem} ({next(self._numbers[wanted])}){ending}"
        return self.take(place)

    def _would_pair(self, place: str, sidecars: Collection[str | None]) -> bool:
        own = {ending_key(one) for one in sidecars if one and stem_key(one) == stem_key(place)}
        others = [one for one in self._by_stem[stem_key(place)] if ending_key(one) not in own]
        return bool(others) and (bool(sidecars) or any(map(may_be_sidecar, [place, *others])))


def _distance(sidecar: str, image: str) -> tuple[bool, bool, bool, str]:
    """Order the images that share a stem, such as `a.jpg` and `a.png`."""
    names_it = folded(sidecar).startswith(folded(image) + ".")
    is_respelt = split(sidecar)[0] != split(image)[0]
    return not names_it, is_respelt, _suffix(image) not in _FROM_CAMERAS, image


def _suffix(path: str) -> str:
    return splitext(path)[1].lower()
