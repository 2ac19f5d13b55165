"""The table that describes each class, by attributes or by text embeddings."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, Labels, Mask, as_real_array, some_of


class ClassEmbeddings(dict[Any, Floats]):
    """A dict from class to unit vector. The network multiplies its cosines by `logit_scale`."""

    def __init__(self, vectors: Mapping[Any, Floats], logit_scale: float) -> None:
        super().__init__(vectors)
        self.logit_scale = logit_scale


def read_attributes(table: Any, name: str, noun: str = "attributes") -> tuple[Labels, Floats, Ints]:
    """Return the sorted classes, their descriptors in that order, and each descriptor's class.

    A class has several descriptors where a mapping gives it a 2-d array, or where a DataFrame
    repeats it in the index.
    """
    if hasattr(table, "columns") and hasattr(table, "index"):
        entries = list(zip(table.index, table.to_numpy(object, na_value=np.nan), strict=True))
    elif hasattr(table, "items"):
        entries = list(table.items())
    else:
        raise TypeError(
            f"{name} must map each class to its {noun} (a dict, or a DataFrame indexed by "
            f"class), not be a {type(table).__name__}. For an array with one row per class, pass "
            "dict(enumerate(array))"
        )
    if not entries:
        raise ValueError(f"{name} has no classes")
    labels = [label for label, _ in entries]
    blocks = [_as_descriptors(values, f"{name}[{some_of([label])}]") for label, values in entries]
    usual = np.bincount([block.shape[1] for block in blocks]).argmax()
    if odd := [c for c, block in zip(labels, blocks, strict=True) if block.shape[1] != usual]:
        raise ValueError(f"{name} has {usual} {noun} for most classes, but not {some_of(odd)}")
    if bad := [c for c, block in zip(labels, blocks, strict=True) if not np.isfinite(block).all()]:
        raise ValueError(f"{name} has NaN or infinity for {some_of(bad)}")
    classes, positions = sorted_classes(labels, name)
    owners = np.repeat(positions, [len(block) for block in blocks])
    order = np.argsort(owners, kind="stable")
    return classes, np.concatenate(blocks)[order], owners[order]


def sorted_classes(labels: list[Any], name: str) -> tuple[Labels, Ints]:
    """Return the distinct labels in order, and the position of each label among them."""
    if len({isinstance(label, str) for label in labels}) > 1:
        raise ValueError(f"{name} mixes strings and numbers as classes: use one kind of label")
    return np.unique(np.array(labels), return_inverse=True)


def check_distinct(classes: Labels, descriptors: Floats, owners: Ints, seen: Mask) -> None:
    """Refuse an unseen class that has another's attributes; of seen twins, only warn."""
    groups = np.unique(descriptors + 0.0, axis=0, return_inverse=True)[1].ravel()
    shared = (np.unique(owners[groups == g]) for g in np.flatnonzero(np.bincount(groups) > 1))
    twins = [members for members in shared if len(members) > 1]
    if not twins:
        return
    names = "; ".join(some_of(classes[members]) for members in twins)
    message = f"these classes have identical attributes: {names}"
    if not seen[np.concatenate(twins)].all():
        raise ValueError(f"{message}. Add an attribute that tells them apart, or merge them")
    warnings.warn(f"{message}. Only their images can tell them apart", stacklevel=2)


def _as_descriptors(values: Any, name: str) -> Floats:
    array = as_real_array(values, name).astype(np.float64)
    if array.ndim > 2 or array.size == 0:
        raise ValueError(f"{name} must be a vector, or one vector a row, not shape {array.shape}")
    return np.atleast_2d(array)
