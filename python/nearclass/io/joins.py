"""Joining a file's labels to its items, and its columns to a model's features."""

import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import Any

from nearclass._checks import some_of
from nearclass.core.estimator import is_fitted
from nearclass.core.layout import NamedRows
from nearclass.io.atomic import AnyPath
from nearclass.io.csv_output import as_read_back
from nearclass.io.data import FeatureSet, read_labels
from nearclass.io.folders import ImageFolder
from nearclass.io.names import loose, match_names

Data = FeatureSet | ImageFolder


def match_labels(data: Data, file: AnyPath, *, label_column: str | None = None) -> list[Any]:
    """Return the label that `file` gives each of the items of `data`, or None where it has none.

    A file without item names goes by order, and must have a row for every item.
    """
    names, given = read_labels(file, label_column=label_column)
    items = data.items
    # Rows without names of their own cannot be looked up by the names in a complete list.
    is_nameless = items == [str(n + 1) for n in range(len(items))]
    if is_nameless and names and len(names) == len(items) and {*names} != {*items}:
        names = None
    if names is None:
        if len(given) != len(items):
            raise ValueError(
                f"{file} has {len(given)} labels, but {origin(data)} has {len(items)} items: "
                "give one for each, or add a column named 'item'"
            )
        return given
    labels: list[Any] = [None] * len(items)
    pairs = [pair for pair in zip(names, given, strict=True) if pair[1] is not None]
    positions = _positions_of([name for name, _ in pairs], data, file)
    for position, (name, label) in zip(positions, pairs, strict=True):
        if labels[position] not in (None, label):
            raise ValueError(f"{file} gives {name!r} two labels: {labels[position]}, {label}")
        labels[position] = label
    return labels


def match_columns(data: FeatureSet, model: Any) -> Any:
    """Return the features of `data` as a nearclass `model` takes them.

    For a fitted model these are its own columns, in its order. An unfitted one is given all of
    them with their names, which its `fit` keeps.
    """
    if not is_fitted(model):
        columns = data.columns or []
        has_names = columns and len(set(columns)) == len(columns)
        return NamedRows(data.features, columns) if has_names else data.features
    fitted = list(getattr(model, "feature_names_in_", []))
    features = in_order(data, fitted, model.n_features_in_)
    return NamedRows(features, fitted) if fitted else features


def in_order(data: FeatureSet, fitted: list[str], n_features: int) -> Any:
    """Return the columns named `fitted`, or, without names in common, check their number."""
    features, columns = data.features, data.columns or []
    if set(fitted) & set(columns):
        position = {name: column for column, name in enumerate(columns)}
        if missing := [name for name in fitted if name not in position]:
            raise ValueError(
                f"{origin(data)} lacks columns that the model needs: {some_of(missing)}"
            )
        if extra := sorted(set(columns) - set(fitted)):
            message = f"not features of the model, so left out of {origin(data)}: {some_of(extra)}"
            warnings.warn(message, stacklevel=2)
        if columns != fitted:
            features = features[:, [position[name] for name in fitted]]
    elif (width := features[0].shape[-1]) != n_features:
        raise ValueError(
            f"{origin(data)} has {width} features, but the model was fitted on {n_features}"
        )
    return features


def given_labels(data: Data, file: Path | None, label_column: str | None) -> list[Any]:
    """Return each item's label or None: the data's own, or those in `file`."""
    labels = data.labels if file is None else match_labels(data, file, label_column=label_column)
    if labels is None:
        raise ValueError(
            f"{origin(data)} has no column or array named {label_column or 'label'!r}: "
            "name the labels with --label-column, or give a file of them with --labels"
        )
    return labels


def every_label(data: Data, file: Path | None, label_column: str | None) -> list[Any]:
    """Like `given_labels`, but refuse an item without one."""
    labels = given_labels(data, file, label_column)
    if bare := [item for item, label in zip(data.items, labels, strict=True) if label is None]:
        raise ValueError(f"{file or origin(data)} has no label for these items: {some_of(bare)}")
    return labels


def as_classes(
    labels: list[Any], classes: Iterable[Any], source: str | Path, home: str | Path
) -> list[Any]:
    """Spell each label of `source` as `home` spells its class."""
    try:
        matches = match_names((label for label in labels if label is not None), classes)
    except ValueError as error:
        raise ValueError(f"matching the labels of {source} to {home}: {error}") from None
    return [matches.get(label) for label in labels]


def as_old_or_new_classes(labels: list[Any], classes: list[Any]) -> list[Any]:
    """Spell each label as its class is spelt. One that is like no class names a new one."""
    spellings = set(map(loose, classes))
    matches = match_names((label for label in labels if loose(label) in spellings), classes)
    are_text = isinstance(classes[0], str)
    return [matches.get(label, str(label) if are_text else label) for label in labels]


def select_items(data: Data, positions: list[int]) -> Data:
    """Return the data with only these items."""

    def some(values: Any) -> list[Any]:
        return [values[position] for position in positions]

    if isinstance(data, ImageFolder):
        return replace(data, paths=some(data.paths), items=some(data.items))
    features = some(data.features) if isinstance(data.features, list) else data.features[positions]
    return replace(
        data,
        features=features,
        items=some(data.items),
        labels=data.labels and some(data.labels),
        paths=data.paths and some(data.paths),
    )


def origin(data: Data) -> Path | str:
    """Name the data in a message."""
    return data.root if isinstance(data, ImageFolder) else data.path or "the data"


def _positions_of(names: list[str], data: Data, file: AnyPath) -> list[int]:
    """An image may go by its path from here or from its folder, or by a unique file name."""
    exact, other = defaultdict(list), defaultdict(list)
    for position, item in enumerate(data.items):
        for spelling in {item, as_read_back(item)}:
            exact[spelling].append(position)
        if data.paths:
            path, whole = PurePosixPath(item), data.paths[position]
            for alias in {path.name, path.stem, whole.as_posix(), whole.absolute().as_posix()}:
                other[unicodedata.normalize("NFC", alias)].append(position)
    keys = [name if name in exact else name.replace("\\", "/").removeprefix("./") for name in names]
    found = [exact.get(key) or other.get(key, []) for key in keys]
    if bad := [name for name, options in zip(names, found, strict=True) if len(options) != 1]:
        raise ValueError(f"{file}: not the name of one item in {origin(data)}: {some_of(bad)}")
    return [options[0] for options in found]
