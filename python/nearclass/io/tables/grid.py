"""Rows of cells as a table: below any title, and without blank rows or columns."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nearclass._checks import Ints
from nearclass.io import guards
from nearclass.io.options import Options
from nearclass.io.tables.arrow import pa, pc
from nearclass.io.tables.column import SAMPLE_ROWS, Column
from nearclass.io.tables.header import find_header
from nearclass.io.tables.table import Table, gathered

PADDING = " \t\r\n\xa0\u2009\u202f\u200b\u3000\ufeff\x1a"

_CELLS_AT_ONCE = 1 << 19


class Row(NamedTuple):
    line: int
    cells: list[str]


class Rows(NamedTuple):
    """`stream` yields a file's rows, as often as it is called."""

    path: Path
    stream: Callable[[], Generator[Row, None, None]]
    encoding: str | None = None

    def first(self, n_rows: int | None) -> dict[int, list[str]]:
        """Return the rows that are not blank by their lines, each up to its last filled cell."""
        with closing(self.stream()) as stream:
            rows = ((line, trimmed(cells, self.path)) for line, cells in stream)
            return dict(islice((row for row in rows if row[1]), n_rows))


def trimmed(cells: list[str], path: Path) -> list[str]:
    guards.check_shape(path, 0, len(cells))
    cells = [cell.strip(PADDING) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def table_of(rows: Rows, options: Options) -> Table:
    if not (sample := rows.first(SAMPLE_ROWS)):
        raise ValueError(f"{rows.path} is empty")
    lengths = Counter(map(len, list(sample.values())[len(sample) // 2 :]))
    width = max(lengths, key=lambda length: (lengths[length], length))
    start, header = find_header(sample, width, rows.path, options)
    headings = _headings(header, width, sample[max(sample)])
    width = max(width, len(headings))
    schema, lines = pa.schema([(str(n), pa.string()) for n in range(width)]), []

    def batches(body: Iterator[Row]) -> Iterator[Any]:
        while part := list(islice(body, max(_CELLS_AT_ONCE // width, SAMPLE_ROWS))):
            own_lines, texts = _columns(part, width)
            lines.append(own_lines)
            yield pa.record_batch(texts, schema=schema)

    with closing(rows.stream()) as stream:
        body = _body((row for row in stream if row.line >= start), header, width, rows.path)
        content = gathered(batches(body), schema, options.on_disk)
    if not content.num_rows:
        raise ValueError(f"{rows.path} has a header but no rows")
    pairs = enumerate(zip_longest(headings, content.columns, fillvalue=""))
    columns = [Column(position, heading, texts) for position, (heading, texts) in pairs]
    columns = [c for c in columns if c.heading or any(c.sample) or _is_filled(c)]
    return Table(rows.path, columns, np.concatenate(lines), rows.encoding, options.on_disk)


def _is_filled(column: Column) -> bool:
    return bool(pc.max(pc.binary_length(column.cells)).as_py())


def _headings(header: list[str], width: int, last_row: list[str]) -> list[str]:
    if not header:
        return []
    headings = [header[0].lstrip("# "), *header[1:]]
    # R leaves out the heading of its row names.
    lacks_first = len(headings) == width - 1 and header[0] and last_row[0]
    return ["", *headings] if lacks_first else headings


def _body(rows: Iterator[Row], header: list[str], width: int, path: Path) -> Iterator[Row]:
    """Yield rows of one width, less any repeat of the header."""
    marker = header[-1] if header else None
    for row in rows:
        cells = row.cells
        if len(cells) != width:
            if len(cells := trimmed(cells, path)) > width:
                raise ValueError(
                    f"{path}, line {row.line}: {len(cells)} cells, where {width} are expected. "
                    "Put quotation marks around a cell that holds the delimiter"
                )
            row = row._replace(cells=cells + [""] * (width - len(cells)))
        if row.cells[len(header) - 1].strip(PADDING) != marker or trimmed(cells, path) != header:
            yield row


def _columns(rows: list[Row], width: int) -> tuple[Ints, list[Any]]:
    """Return the lines of the rows that are not blank, and their columns."""
    cells = pa.array([cell for row in rows for cell in row.cells], pa.string())
    cells = pc.utf8_trim(cells, PADDING)
    kept = np.flatnonzero(pc.binary_length(cells).to_numpy().reshape(-1, width).any(axis=1))
    by_column = cells.take(np.add.outer(np.arange(width), kept * width).ravel())
    columns = [by_column[n * len(kept) : (n + 1) * len(kept)] for n in range(width)]
    return np.array([row.line for row in rows])[kept], columns
