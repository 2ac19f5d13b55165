"""Rows of cells as a table: below any title and header, and without blank rows or columns."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearclass._checks import Floats
from nearclass.io import headings
from nearclass.io.cells import CELLS_JUDGED, MISSING, SAMPLE_ROWS, cell_kind, counts_up, is_number
from nearclass.io.data import Options
from nearclass.io.names import loose
from nearclass.io.rows import PADDING, Row, Rows, trimmed
from nearclass.io.tables.table import Column, Table, gathered, rough_values

_CELLS_AT_ONCE = 1 << 19
_MOST_TITLE_ROWS = 20
_ROWS_TO_COMPARE = 4  # fewer do not show what an ordinary row is like
_COLUMNS_TO_COMPARE = 50


def table_of(rows: Rows, options: Options) -> Table:
    if not (sample := rows.first(SAMPLE_ROWS)):
        raise ValueError(f"{rows.path} is empty")
    top = _FirstRows(sample, options)
    start, header = top.find_header(options.header, rows.path)
    names = [header[0].lstrip("# "), *header[1:]] if header else []
    if header and header[0] and len(header) == top.width - 1 and sample[max(sample)][0]:
        names.insert(0, "")  # R leaves out the heading of its row names
    width, lines = max(top.width, len(names)), []
    schema = pa.schema([(str(n), pa.string()) for n in range(width)])

    def batches(body: Iterator[Row]) -> Iterator[Any]:
        while part := dict(islice(body, max(_CELLS_AT_ONCE // width, SAMPLE_ROWS))):
            # A few calls on all the cells are faster than one for each cell or column.
            cells = pa.array([cell for row in part.values() for cell in row], pa.string())
            cells = pc.utf8_trim(cells, PADDING)
            kept = np.flatnonzero(pc.binary_length(cells).to_numpy().reshape(-1, width).any(axis=1))
            lines.append(np.array(list(part))[kept])
            by_column = cells.take(np.add.outer(np.arange(width), kept * width).ravel())
            texts = [by_column.slice(n * len(kept), len(kept)) for n in range(width)]
            yield pa.record_batch(texts, schema=schema)

    with closing(rows.stream()) as stream:
        body = _body((row for row in stream if row[0] >= start), header, width, rows.path)
        content = gathered(batches(body), schema, options.on_disk)
    if not content.num_rows:
        raise ValueError(f"{rows.path} has a header but no rows")
    pairs = enumerate(zip_longest(names, content.columns, fillvalue=""))
    columns = [Column(position, heading, texts) for position, (heading, texts) in pairs]
    columns = [c for c in columns if c.heading or any(c.sample) or pc.max(c.cells).as_py()]
    return Table(rows.path, columns, np.concatenate(lines), rows.encoding, options.on_disk)


def _body(rows: Iterator[Row], header: list[str], width: int, path: Path) -> Iterator[Row]:
    """Yield rows of one width, less any repeat of the header."""
    marker = header[-1] if header else None
    for line, cells in rows:
        if len(cells) != width:
            if len(cells := trimmed(cells, path)) > width:
                raise ValueError(
                    f"{path}, line {line}: {len(cells)} cells, where {width} are expected. "
                    "Put quotation marks around a cell that holds the delimiter"
                )
            cells += [""] * (width - len(cells))
        if cells[len(header) - 1].strip(PADDING) != marker or trimmed(cells, path) != header:
            yield line, cells


class _FirstRows:
    """Compares a row with the later half of the sample, which lies below any title."""

    def __init__(self, sample: dict[int, list[str]], options: Options) -> None:
        self._sample, self._body = sample, list(sample.values())[len(sample) // 2 :]
        lengths = Counter(map(len, self._body))
        self.width = max(lengths, key=lambda length: (lengths[length], length))
        self._n_filled = max(sum(map(bool, cells)) for cells in self._body)
        kinds = (cell_kind(_column(self._body[:CELLS_JUDGED], n)) for n in range(self.width))
        self._kinds = {position: kind for position, kind in enumerate(kinds) if kind != "text"}
        self._numeric = [position for position, kind in self._kinds.items() if kind == "numbers"]
        known = *headings.LABELS, *headings.NAMES, *headings.NUMBERS, *headings.INDEXES
        known += (*options.names, *options.roles)
        self._known = {loose(name) for name in known if not is_number(name)} - {""}
        self._features = set(map(loose, options.feature_names))

    def find_header(self, has_header: bool | None, path: Path) -> tuple[int, list[str]]:
        """Return the line at which the data begin, and the header's cells, if there is one.

        A title is a short row, a note such as `Year:, 2024`, or a row that a blank line follows.
        """
        sample, wordy = self._sample, []
        for line, cells in islice(sample.items(), 0 if has_header is False else _MOST_TITLE_ROWS):
            # pandas leaves the heading of its index blank, so the first cell always counts.
            if 1 + sum(map(bool, cells[1:])) < min(self._n_filled, max(self._n_filled - 1, 2)):
                continue
            if has_header or self._is_named(cells):
                return line + 1, cells
            if self._has_headings(cells):
                wordy.append(line)
            elif line + 1 in sample and not (cells[0].startswith("#") or cells[0].endswith(":")):
                break  # this could be an item, so no later row is the header
        if wordy:
            return wordy[0] + 1, sample[wordy[0]]
        start = next((n for n, c in sample.items() if not self._is_title(c)), min(sample))
        if has_header is None and self._stands_out(sample[start]):
            raise ValueError(
                f"{path}, line {start} could be a header of numbers, or an item: "
                "say which with --header or --no-header"
            )
        return start, []

    def _is_title(self, cells: list[str]) -> bool:
        return len(cells) == 1 and self._n_filled > 1 and not is_number(cells[0])

    def _is_named(self, cells: list[str]) -> bool:
        """Say whether it has the model's features, or a usual heading that is no class below."""
        keys = [loose(cell.lstrip("# ")) for cell in cells]
        if "label" in keys or (self._features and self._features <= set(keys)):
            return True
        if self._kinds and not (self._has_headings(cells) or self._is_in_order(cells)):
            return False
        others = [row for row in self._sample.values() if row != cells or len(cells) == 1]
        return any(
            key in self._known and _column(others, n).count(cells[n]) <= (len(cells) == 1)
            for n, key in enumerate(keys)
        )

    def _has_headings(self, cells: list[str]) -> bool:
        """Say whether it has words above numbers or files, or numbers the columns."""
        above = [(cell, self._kinds[n]) for n, cell in enumerate(cells) if n in self._kinds]
        words = [c for c, kind in above if c.lower() not in MISSING and cell_kind([c]) != kind]
        digits = [cell for cell in cells if is_number(cell)]
        digits = digits[:-1] if len(digits) > 2 and digits[-1] == "0" else digits  # a joined Series
        if len(words) * 2 > len(above):
            return True
        if not cells[0]:  # the blank heading of an index
            return counts_up(digits) or (not digits and all(row[0] for row in self._body))
        is_counter = len(digits) > 1 and counts_up(digits)
        return is_counter and (len(digits) > 3 or self._stands_out(cells))

    def _stands_out(self, cells: list[str]) -> bool:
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
        values = rough_values(pa.chunked_array([cells], pa.string()))
        return np.where(np.isfinite(values), values, np.nan).reshape(len(rows), -1)


def _column(rows: list[list[str]], position: int) -> list[str]:
    return [cells[position] for cells in rows if position < len(cells)]
