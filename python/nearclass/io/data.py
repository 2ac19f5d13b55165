"""The readers' options, and what they return."""

import re
import warnings
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from nearclass._checks import some_of
from nearclass.io.folders import ImageFolder

is_position = re.compile(r"-?[1-9][0-9]*").fullmatch  # a column's, from 1, or from -1 at the end

# Why a column was left out, where that decides what is said of it.
AS_ASKED, NO_NUMBERS, NO_FEATURE = "as asked", "no numbers", "not among the features"

_CHOICES = {"count_from": (0, 1), "items_in": ("rows", "columns")}


@dataclass(frozen=True)
class Options:
    """The readers' keyword arguments, which docs/reference/inputs.md describes, and these.

    Attributes:
        optional: Names that the file may lack, because another file of the same command has them.
        on_disk: Whether large features may stay in a file, to be read a piece at a time.
        width, feature_names, roles: What a fitted model knows of the file that it was fitted on.
    """

    label_column: str | None = None
    item_column: str | None = None
    ignore_columns: tuple[str, ...] = ()
    feature_columns: tuple[str, ...] = ()
    header: bool | None = None
    array: str | None = None
    encoding: str | None = None
    count_from: int | None = None
    items_in: str | None = None
    by_position: bool = False
    by_order: bool = False
    labels_folder: str | None = None
    class_folder: str | None = None
    optional: frozenset[str] = frozenset()
    on_disk: bool = False
    width: int | None = None
    feature_names: tuple[str, ...] = ()
    roles: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def among(cls, arguments: Mapping[str, Any]) -> "Options":
        """Pick the options from a call's arguments. A column may be a number, and needs no list."""
        given = {f.name: v for f in fields(cls) if (v := arguments.get(f.name)) is not None}
        for name, value in given.items():
            if name in _CHOICES and value not in _CHOICES[name]:
                raise ValueError(f"{name} must be one of {_CHOICES[name]}, not {value!r}")
            if name.endswith("_columns"):
                given[name] = tuple(map(str, [value] if isinstance(value, (str, int)) else value))
            elif name.endswith("_column"):
                given[name] = str(value)
        return cls(**given)

    @property
    def names(self) -> list[str]:
        named = self.label_column, self.item_column, self.array
        return [n for n in (*named, *self.ignore_columns, *self.feature_columns) if n is not None]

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

    def without_positions(self, among: Iterable[str | None] | None = None) -> "Options":
        """Forget the columns that go by number, as those are another file's."""
        gone = set(filter(is_position, self.names if among is None else filter(None, among)))
        return replace(
            self,
            label_column=None if self.label_column in gone else self.label_column,
            item_column=None if self.item_column in gone else self.item_column,
            ignore_columns=tuple(name for name in self.ignore_columns if name not in gone),
            feature_columns=tuple(name for name in self.feature_columns if name not in gone),
        )

    def check_found(self, found: Collection[str], path: Path, held: Collection[str]) -> None:
        """Refuse a misspelt name. Without its labels a file is still of use, so that can wait."""
        for name in self.names:
            if name not in {*found, *self.optional, self.label_column}:
                raise ValueError(f"{path} has no column or array {name!r}, only {some_of(held)}")


@dataclass(frozen=True)
class Reading:
    """Which column or array had which role. `fit` prints this, and the model stores `roles`.

    Attributes:
        features, label, item: Each as a message names it, or None.
        ignored: The reason for each column that was left out.
        encoding: That of a text file.
        roles: The role of each heading that is not a feature's.
        ambiguity: Why there are no labels, where several columns could hold them.
        found: The names among the options that this file has.
    """

    features: str | None = None
    label: str | None = None
    item: str | None = None
    ignored: Mapping[str, str] = field(default_factory=dict)
    encoding: str | None = None
    roles: Mapping[str, str] = field(default_factory=dict)
    ambiguity: str | None = None
    found: tuple[str, ...] = ()

    def __str__(self) -> str:
        parts = {"features in": self.features, "labels in": self.label, "items in": self.item}
        parts["left out"] = _listed(self.ignored)
        parts["text in"] = "Windows-1252 (see --encoding)" if self.encoding == "cp1252" else None
        return "; ".join(f"{role} {where}" for role, where in parts.items() if where)


@dataclass(frozen=True, eq=False)
class FeatureSet:
    """The contents of a file of features.

    Attributes:
        features: An (n, d) array, or a bag of descriptors for each item.
        items: Each item's name, or else its position, counting from 1.
        labels: Each item's label or None; or None if the file has no labels.
        columns: The features' names, if the file gives them.
        path: The file.
        paths: In a file from `embed`, each item's image.
        extractor: In such a file, how the images were described, as text.
        reading: As text, it says which column or array had which role.
        digests: Of those images' content, unless the file is older than format 8.
    """

    features: Any
    items: list[str]
    labels: list[Any] | None
    columns: list[str] | None = None
    path: Path | None = None
    paths: list[Path] | None = None
    extractor: str | None = None
    reading: Reading = field(default_factory=Reading)
    digests: list[str] | None = None


@dataclass(frozen=True)
class LabelFile:
    """`items` is None if the labels go by order, and a label is None where it is blank.

    `new_classes` are the labels that the review page marked as such. `is_chosen` marks a table
    whose items or labels a model chose, which is so no random sample. `other_texts` are the
    columns of text that have no role.
    """

    path: Path
    items: list[str] | None
    labels: list[Any]
    reading: Reading
    new_classes: frozenset[str] = frozenset()
    is_chosen: bool = False
    other_texts: Mapping[str, list[str]] = field(default_factory=dict)


Data = FeatureSet | ImageFolder


def origin(data: Data) -> Path | str:
    """Name the data in a message."""
    return data.root if isinstance(data, ImageFolder) else data.path or "the data"


def root_of(data: Data) -> Path:
    """Return the folder of the images, which their items' names start from."""
    assert data.paths
    return data.paths[0].parents[data.items[0].count("/")]


def select_items(data: Data, positions: list[int]) -> Data:
    """Return the data with only these items."""
    kept: dict[str, Any] = {}
    for name in ("features", "items", "labels", "paths", "digests"):
        if (values := vars(data).get(name)) is not None:
            is_list = isinstance(values, (list, tuple))
            kept[name] = [values[n] for n in positions] if is_list else values[positions]
    return replace(data, **kept)


def positions(n_items: int) -> list[str]:
    return [str(position + 1) for position in range(n_items)]


def warn_of_left_out(data: FeatureSet) -> None:
    """Ids, dates and splits are plainly no features, so they draw no warning."""
    surprising = NO_NUMBERS, NO_FEATURE
    if left := {c: why for c, why in data.reading.ignored.items() if why in surprising}:
        warnings.warn(f"{data.path}: these columns are left out: {_listed(left)}", stacklevel=3)


def _listed(reasons: Mapping[str, str]) -> str:
    shown = [f"{name} ({reason})" for name, reason in reasons.items()]
    return ", ".join(shown[:10]) + (f" and {len(shown) - 10} more" if len(shown) > 10 else "")
