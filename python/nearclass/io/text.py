"""The lines of a text file, which may be compressed."""

import bz2
import gzip
import io
import lzma
import re
from collections.abc import Generator
from functools import partial
from pathlib import Path
from typing import IO, Any

from nearclass.io import guards
from nearclass.io.guards import RefusalError

_UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_BLOCK_BYTES = 1 << 16
# A few labels among numbers are too little to tell one code page from another.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# Windows-1252 decodes nearly anything. Its languages have no words that are all accents.
_NOT_WESTERN = re.compile(r"[ÂÃ][¡-¿]|[^\0-\xa0]{3}|(?<![a-zA-Z])[^\0-\xa0]{2}(?![a-zA-Z])|\ufffd")


def plain_suffix(path: Path) -> str:
    """Return a file's suffix, in lower case and before any that says it is compressed."""
    return (Path(path.stem) if path.suffix.lower() in _UNPACKERS else path).suffix.lower()


def open_unpacked(path: Path) -> IO[bytes]:
    return _UNPACKERS.get(path.suffix.lower(), open)(path, "rb")


class TextFile:
    """Opening one checks its size, and settles its `encoding`."""

    def __init__(self, path: Path, encoding: str | None, limit: int = guards.MAX_TEXT_BYTES):
        self.path = path
        guards.check_size(path, path.stat().st_size, limit)
        sample = self._survey(limit)
        self.encoding = encoding or _encoding_of(sample, path)
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise ValueError(f"--encoding {encoding}: no such encoding; try one like gbk") from None

    def lines(self, longest: int = guards.MAX_LINE_BYTES) -> Generator[str, None, None]:
        """Yield each line with its ending."""
        with io.TextIOWrapper(open_unpacked(self.path), self.encoding, newline="") as text:
            try:
                for number, line in enumerate(iter(partial(text.readline, longest), ""), start=1):
                    if len(line) == longest:
                        raise RefusalError(
                            f"{self.path} is too large: line {number} is past the limit of "
                            f"{longest:,} characters"
                        )
                    if "\0" in line:
                        raise UnicodeError
                    yield line.removeprefix("\ufeff")
            except UnicodeError:
                raise RefusalError(
                    f"{self.path} is damaged, or is not text in {self.encoding}: "
                    "if it is text, name its encoding with --encoding"
                ) from None

    def _survey(self, limit: int) -> bytes:
        """Measure the text without keeping it. Return the first block that is not plain ASCII."""
        first, telling, n_bytes, n_lines = b"", b"", 0, 0
        with guards.parsing(self.path, "a compressed file"), open_unpacked(self.path) as file:
            while block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
                first = first or block
                telling = telling or (b"" if block.isascii() else block)
                n_bytes, n_lines = n_bytes + len(block), n_lines + max(map(block.count, b"\r\n"))
                guards.check_size(self.path, n_bytes, limit, "its text")
                guards.check_shape(self.path, n_lines)
        return first if b"\0" in first else telling


def _encoding_of(sample: bytes, path: Path) -> str:
    import chardet

    found = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if found is None:
        raise RefusalError(f"{path} is not a table: it is not text, or needs --encoding")
    if found == "cp1252" and (odd := _NOT_WESTERN.search(sample.decode(found, "replace"))):
        raise RefusalError(
            f"{path} is not UTF-8 throughout, and in Windows-1252 it would have {odd[0]!r}: "
            "name its encoding with --encoding, such as gbk, shift_jis or cp1251"
        )
    return found
