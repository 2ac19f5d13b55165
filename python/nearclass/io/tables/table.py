"""A table's columns, their cells as numbers, and the totals that spreadsheets put below them."""

import re
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearclass._checks import Floats, Ints
from nearclass._spool import Spool, release_pages, row_blocks, spooled
from nearclass.io.cells import is_number
from nearclass.io.data import is_position
from nearclass.io.names import loose
from nearclass.io.tables.column import Column, as_floats, plain_numbers, readings, rough_values

_TOTAL = r"(grand |sub)?totals?"
_SUMMARY = rf"({_TOTAL}|sum|mean|average|avg|median|min|max|count|sd|std|st\.? ?dev)\.?:?"
_COLUMNS_SUMMED = 20


@dataclass(frozen=True, eq=False)
class Table:
    """The `columns` that are not blank, each row's line in the file, and a text's encoding.

    With `on_disk`, a large matrix of its numbers is made in a temporary file.
    """

    path: Path
    columns: list[Column]
    lines: Ints
    encoding: str | None = None
    on_disk: bool = False

    def __len__(self) -> int:
        return len(self.lines)

    @cached_property
    def first_headed(self) -> int | None:
        """The position of the first column that has a heading."""
        return next((column.position for column in self.columns if column.heading), None)

    @property
    def has_header(self) -> bool:
        return self.first_headed is not None

    def find(self, name: str) -> Column | None:
        """Return the column with this heading, or else with this number, from 1 or from -1."""
        found = [column for column in self.columns if column.heading == name]
        found = found or [c for c in self.columns if c.heading and c.key == loose(name)]
        if len(found) > 1:
            raise ValueError(f"{self.path} has {len(found)} columns named {name!r}")
        if not found and is_position(name):
            position = int(name) - 1 if int(name) > 0 else self.columns[-1].position + 1 + int(name)
            found = [column for column in self.columns if column.position == position]
        return found[0] if found else None

    def filled(self, column: Column) -> list[str]:
        if "" in column.text:
            raise self._error(column.text.index(""), column, "the cell is empty")
        return column.text

    def numbers(self, columns: list[Column]) -> Floats:
        """Return those columns as a matrix, or name the first cell that is no number."""
        if not columns:
            raise ValueError(f"{self.path} has no columns of numbers")
        if columns[0].holds_vectors:
            return self._vectors(columns[0])
        with suppress(pa.ArrowInvalid):  # at the first number that a program did not write
            values = (self._finite(as_floats(column.cells), column) for column in columns)
            return spooled(values, np.float64, (-1, len(self)), self.on_disk).T
        return self._in_any_notation(columns)

    def _finite(self, values: Floats, column: Column) -> Floats:
        if (finite := np.isfinite(values)).all():
            return values
        cell = column.text[row := int(finite.argmin())][:40]
        cause = "is too large" if is_number(cell) else "is not a number"
        cause = f"{cell!r} {cause}" if cell else "the cell is empty"
        remedy = "Mend it, or leave the column out with --ignore-column"
        raise self._error(row, column, f"{cause}. {remedy}")

    def _in_any_notation(self, columns: list[Column]) -> Floats:
        """1,234 and 1.234 have the decimal mark of the table's other numbers, or else a point."""
        both = np.empty((2, len(self), len(columns)), order="F")
        # A column with a bad cell cannot be plain, so those come first and end the work early.
        are_plain = [plain_numbers(column.cells) is not None for column in columns]
        for n in np.argsort(are_plain, kind="stable"):
            both[:, :, n] = readings(columns[n].cells)
            self._finite(np.fmin(*both[:, :, n]), columns[n])
        valid = ~np.isnan(both)
        clear, unclear = valid & ~valid[::-1], valid.all(axis=0) & (both[0] != both[1])
        mark = int(clear[1].any())
        if unclear.any():
            has_other = np.array([_contains(column, ",."[mark]) for column in columns]).T
            # A separator of thousands is believed only where some clear number has one.
            is_believed = (has_other & clear[mark]).any()
            ambiguous = unclear & (clear[1 - mark].any() | (has_other & ~is_believed))
            for row, n in np.argwhere(ambiguous)[:1]:
                cause = "could have a decimal mark or a thousands separator"
                remedy = "save it with decimal points alone"
                raise self._error(row, columns[n], f"{columns[n].text[row]!r} {cause}: {remedy}")
        return np.where(valid[mark], both[mark], both[1 - mark])

    def _vectors(self, column: Column) -> Floats:
        width = column.vector_width

        def values(rows: slice) -> Floats:
            lengths = pc.list_value_length(cells := column.lists(rows)).fill_null(0).to_numpy()
            if (odd := lengths != width).any() or not width:
                cause = f"{lengths[odd.argmax()]} values, where most rows have {width}"
                raise self._error(rows.start + int(odd.argmax()), column, cause)
            flat = pc.list_flatten(cells)
            found = flat.to_numpy() if flat.type == pa.float32() else plain_numbers(flat)
            found = readings(flat)[0] if found is None else found
            if not (finite := np.isfinite(found)).all():
                cell = flat[first := int(finite.argmin())].as_py()
                hint = ": the vector was cut short when it was printed" if cell == "..." else ""
                cause = f"{cell!r} is not a number{hint}"
                raise self._error(rows.start + first // width, column, cause)
            return found

        is_single = not column.is_written and column.cells.type.value_type == pa.float32()
        shape, dtype = (len(self), width), np.float32 if is_single else np.float64
        return spooled(map(values, row_blocks(shape)), dtype, shape, self.on_disk)

    def _error(self, row: int, column: Column, cause: str) -> ValueError:
        names = (c.text[row] for c in self.columns if c.holds_text and c is not column)
        owner = next(filter(None, names), "")
        place = f"line {self.lines[row]}" + (f" ({owner[:40]})" if owner else "")
        return ValueError(f"{self.path}, {place}, column {column}: {cause}")


def gathered(batches: Iterable[Any], schema: Any, on_disk: bool) -> Any:
    """Return Arrow's batches as a table, whose cells lie in a temporary file if they may."""
    if not on_disk:
        return pa.Table.from_batches(batches, schema)
    with Spool(on_disk) as spool:
        with pa.ipc.new_stream(spool.file, schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
        stored = []
        for batch in pa.ipc.open_stream(pa.py_buffer(spool.buffer())):
            stored.append(batch)
            release_pages()
    return pa.Table.from_batches(stored, schema)


def _contains(column: Column, mark: str) -> Any:
    return pc.match_substring(pc.cast(column.cells, pa.string()), mark).fill_null(False).to_numpy()


def without_totals(table: Table) -> Table:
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
    columns = [replace(column, cells=column.cells[: rows.start]) for column in table.columns]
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
