"""Checks of arrays and arguments, light enough for the search backend to import."""

import math
import numbers
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearclass._spool import release_pages, row_blocks

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Labels = NDArray[Any]

MAX_DENSE_BYTES = 4 << 30  # for a sparse matrix, which every estimator makes dense


def as_real_array(values: Any, name: str) -> NDArray[Any]:
    """View `values` as an array of real numbers, keeping its dtype where it has one."""
    try:
        array = np.asarray(_unwrapped(values))
        is_column = array.dtype == object and array.ndim and array.size == len(array) > 0
        if is_column and any(map(_is_vector, array.flat)):
            array = np.asarray(_unwrapped(list(array.flat)))
        if array.dtype == object:
            array = _from_objects(array)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: {name} must hold real numbers")
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold numbers, not {array.dtype}")
    return array


def _unwrapped(values: Any) -> Any:
    """Undo what NumPy cannot: sparse storage, gradients, devices and half precision."""
    if hasattr(values, "toarray"):
        if (n_bytes := 8 * math.prod(values.shape)) > MAX_DENSE_BYTES:
            raise ValueError(
                f"it is sparse, and would take {n_bytes >> 30} GiB when dense, past the limit of "
                f"{MAX_DENSE_BYTES >> 30} GiB. Reduce its columns, or pass its toarray()"
            )
        return values.toarray()
    if hasattr(values, "detach"):
        values = values.detach().cpu().to_dense()
        return (
            values.float() if values.is_floating_point() and values.element_size() < 4 else values
        )
    if hasattr(values, "iloc") and not all(isinstance(t, np.dtype) for t in _dtypes(values)):
        with suppress(TypeError, ValueError):  # pandas' nullable numbers, without boxing each
            return values.to_numpy(float, na_value=np.nan)
    if isinstance(values, (list, tuple)) and any(map(_is_vector, values[:2])):
        rows = [_unwrapped(row) if hasattr(row, "shape") else row for row in values]
        lengths = [len(row) if _is_vector(row) else 0 for row in rows]
        if len(set(lengths)) > 1:
            odd = next(n for n, length in enumerate(lengths) if length != lengths[0])
            raise ValueError(f"row {odd} has {lengths[odd]} values, and row 0 has {lengths[0]}")
        return rows
    return values


def _is_vector(value: Any) -> bool:
    return isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) > 0


def _dtypes(table: Any) -> Any:
    return set(table.dtypes) if hasattr(table, "columns") else [table.dtype]


def _from_objects(array: NDArray[Any]) -> NDArray[Any]:
    try:
        return array.astype(np.float64)
    except TypeError:  # NumPy takes None for NaN, but not pandas' NA
        is_missing = np.vectorize(lambda value: type(value).__name__ == "NAType")(array)
        return np.where(is_missing, np.nan, array).astype(np.float64)


def as_matrix(
    values: Any, name: str, *, width: int | None = None, finite: bool = True, half: bool = False
) -> Floats:
    """Return `values` as a C-ordered 2-d float array, uncopied if it already is one.

    The result is float32 where that holds every value of the input's type, else float64: rounding
    early would lose the differences between points that lie far from the origin. With `half`,
    float16 stays as it is.
    """
    array = as_real_array(values, name)
    if array.ndim != 2:
        raise ValueError(
            f"{name} must be 2-d, one row per item, but has shape {array.shape}. "
            "Reshape your data with .reshape(1, -1) if it is a single item"
        )
    if array.shape[1] == 0:
        raise ValueError(
            f"{name} has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    if width is not None and array.shape[1] != width:
        raise ValueError(f"{name} has {array.shape[1]} columns, but {width} are expected")
    dtype = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
    kept = array.dtype if half and array.dtype == np.float16 else dtype
    matrix = np.require(array, kept, ["C_CONTIGUOUS", "ALIGNED", "ENSUREARRAY"])
    if finite:
        check_finite(matrix, name)
    return matrix


def check_finite(matrix: NDArray[Any], name: str) -> None:
    """Name the first row that holds NaN or infinity."""
    for rows in row_blocks(matrix.shape):
        if not (finite := np.isfinite(matrix[rows])).all():
            row = rows.start + np.argwhere(~finite)[0, 0]
            raise ValueError(f"{name} has NaN or infinity in row {row}")
        if rows.start:
            release_pages()


def check_integer(value: Any, name: str, low: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < low:
        raise ValueError(f"{name} must be an integer of at least {low}, not {value!r}")
    return int(value)


def check_number(value: Any, name: str, low: float = 0.0, high: float = np.inf) -> float:
    is_number = isinstance(value, numbers.Real) and np.isfinite(float(value))
    if not (is_number and low <= value <= high):
        span = f"of at least {low:g}" if high == np.inf else f"from {low:g} to {high:g}"
        raise ValueError(f"{name} must be a number {span}, not {value!r}")
    return float(value)


def check_choice(value: Any, name: str, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def some_of(names: Collection[Any], limit: int = 10) -> str:
    """List names in a message, saying how many were left out."""
    shown = [repr(name.item() if isinstance(name, np.generic) else name) for name in names]
    more = f" and {len(shown) - limit} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + more
