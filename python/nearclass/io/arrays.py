"""Features, labels and attributes from files of arrays."""

import os
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from nearclass._checks import check_finite, some_of
from nearclass.io import guards, headings
from nearclass.io.containers import CONTAINERS, Stored
from nearclass.io.data import FeatureSet, LabelFile, Options, Reading, is_position, positions
from nearclass.io.rows import TextFile, open_unpacked, plain_suffix

_FEATURE_WORD = re.compile(
    rf"(.*[^a-z]|train|test|)({'|'.join(sorted(headings.FEATURES, key=len)[::-1])})(.*)"
)
_SVMLIGHT_LINE = re.compile(rb"^[-+.\d]+( +qid:\d+)?([ \t]+\d+:[-+.\de]+){2}", re.MULTILINE)


class ArrayFile:
    """A file's arrays by name. Only those that are asked for are loaded.

    The options must name arrays that it has or, if it `has_columns`, columns by their numbers.
    """

    def __init__(self, path: Path, options: Options, has_columns: bool = False) -> None:
        self.path, self.options, self.is_matlab = path, options, path.suffix.lower() == ".mat"
        self._kind, listing = CONTAINERS[path.suffix.lower()]
        with guards.parsing(path, self._kind):
            self.stored: dict[str, Stored] = listing(path)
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
            return [_plain(value) for part in array.flat for value in part.ravel().tolist()]
        return list(map(_plain, array.ravel().tolist())) if array.dtype.kind in "biufSU" else None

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


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        value = value.decode("utf-8", "replace")
    if isinstance(value, str):
        return value.strip() or None
    if isinstance(value, float):
        return int(value) if value.is_integer() else None if value != value else str(value)
    return value


def holds_arrays(path: Path) -> bool:
    return path.suffix.lower() in CONTAINERS


def read_labels(path: Path, options: Options) -> LabelFile:
    file = ArrayFile(path, options)
    usual = [options.label_column] if options.label_column else headings.LABEL_ARRAYS
    name = "" if "" in file.stored else next(filter(None, map(file.find, usual)), None)
    if (labels := file.labels(name)) is None:
        raise ValueError(f"{path} needs a vector named 'labels', or as --label-column says")
    item_name = file.find(options.item_column) or file.companion("", headings.ITEM_ARRAYS)
    where = repr(name) if name else "its array"
    if len(items := file.vector(item_name) or []) != len(labels):
        return LabelFile(path, None, labels, Reading(label=where))
    return LabelFile(path, [*map(str, items)], labels, Reading(label=where, item=repr(item_name)))


def read_attributes(path: Path, options: Options, numbered: bool) -> FeatureSet:
    """Each row's label is its class. There are none if the classes go by number."""
    file = ArrayFile(path, options)
    matrix = file.load(name := file.matrix(headings.ATTRIBUTE_ARRAYS))
    if matrix.dtype.kind not in "biuf" or matrix.ndim not in (2, 3):
        raise ValueError(f"{path} needs a matrix of numbers, with a row for each class")
    asked = file.find(options.label_column)
    names = file.vector(asked or file.companion(name, headings.CLASS_ARRAYS))
    if file.is_matlab and name.lower().endswith("att"):  # Xian et al. give each class a column
        matrix = matrix.T
    matrix = matrix.T if names and matrix.ndim == 2 and len(matrix) != len(names) else matrix
    if names is not None and len(names) != (shape := matrix.shape)[0]:
        raise ValueError(f"{path} names {len(names)} classes for attributes of shape {shape}")
    has_names = names and not (numbered and isinstance(names[0], str))
    return FeatureSet(matrix, positions(len(matrix)), names if has_names else None)


def read_features(path: Path, options: Options) -> FeatureSet:
    file = ArrayFile(path, options, has_columns=True)
    name = file.matrix(headings.FEATURES)
    label_name, item_name = file.find(options.label_column), file.find(options.item_column)
    if label_name is None and not options.insists_on_label:
        label_name = file.companion(name, headings.LABEL_ARRAYS)
    if item_name is None:
        item_name = file.companion(name, headings.ITEM_ARRAYS)
    values = file.load(name)
    labels, items = file.labels(label_name, values.shape), file.vector(item_name)
    if values.dtype == object:
        features, labels = _from_cells(values, labels, file)
    else:
        features = _checked(values, name, path)
        others = [number for number in file.numbered if number not in options.feature_columns]
        if others and features.shape[-1] != options.width:
            features, taken = _without_columns(features, others, path)
            labels = taken.get(options.label_column, labels)
            items = taken.get(options.item_column, items)
        features = _as_items(features, labels, file)
    guards.check_shape(path, len(features))
    if labels is not None and len(labels) != len(features):
        raise ValueError(f"{path} has {len(labels)} labels for features of shape {values.shape}")
    items = items if items and len(items) == len(features) else None
    images = file.vector(file.find("image_paths")) if "extractor" in file.stored else None
    return FeatureSet(
        features,
        list(map(str, items)) if items else positions(len(features)),
        labels,
        path=path,
        paths=_located(images, items or [], path) if images else None,
        digests=file.vector(file.find("digests")) if images else None,
        extractor=str(file.load("extractor")) if images else None,
        reading=Reading(
            features=f"{name!r} {values.shape}" if name else f"an array {values.shape}",
            label=repr(label_name or options.label_column or name) if labels else None,
            item=repr(item_name or options.item_column) if items else None,
            found=file.found,
        ),
    )


def _located(images: list[str], items: list[Any], file: Path) -> list[Path]:
    """Paths start at the file. Older files have absolute ones, which a moved project outdates."""
    here = file.resolve().parent
    first = here / images[0]
    if Path(images[0]).is_absolute() and items and not first.exists():
        for old in first.parents[str(items[0]).count("/") + 1 :]:
            if (here / first.relative_to(old)).exists():
                return [here / os.path.relpath(image, old) for image in images]
    return [here / image for image in images]


def _checked(values: Any, name: str, path: Path) -> Any:
    """Drop the axes of length 1 that pooling and stacking leave behind."""
    if values.ndim > 2:
        values = values.reshape(len(values), *([n for n in values.shape[1:] if n != 1] or [1]))
    if values.dtype.kind not in "biuf" or values.ndim not in (2, 3) or not values.size:
        raise ValueError(
            f"{path}: {name or 'its array'} holds {values.dtype} in the shape {values.shape}, but "
            "features are numbers in the shape (n, d), or (n, m, d) for bags. See --array"
        )
    return values


def _without_columns(matrix: Any, numbers: list[str], path: Path) -> tuple[Any, dict[Any, Any]]:
    if matrix.ndim != 2 or max(abs(int(number)) for number in numbers) > matrix.shape[1]:
        raise ValueError(f"{path}: an array {matrix.shape} has no column {', '.join(numbers)}")
    places = {number: int(number) - (int(number) > 0) for number in numbers}
    taken = {number: list(map(_plain, matrix[:, n].tolist())) for number, n in places.items()}
    return np.delete(matrix, list(places.values()), axis=1), taken


def _as_items(matrix: Any, labels: list[Any] | None, file: ArrayFile) -> Any:
    """Return a row for each item, or the bag of rows that `offsets` gives it."""
    if (offsets := file.vector(file.find("offsets"))) is None:
        matrix = matrix.T if matrix.ndim == 2 and _is_turned([matrix], labels, file) else matrix
    elif {*map(type, offsets)} != {int} or [0, *sorted(offsets)[1:-1], len(matrix)] != offsets:
        raise ValueError(
            f"{file.path}: offsets must rise from 0 to {len(matrix)}, the number of rows"
        )
    check_finite(matrix, str(file.path))
    return matrix if offsets is None else [matrix[start:stop] for start, stop in pairwise(offsets)]


def _is_turned(parts: list[Any], labels: list[Any] | None, file: ArrayFile) -> bool:
    """Items are rows, unless the labels, the model's width or the cells' shapes rule that out."""
    if file.options.items_in:
        return file.options.items_in == "columns"
    as_rows, as_columns = (
        len(widths := {part.shape[1 - axis] for part in parts}) == 1
        and file.options.width in (None, *widths)
        and (not labels or len(labels) in (len(parts), sum(part.shape[axis] for part in parts)))
        for axis in (0, 1)
    )
    # MATLAB's programs do either, and a square matrix or a cell would not fail later on.
    is_open = len(parts) > 1 or parts[0].shape[0] == parts[0].shape[1] > 1
    if as_rows and as_columns and file.is_matlab and is_open:
        raise ValueError(
            f"{file.path}: its items could be rows or columns. Say which with --items-in"
        )
    return as_columns and not as_rows


def _from_cells(cells: Any, labels: list[Any] | None, file: ArrayFile) -> tuple[Any, list[Any]]:
    """A MATLAB cell holds a matrix for each class, or, if their labels repeat, for each image."""
    parts = [_checked(np.asarray(part), "a cell", file.path) for part in cells.flat]
    if are_flat := all(part.ndim == 2 for part in parts):
        parts = [part.T for part in parts] if _is_turned(parts, labels, file) else parts
    has_labels = not labels or len(labels) in (len(parts), sum(map(len, parts)))
    if not (are_flat and has_labels) or len({part.shape[1] for part in parts}) > 1:
        raise ValueError(f"{file.path}: the cells do not agree with each other or with the labels")
    check_finite(rows := np.concatenate(parts), str(file.path))
    labels = labels or list(range(1, len(parts) + 1))
    if len(labels) == len(rows):
        return rows, labels
    if len(set(labels)) < len(labels):
        return parts, labels
    return rows, [label for label, part in zip(labels, parts, strict=True) for _ in part]


def is_svmlight(path: Path) -> bool:
    """Its usual downloads have no suffix, or any."""
    if holds_arrays(path):
        return False
    with guards.parsing(path, "a compressed file"), open_unpacked(path) as file:
        has_line = bool(_SVMLIGHT_LINE.search(file.read(1 << 12)))
    return has_line or plain_suffix(path) in (".svmlight", ".svm", ".libsvm")


def read_svmlight(path: Path, options: Options) -> FeatureSet:
    """Name each column by its index, since a later file may lack the first and the last."""
    from sklearn.datasets import load_svmlight_file

    options.check_found((), path, ["labels and features"])
    TextFile(path, "ascii")  # checks the size
    with guards.parsing(path, "an svmlight file"), open_unpacked(path) as file:
        matrix, labels = load_svmlight_file(file, zero_based=True)
    if not matrix.nnz:
        raise ValueError(f"{path} holds no features")
    first, (n_items, stop) = int(matrix.indices.min() > 0), matrix.shape
    if options.feature_names and all(map(str.isdecimal, options.feature_names)):
        first = min(first, *map(int, options.feature_names))
        stop = max(stop, *(int(name) + 1 for name in options.feature_names))
    elif options.width:
        stop = max(stop, first + options.width)
    guards.check_shape(path, n_items, stop)
    guards.check_size(path, 8 * n_items * stop, what="its dense matrix")
    matrix.resize(n_items, stop)
    check_finite(features := matrix[:, first:].toarray(), str(path))
    labels, columns = list(map(_plain, labels.tolist())), list(map(str, range(first, stop)))
    reading = Reading(f"the indices {first} to {stop - 1:,}", "each line's first value")
    return FeatureSet(features, positions(n_items), labels, columns, path, reading=reading)
