"""Text tables and spreadsheets as rows of cells, however they were saved."""

import codecs
import csv
import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from nearclass._checks import some_of
from nearclass.io.numbers import is_number

SAMPLE_ROWS = 200
_MARKS = {  # UTF-32's must be tried first: it begins with UTF-16's
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_PADDING = " \t\r\n\xa0\u2009\u202f\u200b\u3000\ufeff\x1a"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"


class Row(NamedTuple):
    """A row that is not blank: its line in the file, and its cells up to the last filled one."""

    line: int
    cells: list[str]


def open_rows(path: Path) -> Callable[[], Iterator[Row]]:
    """Return a function that streams the file's rows, as often as it is called."""
    content = path.read_bytes()
    if content.startswith(b"PK\x03\x04"):
        rows = _spreadsheet_rows(content, path)
        return lambda: iter(rows)
    if content.startswith(_OLD_EXCEL):
        raise ValueError(f"{path} is an old or password-protected workbook: save it as .xlsx")
    encoding = _encoding(content, path)

    def lines() -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(content), encoding, newline="")

    delimiter = _delimiter(list(islice(filter(str.strip, lines()), SAMPLE_ROWS)))
    return lambda: _text_rows(lines(), delimiter, path)


def text_lines(path: Path) -> list[str]:
    """Return a text file's lines that are not blank."""
    content = path.read_bytes()
    lines = (line.strip(_PADDING) for line in content.decode(_encoding(content, path)).splitlines())
    return list(filter(None, lines))


def _encoding(content: bytes, path: Path) -> str:
    candidates = [name for mark, name in _MARKS.items() if content.startswith(mark)][:1]
    if not candidates and content[:200].count(0) > len(content[:200]) / 4:  # UTF-16, unmarked
        candidates = [
            "utf-16-le" if content[1:200:2].count(0) > content[:200:2].count(0) else "utf-16-be"
        ]
    for encoding in candidates or ["utf-8-sig", "cp1252"]:
        try:
            text = content.decode(encoding)
        except UnicodeError:
            continue
        if "\0" in text:
            break
        # Where UTF-8 is mixed with stray bytes, reading it as Windows-1252 would garble names.
        if encoding == "cp1252" and re.search("[\xa0-\xff]", content.decode("utf-8", "ignore")):
            line = content.decode("utf-8", "replace").partition("\ufffd")[0].count("\n") + 1
            raise ValueError(f"{path}, line {line}: this is not UTF-8, though other lines are")
        return encoding
    raise ValueError(f"{path} is not a table: it is not text in UTF-8, UTF-16 or Windows-1252")


def _delimiter(lines: list[str]) -> str:
    """Return the first delimiter that splits most lines. Commas come late: they may be decimal."""
    if lines and (hint := re.fullmatch(r'"?sep=(.)"?\s*', lines[0], re.IGNORECASE)):
        return hint[1]
    bare = [re.sub(r'"[^"]*"', "_", line).strip(" \r\n") for line in lines]
    counts = Counter({mark: sum(mark in line.strip() for line in bare) for mark in "\t;,|"})
    for mark, count in counts.items():
        if count > len(bare) / 2 or count == max(counts.values()) > 1:
            return mark
    words = [line.split() for line in bare]
    if sum(len(w) > 1 and is_number(w[-2]) and is_number(w[-1]) for w in words) > len(words) / 2:
        return " "
    return counts.most_common(1)[0][0] if any(counts.values()) else ","


def _text_rows(lines: Iterable[str], delimiter: str, path: Path) -> Iterator[Row]:
    if delimiter == " ":
        lines = (line.lstrip("# ") for line in lines)  # np.savetxt starts its header with "# "
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            # An unclosed quote would swallow the rows that follow it.
            if reader.line_num > line and any(
                delimiter in cell.partition("\n")[2] + cell.partition("\r")[2] for cell in cells
            ):
                raise csv.Error("a quotation mark is not closed on this line")
            row = _row(line, cells)
            if row.cells and not (line == 1 and row.cells[0].lower().startswith("sep=")):
                yield row
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"{path}, line {line}: {error}") from None


def _spreadsheet_rows(content: bytes, path: Path) -> list[Row]:
    """Read the one visible sheet that holds a table."""
    import openpyxl

    try:
        with warnings.catch_warnings():  # about styles and extensions, which do not matter here
            warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets = {
                s.title: _sheet_rows(s) for s in book.worksheets if s.sheet_state == "visible"
            }
    except Exception as error:  # zip, XML and openpyxl each raise several kinds
        raise ValueError(f"{path} is damaged or not an .xlsx workbook: {error}") from None
    filled = {name: rows for name, rows in sheets.items() if rows}
    tables = {
        name: rows for name, rows in filled.items() if sum(len(row.cells) > 1 for row in rows) > 1
    } or filled
    if len(tables) > 1:
        raise ValueError(
            f"{path} has tables on several sheets ({some_of(tables)}): "
            "hide the others, or save the one that you mean by itself"
        )
    return next(iter(tables.values()), [])


def _sheet_rows(sheet: Any) -> list[Row]:
    sheet.reset_dimensions()  # some programs record a wrong size
    rows = (
        _row(line, ["" if value is None else str(value) for value in values])
        for line, values in enumerate(sheet.iter_rows(values_only=True), start=1)
    )
    return [row for row in rows if row.cells]


def _row(line: int, cells: list[str]) -> Row:
    cells = [cell.strip(_PADDING) for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return Row(line, cells)
