"""A file of arrays, and which of its arrays is which."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from nearclass._checks import some_of
from nearclass.io import guards, headings
from nearclass.io.arrays import containers, matlab
from nearclass.io.data import Options, is_position

CONTAINERS: dict[str, tuple[str, Any]] = {
    **dict.fromkeys([".npy", ".npz"], ("a NumPy file", containers.numpy_arrays)),
    **dict.fromkeys([".h5", ".hdf", ".hdf5"], ("an HDF5 file", containers.hdf5_arrays)),
    **dict.fromkeys([".pt", ".pth"], ("a torch file", containers.torch_arrays)),
    ".safetensors": ("a safetensors file", containers.safetensors_arrays),
    ".mat": ("a MATLAB file", matlab.matlab_arrays),
}
_FEATURE_WORD = re.compile(
    rf"(.*[^a-z]|train|test|)({'|'.join(sorted(headings.FEATURES, key=len)[::-1])})(.*)"
)


class ArrayFile:
    """A file's arrays by name. Only those that are asked for are loaded.

    The options must name arrays that it has or, if it `has_columns`, columns by their numbers.
    """

    def __init__(self, path: Path, options: Options, has_columns: bool = False) -> None:
        guards.check_regular(path)
        self.path, self.options, self.is_matlab = path, options, path.suffix.lower() == ".mat"
        self._kind, listing = CONTAINERS[path.suffix.lower()]
        with guards.parsing(path, self._kind):
            self.stored: dict[str, containers.Stored] = listing(path)
        self._shown = [f"{name} {array.shape}".strip() for name, array in self.stored.items()]
        named = [name for name in options.names if self.find(name) is not None]
        others = (name for name in dict.fromkeys(options.names) if name not in named)
        self.numbered = list(filter(is_position, others)) if has_columns else []
        self.found = (*named, *self.numbered)
        options.check_found(self.found, path, self._shown)

    def load(self, name: str) -> Any:
        stored, path = self.stored[name], self.path
        if not self.is_matlab:  # whose objects are cells, and whose sizes show only on reading
            if stored.dtype.hasobject:
                raise guards.RefusalError(
                    f"{path} holds pickled objects, which are not safe to read: "
                    "save text with .astype(str)"
                )
            n_bytes = 0 if path.suffix.lower() == ".npy" else stored.size * stored.dtype.itemsize
            guards.check_size(path, n_bytes, what=f"an array of shape {stored.shape}")
        is_large = self.options.on_disk and stored.is_numeric and len(stored.shape) > 1
        with guards.parsing(path, self._kind):
            return np.asanyarray(((is_large and stored.load_on_disk) or stored.load)())

    def find(self, name: str | None) -> str | None:
        """Return the array of this name, in any letter case, and in any group if it is unique."""
        if name is None or name in self.stored:
            return name
        wanted = f"/{name.lower().strip('/')}"
        found = [own for own in self.stored if f"/{own.lower()}".endswith(wanted)]
        return found[0] if len(found) == 1 else None

    def matrix(self, usual: tuple[str, ...]) -> str:
        """Return the array that was asked for, else one with a usual name, else the only matrix."""
        if (asked := self.find(self.options.array)) is not None:
            return asked
        taken = {self.find(name) for name in (*self.options.names, *headings.LABEL_ARRAYS)}
        kinds = "biufO" if self.is_matlab else "biuf"  # numbers, and cells
        filled = {name: a for name, a in self.stored.items() if a.size and len(a.shape) > 1}
        matrices = [name for name, array in filled.items() if array.dtype.kind in kinds]
        named = [name for name in map(self.find, usual) if name in matrices]
        wide = [name for name in matrices if not (self.stored[name].is_vector or name in taken)]
        if len(choices := named[:1] or wide or matrices[: len(self.stored) == 1]) == 1:
            return str(choices[0])
        held = f"{some_of(self._shown)}: name it with --array"
        held = held if self.stored else "none, or only inside a struct: save it by itself"
        raise ValueError(f"{self.path} needs one matrix of numbers, but holds {held}")

    def companion(self, matrix: str, usual: tuple[str, ...]) -> str | None:
        """Return the array with a usual name that belongs to `matrix`, as `Y_src` to `X_src`."""
        group = matrix[: matrix.rfind("/") + 1]
        by_name = {name.lower(): name for name in self.stored if name != matrix}
        names = [group.lower() + word for word in usual]
        if part := _FEATURE_WORD.fullmatch(matrix.lower().removeprefix(group.lower())):
            own = [f"{group.lower()}{part[1]}{word}{part[3]}" for word in usual]
            names = own if self.options.array else own + names
        found = [by_name[name] for name in names if name in by_name]
        return min(found, key=lambda name: not self.stored[name].is_vector, default=None)

    def vector(self, name: str | None) -> list[Any] | None:
        """Return a vector's values, with whole numbers as int and blanks as None."""
        if name is None or not self.stored[name].is_vector:
            return None
        guards.check_shape(self.path, self.stored[name].size)
        array = self.load(name)
        if array.dtype == object and all(isinstance(part, np.ndarray) for part in array.flat):
            return [plain(value) for part in array.flat for value in part.ravel().tolist()]
        return list(map(plain, array.ravel().tolist())) if array.dtype.kind in "biufSU" else None

    def labels(self, name: str | None, n_items: tuple[int, ...] = ()) -> list[Any] | None:
        """Return a vector of labels, or the place of the 1 in each row of a one-hot matrix."""
        if name is None or (stored := self.stored[name]).is_vector or not stored.is_numeric:
            return self.vector(name)
        flags = self.load(name)
        is_binary = flags.ndim == 2 and np.isin(flags, (0, 1)).all()
        for rows in (flags, flags.T) if is_binary else ():
            if (rows.sum(axis=1) <= 1).all() and (not n_items or len(rows) in n_items):
                return [int(row.argmax()) + self.is_matlab if row.any() else None for row in rows]
        if self.options.label_column is None:
            return None
        raise ValueError(
            f"{self.path}: {name!r} of shape {flags.shape} is neither a vector of labels nor "
            "one-hot. Name another with --label-column"
        )


def plain(value: Any) -> Any:
    if isinstance(value, bytes):
        value = value.decode("utf-8", "replace")
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, float):
        return int(value) if value.is_integer() else None if value != value else str(value)
    return value
