"""Text as lines, and delimited text and workbooks as rows whose header is still to be found."""

import bz2
import csv
import gzip
import io
import lzma
import re
import warnings
from collections import Counter
from collections.abc import Callable, Generator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

from nearclass._checks import some_of
from nearclass.io import guards
from nearclass.io.cells import SAMPLE_ROWS, is_number
from nearclass.io.guards import RefusalError

Row = tuple[int, list[str]]  # its line, and its cells

PADDING = " \t\r\n\xa0\u2009\u202f\u200b\u3000\ufeff\x1a"

_UNPACKERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_BLOCK_BYTES = 1 << 16
# A few labels among numbers are too little to tell one code page from another.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
# Windows-1252 decodes nearly anything. Its languages have no words that are all accents.
_NOT_WESTERN = re.compile(r"[ÂÃ][¡-¿]|[^\0-\xa0]{3}|(?<![a-zA-Z])[^\0-\xa0]{2}(?![a-zA-Z])|\ufffd")
_NO_TABLES = {
    ".zip": "is an archive: unpack it first",
    ".yaml": "is YAML: give a table, or a name on each line of a text file",
    ".toml": "is TOML: give a table, or a name on each line of a text file",
    ".xls": "is an old or password-protected workbook: save it as .xlsx",
}
_STARTS = {b"PAR1": ".parquet", b"PK\3\4": ".xlsx", b"\xd0\xcf\x11\xe0": ".xls", b"<?xm": ".xml"}
_SYNONYMS = {".yml": ".yaml", ".jsonl": ".json", ".ndjson": ".json"}
_EXCEL_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)


def plain_suffix(path: Path) -> str:
    """Return a file's suffix, in lower case and before any that says it is compressed."""
    return (Path(path.stem) if path.suffix.lower() in _UNPACKERS else path).suffix.lower()


def open_unpacked(path: Path) -> IO[bytes]:
    return _UNPACKERS.get(path.suffix.lower(), open)(path, "rb")


class TextFile:
    """Opening one checks its size, and settles its `encoding`."""

    def __init__(self, path: Path, encoding: str | None, limit: int = guards.MAX_TEXT_BYTES):
        self.path = path
        guards.check_size(path, path.stat().st_size, limit)
        sample = self._survey(limit)
        self.encoding = encoding or _encoding_of(sample, path)
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding)
        except LookupError:
            raise ValueError(f"--encoding {encoding}: no such encoding; try one like gbk") from None

    def lines(self, longest: int = guards.MAX_LINE_BYTES) -> Generator[str, None, None]:
        """Yield each line with its ending."""
        with io.TextIOWrapper(open_unpacked(self.path), self.encoding, newline="") as text:
            try:
                for number, line in enumerate(iter(partial(text.readline, longest), ""), start=1):
                    if len(line) == longest:
                        raise RefusalError(
                            f"{self.path} is too large: line {number} is past the limit of "
                            f"{longest:,} characters"
                        )
                    if "\0" in line:
                        raise UnicodeError
                    yield line.removeprefix("\ufeff")
            except UnicodeError:
                raise RefusalError(
                    f"{self.path} is damaged, or is not text in {self.encoding}: "
                    "if it is text, name its encoding with --encoding"
                ) from None

    def _survey(self, limit: int) -> bytes:
        """Measure the text without keeping it. Return the first block that is not plain ASCII."""
        first, telling, n_bytes, n_lines = b"", b"", 0, 0
        with guards.parsing(self.path, "a compressed file"), open_unpacked(self.path) as file:
            while block := file.read(_BLOCK_BYTES) + file.readline(_BLOCK_BYTES):
                first = first or block
                telling = telling or (b"" if block.isascii() else block)
                n_bytes, n_lines = n_bytes + len(block), n_lines + max(map(block.count, b"\r\n"))
                guards.check_size(self.path, n_bytes, limit, "its text")
                guards.check_shape(self.path, n_lines)
        return first if b"\0" in first else telling


def _encoding_of(sample: bytes, path: Path) -> str:
    import chardet

    found = chardet.detect(sample, include_encodings=_ENCODINGS, compat_names=False)["encoding"]
    if found is None:
        raise RefusalError(f"{path} is not a table: it is not text, or needs --encoding")
    if found == "cp1252" and (odd := _NOT_WESTERN.search(sample.decode(found, "replace"))):
        raise RefusalError(
            f"{path} is not UTF-8 throughout, and in Windows-1252 it would have {odd[0]!r}: "
            "name its encoding with --encoding, such as gbk, shift_jis or cp1251"
        )
    return found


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


def format_of(path: Path) -> str:
    """Return the usual suffix of a file's format. Refuse those that hold no table."""
    guards.check_regular(path)
    with path.open("rb") as file:
        start, kind = file.read(4), _SYNONYMS.get(plain_suffix(path), plain_suffix(path))
    if kind != ".zip":
        kind = _STARTS.get(start, ".csv" if kind == ".xls" else kind)  # some save text as .xls
    if kind in _NO_TABLES:
        raise ValueError(f"{path} {_NO_TABLES[kind]}")
    return kind


def open_rows(path: Path, encoding: str | None) -> Rows:
    if format_of(path) == ".xlsx":
        sheet = _only_sheet(path)
        return Rows(path, lambda: (row for row in sheet.items()))
    file = TextFile(path, encoding)
    sample = list(islice(filter(str.strip, file.lines()), SAMPLE_ROWS))
    hint = sample and _EXCEL_HINT.fullmatch(sample[0])
    delimiter = hint[1] if hint else _delimiter("".join(sample))
    return Rows(path, lambda: _text_rows(file, delimiter), file.encoding)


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


def _text_rows(file: TextFile, delimiter: str) -> Generator[Row, None, None]:
    line, usual_limit = 1, csv.field_size_limit(guards.MAX_LINE_BYTES)  # for long vectors
    try:
        with closing(file.lines()) as lines:
            # np.savetxt starts its header with "# ".
            bare = (text.lstrip("# ") for text in lines) if delimiter == " " else lines
            reader = csv.reader(bare, delimiter=delimiter, skipinitialspace=True)
            for cells in reader:
                if reader.line_num > line and _swallows_rows(cells, delimiter):
                    raise csv.Error("a quotation mark is not closed on this line")
                if cells and not (line == 1 and cells[0].lower().startswith("sep=")):
                    yield line, cells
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


def _only_sheet(path: Path) -> dict[int, list[str]]:
    """Return the rows, by their lines, of the one visible sheet that holds a table."""
    from openpyxl import load_workbook

    kind = "an .xlsx workbook"
    with guards.parsing(path, kind), warnings.catch_warnings(), path.open("rb") as file:
        warnings.filterwarnings("ignore", category=UserWarning, module="openpyxl")  # about styles
        guards.check_zip(path, guards.MAX_WORKBOOK_BYTES)
        with closing(load_workbook(file, read_only=True, data_only=True)) as book:
            visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
            sheets = {sheet.title: _sheet_rows(sheet, path) for sheet in visible}
        filled = [title for title, rows in sheets.items() if rows]
        tables = [t for t in filled if sum(len(cells) > 1 for cells in sheets[t].values()) > 1]
        if len(titles := tables or filled or list(sheets)[:1]) > 1:
            raise RefusalError(
                f"{path} has tables on several sheets ({some_of(titles)}): "
                "hide the others, or save the one that you mean by itself"
            )
        with closing(load_workbook(file, read_only=True)) as book:
            _check_formulas(book[titles[0]], sheets[titles[0]], path)
    return sheets[titles[0]]


def _sheet_rows(sheet: Any, path: Path) -> dict[int, list[str]]:
    """Read no further right than the first rows reach: formatted blanks may fill the sheet."""
    sheet.reset_dimensions()  # some programs record a wrong size
    top = sheet.iter_rows(max_row=SAMPLE_ROWS, values_only=True)
    filled = (n for values in top for n, value in enumerate(values) if value is not None)
    width = max(filled, default=0) + 2
    rows: dict[int, list[str]] = {}
    for line, values in enumerate(sheet.iter_rows(max_col=width, values_only=True), start=1):
        guards.check_shape(path, line)
        if values.count(None) < len(values):
            guards.check_size(path, 16 * width * len(rows), guards.MAX_WORKBOOK_BYTES)
            rows[line] = trimmed(list(map(_as_text, values)), path)
    return {line: cells for line, cells in rows.items() if cells}


def _as_text(value: Any) -> str:
    """A stored 1.125 gets a fourth decimal, so that its point is no separator of thousands."""
    text = "" if value is None else str(value)
    return f"{text}0" if type(value) is float and text[-4:-3] == "." and "e" not in text else text


def _check_formulas(sheet: Any, rows: dict[int, list[str]], path: Path) -> None:
    """A library that writes formulas does not calculate them, so their cells look blank."""
    sheet.reset_dimensions()
    saved = {(line, n) for line in islice(rows, SAMPLE_ROWS) for n, c in enumerate(rows[line]) if c}
    width = max((n for _, n in saved), default=0) + 2
    top = (cell for row in sheet.iter_rows(max_row=SAMPLE_ROWS, max_col=width) for cell in row)
    formulas = {(c.row, c.column - 1): c.coordinate for c in top if c.data_type == "f"}
    last = max(rows, default=0)  # the formulas of a last row of totals are of no use anyway
    body = [name for (line, _), name in formulas.items() if rows and line != last]
    if body and saved.isdisjoint(formulas):
        raise RefusalError(
            f"{path}, cell {body[0]}: the formulas have no saved values. "
            "Open the workbook in a spreadsheet program, and save it again"
        )
