"""All that nearclass knows of the formats of earlier releases: one upgrade for each."""

from typing import Any

from nearclass.store.upgrades import format1, format7

_UPGRADES = {1: format1.upgrade, 7: format7.upgrade}


def upgrade(value: Any, version: int) -> Any:
    """Return a value of an earlier format as today's would store it."""
    if version not in _UPGRADES:
        raise ValueError(f"its format is {version}, which no release wrote")
    for old, step in _UPGRADES.items():
        value = step(value) if old >= version else value
    return value
