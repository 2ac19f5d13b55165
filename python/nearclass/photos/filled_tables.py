"""Telling a table that a person has filled in from one that a command left."""

import csv
import re
from contextlib import closing, suppress
from pathlib import Path

from nearclass.io import headings
from nearclass.io.names import loose
from nearclass.io.tables import open_rows

_PREDICTIONS = re.compile(r"item,label,confidence,note(,label_\d+,confidence_\d+)*\n")
_CONFIDENCE = re.compile(r"(\d\.\d{4})?")
_SUGGESTED = {"", *map(loose, ("item", "guess", "second_guess"))}
_COUNTS = ["class", "estimate", "low", "high", "predicted"]
_ROWS_ABOVE_HEADER = 20


def is_filled_table(path: Path) -> bool:
    """Say whether a label column has a cell, or any column that was added beside `item`."""
    if not path.is_file() or _is_as_predicted(path):
        return False
    with suppress(ValueError), closing(open_rows(path, None).stream()) as rows:
        for line, cells in rows:
            if (keys := list(map(loose, cells))) == _COUNTS:
                break
            if not {"item", *headings.LABELS}.isdisjoint(keys):
                theirs = [n for n, key in enumerate(keys) if _is_theirs(key, keys)]
                return any(row[n].strip() for _, row in rows for n in theirs if n < len(row))
            if line > _ROWS_ABOVE_HEADER:
                break
    return False


def _is_theirs(key: str, keys: list[str]) -> bool:
    return key not in _SUGGESTED if "item" in keys else key in headings.LABELS


def _is_as_predicted(path: Path) -> bool:
    """A spreadsheet that saves the table changes its line ends, its first bytes or its digits."""
    with path.open(encoding="utf-8", errors="replace", newline="") as file, suppress(csv.Error):
        return bool(_PREDICTIONS.fullmatch(header := file.readline(1 << 20))) and all(
            len(row) == header.count(",") + 1 and _CONFIDENCE.fullmatch(row[2])
            for row in csv.reader(file)
        )
    return False
