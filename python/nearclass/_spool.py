"""Large arrays in temporary files, so that a pass over them holds only a part in memory."""

import errno
import io
import math
import mmap
import tempfile
import weakref
from collections.abc import Iterable
from contextlib import suppress
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

_MOST_IN_MEMORY = 8 << 20
_VALUES_PER_BLOCK = 1 << 20

_mappings: weakref.WeakSet[mmap.mmap] = weakref.WeakSet()


class NoRoomError(OSError):
    """The temporary folder is full, which is no fault of the file that was being read."""


class Spool:
    """Bytes that are written once to `file`, and then read in place.

    With `on_disk`, many bytes go to a file that has no name, and ends with its last array.
    """

    def __init__(self, on_disk: bool) -> None:
        self.file: IO[bytes] = (
            tempfile.SpooledTemporaryFile(_MOST_IN_MEMORY) if on_disk else io.BytesIO()  # noqa: SIM115
        )

    def __enter__(self) -> "Spool":
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _trace: object) -> None:
        if not isinstance(self.file, io.BytesIO):
            with suppress(OSError):  # closing tries a failed write again
                self.file.close()
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise NoRoomError(
                f"{tempfile.gettempdir()} has no room for a working copy of the rows: "
                "set TMPDIR to a folder that has"
            ) from None

    def buffer(self) -> Any:
        if isinstance(self.file, io.BytesIO):
            return self.file.getbuffer()
        if self.file.tell() <= _MOST_IN_MEMORY:
            self.file.seek(0)
            return bytearray(self.file.read())
        self.file.flush()
        return watched(mmap.mmap(self.file.fileno(), 0))


def spooled(
    blocks: Iterable[Any], dtype: Any, shape: tuple[int, ...], on_disk: bool = True
) -> NDArray[Any]:
    """Return the array of this shape whose values `blocks` give in order, as arrays or bytes."""
    with Spool(on_disk) as spool:
        for block in blocks:
            values = block if isinstance(block, bytes) else np.ascontiguousarray(block, dtype).data
            spool.file.write(values)
            release_pages()
        return np.frombuffer(spool.buffer(), dtype).reshape(shape)


def row_blocks(shape: tuple[int, ...]) -> list[slice]:
    """Cut the rows of an array into runs of about a million values."""
    step = max(_VALUES_PER_BLOCK // max(math.prod(shape[1:]), 1), 1)
    return [slice(start, min(start + step, shape[0])) for start in range(0, shape[0], step)]


def watched(mapping: mmap.mmap) -> mmap.mmap:
    """Have `release_pages` cover a mapping, which must not be copy-on-write."""
    _mappings.add(mapping)
    return mapping


def release_pages() -> None:
    """Give back the memory of what has been read. The files keep it, for any later reading."""
    if hasattr(mmap, "MADV_DONTNEED"):
        for mapping in list(_mappings):
            mapping.madvise(mmap.MADV_DONTNEED)
