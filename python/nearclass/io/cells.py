"""Numbers, vectors, file names and labels, as people and programs write them in a cell."""

import re
from collections.abc import Callable
from decimal import Decimal
from typing import Any

SAMPLE_ROWS = 200
CELLS_JUDGED = 25
MISSING = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "-", "?"})

# These patterns are read by both Python and Arrow.
RESPELLINGS = {"^(true|yes)$": "1", "^(false|no)$": "0", "[−–]": "-", "[\xa0\u202f\u2009’']": " "}
NOTATIONS = {
    mark: rf"^[+-]?(([0-9]+[{mark}]?[0-9]*|[{mark}][0-9]+)(e[+-]?[0-9]+)?"
    rf"|[1-9][0-9]{{0,2}}([{other} ][0-9]{{3}})+([{mark}][0-9]*)?) *%?$"
    for mark, other in (".,", ",.")
}
_NUMBER = re.compile("|".join(NOTATIONS.values()))
_VECTOR = re.compile(
    r"(tensor\(|array\()?[\[({]+\s*(np\.\w+\()?[-+.\d]+(e[-+]?\d+)?([,;\s)]|[\]}]+$)"
    r"|([-+]?\d[-+.\de]*[,;\s]+){3,}[-+.\de]+$",
    re.IGNORECASE,
)

is_file_name = re.compile(r".+\.[a-z][a-z0-9]{1,3}", re.IGNORECASE).fullmatch


def is_number(cell: str) -> bool:
    if _NUMBER.match(cell := cell.lower()):
        return True
    for pattern, plain in RESPELLINGS.items():
        cell = re.sub(pattern, plain, cell)
    return bool(_NUMBER.match(cell))


def counts_up(cells: list[str]) -> bool:
    return bool(cells) and any(cells == [str(s + n) for n in range(len(cells))] for s in (0, 1))


def mostly(test: Callable[[str], Any], cells: list[str]) -> bool:
    """Say whether most of the first cells that are filled in pass the test."""
    given = [cell for cell in cells if cell.lower() not in MISSING][:CELLS_JUDGED]
    return sum(map(bool, map(test, given))) * 2 > len(given)


def cell_kind(cells: list[str]) -> str:
    """Say whether cells are mostly "numbers", "vectors", "files" or other "text"."""
    tests: Any = {"numbers": is_number, "vectors": _VECTOR.match, "files": is_file_name}
    return next((kind for kind, test in tests.items() if mostly(test, cells)), "text")


def as_labels(cells: list[str]) -> list[Any]:
    """Return labels as integers if all are, apart from marks such as NA, and else as text."""
    distinct = set(cells) - {""}
    whole = {cell: int(Decimal(cell.replace(",", "."))) for cell in distinct if _is_whole(cell)}
    if whole and all(cell.lower() in MISSING for cell in distinct - set(whole)):
        return list(map(whole.get, cells))
    return list(map({cell: " ".join(cell.split()) for cell in distinct}.get, cells))


def _is_whole(cell: str) -> bool:
    """pandas writes 3.0 beside a blank, and np.savetxt writes 3.00e+00. 007 is a name."""
    if re.fullmatch(r"-?\d\.\d+e\+\d\d", cell):
        return float(cell).is_integer()
    return bool(re.fullmatch(r"(0|-?[1-9]\d{0,17})([.,]0*)?", cell))
