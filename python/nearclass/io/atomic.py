"""Writes that replace a file whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

AnyPath = str | os.PathLike[str]


@contextmanager
def atomic_write(path: AnyPath, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield a binary file that takes the place of `path` once the block has ended well.

    Missing folders are made. `durable=False` does not wait for the disk, which suits a cache.
    """
    if os.fspath(path).endswith(("/", os.sep)):
        raise ValueError(f"{path} names a folder: name the file to write")
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device cannot be replaced
        with Path(path).open("wb") as file:
            yield file
        return
    target = Path(path).resolve()  # write through a link, not over it
    draft = target.with_name(f".nearclass-{secrets.token_hex(8)}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("xb") as file:
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, os.fspath(path)) from None
        raise
    finally:
        if draft.exists():
            draft.unlink()


def write_bytes(path: AnyPath, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def write_text(path: AnyPath, text: str) -> None:
    """Write UTF-8, with newlines as given."""
    write_bytes(path, text.encode("utf-8", "backslashreplace"))
