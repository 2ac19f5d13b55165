"""Joining a file's labels to its items, and its columns to a model's features."""

import posixpath
import re
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

from nearclass._checks import some_of
from nearclass.core.estimator import is_fitted
from nearclass.core.layout import NamedRows
from nearclass.io.cells import counts_up
from nearclass.io.data import Data, FeatureSet, LabelFile, Options, origin, positions, root_of
from nearclass.io.image_paths import ItemIndex, ends_in, is_home, leads_through
from nearclass.io.names import loose
from nearclass.io.outputs import AnyPath
from nearclass.io.readers import labels_in

_BY_ORDER = "if both are in the same order, give --by-order"


def match_labels(
    data: Data,
    file: AnyPath,
    *,
    label_column: str | None = None,
    item_column: str | None = None,
    ignore_columns: Any = (),
    header: bool | None = None,
    encoding: str | None = None,
    count_from: int | None = None,
    by_order: bool = False,
    labels_folder: str | None = None,
) -> list[Any]:
    """Return the label that `file` gives each of the items of `data`, or None where it has none.

    The options that are not described here are those of `read_features`.

    Args:
        count_from: The first row's number, 0 or 1, where the file refers to rows by number.
        by_order: Ignore the file's names: it has a row for every item, in the items' order.
        labels_folder: What the file calls the folder of `data`; a pattern with `*` will do. Rows
            that name other folders are left out.
    """
    options = Options.among(locals())
    return joined_labels(data, labels_in(Path(file), options), options)


def joined_labels(data: Data, file: LabelFile, options: Options) -> list[Any]:
    labels: list[Any] = [None] * len(data.items)
    for position, label in zip(_positions(file, data, options), file.labels, strict=True):
        if position is None or label is None:
            continue
        if labels[position] not in (None, label):
            item = data.items[position]
            raise ValueError(f"{file.path} gives {item!r} two labels: {labels[position]}, {label}")
        labels[position] = label
    return labels


def _positions(file: LabelFile, data: Data, options: Options) -> list[int | None]:
    """Return the position in `data` of each row of `file`. A row without a label needs none."""
    names, n_items = None if options.by_order else file.items, len(data.items)
    if names and isinstance(data, FeatureSet) and not data.paths:
        is_index = str(file.reading.item).lower() in ("column 1", "'unnamed: 0'", "'index'")
        if not is_index and loose(file.reading.item) in map(loose, data.reading.ignored):
            raise ValueError(
                f"{file.path} and {origin(data)} both have the column {file.reading.item}: "
                f"join them with --item-column or, {_BY_ORDER}"
            )
        if not data.reading.item and data.items == positions(n_items):
            return _row_numbers(file, names, data, options.count_from)
        stems = (posixpath.splitext(item)[0] for item in data.items)
        if is_index and counts_up(names) and set(names).isdisjoint(stems):
            names = None  # pandas' index, which names no item
    if names:
        return _look_up(file, names, data, options.labels_folder)
    index = ItemIndex(data.items)
    for column, cells in file.other_texts.items():
        if not options.by_order and any(index.find(cell)[0] for cell in set(cells)):
            raise ValueError(
                f"{file.path}: column {column} repeats, but has names of items in {origin(data)}: "
                f"join by it with --item-column or, {_BY_ORDER}"
            )
    if len(file.labels) != n_items:
        raise ValueError(
            f"{file.path} has {len(file.labels)} labels, but {origin(data)} has {n_items} items: "
            "give one for each, or add a column named 'item'"
            + ". If its first line is a heading, give --header"
            * (len(file.labels) == n_items + 1)
        )
    if data.paths and not options.by_order and data.items != sorted(data.items, key=_as_shown):
        raise ValueError(
            f"{file.path} does not name its images, and programs list those of {origin(data)} in "
            "different orders: add a column named 'item' or, if the labels follow the order "
            f"{some_of(data.items, 5)}, give --by-order"
        )
    return list(range(n_items))


def _as_shown(item: str) -> list[list[str | int]]:
    """File managers ignore case, and put 2 before 10."""
    parts = (re.split(r"(\d+)", part) for part in item.casefold().split("/"))
    return [[int(piece) if n % 2 else piece for n, piece in enumerate(part)] for part in parts]


def _row_numbers(
    file: LabelFile, names: list[str], data: Data, count_from: int | None
) -> list[int | None]:
    """nearclass's own tables head the column `item`, and count from 1."""
    n_items = len(data.items)
    if not all(name.isdecimal() and int(name) <= n_items for name in names):
        raise ValueError(
            f"{file.path} names its items, but the rows of {origin(data)} have no names: "
            f"save the names beside the features or, {_BY_ORDER}"
        )
    numbers = list(map(int, names))
    able = [n for n, beyond in ((0, n_items), (1, 0)) if beyond not in numbers]
    if not (able := [first for first in able if count_from in (None, first)]):
        raise ValueError(f"{file.path}: its numbers do not fit {n_items} rows; see --count-from")
    if len(able) > 1 and str(file.reading.item).lower() not in ("'item'", "'items'"):
        raise ValueError(
            f"{file.path}: its row numbers could count from 0 or 1. Say which with --count-from"
        )
    return [number - able[-1] for number in numbers]


def _look_up(file: LabelFile, names: list[str], data: Data, folder: str | None) -> list[int | None]:
    index, homes = ItemIndex(data.items), set()
    found: dict[str, set[int]] = {}
    for name in (name for name, label in zip(names, file.labels, strict=True) if label is not None):
        items, home = index.find(name)
        if items and not (folder and home and not ends_in(home, folder)):
            found[name] = items
            homes |= {home} - {""}
        elif not folder or leads_through(name, folder):
            found[name] = set()
    if folder and not found:
        raise ValueError(f"{file.path} has no labels for a folder called {folder!r}")
    if not folder and (others := _other_homes(sorted(homes), data)):
        raise ValueError(
            f"{file.path} has labels for images in {some_of(others, 3)}, which is not "
            f"{origin(data)}: say which rows are its own with --labels-folder"
        )
    if missing := [name for name, options in found.items() if not options]:
        raise ValueError(
            f"{file.path}: not the name of an item in {origin(data)}: {some_of(missing)}"
            + ". If that is a heading, give --header" * (missing == names[:1])
            + f". See --item-column or, {_BY_ORDER}" * (len(missing) == len(names))
            + ". To leave out other folders' rows, see --labels-folder" * ("/" in missing[0])
        )
    if shared := [name for name, options in found.items() if len(options) > 1]:
        raise ValueError(
            f"{file.path}: each of these fits several items in {origin(data)}: {some_of(shared)}. "
            "Give their whole names, or a column named 'folder'"
        )
    return [min(found[name]) if name in found else None for name in names]


def _other_homes(homes: list[str], data: Data) -> list[str]:
    """Features that do not say where their images are take the names of any one folder."""
    if not data.paths:
        return homes if len(homes) > 1 else []
    return [home for home in homes if not is_home(home, root_of(data), len(homes) == 1)]


def match_columns(data: FeatureSet, model: Any) -> Any:
    """Return the features of `data` as a nearclass `model` takes them.

    For a fitted model these are its own columns, in its order. An unfitted one is given all of
    them with their names and the table's reading, which its `fit` keeps.
    """
    if is_fitted(model):
        columns, roles = list(getattr(model, "feature_names_in_", [])), {}
        features = in_order(data, columns, model.n_features_in_)
    else:
        features, columns, roles = data.features, data.columns or [], dict(data.reading.roles)
        columns = columns if len(set(columns)) == len(columns) else []
    needs_names = columns or "vectors" in roles.values()
    return NamedRows(features, columns, roles) if needs_names else features


def in_order(data: FeatureSet, fitted: list[str], n_features: int) -> Any:
    order = column_order(data, fitted, n_features)
    return data.features if order is None else data.features[:, order]


def column_order(data: FeatureSet, fitted: list[str], n_features: int) -> list[Any] | None:
    """Find the columns named `fitted`, or, without names in common, check their number.

    None means that they are in order already.
    """
    features, columns = data.features, data.columns or []
    exact = {name: position for position, name in enumerate(columns)}
    similar = {loose(name): position for position, name in enumerate(columns)}
    places = [exact.get(name, similar.get(loose(name))) for name in fitted]
    if any(place is not None for place in places):
        if missing := [name for name, place in zip(fitted, places, strict=True) if place is None]:
            raise ValueError(
                f"{origin(data)} lacks columns that the model needs: {some_of(missing)}"
            )
        counts = Counter(map(loose, columns))
        counts.subtract(map(loose, fitted))
        if unclear := [name for name in fitted if counts[loose(name)]]:
            raise ValueError(f"{origin(data)}: not the name of one column: {some_of(unclear)}")
        if extra := [name for name in columns if counts[loose(name)]]:
            message = f"not features of the model, so left out of {origin(data)}: {some_of(extra)}"
            warnings.warn(message, stacklevel=2)
        return None if places == list(range(len(columns))) else places
    if (width := features[0].shape[-1]) != n_features:
        raise ValueError(
            f"{origin(data)} has {width} features, but the model was fitted on {n_features}"
            + ": see --label-column and --ignore-column" * (width > n_features)
        )
    if fitted and columns and not (counts_up(fitted) or counts_up(columns)):
        raise ValueError(
            f"{origin(data)} has the columns {some_of(columns)}, and the model {some_of(fitted)}: "
            "rename them or, if they are the same in this order, give --by-position"
        )
    return None
