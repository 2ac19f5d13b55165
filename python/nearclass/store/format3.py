"""Format 3 to format 4. Both are frozen, so this reads nothing from today's classes.

Format 4 records whether a network's embeddings pass through CLIP's projection. Older ones did not.
"""

from typing import Any

from nearclass.store.values import Entry, Fields, amended, check_fields


def upgrade(value: Any) -> Any:
    """Return a value of format 3 as format 4 would store it."""
    return amended(value, _amend)


def _amend(value: Any, where: str) -> Any:
    is_network = isinstance(value, Entry) and value.kind == "deep-features"
    if is_network and isinstance(value.fitted, Fields):
        check_fields(value.fitted, ["revision"], f"{where}.fitted")
        value.fitted["projected"] = False
    return value
