"""Format 4 to format 5. Both are frozen, so this reads nothing from today's classes.

Format 5 records the roles of a table's columns, and whether a network's stored pooler is used
even if it was never trained. Older files have no roles, and did use it.
"""

from dataclasses import replace
from typing import Any

from nearclass.store.values import Entry, Fields, check_fields


def upgrade(value: Any, where: str = "model") -> Any:
    """Return a value of format 4 as format 5 would store it."""
    if type(value) is list:
        return [upgrade(part, where) for part in value]
    if isinstance(value, Fields):
        record = Fields({name: upgrade(part, f"{where}.{name}") for name, part in value.items()})
        if where.endswith(".layout"):
            check_fields(record, ["classes", "n_features", "feature_names"], where)
            record["roles"] = {}
        return record
    if not isinstance(value, Entry):
        return value
    parameters = {name: upgrade(part, where) for name, part in value.parameters.items()}
    fitted = upgrade(value.fitted, f"{where}.fitted")
    if value.kind == "deep-features" and isinstance(fitted, Fields):
        check_fields(fitted, ["revision", "projected"], f"{where}.fitted")
        fitted["any_pooler"] = True
    adapted = upgrade(value.adapted, f"{where}.adapted")
    return replace(value, parameters=parameters, fitted=fitted, adapted=adapted)
