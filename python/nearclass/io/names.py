"""The names of classes and items: how they are matched, and spelt in tables and on disks."""

import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

from nearclass._checks import some_of

_BETWEEN_WORDS = re.compile(r"(?<=[^\W_])[\s_+.\-]+(?=[^\W_])")
_FORBIDDEN = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^\.|[. ]$')
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)  # on Windows
_MAX_BYTES = 240  # of the usual 255, so that a number can follow
_MAX_SUFFIX = 10


def match_names(names: Iterable[Any], known: Iterable[Any]) -> dict[Any, Any]:
    """Map each of `names` to the one `known` name that it can mean.

    Letter case and the separators between words are ignored, so `Polar Bear` matches `polar_bear`
    and `polar+bear`; a number matches its text. A ValueError lists the names that have no match,
    or more than one.
    """
    exact = {str(name): name for name in known}
    similar = defaultdict(list)
    for name in exact.values():
        similar[loose(name)].append(name)
    found = {
        name: [exact[str(name)]] if str(name) in exact else similar.get(loose(name), [])
        for name in dict.fromkeys(names)
    }
    if unmatched := [name for name, options in found.items() if not options]:
        taken = {option for options in found.values() for option in options}
        spare = [name for name in exact.values() if name not in taken]
        hint = f" (left over: {some_of(spare)})" if spare else ""
        raise ValueError(f"no class matches {some_of(unmatched, 20)}{hint}")
    if unclear := [f"{name!r} could be {some_of(o)}" for name, o in found.items() if len(o) > 1]:
        raise ValueError(f"several classes match: {'; '.join(unclear)}")
    return {name: options[0] for name, options in found.items()}


def as_classes(
    labels: list[Any], classes: Iterable[Any], source: str | Path, home: str | Path
) -> list[Any]:
    """Spell each label of `source` as `home` spells its class."""
    try:
        matches = match_names((label for label in labels if label is not None), classes)
    except ValueError as error:
        raise ValueError(f"matching the labels of {source} to {home}: {error}") from None
    return [matches.get(label) for label in labels]


def as_old_or_new_classes(labels: list[Any], classes: list[Any]) -> list[Any]:
    """Spell each label as its class is spelt. One that is like no class names a new one."""
    spellings = set(map(loose, classes))
    matches = match_names((label for label in labels if loose(label) in spellings), classes)
    are_text = isinstance(classes[0], str)
    return [matches.get(label, str(label) if are_text else label) for label in labels]


def loose(name: Any) -> str:
    """Return what is left of a name without its case and its word separators."""
    text = unicodedata.normalize("NFKC", as_written(name)).casefold().strip()
    if whole_number := re.fullmatch(r"0*(\d+)(\.0*)?", text):
        return whole_number[1]

    def joint(gap: re.Match[str]) -> str:  # 1.5 is not 15
        return " " if (text[gap.start() - 1] + text[gap.end()]).isdigit() else ""

    return _BETWEEN_WORDS.sub(joint, text)


def as_written(name: Any) -> str:
    """Spell a name as our files do, which escape the bytes of one that is not UTF-8."""
    return str(name).encode("utf-8", "backslashreplace").decode()


def as_read_back(item: str) -> str:
    """Spell an item so that a table keeps it: in UTF-8, on one line, and with no outer spaces."""
    printable = (c if c.isprintable() else ascii(c)[1:-1] for c in item)
    return re.sub(r"^[ ']| $", lambda edge: f"\\x{ord(edge[0]):x}", "".join(printable))


def folded(name: str) -> str:
    """Return what a name is to a disk that ignores case and the spelling of accents."""
    return unicodedata.normalize("NFC", name).casefold()


def file_names(items: list[str]) -> list[str]:
    """Name each item's copy as its file, or as its whole path where several share that name."""
    names = [item.rpartition("/")[2] for item in items]
    counts = Counter(map(folded, names))
    pairs = zip(items, names, strict=True)
    return distinct_names([name if counts[folded(name)] == 1 else item for item, name in pairs])


def distinct_names(texts: list[str]) -> list[str]:
    """Return names that are safe on any system, and differ even where it ignores case."""
    names, taken = list(map(_safe, texts)), set()
    numbers = defaultdict[str, Iterator[int]](lambda: count(2))
    # Those that needed no change choose first.
    for position in sorted(range(len(texts)), key=lambda n: names[n] != texts[n]):
        name = names[position]
        while folded(names[position]) in taken:
            stem, suffix = _split(name)
            names[position] = f"{stem} ({next(numbers[name])}){suffix}"
        taken.add(folded(names[position]))
    return names


def _safe(text: str) -> str:
    """Sorted folders bear these names, so the rule is fixed. pathvalidate's gives others."""
    stem, suffix = _split("_" * bool(_DEVICE.match(text)) + (_FORBIDDEN.sub("_", text) or "_"))
    stem = stem[:_MAX_BYTES]
    while len(os.fsencode(stem + suffix)) > _MAX_BYTES:
        stem = stem[:-1]
    return stem + suffix


def _split(name: str) -> tuple[str, str]:
    suffix = PurePosixPath(name).suffix
    return (name.removesuffix(suffix), suffix) if len(suffix) <= _MAX_SUFFIX else (name, "")
