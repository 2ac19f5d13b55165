"""Checking a person's labels, none of which makes a class by accident."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from nearclass._checks import some_of
from nearclass.core.labels import UNLABELLED
from nearclass.core.layout import NamedRows
from nearclass.io.item_names import Data
from nearclass.io.joins import as_old_or_new_classes
from nearclass.io.names import loose


def checked_labels(
    labels: list[Any], classes: list[Any], new_classes: Collection[Any]
) -> list[Any]:
    """Spell each label as its class is spelt, and refuse those of neither an old nor a new one."""
    labels = as_old_or_new_classes(labels, classes)
    new = [label for label in dict.fromkeys(labels) if label not in classes]
    allowed = {loose(name): str(name) for name in new_classes}
    if slips := [label for label in new if loose(label) not in allowed]:
        raise ValueError(
            f"these labels are not among the classes ({some_of(classes)}): {some_of(slips, 20)}. "
            "Correct them, or name each new class with --new-class NAME (in Python, new_classes)"
        )
    if not isinstance(classes[0], str) and (words := [n for n in new if isinstance(n, str)]):
        raise ValueError(
            f"the classes are numbers ({some_of(classes)}), so a new class must be one too: "
            f"{some_of(words)}. Give each a number, or rename the classes"
        )
    spelling = {label: allowed[loose(label)] for label in new if isinstance(label, str)}
    return [spelling.get(label, label) for label in labels]


def folder_classes(data: Data, labels: list[Any], classes: list[Any]) -> list[Any]:
    """Return the labels that are their images' folders, and so were named on purpose.

    Not `predict`'s word for no class, nor a class that a file system has spelt in its own way.
    """
    if data.paths is None:
        return []
    folders = (map(loose, item.split("/")[:-1]) for item in data.items)
    named = {label for label, path in zip(labels, folders, strict=True) if loose(label) in path}
    taken = set(map(_letters, [*classes, "unknown"]))
    return sorted((label for label in named if _letters(label) not in taken), key=str)


def with_earlier_labels(classifier: Any, features: Any, labels: list[Any]) -> tuple[Any, list[Any]]:
    """Give a batch the labels of the last one, for a method whose `adapt` starts without them."""
    items, earlier = classifier._taught_items()
    if classifier._records.taught or len(earlier) == 0:
        return features, labels
    bags = classifier._check_items(features)
    found, names = classifier._recognise(bags), earlier.tolist()
    labels = [
        names[place] if label is None and place != UNLABELLED else label
        for label, place in zip(labels, found.tolist(), strict=True)
    ]
    absent = ~np.isin(classifier._recognise(items), found)
    joined: Any = [*bags, *items[absent]]
    if isinstance(features, NamedRows):
        joined = replace(features, values=joined)
    return joined, labels + earlier[absent].tolist()


def _letters(name: Any) -> str:
    return re.sub(r"[\W_]", "", loose(name))
