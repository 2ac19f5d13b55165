"""Finding the images in a folder, and their classes."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from nearclass._checks import check_choice, some_of
from nearclass.io.headings import words
from nearclass.io.names import loose
from nearclass.io.outputs import AnyPath

RAW_SUFFIXES = frozenset(
    {".dng", ".cr2", ".cr3", ".crw", ".nef", ".nrw", ".arw", ".sr2", ".srf", ".raf", ".orf"}
    | {".rw2", ".rwl", ".pef", ".srw", ".x3f", ".3fr", ".iiq", ".erf", ".mrw", ".kdc", ".gpr"}
)
# Formats that cannot be read are listed too, so that each such photo is reported as unusable.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif", ".mpo"}
    | {".ppm", ".pgm", ".avif", ".heic", ".heif", ".hif", ".jp2", ".j2k", ".jpx", ".jpf"}
    | {".jxl", *RAW_SUFFIXES}
)
SYSTEM_LITTER = frozenset(
    {"thumbs.db", "desktop.ini", "__macosx", "$recycle.bin", "recycler", "lost+found"}
    | {"system volume information", "network trash folder", "@eadir", "#recycle", "#snapshot"}
    | {"@recycle", "@recently-snapshot", "@__thumb", "@sharebin", "@tmp", "trashbox"}
)
SPLIT = re.compile(r"\b(train|test|val|eval|dev)(ing|id|idation|set)?\b")


@dataclass(frozen=True)
class ImageFolder:
    """The images under a folder, in an order that is the same on every system.

    Attributes:
        root: The folder.
        paths: Each image's file.
        items: Each image's name: its path below `root`, with forward slashes.
        ignored: The names of visible files that are not images, and of empty or unreadable folders.
        class_folder: "outer" or "inner", where class folders hold further folders.
    """

    root: Path
    paths: list[Path]
    items: list[str]
    ignored: list[str]
    class_folder: str | None = None

    @property
    def labels(self) -> list[Any]:
        """Each image's class: its folder, at the first level where the images part ways.

        It is None in a folder such as `no_label`.
        """
        paths = {item: item.split("/")[:-1] for item in self.items}
        paths = {i: parts for i, parts in paths.items() if not any(map(is_unlabelled, parts))}
        if not any(folders := list(paths.values())):
            raise ValueError(f"{self.root} has no class folders: use one subfolder for each class")
        level, deepest = 0, max(map(len, folders)) - 1
        while level < deepest and len({tuple(parts[: level + 1]) for parts in folders}) == 1:
            level += 1
        _refuse_splits({parts[level] for parts in folders if parts[level:]}, self.root)
        if stray := [item for item, parts in paths.items() if not parts[level:]]:
            raise ValueError(f"{self.root} has images outside any class folder: {some_of(stray)}")
        if self.class_folder is None:
            _check_depth([parts[level:] for parts in folders], self.root)
        elif check_choice(self.class_folder, "class_folder", ("outer", "inner")) == "inner":
            level = -1
        return [paths[item][level] if item in paths else None for item in self.items]


def is_unlabelled(name: Any) -> bool:
    """Say whether a name stands for no class, as labelling tools and `sort` write it."""
    return name == "_flagged" or loose(name).lstrip("_") in ("nolabel", "unlabelled", "unlabeled")


def _refuse_splits(names: set[str], root: Path) -> None:
    """`train` alone may be a vehicle, so two names must differ in nothing but their split."""
    alike = defaultdict(list)
    for name in sorted(names):
        if split := SPLIT.search(text := " ".join(words(name))):
            alike[SPLIT.sub("", text)].append((split[1], name))
    for pairs in alike.values():
        if len(dict(pairs)) > 1:
            raise ValueError(
                f"{root} is ambiguous: it holds several sets ({some_of([n for _, n in pairs])}), "
                "not classes. Name the folder that holds the class folders of one set, or give a "
                "file of labels with --labels"
            )


def _check_depth(folders: list[list[str]], root: Path) -> None:
    """Refuse inner folders that could be the classes: they recur, or they fill an outer one."""
    pairs = {(parts[0], parts[-1] if parts[1:] else "") for parts in folders}
    inner = [name for _, name in pairs if name]
    groups = [outer for outer, _ in pairs if (outer, "") not in pairs]
    if 1 < len(set(inner)) < len(inner) or len(set(groups)) < len(groups):
        raise ValueError(
            f"{root} is ambiguous: the classes could be the outer folders "
            f"({some_of(sorted(dict(pairs)), 3)}) or the inner ({some_of(sorted(set(inner)), 3)})"
            ". Say which with --class-folder, or name the folder that holds one domain's classes"
        )


def list_images(folder: AnyPath, *, class_folder: str | None = None) -> ImageFolder:
    """Find the images under `folder`, leaving out hidden files and what systems leave behind.

    `class_folder`, "outer" or "inner", says which are the classes where folders hold folders.
    """
    root = Path(folder)
    # macOS spells accents as separate characters; other systems do not.
    named = sorted(
        (unicodedata.normalize("NFC", path.relative_to(root).as_posix()).split("/"), path)
        for path in _visible_files(root, frozenset())
    )
    found = ImageFolder(root, [], [], [], class_folder)
    for parts, path in named:
        # A broken link is an unusable image. A pipe is none, and opening it would wait for ever.
        is_file_or_gone = os.path.isfile(path) or not os.path.exists(path)  # noqa: PTH110, PTH113 (never raise)
        if path.suffix.lower() in IMAGE_SUFFIXES and is_file_or_gone:
            found.paths.append(path)
            found.items.append("/".join(parts))
        else:
            found.ignored.append("/".join(parts))
    if not found.paths:
        others = f", only {some_of(found.ignored, 3)}" if found.ignored else ""
        raise ValueError(f"{root} holds no images{others}")
    return found


def _visible_files(folder: Path, above: frozenset[Path]) -> Iterator[Path]:
    if (real := folder.resolve()) in above:  # a link that leads back up
        return
    for path in folder.iterdir():
        if path.name.startswith(".") or path.name.lower() in SYSTEM_LITTER:
            continue
        try:
            inside = list(_visible_files(path, above | {real})) if path.is_dir() else []
        except PermissionError:
            inside = []
        yield from inside or [path]
