"""Features, labels and class attributes, from a table or an array file."""

import re
import warnings
from collections import defaultdict
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from nearclass._checks import Floats, check_finite, some_of
from nearclass.io import arrays
from nearclass.io.atomic import AnyPath
from nearclass.io.table import ITEM_HEADINGS, LABEL_HEADINGS, Table

_CLASS_HEADINGS = ("class", "classname", "classid", "label", "name", "id", "index", "")


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """The contents of a file of features.

    Attributes:
        features: An (n, d) array, or a bag of descriptors for each item.
        items: Each item's name, or else its position, counting from 1.
        labels: Each item's label or None; or None if the file has no labels.
        columns: The features' names, if the file gives them.
        path: The file.
        paths, extractor: In a file from `embed`: each item's image, and how it was described.
    """

    features: Any
    items: list[str]
    labels: list[Any] | None
    columns: list[str] | None = None
    path: Path | None = None
    paths: list[Path] | None = None
    extractor: str | None = None


def read_features(
    path: AnyPath, *, label_column: str | None = None, width: int | None = None
) -> FeatureSet:
    """Read features, with any labels and item names, from a table, .npy, .npz or .mat file.

    Args:
        path: The file.
        label_column: The name of the labels' column or array, if it is not a usual one. In a table
            without a header, the column's number, counting from 1.
        width: The number of features, if known: it tells a d × N matrix from an N × d one.
    """
    path = Path(path)
    if path.suffix.lower() in arrays.ARRAY_SUFFIXES:
        return _features_from_arrays(path, label_column, width)
    table = Table(path, [label_column] if label_column else [])
    item, label = _item_and_label_columns(table, label_column)
    columns = table.measurements({item, label})
    features = table.numbers(columns)
    return FeatureSet(
        features,
        _positions(len(features)) if item is None else table.text(item),
        None if label is None else _typed(table.text(label)),
        [table.header[column] for column in columns] if table.header else None,
        path,
    )


def read_labels(
    path: AnyPath, *, label_column: str | None = None
) -> tuple[list[str] | None, list[Any]]:
    """Return a file's item names (None if it goes by order) and labels (None where blank)."""
    path = Path(path)
    if path.suffix.lower() in arrays.ARRAY_SUFFIXES:
        found = arrays.read_arrays(path)
        labels = arrays.find_vector(found, _label_names(label_column))
        if labels is None:
            raise ValueError(f"{path} needs a vector named 'labels'")
        return _item_names(found, len(labels)), labels
    table = Table(path, [label_column] if label_column else [])
    if not table.header and len(table.columns) <= 2:
        item, label = [None, *table.columns][-2:]
    else:
        item, label = _item_and_label_columns(table, label_column)
    if label is None:
        raise ValueError(f"{path} has no column named {label_column or 'label'!r}")
    return None if item is None else table.text(item, required=True), _typed(table.text(label))


def read_attributes(path: AnyPath, *, numbered: bool = False) -> dict[Any, Floats]:
    """Read each class's attributes, as `class_attributes` for a zero-shot model.

    A table has a column of class names; a class on several rows has several descriptors. In an
    array file without names, or with `numbered`, classes count from 0, or in a .mat file from 1.
    """
    path = Path(path)
    if path.suffix.lower() in arrays.ARRAY_SUFFIXES:
        names, values = _attributes_from_arrays(path, numbered)
    else:
        names, values = _attributes_from_table(Table(path), numbered)
    rows = defaultdict(list)
    for name, row in zip(names, values, strict=True):
        rows[name].append(row)
    return {name: np.array(some if len(some) > 1 else some[0]) for name, some in rows.items()}


def _item_and_label_columns(
    table: Table, label_column: str | None
) -> tuple[int | None, int | None]:
    label = table.find([label_column] if label_column else [])
    if not table.header and label_column in _positions(table.columns[-1] + 1):
        label = int(str(label_column)) - 1
    elif label is None and not label_column:
        label = table.find(LABEL_HEADINGS)
    item = table.find([h for h in ITEM_HEADINGS if table.find([h]) != label])
    # Without a telling heading, a column of text names the items if no entry repeats.
    for column in sorted(set(table.columns) - {*table.numeric, item, label}):
        cells = table.text(column)
        if item is None and len(set(cells)) == len(cells):
            item = column
        elif label is None and not label_column:
            label = column
    return item, label


def _attributes_from_table(table: Table, numbered: bool) -> tuple[list[Any], Floats]:
    column = _class_column(table, numbered)
    taken = {column, *(table.find([heading]) for heading in _CLASS_HEADINGS)}
    values = table.numbers(table.measurements(taken))
    names = _typed(table.text(column, required=True))
    is_total = re.match(r"(grand )?totals?\b|sum\b", str(names[-1]), re.IGNORECASE)
    if is_total and np.allclose(values[-1], values[:-1].sum(axis=0), rtol=1e-3):
        warnings.warn(f"{table.path}: the last row is a total, not a class", stacklevel=3)
        return names[:-1], values[:-1]
    return names, values


def _class_column(table: Table, numbered: bool) -> int:
    texts = [column for column in table.columns if column not in table.numeric]
    named = [column for h in _CLASS_HEADINGS if (column := table.find([h])) is not None]
    # Of a number and a name for each class, take the kind that the labels are.
    named.sort(key=lambda column: (column in texts) == numbered)
    if choices := named + texts if numbered else [c for c in named if c in texts] + texts + named:
        return choices[0]
    first = _typed(table.text(table.columns[0]))
    if len(set(first)) == len(first) and all(isinstance(name, int) for name in first):
        return table.columns[0]
    raise ValueError(f"{table.path} needs a column named 'class', with the class of each row")


def _features_from_arrays(path: Path, label_column: str | None, width: int | None) -> FeatureSet:
    found = arrays.read_arrays(path)
    matrix = arrays.find_matrix(found, arrays.FEATURE_NAMES, path)
    labels = None if "" in found else arrays.find_vector(found, _label_names(label_column))
    offsets = arrays.find_vector(found, ("offsets",))
    features: Any
    if offsets is None:
        features = matrix = arrays.one_row_each(matrix, len(labels) if labels else None, width)
        if path.suffix.lower() == ".mat" and matrix.shape == (len(matrix),) * 2:
            warnings.warn(
                f"{path}: the matrix is square; each row is taken as an item", stacklevel=3
            )
    elif {*map(type, offsets)} == {int} and [0, *sorted(offsets)[1:-1], len(matrix)] == offsets:
        features = [matrix[start:stop] for start, stop in pairwise(offsets)]
    else:
        raise ValueError(f"{path}: offsets must rise from 0 to {len(matrix)}, the number of rows")
    check_finite(matrix, str(path))
    if labels is not None and len(labels) != len(features):
        raise ValueError(f"{path} has {len(labels)} labels for features of shape {matrix.shape}")
    items = _item_names(found, len(features)) or _positions(len(features))
    images = [Path(str(name)) for name in np.ravel(found.get("image_paths", []))]
    maker = str(found["extractor"]) if "extractor" in found and images else None
    paths = images if len(images) == len(items) else None
    return FeatureSet(features, items, labels, None, path, paths, maker)


def _attributes_from_arrays(path: Path, numbered: bool) -> tuple[list[Any], Floats]:
    found = arrays.read_arrays(path)
    matrix = arrays.find_matrix(found, arrays.ATTRIBUTE_NAMES, path).astype(np.float64)
    names = arrays.find_vector(found, arrays.CLASS_NAMES)
    is_matlab = path.suffix.lower() == ".mat"
    if is_matlab and "att" in found:  # Xian et al. give each class a column
        matrix = matrix.T
    matrix = arrays.one_row_each(matrix, len(names) if names else None, None)
    if names is None or (numbered and isinstance(names[0], str)):
        names = list(range(is_matlab, len(matrix) + is_matlab))
    if len(names) != len(matrix):
        raise ValueError(
            f"{path} names {len(names)} classes for attributes of shape {matrix.shape}"
        )
    if bad := [name for name, row in zip(names, matrix, strict=True) if not np.isfinite(row).all()]:
        raise ValueError(f"{path} has NaN or infinity for {some_of(bad)}")
    return names, matrix


def _label_names(label_column: str | None) -> tuple[str, ...]:
    return (label_column.lower(),) if label_column else arrays.LABEL_NAMES


def _item_names(found: arrays.Arrays, n_items: int) -> list[str] | None:
    names = arrays.find_vector(found, arrays.ITEM_NAMES)
    return list(map(str, names)) if names and len(names) == n_items else None


def _positions(n_items: int) -> list[str]:
    return [str(position + 1) for position in range(n_items)]


def _typed(cells: list[str]) -> list[Any]:
    """Return labels as integers if all are (pandas writes 3.0 beside a blank), else as text."""
    numbers = [re.fullmatch(r"(0|-?[1-9]\d{0,17})([.,]0*)?", cell) for cell in cells]
    if all(number for number, cell in zip(numbers, cells, strict=True) if cell):
        return [number and int(number[1]) for number in numbers]
    return [" ".join(cell.split()) or None for cell in cells]
