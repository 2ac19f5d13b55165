"""Format 4 to format 5. Both are frozen, so this reads nothing from today's classes.

Format 5 records the roles of a table's columns, and whether a network's stored pooler is used
even if it was never trained. Older files have no roles, and did use it.
"""

from typing import Any

from nearclass.store.values import Entry, Fields, amended, check_fields


def upgrade(value: Any) -> Any:
    """Return a value of format 4 as format 5 would store it."""
    return amended(value, _amend)


def _amend(value: Any, where: str) -> Any:
    if isinstance(value, Fields) and where.endswith(".layout"):
        check_fields(value, ["classes", "n_features", "feature_names"], where)
        value["roles"] = {}
    is_network = isinstance(value, Entry) and value.kind == "deep-features"
    if is_network and isinstance(value.fitted, Fields):
        check_fields(value.fitted, ["revision", "projected"], f"{where}.fitted")
        value.fitted["any_pooler"] = True
    return value
