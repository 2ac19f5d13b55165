"""Finding the images in a folder, and their classes."""

import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from nearclass._checks import some_of
from nearclass.io.atomic import AnyPath

# Formats that cannot be read are listed too, so that each such photo is reported as unusable.
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".bmp", ".gif"}
    | {".ppm", ".pgm", ".avif", ".heic", ".heif", ".jxl", ".dng", ".cr2", ".cr3", ".nef", ".arw"}
)
_SYSTEM_LITTER = frozenset({"thumbs.db", "desktop.ini", "__macosx", "@eadir", "$recycle.bin"})


@dataclass(frozen=True)
class ImageFolder:
    """The images under a folder, in an order that is the same on every system.

    Attributes:
        root: The folder.
        paths: Each image's file.
        items: Each image's name: its path below `root`, with forward slashes.
        ignored: The names of visible files that are not images, and of empty folders.
    """

    root: Path
    paths: list[Path]
    items: list[str]
    ignored: list[str]

    @property
    def labels(self) -> list[str]:
        """Each image's class: its folder, at the first level where the images part ways."""
        folders = [item.split("/")[:-1] for item in self.items]
        if not any(folders):
            raise ValueError(f"{self.root} has no class folders: use one subfolder for each class")
        level, deepest = 0, max(map(len, folders)) - 1
        while level < deepest and len({tuple(parts[: level + 1]) for parts in folders}) == 1:
            level += 1
        if loose := [i for i, parts in zip(self.items, folders, strict=True) if not parts[level:]]:
            raise ValueError(f"{self.root} has images outside any class folder: {some_of(loose)}")
        labels = [parts[level] for parts in folders]
        if all(parts[level + 1 :] for parts in folders):
            pairs = {(parts[level], parts[-1]) for parts in folders}
            inner = {name for _, name in pairs}
            if 1 < len(inner) < len(pairs):
                raise ValueError(
                    f"{self.root} is ambiguous: the classes could be the outer folders "
                    f"({some_of(sorted({*labels}), 3)}) or the inner "
                    f"({some_of(sorted(inner), 3)}). "
                    "Name the folder that holds the class folders of one domain"
                )
        return labels


def list_images(folder: AnyPath) -> ImageFolder:
    """Find the images under `folder`, leaving out hidden files and what systems leave behind."""
    root = Path(folder)
    # macOS spells accents as separate characters; other systems do not.
    named = sorted(
        (unicodedata.normalize("NFC", path.relative_to(root).as_posix()).split("/"), path)
        for path in _visible_files(root, frozenset())
    )
    found = ImageFolder(root, [], [], [])
    for parts, path in named:
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.is_dir():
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
        if path.name.startswith(".") or path.name.lower() in _SYSTEM_LITTER:
            continue
        inside = list(_visible_files(path, above | {real})) if path.is_dir() else []
        yield from inside or [path]
