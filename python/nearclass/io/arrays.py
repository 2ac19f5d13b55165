"""Finding features, labels and attributes among the arrays of a .npy, .npz or .mat file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearclass._checks import some_of
from nearclass.io.matlab import read_mat

ARRAY_SUFFIXES = (".npy", ".npz", ".mat")
FEATURE_NAMES = ("x", "features", "embeddings", "descriptors", "fts", "fea", "feas", "data")
LABEL_NAMES = ("y", "labels", "label", "gnd", "target")
ITEM_NAMES = ("items", "item", "paths", "files", "filenames", "image_files", "ids")
ATTRIBUTE_NAMES = ("attributes", "att", "class_attributes")
CLASS_NAMES = ("classes", "class_names", "names", "allclasses_names", "labels")

Arrays = Mapping[str, NDArray[Any]]


def read_arrays(path: Path) -> Arrays:
    """Return a file's arrays by their names in lower case. A .npy file stays on disk."""
    if path.suffix.lower() == ".mat":
        return {name.lower(): array for name, array in read_mat(path).items()}
    with path.open("rb") as file:
        magic = file.read(6)
        if magic != b"\x93NUMPY" and not magic.startswith(b"PK"):
            raise ValueError(f"{path} is not a NumPy file")
        file.seek(0)
        try:
            if magic == b"\x93NUMPY":
                return {"": np.load(path, mmap_mode="r")}
            with np.load(file) as archive:
                arrays = {name.lower(): archive[name] for name in archive}
        except Exception as error:  # zip and NumPy each raise several kinds
            if "object" in str(error).lower():
                raise ValueError(
                    f"{path} holds pickled objects, which are not safe to read: "
                    "save text with .astype(str)"
                ) from None
            raise ValueError(f"{path} is damaged: {error}") from None
    if "nearclass.json" in arrays:
        raise ValueError(f"{path} is a model, where data are expected")
    return {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}


def find_matrix(arrays: Arrays, names: tuple[str, ...], path: Path) -> NDArray[Any]:
    """Return the array that has one of `names`, or else the only matrix."""
    matrices = {
        name: array
        for name, array in arrays.items()
        if array.ndim in (2, 3) and array.dtype.kind in "biuf" and array.size
    }
    named = [name for name in names if name in matrices]
    wide = [name for name, array in matrices.items() if len(arrays) == 1 or min(array.shape) > 1]
    if named or len(wide) == 1:
        return matrices[(named or wide)[0]]
    held = some_of([f"{name} {array.shape}".strip() for name, array in arrays.items()])
    raise ValueError(f"{path} needs one matrix of numbers named {names[1]!r}, but holds {held}")


def find_vector(arrays: Arrays, names: tuple[str, ...]) -> list[Any] | None:
    """Return the vector that has one of `names`, or else the only one; whole numbers as int."""
    vectors = {
        name: array.ravel()
        for name, array in arrays.items()
        if array.ndim and array.size == max(array.shape) and array.dtype.kind in "biufSU"
    }
    # np.savez(file, X, y) names its arrays by their order.
    unnamed = ("", "arr_1") if names is LABEL_NAMES else ()
    for name in filter(vectors.__contains__, names + unnamed):
        return [_plain(value) for value in vectors[name].tolist()]
    return None


def one_row_each(matrix: NDArray[Any], n_rows: int | None, width: int | None) -> NDArray[Any]:
    """Turn a matrix that has one column per item, as MATLAB's often do."""
    if matrix.ndim != 2:
        return matrix

    def fits(shape: tuple[int, ...]) -> bool:
        return n_rows in (None, shape[0]) and width in (None, shape[1])

    return matrix.T if fits(matrix.shape[::-1]) and not fits(matrix.shape) else matrix


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        value = value.decode("utf-8", "replace")
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, float):
        return int(value) if value.is_integer() else None if value != value else str(value)
    return value
