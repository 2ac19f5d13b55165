"""Copying or linking each image into the folder of its class."""

import filecmp
import json
import os
import shutil
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from nearclass.io import ImageFolder
from nearclass.io.atomic import AnyPath, atomic_write, write_text
from nearclass.io.file_names import distinct_names, file_names, numbered
from nearclass.io.item_names import Data, origin
from nearclass.photos.data import open_data, parts_of
from nearclass.photos.verdicts import Judge

FLAGGED = "_flagged"

_RECORD = ".nearclass-sort.json"


def sort(
    model: Any,
    images: Any,
    folder: AnyPath,
    *,
    link: bool = False,
    dry_run: bool = False,
    flag_unknown: bool = False,
    unknown_below: float = 0.0,
    progress: bool = False,
) -> dict[str, Path]:
    """Put a copy of each image in `folder`/CLASS, and return each item's place.

    No input is moved or changed, and no file is overwritten. If an earlier run put an image in
    another class, that copy is removed, unless it was edited.

    Args:
        model: A fitted model.
        images: A folder, or a file from `embed`.
        folder: Where the class folders go. Unusable images go to `_flagged`.
        link: Make symbolic links instead of copies.
        dry_run: Only return the places.
        flag_unknown: Send the images that seem to be of no class to `_flagged` too.
        unknown_below: The same for those whose confidence is below this.
        progress: Whether to show progress bars.
    """
    classifier, extractor = parts_of(model)
    data, folder = open_data(images, classifier), Path(folder)
    sources, record = _check(data, folder), _read_record(folder)
    judge = Judge(classifier, flag_unknown=flag_unknown, unknown_below=unknown_below)
    verdicts = judge.verdicts(data, extractor, progress)
    classes = classifier.classes_.tolist()
    homes = dict(zip(classes, distinct_names([FLAGGED, *map(str, classes)])[1:], strict=True))
    wanted = [
        folder / (FLAGGED if v.is_unknown or not v.labels else homes[v.labels[0]]) / name
        for v, name in zip(verdicts, file_names(data.items), strict=True)
    ]
    for home in {place.parent for place in wanted}:
        if os.path.lexists(home) and (home.is_symlink() or not home.is_dir()):
            raise ValueError(f"{home} is a file or a link, where a class's folder must go")
    places = _free_places(sources, wanted)
    if not dry_run:
        pairs = tqdm(list(zip(sources, places, strict=True)), "sorting", disable=not progress)
        _carry_out(pairs, folder, record, link)
    return dict(zip(data.items, places, strict=True))


def _check(data: Data, folder: Path) -> list[Path]:
    """Return the images' own files, unless sorting them into `folder` could disturb them."""
    if not data.paths:
        raise ValueError(f"{origin(data)} holds only features: give the folder of images")
    if folder.exists() and not folder.is_dir():
        raise ValueError(f"{folder} is a file: name the folder to sort into")
    inside, sources = folder.resolve(), [path.resolve() for path in data.paths]
    is_folder = isinstance(data, ImageFolder) and len(sources) > 1  # and not one named file
    if is_folder and inside.is_relative_to(Path(origin(data)).resolve()):
        raise ValueError(f"{folder} is inside {origin(data)}: sort into a folder beside it")
    for path, source in zip(data.paths, sources, strict=True):
        if source.is_relative_to(inside) or path.parent.resolve().is_relative_to(inside):
            raise ValueError(f"{path} is already inside {folder}: sort into another folder")
        if not (source.is_file() and os.access(source, os.R_OK)):
            raise ValueError(f"{path} is missing or unreadable, so nothing was sorted")
    return sources


def _free_places(sources: list[Path], wanted: list[Path]) -> list[Path]:
    """Number a name that some other file has taken."""
    taken, places = set(wanted), []
    for source, place in zip(sources, wanted, strict=True):
        numbers = count(2)
        free = place
        while (free != place and free in taken) or (
            os.path.lexists(free) and not _same(free, source)
        ):
            free = place.with_name(numbered(place.name, next(numbers)))
        taken.add(free)
        places.append(free)
    return places


def _carry_out(
    pairs: Iterable[tuple[Path, Path]], folder: Path, record: dict[str, str], link: bool
) -> None:
    """`record` maps what earlier runs made to its source. Nothing else is ever removed."""
    places, sources = set(), set()
    try:
        for source, place in pairs:
            if not os.path.lexists(place):
                _make(source, place, link)
                record[place.relative_to(folder).as_posix()] = str(source)
            places.add(place)
            sources.add(str(source))
        for name, made_from in list(record.items()):
            stale = folder / name
            is_ours = made_from in sources and stale.parent.resolve().parent == folder.resolve()
            if is_ours and stale not in places and _same(stale, Path(made_from)):
                stale.unlink()
                del record[name]
    finally:
        write_text(folder / _RECORD, json.dumps(record))


def _make(source: Path, place: Path, link: bool) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    if link:
        place.symlink_to(source)
        return
    with source.open("rb") as original, atomic_write(place, durable=False) as copy:
        shutil.copyfileobj(original, copy)
    os.utime(place, ns=(source.stat().st_atime_ns, source.stat().st_mtime_ns))


def _same(place: Path, source: Path) -> bool:
    return place.is_file() and filecmp.cmp(place, source, shallow=False)


def _read_record(folder: Path) -> dict[str, str]:
    if not (path := folder / _RECORD).exists():
        return {}
    try:
        return {name: str(source) for name, source in json.loads(path.read_bytes()).items()}
    except (ValueError, AttributeError):
        raise ValueError(f"{path} is damaged: delete it, or sort into a new folder") from None
