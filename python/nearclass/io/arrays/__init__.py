"""Features, labels and attributes from files of arrays."""

import os
import re
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from nearclass._checks import Floats, check_finite
from nearclass.io import guards, headings
from nearclass.io.arrays.array_file import CONTAINERS, ArrayFile, plain
from nearclass.io.data import FeatureSet, LabelFile, Options, Reading, positions
from nearclass.io.text import TextFile, open_unpacked, plain_suffix

_SVMLIGHT_LINE = re.compile(rb"^[-+.\d]+( +qid:\d+)?([ \t]+\d+:[-+.\de]+){2}", re.MULTILINE)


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


def read_attributes(path: Path, options: Options, numbered: bool) -> tuple[Any, Floats]:
    """Return each row's class, or None if they go by number, and the rows."""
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
    return names if has_names else None, matrix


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
    taken = {number: list(map(plain, matrix[:, n].tolist())) for number, n in places.items()}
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
    guards.check_regular(path)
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
    labels, columns = list(map(plain, labels.tolist())), list(map(str, range(first, stop)))
    reading = Reading(f"the indices {first} to {stop - 1:,}", "each line's first value")
    return FeatureSet(features, positions(n_items), labels, columns, path, reading=reading)
