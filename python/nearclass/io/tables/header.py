"""Which of a table's first rows is its header."""

from pathlib import Path
from typing import Any

import numpy as np

from nearclass._checks import Floats
from nearclass.io import headings
from nearclass.io.names import loose
from nearclass.io.options import Options
from nearclass.io.tables.arrow import pa
from nearclass.io.tables.column import MISSING, Column, mostly
from nearclass.io.tables.numbers import counts_up, is_file_name, is_number, is_vector

_MOST_TITLE_ROWS = 20
_ROWS_TO_COMPARE = 4  # fewer do not show what an ordinary row is like
_COLUMNS_TO_COMPARE = 50


def find_header(
    sample: dict[int, list[str]], width: int, path: Path, options: Options
) -> tuple[int, list[str]]:
    """Return the line at which the data begin, and the header's cells, if there is one.

    `sample` holds the first rows by their lines. A title is a short row, a note such as
    `Year:, 2024`, or a row that a blank line follows.
    """
    rows, wordy = _FirstRows(list(sample.values()), width, options), []
    for line in list(sample)[: 0 if options.header is False else _MOST_TITLE_ROWS]:
        if not rows.is_full(cells := sample[line]):
            continue
        if options.header or rows.is_named(cells):
            return line + 1, cells
        if rows.has_headings(cells):
            wordy.append(line)
        elif line + 1 in sample and not (cells[0].startswith("#") or cells[0].endswith(":")):
            break  # this could be an item, so no later row is the header
    if wordy:
        return wordy[0] + 1, sample[wordy[0]]
    start = next((line for line, cells in sample.items() if not rows.is_title(cells)), min(sample))
    if options.header is None and rows.stands_out(sample[start]):
        raise ValueError(
            f"{path}, line {start} could be a header of numbers, or an item: "
            "say which with --header or --no-header"
        )
    return start, []


class _FirstRows:
    """Compares a row with the later half of the sample, which lies below any title."""

    def __init__(self, rows: list[list[str]], width: int, options: Options) -> None:
        self._rows, self._body = rows, rows[len(rows) // 2 :]
        self._n_filled = max(sum(map(bool, cells)) for cells in self._body)
        self._tests: dict[int, Any] = {}  # for each column that holds numbers, vectors or files
        for position in range(width):
            cells = _column(self._body[:25], position)
            passed = (test for test in (is_number, is_vector, is_file_name) if mostly(test, cells))
            self._tests |= {position: test} if (test := next(passed, None)) else {}
        self._numeric = [position for position, test in self._tests.items() if test is is_number]
        known = *headings.LABELS, *headings.NAMES, *headings.NUMBERS, *headings.INDEXES
        known += (*options.names, *options.roles)
        self._known = {loose(name) for name in known if not is_number(name)} - {""}
        self._features = set(map(loose, options.feature_names))

    def is_full(self, cells: list[str]) -> bool:
        """pandas leaves the heading of its index blank."""
        return 1 + sum(map(bool, cells[1:])) >= min(self._n_filled, max(self._n_filled - 1, 2))

    def is_title(self, cells: list[str]) -> bool:
        return len(cells) == 1 and self._n_filled > 1 and not is_number(cells[0])

    def is_named(self, cells: list[str]) -> bool:
        """Say whether it has the model's features, or a usual heading that is no class below."""
        keys = [loose(cell.lstrip("# ")) for cell in cells]
        if "label" in keys or (self._features and self._features <= set(keys)):
            return True
        if self._tests and not (self.has_headings(cells) or self._is_in_order(cells)):
            return False
        others = [row for row in self._rows if row != cells or len(cells) == 1]
        return any(
            key in self._known and _column(others, n).count(cells[n]) <= (len(cells) == 1)
            for n, key in enumerate(keys)
        )

    def has_headings(self, cells: list[str]) -> bool:
        """Say whether it has words above numbers or files, or numbers the columns."""
        above = {n: cell for n, cell in enumerate(cells) if n in self._tests}
        words = [c for n, c in above.items() if c.lower() not in MISSING and not self._tests[n](c)]
        digits = [cell for cell in cells if is_number(cell)]
        digits = digits[:-1] if len(digits) > 2 and digits[-1] == "0" else digits  # a joined Series
        if len(words) * 2 > len(above):
            return True
        if not cells[0]:  # the blank heading of an index
            return counts_up(digits) or (not digits and all(row[0] for row in self._body))
        return len(digits) > 1 and counts_up(digits) and (len(digits) > 3 or self.stands_out(cells))

    def stands_out(self, cells: list[str]) -> bool:
        """Say whether it rises or falls like wavelengths, and is unlike the later rows."""
        if len(self._body) <= _ROWS_TO_COMPARE or len(self._numeric) < 2:
            return False
        first, rest = np.split(self._numbers([cells, *self._body]), [1])
        low, high = rest.min(axis=0), rest.max(axis=0)
        is_far = (np.maximum(low - first, first - high) > high - low).mean() > 0.5
        is_rounder = not (first % 1).any() and (rest % 1 > 0).any(axis=1).all()
        return self._is_in_order(cells) and bool(is_far or is_rounder)

    def _is_in_order(self, cells: list[str]) -> bool:
        numbers = self._numbers([cells])
        return set(np.sign(np.diff(numbers[~np.isnan(numbers)]))) in ({1}, {-1})

    def _numbers(self, rows: list[list[str]]) -> Floats:
        positions = self._numeric[:_COLUMNS_TO_COMPARE]
        cells = [cells[n] if n < len(cells) else "" for cells in rows for n in positions]
        values = Column(0, "", pa.chunked_array([cells], pa.string())).values()
        return np.where(np.isfinite(values), values, np.nan).reshape(len(rows), -1)


def _column(rows: list[list[str]], position: int) -> list[str]:
    return [cells[position] for cells in rows if position < len(cells)]
