"""Format 5 to format 6. Both are frozen, so this reads nothing from today's classes.

Format 6 records a network's precision. Older files ran it on torch in float32, and still do.
"""

from typing import Any

from nearclass.store.values import Entry, amended, check_fields


def upgrade(value: Any) -> Any:
    """Return a value of format 5 as format 6 would store it."""
    return amended(value, _amend)


def _amend(value: Any, where: str) -> Any:
    if isinstance(value, Entry) and value.kind == "deep-features":
        names = ["model", "output", "device", "cache"]
        check_fields(value.parameters, names, f"{where}.parameters")
        value.parameters["precision"] = "float32"
    return value
