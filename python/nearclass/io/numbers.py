"""Numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass

_WORDS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_PLAIN = r"[+-]?(\d+{0}?\d*|{0}\d+)([eE][+-]?\d+)?"
_GROUPED = r"[+-]?[1-9]\d{{0,2}}({1}\d{{3}})+({0}\d*)?"
# For each decimal mark, the spellings without and with thousands separators.
_SPELLINGS = {
    mark: (
        re.compile(_PLAIN.format(re.escape(mark)), re.ASCII),
        re.compile(_GROUPED.format(re.escape(mark), f"[{other} ']"), re.ASCII),
    )
    for mark, other in (".,", ",.")
}
_TYPOGRAPHY = str.maketrans("−–\xa0\u202f\u2009’", "--   '")


def readings(cell: str) -> dict[str, float]:
    """Return the cell's value under each decimal mark that makes a number of it."""
    if cell.lower() in _WORDS:
        return dict.fromkeys(_SPELLINGS, _WORDS[cell.lower()])
    text = cell.translate(_TYPOGRAPHY)
    divisor = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").rstrip()
    values = {}
    for mark, (plain, grouped) in _SPELLINGS.items():
        if plain.fullmatch(text):
            values[mark] = float(text.replace(mark, ".")) / divisor
        elif grouped.fullmatch(text):
            values[mark] = float(re.sub(rf"[^\d{mark}-]", "", text).replace(mark, ".")) / divisor
    return values


def is_number(cell: str) -> bool:
    return bool(readings(cell))


@dataclass(frozen=True)
class NumberStyle:
    """What a column's clear numbers say about its unclear ones, such as 1,234."""

    decimal_marks: frozenset[str]
    groups_thousands: bool

    @classmethod
    def of(cls, cells: Iterable[str]) -> "NumberStyle":
        marks, groups = set(), False
        for cell in cells:
            if len(values := readings(cell)) == 1:
                (mark,) = values
                marks.add(mark)
                groups |= ("," if mark == "." else ".") in cell
        return cls(frozenset(marks), groups)

    @classmethod
    def by_column(cls, rows: Iterable[list[str]]) -> list["NumberStyle"]:
        """A column without clear numbers of its own follows the rest of the table."""
        columns = list(zip(*rows, strict=True))
        styles = [cls.of(column) for column in columns]
        marks = frozenset[str]().union(*(style.decimal_marks for style in styles))
        groups = any(style.groups_thousands for style in styles)
        return [cls(style.decimal_marks or marks, groups) for style in styles]

    def read(self, cell: str) -> float:
        values = readings(cell)
        if not values:
            raise ValueError(f"{cell[:40]!r} is not a number" if cell else "the cell is empty")
        if len(set(values.values())) == 1:
            value = next(iter(values.values()))
        else:
            value = values[self._decimal_mark(cell)]
        if not math.isfinite(value):
            raise ValueError(f"{cell[:40]!r} is too large")
        return value

    def _decimal_mark(self, cell: str) -> str:
        marks = self.decimal_marks or frozenset(".")
        if len(marks) == 1 and (self.groups_thousands or min(marks) in cell):
            return min(marks)
        raise ValueError(
            f"{cell!r} could have a decimal mark or a thousands separator: "
            "save the table with decimal points and no separators"
        )
