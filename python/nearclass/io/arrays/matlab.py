"""MATLAB files, old (v4 to v7) and HDF5-based (v7.3)."""

import io
import math
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearclass.core.extras import require
from nearclass.io.arrays.containers import DOUBLE, TEXT, Stored, dense
from nearclass.io.guards import Allowance, RefusalError, check_regular, parsing
from nearclass.io.outputs import AnyPath

# Of the formats v5 to v7.
_HEADER_BYTES, _TAG_BYTES = 128, 8
_MATRIX, _COMPRESSED, _PLAIN_TYPES = 14, 15, {1, 2, 3, 4, 5, 6, 7, 9, 12, 13, 16, 17, 18}
_SPARSE, _PLAIN_CLASSES, _COMPLEX = 5, range(4, 16), 0x800

# What stands for the type of each of MATLAB's classes that holds no numbers.
_TYPES: dict[str, Any] = dict.fromkeys(["char", "struct", "object", "function", "opaque"], TEXT)
_TYPES["cell"] = np.dtype(object)


def read_mat(path: AnyPath) -> dict[str, NDArray[Any]]:
    """Return a .mat file's variables, alike for every version of the format.

    Numbers keep MATLAB's shape and type. A character matrix becomes a 1-d array of strings, and a
    cell array of text an array of strings in the cell's shape. Structs and objects are left out.
    """
    check_regular(path := Path(path))
    with parsing(path, "a MATLAB file"):
        stored = matlab_arrays(path, objects=False)
        variables = {name: array.load() for name, array in stored.items()}
    return {name: value for name, value in variables.items() if value is not None}


def matlab_arrays(path: Path, objects: bool = True) -> dict[str, Stored]:
    """`objects` are such as `string` and `categorical`. Their shape is not known until loaded."""
    import h5py

    listing = _hdf5_variables if h5py.is_hdf5(path) else _classic_variables
    return {
        name: array or Stored((1,), TEXT, partial(_object, path, name))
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
                yield name, Stored(shape, _TYPES.get(kind, DOUBLE), read)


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
                yield name, Stored(_sparse_shape(node), DOUBLE, partial(load, name))
            elif isinstance(node, h5py.Dataset):
                shape = node.shape[::-1][: 1 if kind == "char" else None]
                yield name, Stored(shape, _TYPES.get(kind, DOUBLE), partial(load, name))


def _from_hdf5(node: Any, allowance: Allowance) -> NDArray[Any] | None:
    if "MATLAB_sparse" in node.attrs:
        from scipy.sparse import csc_array

        parts = [node.get("data", np.empty(0)), node.get("ir", np.empty(0, int)), node["jc"]]
        allowance.take(sum(part.nbytes for part in parts), repr(node.name))
        return _dense(csc_array(tuple(parts), shape=_sparse_shape(node)), allowance)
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


def _dense(matrix: Any, allowance: Allowance) -> NDArray[Any]:
    allowance.take(8 * math.prod(matrix.shape), f"a sparse matrix of shape {matrix.shape}")
    return dense(matrix)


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
