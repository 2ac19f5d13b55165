"""Tables in any container, as columns of text, numbers or vectors."""

from pathlib import Path

from nearclass.io.guards import check_regular
from nearclass.io.options import Options
from nearclass.io.tables import delimited, records, workbook
from nearclass.io.tables.grid import Rows, table_of
from nearclass.io.tables.table import Table
from nearclass.io.text import plain_suffix

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")


def open_table(path: Path, options: Options) -> Table:
    """Read text, a workbook, Parquet or JSON."""
    if _start_of(path) == b"PAR1" or plain_suffix(path) == ".parquet":
        return records.read_parquet(path, options.on_disk)
    if plain_suffix(path) in JSON_SUFFIXES:
        return records.read_json(path, options.encoding)
    return table_of(open_rows(path, options.encoding), options)


def open_rows(path: Path, encoding: str | None) -> Rows:
    """Open text or a workbook, whose header is still to be found."""
    if (start := _start_of(path)) == b"\xd0\xcf\x11\xe0":
        raise ValueError(f"{path} is an old or password-protected workbook: save it as .xlsx")
    if plain_suffix(path) == ".zip":
        raise ValueError(f"{path} is an archive: unpack it first")
    if start == b"PK\x03\x04" or plain_suffix(path) == ".xlsx":
        return workbook.read_rows(path)
    return delimited.read_rows(path, encoding)


def _start_of(path: Path) -> bytes:
    check_regular(path)
    with path.open("rb") as file:
        return file.read(4)
