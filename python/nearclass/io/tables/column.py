"""One column of a table, and what its cells hold."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, final

import numpy as np

from nearclass._checks import Floats
from nearclass.io.csv_output import unescaped
from nearclass.io.names import loose
from nearclass.io.tables import numbers
from nearclass.io.tables.arrow import pa, pc

SAMPLE_ROWS = 200
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-", "?"})

_CELLS_JUDGED = 25


@final
@dataclass(frozen=True, eq=False)
class Column:
    """The cells below one heading.

    Attributes:
        position: Its place in the file, from 0.
        heading: Empty if it has none.
        cells: An Arrow array of text, of numbers, or of lists of numbers.
    """

    position: int
    heading: str
    cells: Any

    def __str__(self) -> str:
        return repr(self.heading) if self.heading else str(self.position + 1)

    @property
    def place(self) -> str:
        return str(self) if self.heading else f"column {self}"

    @cached_property
    def key(self) -> str:
        return loose(self.heading)

    @cached_property
    def holds_numbers(self) -> bool:
        if not self.is_written:
            return not self._is_nested
        return mostly(numbers.is_number, self.sample)

    @cached_property
    def holds_vectors(self) -> bool:
        return mostly(numbers.is_vector, self.sample) if self.is_written else self._is_nested

    @property
    def holds_text(self) -> bool:
        return not (self.holds_numbers or self.holds_vectors) and any(self.sample)

    @property
    def holds_files(self) -> bool:
        return mostly(numbers.is_file_name, self.sample)

    @cached_property
    def holds_whole_numbers(self) -> bool:
        if not self.holds_numbers:
            return False
        values = Column(0, "", self.cells[:SAMPLE_ROWS]).values()
        return not (values[np.isfinite(values)] % 1).any()

    @property
    def holds_flags(self) -> bool:
        return self.holds_whole_numbers and bool(np.isin(self.values(), (0, 1)).all())

    @property
    def can_name(self) -> bool:
        return self.holds_text or self.holds_whole_numbers

    @cached_property
    def vector_width(self) -> int:
        return int(np.median(pc.list_value_length(self.lists(slice(_CELLS_JUDGED))).fill_null(0)))

    @property
    def is_written(self) -> bool:
        return bool(pa.types.is_string(self.cells.type))

    @cached_property
    def sample(self) -> list[str]:
        return [] if self._is_nested else _as_text(self.cells[:SAMPLE_ROWS])

    @cached_property
    def text(self) -> list[str]:
        cells = _as_text(self.cells)
        tidy = {cell: unicodedata.normalize("NFC", unescaped(cell)) for cell in set(cells)}
        return [tidy[cell] for cell in cells]

    @property
    def labels(self) -> list[Any]:
        return as_labels(self.text)

    @cached_property
    def repeats(self) -> bool:
        return pc.count_distinct(self.cells, "all").as_py() < len(self.cells)

    def readings(self) -> Floats:
        """Return the values with a decimal point and with a decimal comma; NaN where neither."""
        if self.is_written:
            return numbers.readings(self.cells)
        return np.array([numbers.plain_numbers(self.cells)] * 2)

    def values(self) -> Floats:
        """Return a value for each cell, or NaN, for judging a column. 1,234 is taken as 1.234."""
        values = numbers.plain_numbers(self.cells)
        return np.fmin.reduce(self.readings()) if values is None else values

    def lists(self, rows: slice) -> Any:
        """Return some cells of a column of vectors as Arrow's lists."""
        cells = self.cells[rows]
        return numbers.split_vectors(cells, self.cells[0].as_py()) if self.is_written else cells

    @property
    def _is_nested(self) -> bool:
        return bool(pa.types.is_nested(self.cells.type))


def mostly(test: Any, cells: list[str]) -> bool:
    """Say whether most of the first cells that are filled in pass the test."""
    given = [cell for cell in cells if cell.lower() not in MISSING][:_CELLS_JUDGED]
    return sum(map(bool, map(test, given))) * 2 > len(given)


def as_labels(cells: list[str]) -> list[Any]:
    """Return labels as integers if all are, apart from marks such as NA, and else as text."""
    distinct = set(cells) - {""}
    labels: dict[str, Any] = {
        c: int(Decimal(c.replace(",", "."))) for c in distinct if _is_whole(c)
    }
    if not labels or any(cell.lower() not in MISSING for cell in distinct - set(labels)):
        labels = {cell: " ".join(cell.split()) for cell in distinct}
    return [labels.get(cell) for cell in cells]


def _is_whole(cell: str) -> bool:
    """pandas writes 3.0 beside a blank, and np.savetxt writes 3.00e+00. 007 is a name."""
    if re.fullmatch(r"-?\d\.\d+e\+\d\d", cell):
        return float(cell).is_integer()
    return bool(re.fullmatch(r"(0|-?[1-9]\d{0,17})([.,]0*)?", cell))


def _as_text(cells: Any) -> list[str]:
    return ["" if cell is None or cell != cell else str(cell) for cell in cells.to_pylist()]
