"""Format 3 to format 4. Both are frozen, so this reads nothing from today's classes.

Format 4 records whether a network's embeddings pass through CLIP's projection. Older ones did not.
"""

from dataclasses import replace
from typing import Any

from nearclass.store.values import Entry, Fields, check_fields


def upgrade(value: Any, where: str = "model") -> Any:
    """Return a value of format 3 as format 4 would store it."""
    if type(value) is list:
        return [upgrade(part, where) for part in value]
    if isinstance(value, Fields):
        return Fields({name: upgrade(part, f"{where}.{name}") for name, part in value.items()})
    if not isinstance(value, Entry):
        return value
    parameters = {name: upgrade(part, where) for name, part in value.parameters.items()}
    fitted = upgrade(value.fitted, f"{where}.fitted")
    if value.kind == "deep-features" and isinstance(fitted, Fields):
        check_fields(fitted, ["revision"], f"{where}.fitted")
        fitted["projected"] = False
    return replace(value, parameters=parameters, fitted=fitted)
