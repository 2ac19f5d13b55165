"""Joining a file's labels to its items, and its columns to a model's features."""

import os
import posixpath
import re
import unicodedata
import warnings
from collections import Counter, defaultdict
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from nearclass._checks import some_of
from nearclass.core.estimator import is_fitted
from nearclass.core.layout import NamedRows
from nearclass.io.cells import counts_up
from nearclass.io.data import Data, FeatureSet, LabelFile, Options, origin, positions, root_of
from nearclass.io.folders import SPLIT
from nearclass.io.names import as_read_back, folded, loose
from nearclass.io.outputs import AnyPath
from nearclass.io.readers import labels_in

_BY_ORDER = "if both are in the same order, give --by-order"
_ABSOLUTE = re.compile(r"/|\w+:/")
# Label Studio's addresses.
_UPLOADED = re.compile(r".*/upload/\d+/([^/]+)")
_PREFIXED = re.compile(r"(?:.*/)?(?:upload/\d+|images(?:/\d+)?)/[0-9a-f]{8}-([^/]+)")
_SERVED = re.compile(r".*/data/local-files/?\?d=(.+)")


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
    index = _ItemIndex(data.items)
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
    index, homes = _ItemIndex(data.items), set()
    found: dict[str, set[int]] = {}
    for name in (name for name, label in zip(names, file.labels, strict=True) if label is not None):
        items, home = index.find(name)
        if items and not (folder and home and not _ends_in(home, folder)):
            found[name] = items
            homes |= {home} - {""}
        elif not folder or _leads_through(name, folder):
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
    return [home for home in homes if not _is_home(home, root_of(data), len(homes) == 1)]


class _ItemIndex:
    """A name may have more folders in front than its item, or fewer, and may lack the suffix."""

    def __init__(self, items: list[str]) -> None:
        self._items, self._exact = items, defaultdict[str, set[int]](set)
        for position, item in enumerate(items):
            self._exact[item].add(position)

    @cached_property
    def _alike(self) -> tuple[dict[str, set[int]], ...]:
        """Return the items by their names as our tables spell them, their paths, and their ends."""
        written, whole, tails = (defaultdict[str, set[int]](set) for _ in range(3))
        for position, item in enumerate(self._items):
            written[as_read_back(item)].add(position)
            path = _folded(_as_path(item))
            uploaded = re.sub(r"[^-\w./]", "", path)  # as Label Studio renames it
            for form in {path, uploaded, posixpath.splitext(path)[0]}:
                whole[form].add(position)
                for _, tail in _splits(form):
                    tails[tail].add(position)
        return written, whole, tails

    def find(self, name: str) -> tuple[set[int], str]:
        """Return the items that fit, and the folders that the name has in front of theirs."""
        if exact := self._exact.get(name):
            return exact, ""
        written, whole, tails = self._alike
        for path in map(_as_path, _paths_behind(name)):
            exact = written.get(name) or self._exact.get(path)
            if alike := exact or whole.get(_folded(path)) or tails.get(_folded(path)):
                return alike, ""
            for home, tail in _splits(path):
                if alike := whole.get(_folded(tail)):
                    return alike, home
        return set(), ""


def _ends_in(home: str, pattern: str) -> bool:
    """Say whether the last folders of `home` fit a pattern, in which only `*` is special."""
    folders = re.escape(_folded(_as_path(pattern)).rstrip("/")).replace(r"\*", ".*")
    return bool(re.fullmatch(f"(.*/)?{folders}/", _folded(home)))


def _leads_through(name: str, pattern: str) -> bool:
    """Say whether a name lies below such a folder, or names no folder at all."""
    homes = [home for home, _ in _splits(_as_path(name))]
    return not homes or any(_ends_in(home, pattern) for home in homes)


def _is_home(home: str, root: Path, is_only: bool) -> bool:
    """Say whether the folders in front of a name are those that `root` lies in.

    Of a path from another machine only the end can agree. That is enough if it `is_only`, and if
    the folder at which the two part is neither a split nor on this disk.
    """
    named = [part for part in home.split("/") if part not in ("", ".", "..")][::-1]
    for here in {Path(os.path.abspath(root)), root.resolve()}:  # noqa: PTH100 (keeps links)
        pairs = list(zip(named, [here, *here.parents], strict=False))
        differing = [(n, own) for n, own in pairs if _folded(n) != _folded(own.name)]
        if not differing:
            return True
        name, own = differing[0]
        is_foreign = _ABSOLUTE.match(home) and not os.path.exists(own.parent / name)  # noqa: PTH110
        if is_foreign and own != here and is_only and not SPLIT.fullmatch(name.lower()):
            return True
    return False


def _paths_behind(address: str) -> list[str]:
    """Undo the address under which Label Studio serves a file. An upload has two names."""
    if served := _SERVED.fullmatch(address):
        return [f"/{unquote(served[1])}"]
    stored, given = (form.fullmatch(address.replace("\\", "/")) for form in (_UPLOADED, _PREFIXED))
    return [unquote(stored[1]) if stored else address, *([unquote(given[1])] if given else [])]


def _as_path(name: str) -> str:
    path = unicodedata.normalize("NFC", name).replace("\\", "/")
    return re.sub(r"(?<!:)//+", "/", path).removeprefix("./")


def _folded(path: str) -> str:
    """Windows and macOS ignore case, and Label Studio turns spaces into underscores."""
    return folded(path).replace(" ", "_")


def _splits(path: str) -> list[tuple[str, str]]:
    """Cut a path after each folder, the first first."""
    return [(path[: slash.end()], path[slash.end() :]) for slash in re.finditer("/", path)]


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
