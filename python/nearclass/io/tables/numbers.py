"""Numbers, vectors and file names, as people and programs write them in a cell."""

import re
from contextlib import suppress
from typing import Any

import numpy as np

from nearclass._checks import Floats
from nearclass.io.tables.arrow import pa, pc

# These patterns are read by both Python and Arrow.
_RESPELLINGS = {
    "^(true|yes)$": "1",
    "^(false|no)$": "0",
    "[−–]": "-",
    "[\xa0\u202f\u2009’']": " ",
}
_NOTATIONS = {
    mark: rf"^[+-]?(([0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)(e[+-]?[0-9]+)?"
    rf"|[1-9][0-9]{{0,2}}([{other} ][0-9]{{3}})+([{mark}][0-9]*)?) *%?$"
    for mark, other in (".,", ",.")
}
_NUMBER = re.compile("|".join(_NOTATIONS.values()))
_VECTOR = re.compile(
    r"(tensor\(|array\()?[\[({]+\s*(np\.\w+\()?[-+.\d]+(e[-+]?\d+)?([,;\s)]|[\]}]+$)"
    r"|([-+]?\d[-+.\de]*[,;\s]+){3,}[-+.\de]+$",
    re.IGNORECASE,
)
_AROUND_NUMBERS = r"np\.\w+|tensor|array|\w+=[\w.':<>]+|[\[\](){}]"

is_file_name = re.compile(r".+\.[a-z][a-z0-9]{1,3}", re.IGNORECASE).fullmatch


def is_number(cell: str) -> bool:
    cell = cell.lower()
    if _NUMBER.match(cell):
        return True
    for pattern, plain in _RESPELLINGS.items():
        cell = re.sub(pattern, plain, cell)
    return bool(_NUMBER.match(cell))


def is_vector(cell: str) -> bool:
    return bool(_VECTOR.match(cell)) and not is_number(cell)


def counts_up(cells: list[str]) -> bool:
    return bool(cells) and any(cells == [str(s + n) for n in range(len(cells))] for s in (0, 1))


def plain_numbers(cells: Any) -> Floats | None:
    """Return cells that are all written as a program writes numbers, or else None."""
    with suppress(pa.ArrowInvalid):
        return pc.cast(cells, pa.float64(), safe=False).to_numpy()
    return None


def readings(cells: Any) -> Floats:
    """Return the values with a decimal point and with a decimal comma, as two rows; else NaN."""
    cells = pc.ascii_lower(cells)
    if pc.any(pc.match_substring_regex(cells, "|".join(_RESPELLINGS))).as_py():
        for pattern, plain in _RESPELLINGS.items():
            cells = pc.replace_substring_regex(cells, pattern, plain)
    both, present = [], {c for c in "., %" if pc.any(pc.match_substring(cells, c)).as_py()}
    for mark, other in (".,", ",."):
        digits = pc.if_else(pc.match_substring_regex(cells, _NOTATIONS[mark]), cells, None)
        for old, new in ((other, ""), (" ", ""), ("%", ""), (mark, ".")):
            digits = pc.replace_substring(digits, old, new) if old in present else digits
        both.append(pc.cast(digits, pa.float64()).to_numpy())
    return np.array(both) / np.where(pc.ends_with(cells, "%").to_numpy(), 100, 1)


def split_vectors(cells: Any, example: str) -> Any:
    """Turn lists as JSON, NumPy and torch print them into lists of cells."""
    separator = ";" if ";" in example else ","
    bare = pc.replace_substring_regex(cells, f"{_AROUND_NUMBERS}|{separator}", " ")
    return pc.utf8_split_whitespace(pc.utf8_trim_whitespace(bare))
