"""MATLAB files, old (v4 to v7) and HDF5-based (v7.3)."""

from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from nearclass.io.atomic import AnyPath

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_HDF5_OFFSET = 512  # v7.3 is HDF5 behind MATLAB's own header


def read_mat(path: AnyPath) -> dict[str, NDArray[Any]]:
    """Return a .mat file's variables, alike for every version of the format.

    Numbers keep MATLAB's shape and type. A character matrix becomes a 1-d array of strings, and a
    cell array of text an array of strings in the cell's shape. Structs are left out.
    """
    with Path(path).open("rb") as file:
        head = file.read(_HDF5_OFFSET + len(_HDF5_SIGNATURE))
        file.seek(0)
        is_hdf5 = head.startswith(_HDF5_SIGNATURE) or head[_HDF5_OFFSET:] == _HDF5_SIGNATURE
        try:
            variables = _read_hdf5(file) if is_hdf5 else _read_classic(file)
        except ImportError:
            raise
        except Exception as error:  # both parsers raise many kinds on a damaged file
            raise ValueError(f"{path} is damaged or not a MATLAB file: {error}") from None
    return {name: value for name, value in variables.items() if value is not None}


def _read_classic(file: BinaryIO) -> dict[str, NDArray[Any] | None]:
    from scipy.io import loadmat

    return {name: _from_classic(value) for name, value in loadmat(file).items() if name[0] != "_"}


def _from_classic(value: Any) -> NDArray[Any] | None:
    if hasattr(value, "toarray"):
        return value.toarray()
    if not isinstance(value, np.ndarray) or value.dtype.names:
        return None
    if value.dtype == object:
        return _cell([_from_classic(entry) for entry in value.flat], value.shape)
    return np.char.rstrip(value) if value.dtype.kind == "U" else value


def _read_hdf5(file: BinaryIO) -> dict[str, NDArray[Any] | None]:
    import h5py

    with h5py.File(file, "r") as root:
        return {name: _from_hdf5(root[name]) for name in root if name[0] != "#"}


def _from_hdf5(node: Any) -> NDArray[Any] | None:
    if "MATLAB_sparse" in node.attrs:
        from scipy.sparse import csc_array

        shape = int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1
        matrix = csc_array((node.get("data", []), node.get("ir", []), node["jc"]), shape=shape)
        matrix.check_format(full_check=True)
        return matrix.toarray()
    if not hasattr(node, "dtype"):
        return None
    is_text = node.attrs.get("MATLAB_class") in (b"char", "char")
    if node.attrs.get("MATLAB_empty"):
        return np.empty(0, str) if is_text else np.empty((0, 0))
    value = np.asarray(node).T  # MATLAB stores columns first
    if value.dtype == object:
        return _cell([_from_hdf5(node.file[entry]) for entry in value.flat], value.shape)
    if is_text:
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le").rstrip() for row in value])
    return value


def _cell(entries: list[NDArray[Any] | None], shape: tuple[int, ...]) -> NDArray[Any]:
    texts = [
        "".join(entry)
        for entry in entries
        if entry is not None and entry.dtype.kind == "U" and entry.size <= 1
    ]
    if len(texts) == len(entries):
        return np.array(texts, dtype=str).reshape(shape)
    return np.fromiter(entries, dtype=object, count=len(entries)).reshape(shape)
