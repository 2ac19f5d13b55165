"""The container: an uncompressed zip of one JSON description and its numbered arrays."""

import json
import math
import zipfile
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, BinaryIO

from numpy.lib import format as npy
from numpy.typing import NDArray

from nearclass.io.outputs import AnyPath, atomic_write

ARRAY_KINDS = "biufU"

_DESCRIPTION = "nearclass.json"
_MAX_DESCRIPTION_BYTES = 64 << 20


class UnsupportedFileError(ValueError):
    """The file may be sound, but is not one that this version reads."""


def write_archive(path: AnyPath, description: Any, arrays: Sequence[NDArray[Any]]) -> None:
    text = json.dumps(description).encode()
    if len(text) > _MAX_DESCRIPTION_BYTES:
        raise ValueError("the model holds too many plain values to save: pass arrays, not lists")
    with atomic_write(path) as file:
        # A device may pretend to seek. Without that method, zipfile writes as it does to a pipe.
        stream: Any = SimpleNamespace(write=file.write, flush=file.flush)
        with zipfile.ZipFile(stream if Path(path).is_char_device() else file, "w") as archive:
            # Members carry no date, so the same model always gives the same bytes.
            archive.writestr(zipfile.ZipInfo(_DESCRIPTION), text)
            for number, array in enumerate(arrays):
                info = zipfile.ZipInfo(f"{number}.npy")
                with archive.open(info, "w", force_zip64=True) as member:
                    npy.write_array(member, array, version=(1, 0), allow_pickle=False)


class Archive:
    """An open file's `description`, and its arrays on request. The caller closes the file."""

    def __init__(self, file: BinaryIO) -> None:
        if file.read(2) != b"PK":
            raise UnsupportedFileError("is not a nearclass model file")
        self.n_bytes = file.seek(0, 2)
        if not zipfile.is_zipfile(file):
            raise ValueError("it is cut short")
        self._zip = zipfile.ZipFile(file)
        self._arrays: dict[str, NDArray[Any]] = {}
        if _DESCRIPTION not in self._zip.namelist():
            raise UnsupportedFileError("is not a nearclass model file")
        # Nothing is compressed, so a file can never ask for more memory than its own size.
        members = self._zip.infolist()
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("its members are compressed, which nearclass never does")
        if sum(member.file_size for member in members) > self.n_bytes:
            raise ValueError("its members claim more bytes than it has")
        if self._zip.getinfo(_DESCRIPTION).file_size > _MAX_DESCRIPTION_BYTES:
            raise ValueError("its description is too large")
        self.description = json.loads(self._zip.read(_DESCRIPTION))

    def array(self, number: int) -> NDArray[Any]:
        name = f"{number}.npy"
        if name not in self._arrays:
            self._arrays[name] = self._read(self._zip.getinfo(name))
        return self._arrays[name]

    def unread(self) -> list[str]:
        return sorted(set(self._zip.namelist()) - {_DESCRIPTION, *self._arrays})

    def _read(self, info: zipfile.ZipInfo) -> NDArray[Any]:
        with self._zip.open(info) as member:
            if npy.read_magic(member) != (1, 0):
                raise ValueError(f"{info.filename} has an unknown header")
            shape, _, dtype = npy.read_array_header_1_0(member)
            if dtype.kind not in ARRAY_KINDS or dtype.itemsize == 0:
                raise ValueError(f"{info.filename} holds {dtype}, not numbers or text")
            if math.prod(shape) * dtype.itemsize != info.file_size - member.tell():
                raise ValueError(f"{info.filename} claims the shape {shape}, which is not its size")
            member.seek(0)
            return npy.read_array(member, allow_pickle=False)
