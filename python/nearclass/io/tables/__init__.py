"""Features, labels, attributes and descriptions from tables. Only this package imports Arrow."""

import posixpath
import re
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from nearclass._checks import Floats, some_of
from nearclass.io import headings
from nearclass.io.cells import as_labels, is_number
from nearclass.io.data import AS_ASKED, FeatureSet, LabelFile, Options, positions
from nearclass.io.folders import IMAGE_SUFFIXES, is_unlabelled
from nearclass.io.rows import Rows, format_of, open_rows
from nearclass.io.tables import grid, records
from nearclass.io.tables.roles import Roles
from nearclass.io.tables.table import Column, Table, rough_values

_RECORDS = {".parquet": records.read_parquet, ".json": records.read_json, ".xml": records.read_cvat}
_PATH_AND_LABEL = re.compile(r"(.+?\.[a-zA-Z]\w{1,3})\s+(.+)")
_NAME_AND_LABEL = re.compile(r"(\S*\d\S*)\s+(.+)")
_NO = ("", "0", "no", "false")
_TOTAL = r"(grand |sub)?totals?"
_SUMMARY = rf"({_TOTAL}|sum|mean|average|avg|median|min|max|count|sd|std|st\.? ?dev)\.?:?"
_COLUMNS_SUMMED = 20


def open_table(path: Path, options: Options) -> Table:
    if read := _RECORDS.get(format_of(path)):
        return _without_totals(read(path, options))
    return _without_totals(grid.table_of(open_rows(path, options.encoding), options))


def read_features(path: Path, options: Options) -> FeatureSet:
    table = open_table(path, options)
    roles = Roles.of_features(table, options)
    features, first = table.numbers(roles.features), roles.features[0]
    if first.holds_vectors:
        where = f"the vectors of {first}"
    else:
        names = [column.heading or str(column.position + 1) for column in roles.features]
        where = f"{len(names):,} column{'s' * (len(names) > 1)} ({some_of(names, 8)})"
    has_names = table.has_header and not (first.holds_vectors or options.by_position)
    columns = [column.heading for column in roles.features] if has_names else None
    items = roles.item.text if roles.item else positions(len(table))
    labels = roles.label and as_labels(roles.label.text)
    return FeatureSet(features, items, labels, columns, path, reading=roles.reading(where))


def read_attributes(path: Path, options: Options, numbered: bool) -> FeatureSet:
    """Each row's label is its class. There are none if the classes go by number."""
    table = open_table(path, options)
    roles = Roles.of_attributes(table, options, numbered)
    if not (roles.label or numbered):
        raise ValueError(
            f"{path} needs a column named 'class', with the class of each row; see --label-column"
        )
    values = table.numbers(roles.features)
    classes = roles.label and as_labels(table.filled(roles.label))
    return FeatureSet(values, positions(len(table)), classes, path=path, reading=roles.reading())


def read_descriptions(rows: Rows) -> list[list[str]]:
    """Return each name, with the cells headed as descriptions or else its one other of words."""
    table = grid.table_of(rows, Options(roles=dict.fromkeys(headings.CLASS_NAMES, "label")))
    named = [c for key in headings.CLASS_NAMES for c in table.columns if c.key == key]
    if not named:
        raise ValueError(f"{table.path} needs a header, with 'class' and 'description'")
    others = [c for c in table.columns if c is not named[0] and not c.holds_numbers and any(c.text)]
    headed = [column for column in others if column.key.startswith(headings.DESCRIPTIONS)]
    if unheaded := [column for column in others if not column.heading]:
        raise ValueError(
            f"{table.path} has text in column {unheaded[0]}, which has no heading: "
            "put quotation marks around a description that holds the delimiter"
        )
    if not headed and len(others) > 1:
        raise ValueError(f"{table.path} has several columns of text: head some 'description'")
    texts = (column.text for column in headed or others)
    return list(map(list, zip(table.filled(named[0]), *texts, strict=True)))


def read_labels(path: Path, options: Options) -> LabelFile:
    table = _split_at_spaces(open_table(path, options))
    roles = Roles.of_labels(table, options)
    reading = replace(roles.reading(), ignored={})
    if roles.label:
        labels = as_labels(roles.label.text)
    elif roles.features:
        labels, reading = _one_hot(table, roles.features), replace(reading, label="one-hot columns")
    else:
        raise ValueError(
            roles.ambiguity
            or f"{path} has no column named {options.label_column or 'label'!r}: "
            "name the labels' column with --label-column"
        )
    if several := [label for label in set(labels) if re.match(r"\[?\{['\"]", str(label))]:
        raise ValueError(f"{path}: an item has one class, but a cell holds {several[0][:80]}")
    if files := [c for c in set(labels) if posixpath.splitext(str(c))[1].lower() in IMAGE_SUFFIXES]:
        raise ValueError(f"{path}: {min(files)!r} is an image, not a label; see --label-column")
    marks = column.text if (column := table.find("new_class")) else []
    new = {str(c) for c, mark in zip(labels, marks, strict=False) if mark.lower() not in _NO}
    is_chosen = any(table.find(name) for name in headings.FROM_A_MODEL)
    items, others = roles.item and _paths(roles), {str(c): c.text for c in roles.texts()}
    return LabelFile(path, items, labels, reading, frozenset(new), is_chosen, others)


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


def _without_totals(table: Table) -> Table:
    """Leave out the last rows, and name them, if they sum up the others."""
    if len(table) < 3 or len(table.columns) < 2:
        return table
    n_items = len(table)
    while n_items > 2 and re.fullmatch(_SUMMARY, _row_name(table, n_items - 1) or ""):
        n_items -= 1
    rows = range(min(n_items, len(table) - 1), len(table))
    if not any(_sums_up(table, row, rows.start, n_items < len(table)) for row in rows):
        return table
    for line in table.lines[rows]:
        message = f"line {line} is a total or a mean, so it is left out"
        warnings.warn(f"{table.path}: {message}", stacklevel=5)
    columns = [Column(c.position, c.heading, c.cells[: rows.start]) for c in table.columns]
    return replace(table, columns=columns, lines=table.lines[: rows.start])


def _row_name(table: Table, row: int) -> str | None:
    """Return a row's words, or None if another row has one of them too."""
    cells = {c: c.cells[row].as_py() for c in table.columns if c.is_written and not c.holds_vectors}
    words = {column: cell for column, cell in cells.items() if cell and not is_number(cell)}
    if any(column.text.count(word) > 1 for column, word in words.items()):
        return None
    return " ".join(words.values()).lower()


def _sums_up(table: Table, row: int, n_items: int, is_named: bool) -> bool:
    """Any name might be a class, `Total` too, so the row's numbers decide."""
    name = _row_name(table, row)
    if name is None or not (name or any(column.holds_text for column in table.columns)):
        return False
    numeric = [column.cells for column in table.columns if column.holds_numbers][:_COLUMNS_SUMMED]
    filled = [(v[:n_items], v[row]) for v in map(rough_values, numeric) if np.isfinite(v[row])]
    matches = [
        np.isclose(value, above.sum(), 1e-3, 0) or (is_named and _is_mean(value, above))
        for above, value in filled
        if np.count_nonzero(above) > 2 - is_named  # or else a class could match by chance
    ]
    is_bare = not filled and bool(re.match(_TOTAL, name)) and is_named
    return is_bare or sum(matches) > max(len(matches) / 2, not is_named)


def _is_mean(value: float, above: Floats) -> bool:
    """It may be rounded, but not to a whole number."""
    means = [above.mean().round(n_decimals) for n_decimals in range(1, 7)]
    return bool(np.ptp(above) > 0 and np.isclose(value, means).any())
