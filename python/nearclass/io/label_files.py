"""Labels in a file of their own."""

import os
import posixpath
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from nearclass.core.labels import is_missing
from nearclass.io import arrays, headings
from nearclass.io.arrays import ArrayFile
from nearclass.io.atomic import AnyPath
from nearclass.io.data import Reading
from nearclass.io.folders import IMAGE_SUFFIXES, is_unlabelled
from nearclass.io.options import Options
from nearclass.io.tables import open_table
from nearclass.io.tables.arrow import pa
from nearclass.io.tables.column import Column, as_labels
from nearclass.io.tables.roles import AS_ASKED, Roles
from nearclass.io.tables.table import Table
from nearclass.io.tables.totals import without_totals

_PATH_AND_LABEL = re.compile(r"(.+?\.[a-zA-Z]\w{1,3})\s+(.+)")
_NAME_AND_LABEL = re.compile(r"(\S*\d\S*)\s+(.+)")
_MODELS_COLUMNS = ("second_guess", "confidence", "learnt")
_NO = ("", "0", "no", "false")


@dataclass(frozen=True)
class LabelFile:
    """`items` is None if the labels go by order, and a label is None where it is blank.

    `new_classes` are the labels that the review page marked as such. `is_chosen` marks a table
    whose items or labels a model chose, which is so no random sample.
    """

    path: Path
    items: list[str] | None
    labels: list[Any]
    reading: Reading
    new_classes: frozenset[str] = frozenset()
    is_chosen: bool = False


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


def labels_from(source: Any) -> LabelFile:
    """Take a file, the columns `item` and `label`, or a dict or Series from item to label."""
    if isinstance(source, (str, os.PathLike)):
        return labels_in(Path(source), Options())
    if not hasattr(source, "keys"):
        raise TypeError(
            f"labels must be a file, a DataFrame or a dict, not a {type(source).__name__}"
        )
    if np.ndim(source.get("label")) == 0 and getattr(source, "ndim", 1) == 1:
        items, labels, heading = source.keys(), [label for _, label in source.items()], "the keys"
    elif "item" in source and "label" in source:
        items, labels, heading = source["item"], list(source["label"]), "'item'"
    else:
        raise ValueError("labels needs the columns 'item' and 'label'")
    # Rows without names count from 1 in our tables, where they are text, and from 0 in Python.
    heading = "'item'" if all(isinstance(item, str) for item in items) else heading
    is_blank = is_missing(np.array(labels, dtype=object))
    texts = ["" if blank else str(label) for label, blank in zip(labels, is_blank, strict=True)]
    file = LabelFile(Path("labels"), [*map(str, items)], as_labels(texts), Reading(item=heading))
    return replace(file, is_chosen=any(name in source for name in _MODELS_COLUMNS))


def labels_in(path: Path, options: Options) -> LabelFile:
    if arrays.holds_arrays(path):
        return _from_arrays(ArrayFile(path, options))
    table = _split_at_spaces(without_totals(open_table(path, options)))
    roles = Roles.of_labels(table, options)
    if roles.label:
        labels = roles.label.labels
    elif roles.features:
        labels = _one_hot(table, roles.features)
    else:
        raise ValueError(
            roles.doubt
            or f"{path} has no column named {options.label_column or 'label'!r}: "
            "name the labels' column with --label-column"
        )
    if several := [label for label in set(labels) if re.match(r"\[?\{['\"]", str(label))]:
        raise ValueError(f"{path}: an item has one class, but a cell holds {several[0][:80]}")
    if files := [c for c in set(labels) if posixpath.splitext(str(c))[1].lower() in IMAGE_SUFFIXES]:
        raise ValueError(f"{path}: {min(files)!r} is an image, not a label; see --label-column")
    marks = column.text if (column := table.find("new_class")) else []
    new = {
        str(label) for label, mark in zip(labels, marks, strict=False) if mark.lower() not in _NO
    }
    reading = replace(roles.reading(), ignored={})
    reading = reading if roles.label else replace(reading, label="one-hot columns")
    is_chosen = any(table.find(name) for name in _MODELS_COLUMNS)
    return LabelFile(path, roles.item and _paths(roles), labels, reading, frozenset(new), is_chosen)


def _paths(roles: Roles) -> list[str]:
    """Return the items' names, after their folders if another column gives those."""
    assert roles.item is not None
    names, taken = roles.table.filled(roles.item), (roles.item, roles.label)
    kept = (c for c in roles.table.columns if c not in taken and roles.ignored.get(c) != AS_ASKED)
    others = {c.key: c for c in kept if not (c.key == "path" and c.holds_files)}
    folders = next((others[key].text for key in headings.FOLDERS if key in others), None)
    if folders is None or re.search(r"[/\\]", "".join(names)):
        return names
    return list(map(posixpath.join, folders, names))


def _from_arrays(file: ArrayFile) -> LabelFile:
    options = file.options
    options.check_found(list(filter(file.find, options.names)), file.path, file.listing)
    usual = [options.label_column] if options.label_column else arrays.LABEL_NAMES
    name = "" if "" in file.stored else next(filter(None, map(file.find, usual)), None)
    if (labels := file.labels(name)) is None:
        raise ValueError(f"{file.path} needs a vector named 'labels', or as --label-column says")
    item_name = file.find(options.item_column) or file.companion("", arrays.ITEM_NAMES)
    reading = Reading(label=repr(name) if name else "its array")
    if len(items := file.vector(item_name) or []) != len(labels):
        return LabelFile(file.path, None, labels, reading)
    return LabelFile(
        file.path, list(map(str, items)), labels, replace(reading, item=repr(item_name))
    )


def _split_at_spaces(table: Table) -> Table:
    """Split lines such as `desk lamp/1.jpg 7` and `img1 cat`, but not the label `polar bear`."""
    first = table.columns[0]
    if len(table.columns) > 1 or first.holds_vectors:
        return table
    pairs, titles = list(map(_PATH_AND_LABEL.fullmatch, first.text)), first.heading.split()
    if len(pairs) > 1 and not (pairs[0] or titles) and all(pairs[1:]):
        pairs, titles = pairs[1:], first.text[0].split()
    if not all(pairs) and not first.repeats:
        pairs = list(map(_NAME_AND_LABEL.fullmatch, first.text))
    if not all(pairs) or len(titles) == 1:
        return table
    rows = [pair.groups() for pair in pairs if pair]
    fields = [(name, *rest.split()) for name, rest in rows]
    if len(set(map(len, fields))) == 1 and all(row[1].isdecimal() for row in fields):
        rows = fields  # what follows a numbered label is another column
    columns = [
        Column(n, titles[n] if len(titles) == len(rows[0]) else "", pa.chunked_array([cells]))
        for n, cells in enumerate(zip(*rows, strict=True))
    ]
    return replace(table, columns=columns, lines=table.lines[-len(rows) :])


def _one_hot(table: Table, columns: list[Column]) -> list[Any]:
    flags = table.numbers(columns)
    if (several := flags.sum(axis=1) > 1).any():
        raise ValueError(
            f"{table.path}, line {table.lines[several.argmax()]}: several columns hold a 1, but an "
            "item has one class. Choose a column with --label-column, or see --ignore-column"
        )
    classes = as_labels([re.sub(r"(?i)^(label|class)_", "", column.heading) for column in columns])
    classes = [None if is_unlabelled(name) else name for name in classes]
    return [classes[int(np.argmax(row))] if row.any() else None for row in flags]
