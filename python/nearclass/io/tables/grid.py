"""Rows of cells as a table: below any title, and without blank rows or columns."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearclass.io import guards
from nearclass.io.options import Options
from nearclass.io.tables.column import SAMPLE_ROWS, Column
from nearclass.io.tables.header import find_header
from nearclass.io.tables.table import Table, gathered

PADDING = " \t\r\n\xa0\u2009\u202f\u200b\u3000\ufeff\x1a"

_CELLS_AT_ONCE = 1 << 19


class Row(NamedTuple):
    """A row's line in the file, its cells, and which of them a workbook stores as fractions."""

    line: int
    cells: list[str]
    stored: bytes = b""


@dataclass(frozen=True)
class Rows:
    """`stream` yields a file's rows, as often as it is called."""

    path: Path
    stream: Callable[[], Generator[Row, None, None]]
    encoding: str | None = None

    def filled(self, limit: int | None = None) -> list[Row]:
        """Return the first rows that are not blank, each up to its last filled cell."""
        rows: list[Row] = []
        with closing(self.stream()) as stream:
            for line, cells, stored in stream:
                guards.check_shape(self.path, len(rows), len(cells))
                rows += [Row(line, cells, stored)] if (cells := trimmed(cells)) else []
                if len(rows) == limit:
                    break
        return rows


def trimmed(cells: list[str]) -> list[str]:
    cells = [cell.strip(PADDING) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def table_of(rows: Rows, options: Options) -> Table:
    if not (sample := rows.filled(SAMPLE_ROWS)):
        raise ValueError(f"{rows.path} is empty")
    lengths = Counter(len(row.cells) for row in sample[len(sample) // 2 :])
    width = max(lengths, key=lambda length: (lengths[length], length))
    cells = {row.line: row.cells for row in sample}
    start, header = find_header(cells, width, rows.path, options)
    headings = _headings(header, width, sample[-1].cells)
    width = max(width, len(headings))
    with closing(rows.stream()) as stream:
        body = _body((row for row in stream if row.line >= start), header, width, rows.path)
        size = max(_CELLS_AT_ONCE // width, SAMPLE_ROWS)
        parts = (_columns(part, width) for part in iter(lambda: list(islice(body, size)), []))
        lines: list[Any] = []
        masks: list[Any] = []

        def batches() -> Iterator[Any]:
            for own_lines, texts, mask in parts:
                lines.append(own_lines)
                masks.append(mask)
                yield pa.record_batch(texts, schema=schema)

        schema = pa.schema([(str(n), pa.string()) for n in range(width)])
        content = gathered(batches(), schema, options.on_disk)
    if not content.num_rows:
        raise ValueError(f"{rows.path} has a header but no rows")
    stored = np.concatenate(masks) if sample[0].stored else None
    columns = [
        Column(n, heading, texts, None if stored is None else stored[:, n])
        for n, (heading, texts) in enumerate(zip(chain(headings, [""] * width), content.columns))  # noqa: B905
    ]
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
            if len(cells := trimmed(cells)) > width:
                raise ValueError(
                    f"{path}, line {row.line}: {len(cells)} cells, where {width} are expected. "
                    "Put quotation marks around a cell that holds the delimiter"
                )
            row = row._replace(cells=cells + [""] * (width - len(cells)))
        if row.cells[len(header) - 1].strip(PADDING) != marker or trimmed(cells) != header:
            yield row


def _columns(rows: list[Row], width: int) -> tuple[Any, list[Any], Any]:
    """Return the lines of the rows that are not blank, their columns, and their stored cells."""
    cells = pa.array([cell for row in rows for cell in row.cells], pa.string())
    cells = pc.utf8_trim(cells, PADDING)
    kept = np.flatnonzero(pc.binary_length(cells).to_numpy().reshape(-1, width).any(axis=1))
    by_column = cells.take(np.add.outer(np.arange(width), kept * width).ravel())
    flags = b"".join(row.stored[:width].ljust(width, b"\0") for row in rows if row.stored)
    return (
        np.array([row.line for row in rows])[kept],
        [by_column[n * len(kept) : (n + 1) * len(kept)] for n in range(width)],
        np.frombuffer(flags, bool).reshape(-1, width)[kept] if flags else None,
    )
