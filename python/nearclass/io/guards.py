"""The size limits, and errors that name the file. docs/reference/inputs.md states each limit."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import ZipFile

from nearclass._spool import NoRoomError
from nearclass.core.extras import MissingExtraError

GIB = 1 << 30
MAX_TEXT_BYTES = 4 * GIB
MAX_JSON_BYTES = GIB  # Python's objects take several times the room of their text
MAX_LINE_BYTES = GIB // 64
MAX_WORKBOOK_BYTES = 2 * GIB
MAX_ROWS = 10_000_000
MAX_COLUMNS = 200_000
MAX_ARRAY_BYTES = 32 * GIB
MAX_IMAGE_BYTES = GIB
MAX_PIXELS = 250_000_000

# Real features hardly compress, so a large file that unpacks to many times its size is suspect.
_ALWAYS_UNPACKED = GIB // 2
_MAX_EXPANSION = 50


class RefusalError(ValueError):
    """An error of ours that already names the file."""


def check_size(
    path: Path, n_bytes: int, ceiling: int = MAX_ARRAY_BYTES, what: str = "its content"
) -> None:
    """Refuse what would take `n_bytes` once it is read."""
    limit = min(max(_ALWAYS_UNPACKED, _MAX_EXPANSION * path.stat().st_size), ceiling)
    if n_bytes > limit:
        remedy = "split it" if limit == ceiling else "save it dense and uncompressed, or split it"
        raise RefusalError(
            f"{path} is too large: {what} takes at least {n_bytes / GIB:,.1f} GiB, past the limit "
            f"of {limit / GIB:,.1f} GiB for a file of its kind and size; {remedy}"
        )


class Allowance:
    """Adds up the memory that the arrays of one file take, before each is made."""

    def __init__(self, path: Path) -> None:
        self._path, self._taken = path, 0

    def take(self, n_bytes: int, what: str = "its content") -> None:
        self._taken += n_bytes
        check_size(self._path, self._taken, MAX_ARRAY_BYTES, what)


def check_zip(path: Path, ceiling: int = MAX_ARRAY_BYTES) -> None:
    with ZipFile(path) as archive:
        check_size(path, sum(member.file_size for member in archive.infolist()), ceiling)


def check_shape(path: Path, n_rows: int, n_columns: int = 0) -> None:
    for count, limit, what in ((n_rows, MAX_ROWS, "rows"), (n_columns, MAX_COLUMNS, "columns")):
        if count > limit:
            raise RefusalError(f"{path} is too large: it is past the limit of {limit:,} {what}")


def check_regular(path: Path) -> None:
    """A pipe cannot be read twice, and opening one may wait for ever."""
    path.stat()
    if not path.is_file():
        raise RefusalError(f"{path} is not a regular file: save its content to a file first")


@contextmanager
def parsing(path: Path, kind: str) -> Iterator[None]:
    """Name the file in whatever a library raises on reading it, which can be of any type."""
    check_regular(path)
    try:
        yield
    except (RefusalError, MissingExtraError, NoRoomError, PermissionError, FileNotFoundError):
        raise
    except MemoryError:
        raise RefusalError(f"{path} is too large for the memory at hand") from None
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise RefusalError(f"{path} is damaged or not {kind}: {reason}") from None
