"""Features, labels, attributes and class names, from any kind of file that can hold them."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from nearclass._checks import Floats, some_of
from nearclass.core.labels import is_missing
from nearclass.io import arrays, headings
from nearclass.io.cells import as_labels
from nearclass.io.data import FeatureSet, LabelFile, Options, Reading, positions, warn_of_left_out
from nearclass.io.folders import list_images
from nearclass.io.names import loose
from nearclass.io.outputs import AnyPath, unescaped
from nearclass.io.rows import PADDING, TextFile, format_of, open_rows

_SPARE_ROWS = 6  # beyond one a class. With fewer, a feature can follow the labels by chance
_STRUCTURED = re.compile(r"\{|\[['\"{]|.*(\{$| = )")  # the lines of JSON and of settings


def _container(path: Path) -> ModuleType:
    """Both packages have `read_features`, `read_labels` and `read_attributes`."""
    if arrays.holds_arrays(path):
        return arrays
    from nearclass.io import tables  # and so Arrow, which a command on images never waits for

    return tables


def read_features(
    path: AnyPath,
    *,
    label_column: str | None = None,
    item_column: str | None = None,
    ignore_columns: Any = (),
    header: bool | None = None,
    array: str | None = None,
    encoding: str | None = None,
    width: int | None = None,
    model: Any = None,
    feature_columns: Any = (),
    by_position: bool = False,
    items_in: str | None = None,
) -> FeatureSet:
    """Read features, with any labels and item names. The result's `reading` says how.

    Args:
        path: A table, or a file of arrays.
        label_column: The labels' column or array. Columns also go by number, from 1 or from -1.
        item_column: That of the items' names.
        ignore_columns: Columns to leave out.
        header: Whether the first full row of a text table or workbook is its header.
        array: The array, or the column of vectors, that holds the features.
        encoding: That of a text file, if it is neither Unicode nor Windows-1252.
        width: The number of features, if known: it tells a d × N matrix from an N × d one.
        model: A fitted model, so that the file is read as the one that it was fitted on.
        feature_columns: Columns that are features, whatever their headings or values suggest.
        by_position: Take the features in their order, and forget their names.
        items_in: "rows" or "columns", for a matrix whose shape leaves that open.
    """
    options = Options.among(locals())
    if model is not None:
        options = options.for_model(getattr(model, "classifier_", model))
    data = features_in(Path(path), options)
    if options.width is None:
        if data.reading.ambiguity:
            raise ValueError(data.reading.ambiguity)
        check_leaks(data, data.labels, options)
    warn_of_left_out(data)
    return data


def features_in(path: Path, options: Options) -> FeatureSet:
    if arrays.is_svmlight(path):
        return arrays.read_svmlight(path, options)
    return _container(path).read_features(path, options)


def check_leaks(data: FeatureSet, labels: list[Any] | None, options: Options) -> None:
    """Refuse whole numbers that never vary within a class: they may only restate the label.

    They must also tell all classes apart, or have a heading such as `coarse_label`.
    """
    if labels is None or not isinstance(data.features, np.ndarray) or data.features.ndim != 2:
        return
    rows = np.flatnonzero([label is not None for label in labels])
    _, firsts, codes = np.unique([str(labels[row]) for row in rows], True, True)
    if not 1 < len(firsts) <= len(rows) - _SPARE_ROWS:
        return
    by_class, vouched = data.features[rows[firsts]], set(map(loose, options.feature_columns))
    numbers = positions(by_class.shape[1])
    names = data.columns or numbers
    fixed = [
        n
        for n in np.flatnonzero((by_class != by_class[0]).any(axis=0) & ~(by_class % 1).any(axis=0))
        if vouched.isdisjoint({loose(names[n]), numbers[n], str(n - len(numbers))})
        and (data.features[rows, n] == by_class[codes, n]).all()
    ]
    tell_all = 0 < len(fixed) < len(names) and len({*map(tuple, by_class[:, fixed])}) == len(firsts)
    if tell_all or any(names[n].lower().endswith(("label", "class", "target")) for n in fixed):
        raise ValueError(
            f"{data.path}: the class can be read off column {some_of([names[n] for n in fixed])}. "
            "Leave out a copy of the label with --ignore-column, or keep a true feature with "
            "--feature-column"
        )


def read_labels(
    path: AnyPath,
    *,
    label_column: str | None = None,
    item_column: str | None = None,
    ignore_columns: Any = (),
    header: bool | None = None,
    encoding: str | None = None,
) -> tuple[list[str] | None, list[Any]]:
    """Return a file's item names (None if it goes by order) and labels (None where blank).

    The options are those of `read_features`.
    """
    file = labels_in(Path(path), Options.among(locals()))
    return file.items, file.labels


def labels_in(path: Path, options: Options) -> LabelFile:
    return _container(path).read_labels(path, options)


def labels_from(source: Any) -> LabelFile:
    """Take a file, the columns `item` and `label`, or a dict or Series from item to label."""
    if isinstance(source, (str, os.PathLike)):
        return labels_in(Path(source), Options())
    if not hasattr(source, "keys"):
        kind = type(source).__name__
        raise TypeError(f"labels must be a file, a DataFrame or a dict, not a {kind}")
    if np.ndim(source.get("label")) == 0 and getattr(source, "ndim", 1) == 1:
        items, labels, heading = source.keys(), [label for _, label in source.items()], "the keys"
    elif "item" in source and "label" in source:
        items, labels, heading = source["item"], list(source["label"]), "'item'"
    else:
        raise ValueError("labels needs the columns 'item' and 'label'")
    # Rows without names count from 1 in our tables, where they are text, and from 0 in Python.
    reading = Reading(item="'item'" if all(isinstance(item, str) for item in items) else heading)
    is_blank = is_missing(np.array(labels, dtype=object))
    labels = as_labels(["" if blank else str(c) for c, blank in zip(labels, is_blank, strict=True)])
    is_chosen = any(name in source for name in headings.FROM_A_MODEL)
    return LabelFile(Path("labels"), [*map(str, items)], labels, reading, is_chosen=is_chosen)


def read_attributes(
    path: AnyPath,
    *,
    numbered: bool = False,
    count_from: int | None = None,
    label_column: str | None = None,
    ignore_columns: Any = (),
    header: bool | None = None,
    array: str | None = None,
    encoding: str | None = None,
) -> dict[Any, Floats]:
    """Read each class's attributes, as `class_attributes` for a zero-shot model.

    A table has a column of class names; a class on several rows has several descriptors. In a
    file without names, or with `numbered`, the rows are the classes. They count from `count_from`:
    by default 0, or 1 in a .mat file. The other options are those of `read_features`.
    """
    options = Options.among(locals())
    return attributes_in(Path(path), options, numbered or count_from is not None)


def attributes_in(
    path: Path, options: Options, numbered: bool, labels: Collection[Any] = ()
) -> dict[Any, Floats]:
    """`labels` may show whether numbered rows count from 0 or from 1."""
    warn_of_left_out(data := _container(path).read_attributes(path, options, numbered))
    names, values = data.labels, data.features
    if names is None:
        first = options.count_from
        first = _first_class(path, len(values), set(labels)) if first is None else first
        names = list(range(first, first + len(values)))
    rows = defaultdict(list)
    for name, row in zip(names, values.astype(np.float64), strict=True):
        rows[name].append(row)
    if bad := [name for name, some in rows.items() if not np.isfinite(some).all()]:
        raise ValueError(f"{path} has NaN or infinity for {some_of(bad)}")
    return {name: np.array(some if len(some) > 1 else some[0]) for name, some in rows.items()}


def _first_class(path: Path, n_rows: int, labels: set[Any]) -> int:
    if (0 in labels) != (n_rows in labels):
        return int(n_rows in labels)
    is_matlab = path.suffix.lower() == ".mat"
    if labels and not is_matlab and 0 not in labels:
        raise ValueError(
            f"{path} does not name its classes, and its first row could be class 0 or class 1: "
            "say which with --count-from"
        )
    return int(is_matlab)


def read_names(path: AnyPath, *, encoding: str | None = None) -> dict[Any, list[str]]:
    """Return a dict from each class to its descriptions, or to its name where it has none.

    A .txt file has a name on each line, and a folder has one subfolder for each class. A table has
    a column `class`, and any number of columns or rows of `description`.
    """
    if Path(path).is_dir():
        rows = [[name] for name in list_images(path).labels if name is not None]
    else:
        rows = [[" ".join(c.split()) for c in row] for row in _described(Path(path), encoding)]
    found: dict[Any, list[str]] = {}
    for name, *texts in rows:
        found.setdefault(unicodedata.normalize("NFC", name), []).extend(filter(None, texts))
    if not found:
        raise ValueError(f"{path} holds no class names")
    return {name: list(dict.fromkeys(texts)) or [name] for name, texts in found.items()}


def split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _described(path: Path, encoding: str | None) -> list[list[str]]:
    """Return rows of a name and any descriptions."""
    if (kind := format_of(path)) in (".json", ".xml", ".parquet"):
        raise ValueError(f"{path} is {kind[1:].upper()}: give a name on each line, or a CSV file")
    if kind not in (".csv", ".tsv", ".xlsx"):
        lines = list(filter(None, (s.strip(PADDING) for s in TextFile(path, encoding).lines())))
        if odd := next(filter(_STRUCTURED.match, lines), None):
            raise ValueError(f"{path} has a line that is no name, {odd[:40]!r}: give one a line")
        if not any("\t" in line for line in lines):
            return [[name] for name in (split_names(lines[0]) if len(lines) == 1 else lines)]
    rows = open_rows(path, encoding)
    if len(cells := list(rows.first(None).values())) < 2 or max(map(len, cells)) == 1:
        body = cells[1:] if cells and loose(cells[0][0]) in headings.CLASS_NAMES else cells
        return [[unescaped(cell)] for row in body for cell in row if cell]
    from nearclass.io.tables import read_descriptions

    return read_descriptions(rows)
