"""Finding the item that a name in a file of labels stands for."""

import unicodedata
import warnings
from collections import defaultdict
from pathlib import Path, PurePosixPath

import numpy as np

from nearclass._checks import some_of
from nearclass.io.csv_output import as_read_back
from nearclass.io.data import FeatureSet, positions
from nearclass.io.folders import ImageFolder
from nearclass.io.label_files import LabelFile
from nearclass.io.tables.header import counts_up

Data = FeatureSet | ImageFolder

_SHUFFLES = 99
_MOST_VALUES = 200_000  # that are shuffled each time


def origin(data: Data) -> Path | str:
    """Name the data in a message."""
    return data.root if isinstance(data, ImageFolder) else data.path or "the data"


def positions_of(file: LabelFile, data: Data, count_from: int | None) -> list[int | None]:
    """Return the position in `data` of each row of `file`. A row without a label needs none."""
    names, n_items = file.items, len(data.items)
    is_nameless = isinstance(data, FeatureSet) and not data.reading.item
    if names and is_nameless and data.items == positions(n_items):
        if all(name.isdecimal() and int(name) <= n_items for name in names):
            first = _first_row(file, set(map(int, names)), n_items, count_from)
            return [int(name) - first for name in names]
        if len(names) == n_items:
            _check_order(file, data)
            names = None
    elif names and len(names) == n_items and counts_up(names):
        stems = {PurePosixPath(item).stem for item in data.items}
        names = None if stems.isdisjoint(names) else names  # a counter names no item
    if names is not None:
        return _look_up(file, data)
    if len(file.labels) != n_items:
        raise ValueError(
            f"{file.path} has {len(file.labels)} labels, but {origin(data)} has {n_items} items: "
            "give one for each, or add a column named 'item'"
            + ". If its first line is a heading, give --header"
            * (len(file.labels) == n_items + 1)
        )
    return list(range(n_items))


def _first_row(file: LabelFile, numbers: set[int], n_items: int, count_from: int | None) -> int:
    """nearclass's own tables head the column `item`, and count from 1."""
    able = [n for n, beyond in ((0, n_items), (1, 0)) if beyond not in numbers]
    able = [first for first in able if count_from in (None, first)]
    if not able:
        raise ValueError(
            f"{file.path}: its row numbers do not fit {n_items} rows; see --count-from"
        )
    if len(able) > 1 and str(file.reading.item).lower() not in ("'item'", "'items'"):
        raise ValueError(
            f"{file.path}: its row numbers could count from 0 or 1. Say which with --count-from"
        )
    return able[-1]


def _check_order(file: LabelFile, data: Data) -> None:
    """Rows without names can only go by order, so insist that the labels fit them in this one."""
    problem = f"{file.path} names its items, but the rows of {origin(data)} have no names"
    if not (isinstance(data, FeatureSet) and _fits_in_order(data, file)):
        raise ValueError(
            f"{problem}. Save the names beside the features, or, if both are in the same order, "
            f"give --ignore-column {str(file.reading.item).removeprefix('column ')}"
        )
    warnings.warn(f"{problem}: they are matched by order, in which the labels fit", stacklevel=5)


def _fits_in_order(data: FeatureSet, file: LabelFile) -> bool:
    """A permutation test: no shuffle may leave the classes' means further apart."""
    rng = np.random.default_rng(0)
    chosen = rng.permutation(len(data.items))[
        : max(_MOST_VALUES // data.features[0].shape[-1], 500)
    ]
    rows = np.array([np.atleast_2d(data.features[n]).mean(axis=0, dtype=float) for n in chosen])
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0).clip(1e-30)
    _, codes, counts = np.unique([str(file.labels[n]) for n in chosen], False, True, True)

    def scatter(order: np.ndarray) -> float:
        sums = np.add.reduceat(rows[order], np.cumsum(counts) - counts)
        return float((sums**2 / counts[:, None]).sum())

    shuffled = max(scatter(rng.permutation(len(rows))) for _ in range(_SHUFFLES))
    return scatter(np.argsort(codes)) >= shuffled * (1 - 1e-9)


def _look_up(file: LabelFile, data: Data) -> list[int | None]:
    """A name may have more folders in front than its item, or fewer, and may lack the suffix."""
    exact, whole, tails = defaultdict(set), defaultdict(set), defaultdict(set)
    for position, item in enumerate(data.items):
        for spelling in {item, as_read_back(item)}:
            exact[spelling].add(position)
        path = unicodedata.normalize("NFC", item).replace("\\", "/")
        for form in {path, path.removesuffix(PurePosixPath(path).suffix)}:
            whole[form].add(position)
            for tail in _tails(form):
                tails[tail].add(position)

    def matches(name: str) -> set[int]:
        path = name.replace("\\", "/").removeprefix("./")
        longer = (whole[tail] for tail in _tails(path) if tail in whole)
        return exact.get(name) or whole.get(path) or tails.get(path) or next(longer, set())

    pairs = zip(file.items or [], file.labels, strict=True)
    found = {name: matches(name) for name, label in pairs if label is not None}
    if bad := [name for name, options in found.items() if len(options) != 1]:
        raise ValueError(
            f"{file.path}: not the name of one item in {origin(data)}: {some_of(bad)}"
            + ". If that is a heading, give --header" * (bad == (file.items or [])[:1])
        )
    return [min(found[name]) if name in found else None for name in file.items or []]


def _tails(path: str) -> list[str]:
    """Return what is left after each folder, the longest first."""
    parts = path.split("/")
    return ["/".join(parts[start:]) for start in range(1, len(parts))]
