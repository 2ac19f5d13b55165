"""CSV that stays text when a spreadsheet opens it."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def csv_text(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Return CSV in which text that would start a formula has an apostrophe in front."""
    return "".join(_line(row) for row in (header, *rows))


def _line(row: Sequence[Any]) -> str:
    cells = [
        f"'{cell}"
        if isinstance(cell, str) and cell.lstrip(" ").startswith(_FORMULA_STARTS)
        else cell
        for cell in row
    ]
    line = io.StringIO()
    csv.writer(line).writerow(cells)  # its own "\r\n" ending makes it quote either character
    return line.getvalue().removesuffix("\r\n") + "\n"
