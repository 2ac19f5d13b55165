"""What the user and a fitted model say about how to read a file."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from nearclass._checks import some_of
from nearclass.io.names import loose

is_position = re.compile(r"-?[1-9][0-9]*").fullmatch  # a column's, from 1, or from -1 at the end


@dataclass(frozen=True)
class Options:
    """The first seven are the readers' keyword arguments; see `read_features`.

    Attributes:
        optional: Names that the file may lack, because another file of the same command has them.
        on_disk: Whether large features may stay in a file, to be read a piece at a time.
        width, feature_names, roles: What a fitted model knows of the file that it was fitted on.
    """

    label_column: str | None = None
    item_column: str | None = None
    ignore_columns: tuple[str, ...] = ()
    header: bool | None = None
    array: str | None = None
    encoding: str | None = None
    count_from: int | None = None
    optional: frozenset[str] = frozenset()
    on_disk: bool = False
    width: int | None = None
    feature_names: tuple[str, ...] = ()
    roles: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, **given: Any) -> "Options":
        """Take columns as names or numbers, and one column to ignore without a list."""
        ignored = given.pop("ignore_columns", None) or ()
        ignored = [ignored] if isinstance(ignored, (str, int)) else ignored
        for name in ("label_column", "item_column"):
            given[name] = None if given.get(name) is None else str(given[name])
        if given.get("count_from") not in (None, 0, 1):
            raise ValueError(f"count_from must be 0 or 1, not {given['count_from']!r}")
        return cls(ignore_columns=tuple(map(str, ignored)), **given)

    @property
    def names(self) -> list[str]:
        named = self.label_column, self.item_column, self.array, *self.ignore_columns
        return [name for name in named if name is not None]

    @property
    def insists_on_label(self) -> bool:
        """Whether no other column may stand in for the one that was named."""
        return self.label_column is not None and self.label_column not in self.optional

    def for_model(self, classifier: Any) -> "Options":
        layout = classifier._fitted.layout
        names = () if layout.feature_names is None else tuple(layout.feature_names)
        return replace(self, width=layout.n_features, feature_names=names, roles=layout.roles)

    def where_present(self, names: Iterable[str] | None = None) -> "Options":
        """Let a file lack these columns and arrays, or any."""
        return replace(self, optional=frozenset(self.names if names is None else names))

    def without_positions(self) -> "Options":
        label, item = (
            n if n and not is_position(n) else None for n in (self.label_column, self.item_column)
        )
        ignored = tuple(name for name in self.ignore_columns if not is_position(name))
        return replace(self, label_column=label, item_column=item, ignore_columns=ignored)

    def check_found(self, found: Collection[str], path: Path, held: Collection[str]) -> None:
        """Refuse a misspelt name. Without its labels a file is still of use, so that can wait."""
        for name in self.names:
            if name not in {*found, *self.optional, self.label_column}:
                raise ValueError(f"{path} has no column or array {name!r}, only {some_of(held)}")

    def stored(self, role: str) -> set[str]:
        """Return the headings, as `loose` spells them, that had this role in fitting."""
        return {loose(heading) for heading, own in self.roles.items() if own == role}
