"""A table's header, text columns and numbers, found among its rows."""

import unicodedata
import warnings
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from nearclass._checks import Floats
from nearclass.io.cells import SAMPLE_ROWS, Row, open_rows
from nearclass.io.csv_output import unescaped
from nearclass.io.names import loose
from nearclass.io.numbers import NumberStyle, is_number, readings

# Headings as `loose` spells them, the surest first.
LABEL_HEADINGS = ("label", "labels", "class", "classname", "classid", "category", "target", "y")
_NAME_HEADINGS = ("item", "path", "filepath", "file", "filename", "image", "imagepath", "name")
_NUMBER_HEADINGS = ("id", "imageid", "itemid", "sampleid", "rowid", "index", "unnamed: 0", "")
ITEM_HEADINGS = _NAME_HEADINGS + _NUMBER_HEADINGS
_MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-", "?"})


class Table:
    """A text table or spreadsheet, less its blank rows and columns and any title.

    Attributes:
        header: Each column's heading; empty if the table has no header.
        columns: The positions of the columns that are not blank.
        numeric: Those of them that hold mostly numbers.
    """

    def __init__(self, path: Path, more_headings: Collection[str] = ()) -> None:
        self.path = path
        self._all_rows = open_rows(path)
        self._headings = {*LABEL_HEADINGS, *ITEM_HEADINGS, *map(loose, more_headings)} - {""}
        sample = list(islice(self._all_rows(), SAMPLE_ROWS))
        if not sample:
            raise ValueError(f"{path} is empty")
        body = sample[len(sample) // 2 :]  # below any title, most likely
        self._width = max(Counter(len(row.cells) for row in body).items(), key=_commonest)[0]
        self.numeric = [c for c in range(self._width) if _mostly_numbers(body, c)]
        header, self._first_line = self._find_start(sample)
        self.header = self._fit_header(header.cells) if header else []
        self._repeated = header and header.cells
        rows = list(islice(self.rows(), SAMPLE_ROWS))
        if not rows:
            raise ValueError(f"{path} has a header but no rows")
        self.columns = [
            c
            for c in range(self._width)
            if (self.header and self.header[c]) or any(row.cells[c] for row in rows)
        ]
        self.numeric = [c for c in self.columns if _mostly_numbers(rows, c)]
        self._sample = rows

    def rows(self) -> Iterator[Row]:
        """Yield the rows below the header, all of one width."""
        for line, cells in self._all_rows():
            if line < self._first_line or cells == self._repeated:
                continue
            if len(cells) > self._width:
                raise ValueError(
                    f"{self.path}, line {line}: {len(cells)} cells, where {self._width} are "
                    "expected. Put quotation marks around a cell that holds the delimiter"
                )
            yield Row(line, cells + [""] * (self._width - len(cells)))

    def find(self, headings: Collection[str]) -> int | None:
        """Return the column of names or whole numbers that has the earliest of `headings`."""
        for heading in headings:
            found = [
                c for c in self._by_heading.get(loose(heading), []) if not self._has_fractions(c)
            ]
            if len(found) > 1 and heading:
                raise ValueError(f"{self.path} has {len(found)} columns named {heading!r}")
            if found and (heading or found[0] == self.columns[0]):
                return found[0]
        return None

    def measurements(self, taken: Collection[int | None]) -> list[int]:
        """Return the columns of numbers, less those `taken` and any that only number the rows."""
        first = [row.cells[self.columns[0]] for row in self._sample]
        counter = self.columns[0] if len(first) > 3 and _counts_up(first) else None
        apart = {*taken, counter, *(self.find([heading]) for heading in _NUMBER_HEADINGS)}
        rest = [column for column in self.columns if column not in apart]
        # One number in a column makes its other cells errors, not remarks.
        remarks = [c for c in rest if not any(is_number(row.cells[c]) for row in self._sample)]
        if remarks and remarks != rest:
            names = ", ".join(map(self.name, remarks[:10]))
            warnings.warn(
                f"{self.path}: columns without numbers are left out: {names}", stacklevel=3
            )
        return [column for column in rest if column not in remarks]

    def name(self, column: int) -> str:
        return repr(self.header[column]) if self.header and self.header[column] else f"{column + 1}"

    def text(self, column: int, *, required: bool = False) -> list[str]:
        cells = []
        for row in self.rows():
            if required and not row.cells[column]:
                raise self._error(row, column, "the cell is empty")
            cells.append(unicodedata.normalize("NFC", unescaped(row.cells[column])))
        return cells

    def numbers(self, columns: list[int]) -> Floats:
        """Return those columns as a float64 array, or name the first cell that is no number."""
        if not columns:
            raise ValueError(f"{self.path} has no columns of numbers")
        with suppress(ValueError):
            return self._plain_numbers(columns)
        styles = NumberStyle.by_column([row.cells[c] for c in columns] for row in self.rows())
        values = []
        for row in self.rows():
            values.append(np.empty(len(columns)))
            for position, column in enumerate(columns):
                try:
                    values[-1][position] = styles[position].read(row.cells[column])
                except ValueError as error:
                    raise self._error(row, column, str(error)) from None
        return np.array(values)

    @cached_property
    def _by_heading(self) -> dict[str, list[int]]:
        columns: dict[str, list[int]] = {}
        for column in self.columns if self.header else []:
            columns.setdefault(loose(self.header[column]), []).append(column)
        return columns

    def _has_fractions(self, column: int) -> bool:
        values = (readings(row.cells[column]).values() for row in self._sample)
        return column in self.numeric and any(v and all(x % 1 for x in v) for v in values)

    def _plain_numbers(self, columns: list[int]) -> Floats:
        """The fast way, for a table that keeps to one decimal mark and has nothing else."""
        sample = (row.cells[c] for row in islice(self.rows(), 5) for c in columns)
        has_commas = NumberStyle.of(sample).decimal_marks == {","}
        values = []
        for row in self.rows():
            text = "\0".join([row.cells[column] for column in columns])
            if "_" in text or ("." if has_commas else ",") in text:
                raise ValueError("not plain")
            values.append(np.array(text.replace(",", ".").split("\0"), dtype=np.float64))
        if not np.isfinite(matrix := np.array(values)).all():
            raise ValueError("not finite")
        return matrix

    def _find_start(self, sample: list[Row]) -> tuple[Row | None, int]:
        """Return the header, and the line at which the data begin."""
        n_filled = max(sum(map(bool, row.cells)) for row in sample[len(sample) // 2 :])
        header = None
        for row in sample[:20]:
            filled = [cell for cell in row.cells if cell]
            if self._is_header(row) and len(filled) >= min(n_filled, max(n_filled - 1, 2)):
                if self._is_named(row):
                    return row, row.line + 1
                if header:
                    message = (
                        f"line {header.line} is taken as a title, line {row.line} as the header"
                    )
                    warnings.warn(f"{self.path}: {message}", stacklevel=2)
                header = row
            elif len(filled) >= min(3, n_filled) and self._is_data(filled):  # not "Year:, 2024"
                break
        if header:
            return header, header.line + 1
        titles = (r for r in sample if len(r.cells) > 1 or n_filled == 1 or is_number(r.cells[0]))
        return None, next(titles).line

    def _is_data(self, cells: list[str]) -> bool:
        return sum(map(is_number, cells)) * 2 > len(self.numeric) > 0

    def _is_named(self, row: Row) -> bool:
        return any(loose(cell.lstrip("# ")) in self._headings for cell in row.cells)

    def _is_header(self, row: Row) -> bool:
        cells = [row.cells[c] for c in self.numeric if c < len(row.cells)]
        if not self.numeric:
            return self._is_named(row)
        words = [cell for cell in cells if cell.lower() not in _MISSING and not is_number(cell)]
        if len(words) * 2 > len(cells):
            return True
        # pandas and spreadsheets number their columns: 0, 1, 2 or 1, 2, 3.
        digits = [cell for cell in row.cells if is_number(cell)]
        return _counts_up(digits) and (self._is_named(row) or not row.cells[0] or len(digits) > 3)

    def _fit_header(self, cells: list[str]) -> list[str]:
        cells = [cells[0].lstrip("# "), *cells[1:]] if cells[0] != "#" else ["", *cells[1:]]
        if len(cells) == self._width - 1 and self.numeric[-1:] == [self._width - 1]:
            cells = ["", *cells]  # R leaves out the heading of its row names
        self._width = max(self._width, len(cells))
        return cells + [""] * (self._width - len(cells))

    def _error(self, row: Row, column: int, cause: str) -> ValueError:
        owner = next(
            (c for c in row.cells if c and not is_number(c) and c != row.cells[column]), ""
        )
        place = f"line {row.line}" + (f" ({owner[:40]})" if owner else "")
        return ValueError(f"{self.path}, {place}, column {self.name(column)}: {cause}")


def _counts_up(cells: list[str]) -> bool:
    return any(cells == [str(first + n) for n in range(len(cells))] for first in (0, 1))


def _commonest(width_and_count: tuple[int, int]) -> tuple[int, int]:
    return width_and_count[::-1]


def _mostly_numbers(rows: list[Row], column: int) -> bool:
    cells = [row.cells[column] for row in rows[:25] if column < len(row.cells)]
    given = [cell for cell in cells if cell.lower() not in _MISSING]
    return sum(map(is_number, given)) * 2 > len(given)
