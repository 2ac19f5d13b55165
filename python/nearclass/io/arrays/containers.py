"""The arrays in NumPy, SciPy, HDF5, safetensors and torch files, each loaded when asked for."""

import math
import pickle
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from nearclass._checks import as_real_array
from nearclass._spool import row_blocks, spooled, watched
from nearclass.core.extras import require
from nearclass.io import guards
from nearclass.io.arrays.stored import Stored
from nearclass.io.guards import Allowance, RefusalError


def numpy_arrays(path: Path) -> dict[str, Stored]:
    """A .npy file stays on disk, and its array has no name."""
    with path.open("rb") as file:
        if file.read(2) != b"PK":
            file.seek(0)
            shape, _, dtype = _npy_header(file)
            mapped = partial(np.load, path, mmap_mode="r")
            return {"": _stored(path, shape, dtype, mapped, partial(_watched_map, path))}
    with zipfile.ZipFile(path) as archive:
        if "nearclass.json" in archive.namelist():
            raise RefusalError(f"{path} is a model, where data are expected")
        arrays = {}
        for name in (name[:-4] for name in archive.namelist() if name.endswith(".npy")):
            with archive.open(f"{name}.npy") as member:
                shape, _, dtype = _npy_header(member)
            readers = (partial(read, path, name) for read in (_member, _spooled_member))
            arrays[name] = _stored(path, shape, dtype, *readers)
    if {"format", "shape", "data"} <= set(arrays):  # as scipy.sparse.save_npz writes
        guards.check_zip(path, guards.MAX_ARRAY_BYTES)
        shape = tuple(arrays["shape"].load().tolist())
        return {"": _stored(path, shape, np.dtype(float), partial(_sparse, path))}
    return arrays


def hdf5_arrays(path: Path) -> dict[str, Stored]:
    import h5py

    def load(name: str) -> Any:
        with h5py.File(path, "r") as root:
            node = root[name]
            return (
                np.array(node.asstr()[()], str) if h5py.check_string_dtype(node.dtype) else node[()]
            )

    def load_on_disk(name: str) -> Any:
        with h5py.File(path, "r") as root:
            node = root[name]
            return spooled((node[rows] for rows in row_blocks(node.shape)), node.dtype, node.shape)

    def note(name: str, node: Any) -> None:
        if "pandas_type" in node.attrs:
            raise RefusalError(f"{path} is a pandas store: save the table with to_parquet")
        if isinstance(node, h5py.Dataset) and node.shape is not None:
            dtype = np.dtype("U8") if h5py.check_string_dtype(node.dtype) else node.dtype
            arrays[name] = _stored(
                path, node.shape, dtype, partial(load, name), partial(load_on_disk, name)
            )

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
    return {
        n: _stored(path, shape, np.dtype("f4"), partial(load, n)) for n, shape in shapes.items()
    }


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
        return dict(_torch_parts(path, content, ""))
    except ValueError:
        raise RefusalError(f"{path} holds uneven lists: join them with torch.stack") from None


def _torch_parts(path: Path, part: Any, name: str) -> Iterator[tuple[str, Stored]]:
    is_pair = isinstance(part, (list, tuple)) and not name and len(part) in (2, 3)
    if is_pair and len({np.shape(one) for one in part}) > 1:  # features and labels, not two rows
        part = {f"arr_{position}": one for position, one in enumerate(part)}
    if isinstance(part, dict):
        for key, value in part.items():
            yield from _torch_parts(path, value, f"{name}/{key}".lstrip("/"))
    elif hasattr(part, "shape"):
        yield (
            name,
            _stored(path, tuple(part.shape), np.dtype("f4"), partial(as_real_array, part, name)),
        )
    elif isinstance(part, (list, tuple)) and part and isinstance(part[0], str):
        yield name, Stored((len(part),), False, partial(np.array, part, str))
    elif isinstance(part, (list, tuple)) and part and not isinstance(part[0], dict):
        shape = len(part), *np.shape(part[0])
        yield name, _stored(path, shape, np.dtype("f4"), partial(as_real_array, part, name))


def _stored(
    path: Path, shape: tuple[int, ...], dtype: np.dtype[Any], read: Any, read_on_disk: Any = None
) -> Stored:
    def load(reader: Callable[[], Any]) -> Any:
        if dtype.hasobject:
            raise RefusalError(
                f"{path} holds pickled objects, which are not safe to read: "
                "save text with .astype(str)"
            )
        n_bytes = math.prod(shape) * dtype.itemsize
        if path.suffix.lower() != ".npy":
            Allowance(path).take(n_bytes, f"an array of shape {shape}")
        return reader()

    on_disk = read_on_disk and partial(load, read_on_disk)
    return Stored(shape, dtype.kind in "biuf", partial(load, read), load_on_disk=on_disk)


def _npy_header(file: Any) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    """Return the shape, whether the order is Fortran's, and the type."""
    is_short = npy.read_magic(file) == (1, 0)
    return (npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0)(file)


def _watched_map(path: Path) -> Any:
    array = np.load(path, mmap_mode="r")
    watched(array.base)
    return array


def _spooled_member(path: Path, name: str) -> Any:
    with zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as member:
        shape, is_fortran, dtype = _npy_header(member)
        values = spooled(iter(partial(member.read, 1 << 20), b""), dtype, (-1,))
    return values.reshape(shape, order="F" if is_fortran else "C")


def _member(path: Path, name: str) -> Any:
    with path.open("rb") as file, np.load(file) as archive:
        return archive[name]


def _sparse(path: Path) -> Any:
    from scipy.sparse import load_npz

    with path.open("rb") as file:
        matrix = load_npz(file)
    if hasattr(matrix, "check_format"):  # a damaged index would write outside the array
        matrix.check_format(full_check=True)
    return matrix.toarray()
