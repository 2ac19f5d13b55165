"""Which of a table's first rows is its header."""

import re
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa

from nearclass.io import headings
from nearclass.io.names import loose
from nearclass.io.options import Options
from nearclass.io.tables.column import MISSING, Column, mostly
from nearclass.io.tables.numbers import is_number, is_vector

is_file_name = re.compile(r".+\.[a-z][a-z0-9]{1,3}", re.IGNORECASE).fullmatch

_MOST_TITLE_ROWS = 20
_ROWS_TO_COMPARE = 8  # fewer do not show what an ordinary row is like
_COLUMNS_TO_COMPARE = 50


def find_header(
    sample: dict[int, list[str]], width: int, path: Path, options: Options
) -> tuple[int, list[str]]:
    """Return the line at which the data begin, and the header's cells, if there is one.

    `sample` holds the first rows by their lines. Rows that are too short for a header are titles.
    """
    rows = _FirstRows(list(sample.values()), width, options)
    found = None
    for line, cells in list(sample.items())[: _MOST_TITLE_ROWS * (options.header is not False)]:
        if rows.is_full(cells) and (rows.is_named(cells) or options.header):
            return line + 1, cells
        if rows.is_full(cells) and rows.has_headings(cells):
            if found:
                message = f"line {found} is taken as a title, line {line} as the header"
                warnings.warn(f"{path}: {message}", stacklevel=2)
            found = line
        elif rows.is_data(cells):
            break
    if found:
        return found + 1, sample[found]
    start = next((line for line, cells in sample.items() if not rows.is_title(cells)), min(sample))
    later = [cells for line, cells in sample.items() if line > start]
    if options.header is None and rows.stands_out(sample[start], later):
        raise ValueError(
            f"{path}, line {start} could be a header of numbers, or an item: "
            "say which with --header or --no-header"
        )
    return start, []


class _FirstRows:
    """Judges a row against the later half of the sample, which lies below any title."""

    def __init__(self, rows: list[list[str]], width: int, options: Options) -> None:
        self._rows, self._body = rows, rows[len(rows) // 2 :]
        self._n_filled = max(sum(map(bool, cells)) for cells in self._body)
        self._tests = {}  # for each column that holds numbers, vectors or files
        for position in range(width):
            cells = _column(self._body[:25], position)
            for test in (is_number, is_vector, is_file_name):
                if mostly(test, cells):
                    self._tests[position] = test
                    break
        self._numeric = [position for position, test in self._tests.items() if test is is_number]
        known = *headings.LABELS, *headings.NAMES, *headings.NUMBERS, *options.names, *options.roles
        self._known = {loose(name) for name in known if not is_number(name)} - {""}
        self._features = set(map(loose, options.feature_names))

    def is_full(self, cells: list[str]) -> bool:
        """pandas leaves the heading of its index blank."""
        return 1 + sum(map(bool, cells[1:])) >= min(self._n_filled, max(self._n_filled - 1, 2))

    def is_title(self, cells: list[str]) -> bool:
        return len(cells) == 1 and self._n_filled > 1 and not is_number(cells[0])

    def is_data(self, cells: list[str]) -> bool:
        """A row such as "Year:, 2024" is not."""
        is_long = sum(map(bool, cells)) >= min(3, self._n_filled)
        return is_long and sum(map(is_number, cells)) * 2 > len(self._numeric) > 0

    def is_named(self, cells: list[str]) -> bool:
        """Say whether it has the model's features, or a usual heading that is no class below."""
        keys = [loose(cell.lstrip("# ")) for cell in cells]
        if self._features and self._features <= set(keys):
            return True
        usual = [n for n, key in enumerate(keys) if key in self._known]
        if usual and self._tests and "label" not in keys and not self.has_headings(cells):
            numbers = self._numbers([cells])[0]
            numbers = numbers[~np.isnan(numbers)]
            if not len(numbers) or (
                (numbers % 1).any() and not (len(numbers) > 2 and _in_order(numbers))
            ):
                return False
        others = [row for row in self._rows if row != cells or len(cells) == 1]
        return any(
            keys[n] == "label" or _column(others, n).count(cells[n]) <= (len(cells) == 1)
            for n in usual
        )

    def has_headings(self, cells: list[str]) -> bool:
        """Say whether it has words above numbers or files, or numbers the columns."""
        above = {n: cell for n, cell in enumerate(cells) if n in self._tests}
        words = [c for n, c in above.items() if c.lower() not in MISSING and not self._tests[n](c)]
        if len(words) * 2 > len(above):
            return True
        digits = [cell for cell in cells if is_number(cell)]
        if not (cells[0] or digits) and all(row[0] for row in self._body):
            return True  # words beside the blank heading of an index
        digits = digits[:-1] if len(digits) > 2 and digits[-1] == "0" else digits  # a joined Series
        if len(digits) <= bool(cells[0]) or not counts_up(digits):
            return False
        fractions = (self._numbers(self._body) % 1 > 0).any(axis=1)
        is_unlike = len(self._rows) > _ROWS_TO_COMPARE and fractions.all()
        return len(digits) > 3 or not cells[0] or is_unlike

    def stands_out(self, cells: list[str], later: list[list[str]]) -> bool:
        """Say whether it rises or falls steadily like wavelengths, and is unlike the later rows."""
        if len(later) < _ROWS_TO_COMPARE or len(self._numeric) < 2:
            return False
        first, rest = self._numbers([cells])[0], self._numbers(later)
        if np.isnan(first).any() or np.isnan(rest).any() or not _in_order(first):
            return False
        low, high = rest.min(axis=0), rest.max(axis=0)
        outside = np.maximum(low - first, first - high) > high - low

        def is_even(row: np.ndarray) -> bool:
            return len(row) > 2 and np.allclose(np.diff(row), row[1] - row[0])

        return bool(
            outside.mean() > 0.5
            or (not (first % 1).any() and (rest % 1).any(axis=1).all())
            or (is_even(first) and not any(map(is_even, rest)))
        )

    def _numbers(self, rows: list[list[str]]) -> np.ndarray:
        positions = self._numeric[:_COLUMNS_TO_COMPARE]
        cells = [cells[n] if n < len(cells) else "" for cells in rows for n in positions]
        values = Column(0, "", pa.chunked_array([cells], pa.string())).values()
        return np.where(np.isfinite(values), values, np.nan).reshape(len(rows), -1)


def counts_up(cells: list[str]) -> bool:
    return bool(cells) and any(cells == [str(s + n) for n in range(len(cells))] for s in (0, 1))


def _in_order(values: np.ndarray) -> bool:
    return bool((np.diff(values) > 0).all() or (np.diff(values) < 0).all())


def _column(rows: list[list[str]], position: int) -> list[str]:
    return [cells[position] for cells in rows if position < len(cells)]
