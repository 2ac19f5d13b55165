"""The arrays in NumPy, SciPy, HDF5, safetensors, torch and MATLAB files, loaded when asked for."""

import io
import math
import pickle
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray
from scipy import sparse

from nearclass._checks import as_real_array
from nearclass._spool import row_blocks, spooled, watched
from nearclass.core.extras import require
from nearclass.io.guards import Allowance, RefusalError, check_zip, parsing
from nearclass.io.outputs import AnyPath

_SINGLE, _DOUBLE, _TEXT = np.dtype("f4"), np.dtype("f8"), np.dtype("U8")

# Of MATLAB's formats v5 to v7.
_HEADER_BYTES, _TAG_BYTES = 128, 8
_MATRIX, _COMPRESSED, _PLAIN_TYPES = 14, 15, {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_SPARSE, _PLAIN_CLASSES, _COMPLEX = 5, range(4, 16), 0x800

# What stands for the type of each of MATLAB's classes that holds no numbers.
_TYPES: dict[str, Any] = dict.fromkeys(["char", "struct", "object", "function", "opaque"], _TEXT)
_TYPES["cell"] = np.dtype(object)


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


def _numpy_arrays(path: Path) -> dict[str, Stored]:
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
        check_zip(path)
        return {"": Stored(tuple(arrays["shape"].load().tolist()), _DOUBLE, partial(_sparse, path))}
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
    with path.open("rb") as file:
        return _dense(sparse.load_npz(file), Allowance(path))


def _dense(matrix: Any, allowance: Allowance) -> NDArray[Any]:
    allowance.take(8 * math.prod(matrix.shape), f"a sparse matrix of shape {matrix.shape}")
    if hasattr(matrix, "check_format"):  # a damaged index would write outside the array
        matrix.check_format(full_check=True)
    return matrix.toarray()


def _hdf5_arrays(path: Path) -> dict[str, Stored]:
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
            dtype = _TEXT if h5py.check_string_dtype(node.dtype) else node.dtype
            arrays[name] = Stored(node.shape, dtype, partial(load, name), partial(load, name, True))

    arrays: dict[str, Stored] = {}
    with h5py.File(path, "r") as root:
        root.visititems(note)
    return arrays


def _safetensors_arrays(path: Path) -> dict[str, Stored]:
    import ml_dtypes  # noqa: F401 (teaches NumPy bfloat16)
    from safetensors import safe_open

    def load(name: str) -> Any:
        with safe_open(path, "np") as file:
            array = file.get_tensor(name)
        return array if array.dtype.isbuiltin == 1 else array.astype(np.float32)

    with safe_open(path, "np") as file:
        shapes = {name: tuple(file.get_slice(name).get_shape()) for name in file.keys()}  # noqa: SIM118
    return {name: Stored(shape, _SINGLE, partial(load, name)) for name, shape in shapes.items()}


def _torch_arrays(path: Path) -> dict[str, Stored]:
    """Read a tensor, or a dict or tuple of tensors and lists. No code in the file is run."""
    if zipfile.is_zipfile(path):
        check_zip(path)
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
        yield name, Stored(shape, _SINGLE, partial(as_real_array, part, name))


def read_mat(path: AnyPath) -> dict[str, NDArray[Any]]:
    """Return a .mat file's variables, alike for every version of the format.

    Numbers keep MATLAB's shape and type. A character matrix becomes a 1-d array of strings, and a
    cell array of text an array of strings in the cell's shape. Structs and objects are left out.
    """
    with parsing(path := Path(path), "a MATLAB file"):
        stored = _matlab_arrays(path, objects=False)
        variables = {name: array.load() for name, array in stored.items()}
    return {name: value for name, value in variables.items() if value is not None}


def _matlab_arrays(path: Path, objects: bool = True) -> dict[str, Stored]:
    """`objects` are such as `string` and `categorical`. Their shape is not known until loaded."""
    import h5py

    listing = _hdf5_variables if h5py.is_hdf5(path) else _classic_variables
    return {
        name: array or Stored((1,), _TEXT, partial(_object, path, name))
        for name, array in listing(path, Allowance(path))
        if array or objects
    }


def _classic_variables(path: Path, allowance: Allowance) -> Iterator[tuple[str, Stored | None]]:
    from scipy.io import matlab

    def load(piece: io.BytesIO, name: str, shape: tuple[int, ...]) -> Any:
        n_bytes = 0 if is_v4 else _unpacked_size(piece.getvalue())
        allowance.take(max(n_bytes, math.prod(shape)), repr(name))
        variables = matlab.loadmat(piece, variable_names=[name], spmatrix=False)
        return _from_classic(variables[name], allowance)

    with path.open("rb") as file:
        is_v4 = matlab.matfile_version(file)[0] == 0
        pieces = [("v4", io.BytesIO(file.read()))] if is_v4 else matlab.varmats_from_mat(file)
    for title, piece in pieces:
        try:
            variables = matlab.whosmat(piece) if title else []
        except TypeError:  # SciPy cannot list an object, and before 1.18 calls each "None"
            allowance.take(_unpacked_size(piece.getvalue()), "an object")
            yield title if title != "None" else matlab.loadmat(piece)[title][0][0].decode(), None
            continue
        for name, shape, kind in variables:
            read = partial(load, piece, name, shape)
            if kind != "struct":
                yield name, Stored(shape, _TYPES.get(kind, _DOUBLE), read)


def _unpacked_size(piece: bytes) -> int:
    """Check a variable, and return its size. If it is compressed, its first tag gives that."""
    order: Any = "little" if piece[_HEADER_BYTES - 2 : _HEADER_BYTES] == b"IM" else "big"
    element = memoryview(piece)[_HEADER_BYTES:]
    if int.from_bytes(element[:4], order) != _COMPRESSED:
        _check_tags(element[_TAG_BYTES:], order)
        return len(element)
    tag = zlib.decompressobj().decompress(element[_TAG_BYTES:4096], _TAG_BYTES)
    return int.from_bytes(tag[4:], order)


def _check_tags(matrix: memoryview, order: Any) -> None:
    """SciPy crashes on a wrong type of data, and nothing else guards an uncompressed variable."""
    types, position = [], 0
    while position < len(matrix):
        kind, size = (int.from_bytes(matrix[n : n + 4], order) for n in (position, position + 4))
        kind, size = (kind & 0xFFFF, 0) if kind >> 16 else (kind, size)  # data within the tag
        if kind == _MATRIX:
            _check_tags(matrix[position + _TAG_BYTES :][:size], order)
        types.append(kind)
        position += _TAG_BYTES + size + -size % 8
    flags = int.from_bytes(matrix[_TAG_BYTES : _TAG_BYTES + 4], order)
    if flags & 0xFF in _PLAIN_CLASSES:
        n_parts = 4 + 2 * (flags & 0xFF == _SPARSE) + bool(flags & _COMPLEX)
        if len(types) < n_parts or not _PLAIN_TYPES.issuperset(types):
            raise ValueError("a variable's data have no known type")


def _from_classic(value: Any, allowance: Allowance) -> NDArray[Any] | None:
    if hasattr(value, "toarray"):
        return _dense(value, allowance)
    if not isinstance(value, np.ndarray) or value.dtype.names:
        return None
    if value.dtype == object:
        return _cell([_from_classic(entry, allowance) for entry in value.flat], value.shape)
    return np.char.rstrip(value) if value.dtype.kind == "U" else value


def _hdf5_variables(path: Path, allowance: Allowance) -> Iterator[tuple[str, Stored | None]]:
    import h5py

    def load(name: str) -> Any:
        with h5py.File(path, "r") as root:
            return _from_hdf5(root[name], allowance)

    with h5py.File(path, "r") as root:
        for name, node in ((name, root[name]) for name in root if name[0] != "#"):
            kind = np.array(node.attrs.get("MATLAB_class", ""), str).item()
            if kind == "string" or node.attrs.get("MATLAB_object_decode"):
                yield name, None
            elif "MATLAB_sparse" in node.attrs:
                yield name, Stored(_sparse_shape(node), _DOUBLE, partial(load, name))
            elif isinstance(node, h5py.Dataset):
                shape = node.shape[::-1][: 1 if kind == "char" else None]
                yield name, Stored(shape, _TYPES.get(kind, _DOUBLE), partial(load, name))


def _from_hdf5(node: Any, allowance: Allowance) -> NDArray[Any] | None:
    if "MATLAB_sparse" in node.attrs:
        parts = [node.get("data", np.empty(0)), node.get("ir", np.empty(0, int)), node["jc"]]
        allowance.take(sum(part.nbytes for part in parts), repr(node.name))
        return _dense(sparse.csc_array(tuple(parts), shape=_sparse_shape(node)), allowance)
    if not hasattr(node, "dtype") or node.attrs.get("MATLAB_object_decode"):
        return None
    is_text = node.attrs.get("MATLAB_class") in (b"char", "char")
    if node.attrs.get("MATLAB_empty"):
        return np.empty(0, str) if is_text else np.empty((0, 0))
    allowance.take(node.nbytes, repr(node.name))
    value = np.asarray(node).T  # MATLAB stores columns first
    if value.dtype == object:
        return _cell([_from_hdf5(node.file[entry], allowance) for entry in value.flat], value.shape)
    if is_text:
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le").rstrip() for row in value])
    return value


def _sparse_shape(node: Any) -> tuple[int, int]:
    return int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1


def _object(path: Path, name: str) -> NDArray[Any]:
    matio = require("matio", "matlab")
    try:
        value = np.asarray(matio.load_from_mat(path, variable_names=[name])[name])
        return np.array([str(text) if text == text else "" for text in value.flat])
    except Exception:  # the reader raises many kinds
        raise RefusalError(
            f"{path}: {name!r} is a string array or an object that cannot be read: "
            f"in MATLAB, save cellstr({name})"
        ) from None


def _cell(entries: list[NDArray[Any] | None], shape: tuple[int, ...]) -> NDArray[Any]:
    texts = ["".join(e) for e in entries if e is not None and e.dtype.kind == "U" and e.size <= 1]
    if len(texts) == len(entries):
        return np.array(texts, dtype=str).reshape(shape)
    return np.fromiter(entries, dtype=object, count=len(entries)).reshape(shape)


# What each suffix stands for, and what lists its arrays.
CONTAINERS: dict[str, tuple[str, Any]] = {
    **dict.fromkeys([".npy", ".npz"], ("a NumPy file", _numpy_arrays)),
    **dict.fromkeys([".h5", ".hdf", ".hdf5"], ("an HDF5 file", _hdf5_arrays)),
    **dict.fromkeys([".pt", ".pth"], ("a torch file", _torch_arrays)),
    ".safetensors": ("a safetensors file", _safetensors_arrays),
    ".mat": ("a MATLAB file", _matlab_arrays),
}
