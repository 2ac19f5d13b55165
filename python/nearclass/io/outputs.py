"""Writing files: whole or not at all, never over an input, and safe to open and to move."""

import csv
import io
import os
import secrets
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

AnyPath = str | os.PathLike[str]

DRAFTS = ".nearclass-*.part"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_output(path: Path, inputs: Iterable[Path]) -> None:
    """Refuse an output before the long work. An input counts under any name, such as a link's."""
    if path.is_dir():
        raise ValueError(f"{path} is a folder: name the file to write")
    if path.is_file():
        if any(os.path.exists(one) and path.samefile(one) for one in inputs):  # noqa: PTH110 (never raises)
            raise ValueError(f"{path} is an input: name another file to write")
        if not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
            raise ValueError(f"{path} cannot be written: it is read-only")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not path.exists() and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise ValueError(f"{path} cannot be written: {folder} is not a writable folder")


@contextmanager
def atomic_write(
    path: AnyPath, *, durable: bool = True, private: bool = False
) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` once the block has ended well.

    Missing folders are made. `durable=False` does not wait for the disk, which suits a cache.
    The file has the mode of the one that it replaces, or 0600 if it is `private`.
    """
    if os.fspath(path).endswith(("/", os.sep)):
        raise ValueError(f"{path} names a folder: name the file to write")
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device cannot be replaced
        with Path(path).open("wb") as file:
            yield file
        return
    target = Path(path).resolve()  # write through a link, not over it
    with draft_of(target, shown_as=path) as draft:
        keeps_mode, mode = target.exists() and not private, 0o600 if private else 0o666
        with create_like(draft, target.stat()) if keeps_mode else _create(draft, mode) as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        draft.replace(target)


@contextmanager
def draft_of(path: Path, shown_as: AnyPath | None = None) -> Iterator[Path]:
    """Yield a hidden name beside `path`, and remove what is left under it. Errors name `path`."""
    draft = path.with_name(DRAFTS.replace("*", secrets.token_hex(8)))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield draft
    except OSError as error:
        if error.errno and (error.filename is None or draft.name in str(error)):
            raise OSError(error.errno, error.strerror, os.fspath(shown_as or path)) from None
        raise
    finally:
        if os.path.lexists(draft):
            draft.unlink()


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Make an error of the system name `path`. That of a full or failing disk names no file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def create_like(path: Path, other: os.stat_result) -> BinaryIO:
    """Open a new file with another's mode. At no moment can more people read it."""
    mode = other.st_mode & 0o777
    # Until it has the other's group, its group may do only what everyone may.
    cautious = mode & (0o707 | mode << 3)
    file = _create(path, cautious)
    with suppress(OSError):  # some disks keep no modes
        if cautious != mode and os.fstat(file.fileno()).st_gid != other.st_gid:
            os.chown(path, -1, other.st_gid)
        path.chmod(mode)
    return file


def _create(path: Path, mode: int) -> BinaryIO:
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))


def any_private(paths: Iterable[Path] | None) -> bool:
    """Say whether one of these files is closed to others, as what is made of it must be too."""
    for path in paths or []:
        with suppress(OSError):
            if not path.stat().st_mode & 0o004:
                return True
    return False


def write_bytes(path: AnyPath, content: bytes, *, private: bool = False) -> None:
    with atomic_write(path, private=private) as file:
        file.write(content)


def write_text(path: AnyPath, text: str, *, private: bool = False) -> None:
    """Write UTF-8, with newlines as given."""
    write_bytes(path, text.encode("utf-8", "backslashreplace"), private=private)


def relative_path(path: Path, folder: Path) -> str:
    """Return the way from `folder` to `path`, which may itself be a link that moves along.

    It stays right when a project's folder is moved, and does not say where that was.
    """
    path = path.resolve() if path.name == ".." else path.parent.resolve() / path.name
    folder = folder.resolve()
    if path.drive != folder.drive:  # on Windows, no way leads from one drive to another
        return path.as_posix()
    return Path(os.path.relpath(path, folder)).as_posix()


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    return "".join(csv_lines(header, rows))


def csv_lines(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> Iterator[str]:
    """Yield CSV in which text that would start a formula has an apostrophe in front."""
    for row in chain([header], rows):
        # The writer's own "\r\n" ending makes it quote either character.
        csv.writer(line := io.StringIO()).writerow(map(_escaped, row))
        yield line.getvalue().removesuffix("\r\n") + "\n"


def _escaped(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell


def unescaped(cell: str) -> str:
    """Take off the apostrophe that keeps a cell such as =A1 from being a formula."""
    return cell[1:] if cell[:2] in ("'=", "'+", "'-", "'@") else cell
