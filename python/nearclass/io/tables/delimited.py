"""Delimited text as rows of cells."""

import csv
import re
from collections import Counter
from collections.abc import Generator
from contextlib import closing
from itertools import islice
from pathlib import Path

from nearclass.io.guards import MAX_LINE_BYTES
from nearclass.io.tables.column import SAMPLE_ROWS
from nearclass.io.tables.grid import Row, Rows
from nearclass.io.tables.numbers import is_number
from nearclass.io.text import TextFile

_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)


def read_rows(path: Path, encoding: str | None) -> Rows:
    file = TextFile(path, encoding)
    with closing(file.lines()) as lines:
        sample = list(islice(filter(str.strip, lines), SAMPLE_ROWS))
    hint = sample and _EXCEL_HINT.fullmatch(sample[0])
    delimiter = hint[1] if hint else _delimiter("".join(sample))
    return Rows(path, lambda: _rows(file, delimiter), file.encoding)


def _delimiter(sample: str) -> str:
    """Return the mark that splits most lines alike. Commas lose a tie: they may be decimal.

    csv.Sniffer and CleverCSV both take the commas in labels and numbers for the delimiter.
    """
    lines = re.sub(r'"[^"]*"', "_", sample).splitlines()

    def evenness(mark: str) -> int:
        counts = Counter(line.strip().rstrip(mark).count(mark) for line in lines)
        return max((n for count, n in counts.items() if count), default=0)

    best = max("\t;,|", key=evenness)
    spaced = sum(sum(map(is_number, line.rsplit(maxsplit=4)[-4:])) > 1 for line in lines)
    is_spaced = evenness(best) <= max(len(lines) / 2, 1) and spaced > len(lines) / 2
    return " " if is_spaced and best not in lines[-1] else best if evenness(best) else ","


def _rows(file: TextFile, delimiter: str) -> Generator[Row, None, None]:
    line, usual_limit = 1, csv.field_size_limit(MAX_LINE_BYTES)  # a cell may hold a long vector
    try:
        with closing(file.lines()) as lines:
            # np.savetxt starts its header with "# ".
            bare = (text.lstrip("# ") for text in lines) if delimiter == " " else lines
            reader = csv.reader(bare, delimiter=delimiter, skipinitialspace=True)
            for cells in reader:
                if reader.line_num > line and _swallows_rows(cells, delimiter):
                    raise csv.Error("a quotation mark is not closed on this line")
                if cells and not (line == 1 and cells[0].lower().startswith("sep=")):
                    yield Row(line, cells)
                line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{file.path}, line {line}: {error}") from None
    finally:
        csv.field_size_limit(usual_limit)


def _swallows_rows(cells: list[str], delimiter: str) -> bool:
    """Say whether a cell that is no vector has a row's worth of delimiters for each line break."""
    for cell in cells:
        n_breaks = len(list(filter(None, cell.splitlines()))) - 1
        is_vector = re.fullmatch(r"\w*[\[(][^/]*[\])]", cell)
        if not is_vector and cell.count(delimiter) >= n_breaks * max(len(cells) - 1, 1) > 0:
            return True
    return False
