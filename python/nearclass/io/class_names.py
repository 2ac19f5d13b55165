"""Class names, and their descriptions, from a text file, a table or class folders."""

import unicodedata
from pathlib import Path
from typing import Any

from nearclass.io.atomic import AnyPath
from nearclass.io.csv_output import unescaped
from nearclass.io.folders import list_images
from nearclass.io.guards import check_regular
from nearclass.io.names import loose
from nearclass.io.tables import JSON_SUFFIXES, open_rows
from nearclass.io.tables.grid import PADDING, Row
from nearclass.io.tables.numbers import is_number
from nearclass.io.text import TextFile, plain_suffix

# As `loose` spells them, the surest first.
_CLASS_HEADINGS = ("class", "classes", "label", "labels", "category", "classname", "name", "names")
_DESCRIPTION_HEADINGS = ("description", "prompt", "caption", "text", "synonym")


def read_names(path: AnyPath, *, encoding: str | None = None) -> dict[Any, list[str]]:
    """Return each class's descriptions, or its name where it has none.

    A .txt file has a name on each line, and a folder has one subfolder for each class. A table has
    a column `class`, and any number of columns or rows of `description`.
    """
    path = Path(path)
    if path.is_dir():
        pairs = [(name, "") for name in list_images(path).labels]
    elif plain_suffix(path) in (".csv", ".tsv", ".xlsx"):
        pairs = _from_table(open_rows(path, encoding).filled(), path)
    else:
        pairs = _from_lines(path, encoding)
    found: dict[Any, list[str]] = {}
    for name, description in pairs:
        descriptions = found.setdefault(unicodedata.normalize("NFC", name), [])
        if description and description not in descriptions:
            descriptions.append(description)
    if not found:
        raise ValueError(f"{path} holds no class names")
    return {name: descriptions or [name] for name, descriptions in found.items()}


def split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",") if name.strip()]


def _from_lines(path: Path, encoding: str | None) -> list[tuple[str, str]]:
    check_regular(path)
    lines = list(filter(None, (line.strip(PADDING) for line in TextFile(path, encoding).lines())))
    if plain_suffix(path) in JSON_SUFFIXES:
        raise ValueError(f"{path} is JSON: give a name on each line, or a table of descriptions")
    if any("\t" in line for line in lines):
        return _from_table(open_rows(path, encoding).filled(), path)
    return [(name, "") for name in (split_names(lines[0]) if len(lines) == 1 else lines)]


def _from_table(rows: list[Row], path: Path) -> list[tuple[str, str]]:
    width = max((len(row.cells) for row in rows), default=0)
    table = [_cleaned(row.cells) + [""] * (width - len(row.cells)) for row in rows]
    start = next((n for n, cells in enumerate(table) if _class_column(cells) is not None), None)
    # In a bare list, a later "label" is a class like any other.
    if start is None or (width == 1 and start > 0):
        if len(rows) > 1 and width > 1:
            raise ValueError(f"{path} needs a header: name its columns 'class' and 'description'")
        return [(cell, "") for cells in table for cell in cells if cell]
    header = table[start]
    body = [(r.line, cells) for r, cells in zip(rows, table, strict=True)][start + 1 :]
    body = [(line, cells) for line, cells in body if cells != header]
    column = _class_column(header) or 0
    described = _description_columns(header, [cells for _, cells in body], column, path)
    for line, cells in body:
        if not cells[column]:
            raise ValueError(f"{path}, line {line}: the column {header[column]!r} is empty")
    return [(c[column], text) for _, c in body for text in [c[d] for d in described] or [""]]


def _cleaned(cells: list[str]) -> list[str]:
    return [unescaped(" ".join(cell.split())) for cell in cells]


def _class_column(header: list[str]) -> int | None:
    headings = [loose(cell) for cell in header]
    return next((headings.index(h) for h in _CLASS_HEADINGS if h in headings), None)


def _description_columns(
    header: list[str], body: list[list[str]], class_column: int, path: Path
) -> list[int]:
    """Return the columns that are headed as descriptions, or else the one other column of words."""
    others = [
        column
        for column in range(len(header))
        if column != class_column and any(c[column] and not is_number(c[column]) for c in body)
    ]
    if unheaded := [column for column in others if not header[column]]:
        raise ValueError(
            f"{path} has text in column {unheaded[0] + 1}, which has no heading: "
            "put quotation marks around a description that holds the delimiter"
        )
    headed = [c for c in others if loose(header[c]).startswith(_DESCRIPTION_HEADINGS)]
    if not headed and len(others) > 1:
        raise ValueError(f"{path} has several columns of text: head those to read 'description'")
    return headed or others
