"""One column of a table, and what its cells hold."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, final

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nearclass._checks import Floats
from nearclass.io import headings
from nearclass.io.cells import (
    CELLS_JUDGED,
    NOTATIONS,
    RESPELLINGS,
    SAMPLE_ROWS,
    is_file_name,
    is_number,
    is_vector,
    mostly,
)
from nearclass.io.names import loose
from nearclass.io.outputs import unescaped

_AROUND_NUMBERS = r"np\.\w+|tensor|array|\w+=[\w.':<>]+|[\[\](){}]"
_SPLIT = re.compile(r"train(ing)?|val(id|idation)?|dev|test(ing)?|eval", re.IGNORECASE)
_DATE = re.compile(r"\d{1,4}([-/.:])\d\d?\1\d{1,4}([ T].*)?")


@final
@dataclass(frozen=True, eq=False)
class Column:
    """An Arrow array of text, numbers or lists, its `heading` or "", and its place from 0."""

    position: int
    heading: str
    cells: Any

    def __str__(self) -> str:
        return repr(self.heading) if self.heading else str(self.position + 1)

    @property
    def place(self) -> str:
        return str(self) if self.heading else f"column {self}"

    @cached_property
    def key(self) -> str:
        return loose(self.heading)

    @property
    def is_written(self) -> bool:
        return bool(pa.types.is_string(self.cells.type))

    @cached_property
    def holds_numbers(self) -> bool:
        return mostly(is_number, self.sample) if self.is_written else not self.holds_vectors

    @cached_property
    def holds_vectors(self) -> bool:
        return pa.types.is_nested(self.cells.type) or (
            self.is_written and mostly(is_vector, self.sample)
        )

    @property
    def holds_text(self) -> bool:
        return not (self.holds_numbers or self.holds_vectors) and any(self.sample)

    @property
    def holds_files(self) -> bool:
        return mostly(is_file_name, self.sample)

    @cached_property
    def holds_whole_numbers(self) -> bool:
        if not self.holds_numbers:
            return False
        values = rough_values(self.cells[:SAMPLE_ROWS])
        return not (values[np.isfinite(values)] % 1).any()

    @property
    def holds_flags(self) -> bool:
        return self.holds_whole_numbers and bool(np.isin(rough_values(self.cells), (0, 1)).all())

    @property
    def can_name(self) -> bool:
        return self.holds_text or self.holds_whole_numbers

    @property
    def is_split(self) -> bool:
        if self.key in headings.SPLITS:
            return self.can_name
        return self.holds_text and all(map(_SPLIT.fullmatch, set(self.text) - {""}))

    @property
    def is_date(self) -> bool:
        if self.holds_vectors or self.holds_files:
            return False
        is_headed = self.key in headings.DATES and not self.holds_flags  # which may be the fruit
        return is_headed or mostly(_DATE.fullmatch, self.sample[:3])

    @cached_property
    def repeats(self) -> bool:
        return pc.count_distinct(self.cells, "all").as_py() < len(self.cells)

    @cached_property
    def sample(self) -> list[str]:
        return [] if pa.types.is_nested(self.cells.type) else _as_text(self.cells[:SAMPLE_ROWS])

    @cached_property
    def text(self) -> list[str]:
        cells = _as_text(self.cells)
        tidy = {cell: unicodedata.normalize("NFC", unescaped(cell)) for cell in set(cells)}
        return [tidy[cell] for cell in cells]

    @cached_property
    def vector_width(self) -> int:
        return int(np.median(pc.list_value_length(self.lists(slice(CELLS_JUDGED))).fill_null(0)))

    def lists(self, rows: slice) -> Any:
        """Return some vectors as Arrow's lists, also where JSON, NumPy or torch printed them."""
        if not self.is_written:
            return self.cells[rows]
        separator = ";" if ";" in self.cells[0].as_py() else ","
        bare = pc.replace_substring_regex(self.cells[rows], f"{_AROUND_NUMBERS}|{separator}", " ")
        return pc.utf8_split_whitespace(pc.utf8_trim_whitespace(bare))


def as_floats(cells: Any) -> Floats:
    return pc.cast(cells, pa.float64(), safe=False).to_numpy()


def plain_numbers(cells: Any) -> Floats | None:
    """Return cells that are all written as a program writes numbers, or else None."""
    with suppress(pa.ArrowInvalid):
        return as_floats(cells)
    return None


def readings(cells: Any) -> Floats:
    """Return the values with a decimal point and with a decimal comma, as two rows; else NaN."""
    if not pa.types.is_string(cells.type):
        return np.array([as_floats(cells)] * 2)
    cells = pc.ascii_lower(cells)
    if pc.any(pc.match_substring_regex(cells, "|".join(RESPELLINGS))).as_py():
        for pattern, plain in RESPELLINGS.items():
            cells = pc.replace_substring_regex(cells, pattern, plain)
    both, present = [], {c for c in "., %" if pc.any(pc.match_substring(cells, c)).as_py()}
    for mark, other in (".,", ",."):
        digits = pc.if_else(pc.match_substring_regex(cells, NOTATIONS[mark]), cells, None)
        for old, new in ((other, ""), (" ", ""), ("%", ""), (mark, ".")):
            digits = pc.replace_substring(digits, old, new) if old in present else digits
        both.append(pc.cast(digits, pa.float64()).to_numpy())
    return np.array(both) / np.where(pc.ends_with(cells, "%").to_numpy(), 100, 1)


def rough_values(cells: Any) -> Floats:
    """Return a value for each cell, or NaN, for judging a column. 1,234 is taken as 1.234."""
    values = plain_numbers(cells)
    return np.fmin.reduce(readings(cells)) if values is None else values


def _as_text(cells: Any) -> list[str]:
    return ["" if cell is None or cell != cell else str(cell) for cell in cells.to_pylist()]
