"""Users' labels to class numbers."""

from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from nearclass._checks import Ints, Labels, Mask, some_of

UNLABELLED = -1


def as_labels(y: Any, n_items: int) -> Labels:
    """Return one label per item as a 1-d array, which may still hold missing labels."""
    if y is None:
        raise ValueError("fit requires y to be passed, but the target y is None")
    labels = np.asarray(y.detach().cpu() if hasattr(y, "detach") else y)
    if labels.dtype.kind == "U" and not isinstance(y, np.ndarray):
        as_given = np.asarray(y, dtype=object)
        if not all(isinstance(label, str) for label in as_given.flat):
            labels = as_given  # NumPy would have turned -1 and NaN into text
    labels = column_or_1d(labels, warn=True)
    if len(labels) != n_items:
        raise ValueError(f"y has {len(labels)} labels, but X has {n_items} items")
    return labels


def is_missing(labels: Labels) -> Mask:
    """Mark None, NaN and pandas' NA."""
    if labels.dtype != object:
        return labels != labels
    return np.array([label is None or str(label == label) != "True" for label in labels], bool)


def masked(labels: Labels, domains: Labels, classes: Labels) -> Labels:
    """Return a target's labels, with None for those that must not be learnt.

    skada marks an item without a label with -1. A domain without that mark has come with its
    answers, which are there to score the model.
    """

    def is_minus_one(names: Labels) -> Mask:
        return np.isin(names.astype(str), ("-1", "-1.0"))

    is_blank = is_missing(labels) | is_minus_one(labels)
    is_marked = is_missing(labels) if is_minus_one(classes).any() else is_blank
    kept = labels.astype(object)
    kept[is_blank | ~np.isin(domains, domains[is_marked])] = None
    return kept


def encode_labels(labels: Labels) -> tuple[Labels, Ints]:
    """Return the sorted classes, and each item's position among them."""
    if (missing := is_missing(labels)).any():
        raise ValueError(
            f"y has None or NaN at item {missing.argmax()}: pass unlabelled items to adapt"
        )
    if labels.dtype == object:
        if len({isinstance(label, str) for label in labels}) > 1:
            raise ValueError("y mixes strings and numbers: use one kind of label")
        if all(isinstance(label, (str, int, np.integer)) for label in labels):
            labels = np.array(labels.tolist())
    if labels.dtype.kind == "f" and np.isinf(labels).any():
        raise ValueError(f"y has infinity at item {np.isinf(labels).argmax()}")
    if labels.dtype.kind not in "biuU":
        check_classification_targets(labels)
    return np.unique(labels, return_inverse=True)


def encode_partial_labels(y: Any, n_items: int, classes: Labels) -> Ints:
    """Return each item's position among `classes`, or UNLABELLED where it has no label."""
    codes = np.full(n_items, UNLABELLED, dtype=np.int64)
    if y is None:
        return codes
    labels = as_labels(y, n_items)
    given = ~is_missing(labels)
    code_of = {label: code for code, label in enumerate(classes.tolist())}
    names = labels[given].tolist()
    if unknown := [name for name in dict.fromkeys(names) if name not in code_of]:
        raise ValueError(
            f"y has labels that are not among the model's classes: {some_of(unknown)}. "
            "Mark an unlabelled item with None"
        )
    codes[given] = [code_of[name] for name in names]
    return codes
