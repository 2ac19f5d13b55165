"""A table, what its columns hold, and their cells as numbers."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearclass._checks import Floats, Ints
from nearclass._spool import Spool, release_pages, row_blocks, spooled
from nearclass.io import headings
from nearclass.io.cells import NOTATIONS, RESPELLINGS, SAMPLE_ROWS, cell_kind, is_number, mostly
from nearclass.io.data import is_position
from nearclass.io.names import loose
from nearclass.io.outputs import unescaped

_AROUND_NUMBERS = r"np\.\w+|tensor|array|\w+=[\w.':<>]+|[\[\](){}]"
_SPLIT = re.compile(r"train(ing)?|val(id|idation)?|dev|test(ing)?|eval", re.IGNORECASE)
_DATE = re.compile(r"\d{1,4}([-/.:])\d\d?\1\d{1,4}([ T].*)?")


@final
class Column:
    """An Arrow array of text, numbers or lists, its `heading` or "", and its place from 0."""

    def __init__(self, position: int, heading: str, cells: Any) -> None:
        self.position, self.heading, self.cells = position, heading, cells
        self.key = loose(heading)
        self.place = str(self) if heading else f"column {self}"
        self.is_written = pa.types.is_string(cells.type)
        kind = "vectors" if pa.types.is_nested(cells.type) else "numbers"
        self.sample = [] if kind == "vectors" else _as_text(cells[:SAMPLE_ROWS])
        kind = cell_kind(self.sample) if self.is_written else kind
        self.holds_numbers, self.holds_vectors = kind == "numbers", kind == "vectors"
        self.holds_files = kind == "files"
        self.holds_text = kind in ("files", "text") and any(self.sample)

    def __str__(self) -> str:
        return repr(self.heading) if self.heading else str(self.position + 1)

    @cached_property
    def holds_whole_numbers(self) -> bool:
        if not self.holds_numbers:
            return False
        values = rough_values(self.cells[:SAMPLE_ROWS])
        return not (values[np.isfinite(values)] % 1).any()

    @property
    def holds_flags(self) -> bool:
        return self.holds_whole_numbers and bool(np.isin(rough_values(self.cells), (0, 1)).all())

    @property
    def can_name(self) -> bool:
        return self.holds_text or self.holds_whole_numbers

    @property
    def is_split(self) -> bool:
        if self.key in headings.SPLITS:
            return self.can_name
        return self.holds_text and all(map(_SPLIT.fullmatch, set(self.text) - {""}))

    @property
    def is_date(self) -> bool:
        if self.holds_vectors or self.holds_files:
            return False
        is_headed = self.key in headings.DATES and not self.holds_flags  # which may be the fruit
        return is_headed or mostly(_DATE.fullmatch, self.sample[:3])

    @cached_property
    def repeats(self) -> bool:
        return pc.count_distinct(self.cells, "all").as_py() < len(self.cells)

    @cached_property
    def text(self) -> list[str]:
        cells = _as_text(self.cells)
        tidy = {cell: unicodedata.normalize("NFC", unescaped(cell)) for cell in set(cells)}
        return [tidy[cell] for cell in cells]

    @cached_property
    def vector_width(self) -> int:
        return int(np.median(pc.list_value_length(self.lists(slice(SAMPLE_ROWS))).fill_null(0)))

    def lists(self, rows: slice) -> Any:
        """Return some vectors as Arrow's lists, also where JSON, NumPy or torch printed them."""
        if not self.is_written:
            return self.cells[rows]
        separator = ";" if ";" in self.cells[0].as_py() else ","
        bare = pc.replace_substring_regex(self.cells[rows], f"{_AROUND_NUMBERS}|{separator}", " ")
        return pc.utf8_split_whitespace(pc.utf8_trim_whitespace(bare))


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
    def has_header(self) -> bool:
        return any(column.heading for column in self.columns)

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
            texts = (pc.cast(column.cells, pa.string()) for column in columns)
            has_other = np.array([pc.match_substring(t, ",."[mark]).to_numpy() for t in texts]).T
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


def as_floats(cells: Any) -> Floats:
    return pc.cast(cells, pa.float64(), safe=False).to_numpy()


def plain_numbers(cells: Any) -> Floats | None:
    """Return cells that are all written as a program writes numbers, or else None."""
    with suppress(pa.ArrowInvalid):
        return as_floats(cells)
    return None


def readings(cells: Any) -> Floats:
    """Return the values with a decimal point and with a decimal comma, as two rows; else NaN."""
    if not pa.types.is_string(cells.type):
        return np.array([as_floats(cells)] * 2)
    cells = pc.ascii_lower(cells)
    if pc.any(pc.match_substring_regex(cells, "|".join(RESPELLINGS))).as_py():
        for pattern, plain in RESPELLINGS.items():
            cells = pc.replace_substring_regex(cells, pattern, plain)
    both, present = [], {c for c in "., %" if pc.any(pc.match_substring(cells, c)).as_py()}
    for mark, other in (".,", ",."):
        digits = pc.if_else(pc.match_substring_regex(cells, NOTATIONS[mark]), cells, None)
        for old, new in ((other, ""), (" ", ""), ("%", ""), (mark, ".")):
            digits = pc.replace_substring(digits, old, new) if old in present else digits
        both.append(pc.cast(digits, pa.float64()).to_numpy())
    return np.array(both) / np.where(pc.ends_with(cells, "%").to_numpy(), 100, 1)


def rough_values(cells: Any) -> Floats:
    """Return a value for each cell, or NaN, for judging a column. 1,234 is taken as 1.234."""
    values = plain_numbers(cells)
    return np.fmin.reduce(readings(cells)) if values is None else values


def _as_text(cells: Any) -> list[str]:
    return ["" if cell is None or cell != cell else str(cell) for cell in cells.to_pylist()]
