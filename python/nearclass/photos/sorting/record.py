"""What is known of each file in a sorted folder, kept there as a write-ahead log."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from nearclass.io.outputs import atomic_write, naming

_NAME = ".nearclass-sort.jsonl"
_FIRST_NAME = ".nearclass-sort.json"  # the first release's: from each place to an absolute path
_HEADER = {"format": 2}


@dataclass(eq=False)
class File:
    """A file in the sorted folder, and its line in the record."""

    place: str  # its path below that folder
    digest: str | None = None  # of its content, or of what it links to
    placed_by: Literal["sort", "hand"] | None = None  # None may be the work of either
    is_link: bool = False
    target: str | None = None  # a link's text, by which it is known when it has been moved
    item: str | None = None  # its original's path below the images' folder
    owner: str | None = None  # a sidecar's photograph's digest
    edit_of: str | None = None  # the earlier digest of a copy that was moved by hand and edited
    stamp: str | None = None  # while a file has either stamp, it has this digest
    original_stamp: str | None = None

    @property
    def folder(self) -> str:
        return self.place.rpartition("/")[0]

    @property
    def name(self) -> str:
        return self.place.rpartition("/")[2]

    @property
    def is_ours(self) -> bool:
        return self.placed_by == "sort"


def stamp_of(path: Path, *, is_original: bool = False) -> str:
    """The inode tells one card from the next. A copy's is left out, as FAT numbers them anew."""
    status = path.stat()
    stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return f"{stamp} {status.st_ino} {path.name}" if is_original else stamp


def target_of(link: Path) -> str | None:
    return None if (target := link.readlink()).is_absolute() else target.as_posix()


def read_record(folder: Path) -> dict[str, File]:
    """Return the files by place. These are claims: the files may have gone or changed."""
    files: dict[str, File] = {}
    try:
        if (path := folder / _FIRST_NAME).exists():
            places = json.loads(path.read_bytes()).keys()
            files = {place: File(place, placed_by="sort") for place in places}
        if (path := folder / _NAME).exists():
            # What follows the last newline was cut short, so it was never acted on.
            header, *lines = map(json.loads, path.read_bytes().split(b"\n")[:-1])
            if header != _HEADER:
                raise ValueError(header)
            for line in lines:
                if "gone" in line:
                    files.pop(line["gone"], None)
                else:
                    files[line["place"]] = File(**line)
    except (ValueError, TypeError, KeyError, AttributeError):
        raise ValueError(
            f"{path} is damaged, or from a newer nearclass: delete it, or sort into a new folder"
        ) from None
    return files


class Log:
    """Starts the record afresh, and then adds each change to it at once."""

    def __init__(self, folder: Path, files: dict[str, File]) -> None:
        self._path, self._files = folder / _NAME, dict(files)
        self.compact()
        (folder / _FIRST_NAME).unlink(missing_ok=True)

    def add(self, file: File) -> None:
        if file.place not in self._files or vars(self._files[file.place]) != vars(file):
            self._append(vars(file))
            self._files[file.place] = file

    def forget(self, place: str) -> None:
        self._append({"gone": place})
        del self._files[place]

    def compact(self) -> None:
        with atomic_write(self._path) as log:
            log.writelines(map(_line, [_HEADER, *map(vars, self._files.values())]))

    def _append(self, fields: dict[str, Any]) -> None:
        with naming(self._path), self._path.open("ab") as log:
            log.write(_line(fields))


def _line(fields: dict[str, Any]) -> bytes:
    return json.dumps({name: value for name, value in fields.items() if value}).encode() + b"\n"
