"""The arrays in NumPy, SciPy, HDF5, safetensors and torch files, each loaded when asked for."""

import math
import pickle
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy

from nearclass._checks import as_real_array
from nearclass._spool import row_blocks, spooled, watched
from nearclass.core.extras import require
from nearclass.io import guards
from nearclass.io.guards import RefusalError

SINGLE, DOUBLE, TEXT = np.dtype("f4"), np.dtype("f8"), np.dtype("U8")


class Stored(NamedTuple):
    """An array that is still in its file. `load_on_disk`, if any, keeps it out of the memory."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    load: Callable[[], Any]
    load_on_disk: Callable[[], Any] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_vector(self) -> bool:
        return bool(self.shape) and self.size == max(self.shape)

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "biuf"


def numpy_arrays(path: Path) -> dict[str, Stored]:
    """A .npy file stays on disk, and its array has no name."""
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            file.seek(0)
            shape, _, dtype = _npy_header(file)
            mapped = partial(np.load, path, mmap_mode="r")
            return {"": Stored(shape, dtype, mapped, partial(_watched_map, path))}
    with zipfile.ZipFile(path) as archive:
        if "nearclass.json" in archive.namelist():
            raise RefusalError(f"{path} is a model, where data are expected")
        arrays = {}
        for name in (name for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(name) as member:
                shape, _, dtype = _npy_header(member)
            load = partial(_member, path, name)
            arrays[name.removesuffix(".npy")] = Stored(shape, dtype, load, partial(load, True))
    if {"format", "shape", "data"} <= set(arrays):  # as scipy.sparse.save_npz writes
        guards.check_zip(path, guards.MAX_ARRAY_BYTES)
        return {"": Stored(tuple(arrays["shape"].load().tolist()), DOUBLE, partial(_sparse, path))}
    return arrays


def _npy_header(file: Any) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Return the shape, whether the order is Fortran's, and the type."""
    is_short = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0)(file)


def _watched_map(path: Path) -> Any:
    array = np.load(path, mmap_mode="r")
    watched(array.base)
    return array


def _member(path: Path, name: str, on_disk: bool = False) -> Any:
    with zipfile.ZipFile(path) as archive, archive.open(name) as member:
        if not on_disk:
            return npy.read_array(member)
        shape, is_fortran, dtype = _npy_header(member)
        values = spooled(iter(partial(member.read, 1 << 20), b""), dtype, (-1,))
    return values.reshape(shape, order="F" if is_fortran else "C")


def _sparse(path: Path) -> Any:
    from scipy.sparse import load_npz

    with path.open("rb") as file:
        return dense(load_npz(file))


def dense(matrix: Any) -> Any:
    if hasattr(matrix, "check_format"):  # a damaged index would write outside the array
        matrix.check_format(full_check=True)
    return matrix.toarray()


def hdf5_arrays(path: Path) -> dict[str, Stored]:
    import h5py

    def load(name: str, on_disk: bool = False) -> Any:
        with h5py.File(path, "r") as root:
            if h5py.check_string_dtype((node := root[name]).dtype):
                return np.array(node.asstr()[()], str)
            if not on_disk:
                return node[()]
            return spooled((node[rows] for rows in row_blocks(node.shape)), node.dtype, node.shape)

    def note(name: str, node: Any) -> None:
        if "pandas_type" in node.attrs:
            raise RefusalError(f"{path} is a pandas store: save the table with to_parquet")
        if isinstance(node, h5py.Dataset) and node.shape is not None:
            dtype = TEXT if h5py.check_string_dtype(node.dtype) else node.dtype
            arrays[name] = Stored(node.shape, dtype, partial(load, name), partial(load, name, True))

    arrays: dict[str, Stored] = {}
    with h5py.File(path, "r") as root:
        root.visititems(note)
    return arrays


def safetensors_arrays(path: Path) -> dict[str, Stored]:
    import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16)
    from safetensors import safe_open

    def load(name: str) -> Any:
        with safe_open(path, "np") as file:
            array = file.get_tensor(name)
        return array if array.dtype.isbuiltin == 1 else array.astype(np.float32)

    with safe_open(path, "np") as file:
        shapes = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
    return {name: Stored(shape, SINGLE, partial(load, name)) for name, shape in shapes.items()}


def torch_arrays(path: Path) -> dict[str, Stored]:
    """Read a tensor, or a dict or tuple of tensors and lists. No code in the file is run."""
    if zipfile.is_zipfile(path):
        guards.check_zip(path, guards.MAX_ARRAY_BYTES)
    torch = require("torch", "deep")
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise RefusalError(
            f"{path} is damaged, or holds objects that are not safe to read: "
            "save only tensors, and lists of text or numbers"
        ) from None
    try:
        return dict(_torch_parts(content, ""))
    except ValueError:
        raise RefusalError(f"{path} holds uneven lists: join them with torch.stack") from None


def _torch_parts(part: Any, name: str) -> Iterator[tuple[str, Stored]]:
    is_list = isinstance(part, (list, tuple)) and len(part) > 0
    if is_list and not name and len(part) in (2, 3) and len(set(map(np.shape, part))) > 1:
        part = {f"arr_{n}": one for n, one in enumerate(part)}  # features and labels, not two rows
    if isinstance(part, dict):
        for key, value in part.items():
            yield from _torch_parts(value, f"{name}/{key}".lstrip("/"))
    elif is_list and isinstance(part[0], str):
        yield name, Stored((len(part),), np.dtype(str), partial(np.array, part, str))
    elif hasattr(part, "shape") or (is_list and not isinstance(part[0], dict)):
        shape = (len(part), *np.shape(part[0])) if is_list else tuple(part.shape)
        yield name, Stored(shape, SINGLE, partial(as_real_array, part, name))
