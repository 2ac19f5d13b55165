"""A zero-shot problem made from seen classes alone, on which settings can be chosen."""

import math
import warnings
from dataclasses import dataclass

import numpy as np

from nearclass._checks import Ints, Labels, Mask, some_of
from nearclass.core.statistics import ranks_in_class
from nearclass.prototypes.whitening import held_out_rows

_MIN_SEEN_CLASSES = 4
_CLASS_FOLDS = 4
_ROW_FOLDS = 5
_ENOUGH_CLASSES = 100
_MAX_TEST_ROWS = 5000


@dataclass(frozen=True)
class Holdout:
    """Some seen classes play the unseen; a fifth of the other classes' rows is held out too.

    Attributes:
        train: Rows to fit on.
        test: Rows to score.
        classes: The classes that take part.
        seen: For each of `classes`, whether it has rows in `train`.
        test_codes: Each test row's position in `classes`.
    """

    train: Ints
    test: Ints
    classes: Ints
    seen: Mask
    test_codes: Ints


def holdouts(codes: Ints, rng: np.random.Generator) -> list[Holdout]:
    """Return up to four splits, in each of which another quarter of the classes is held out."""
    classes, codes = np.unique(codes, return_inverse=True)
    order, size = rng.permutation(len(classes)), max(2, len(classes) // _CLASS_FOLDS)
    ranks, sizes = ranks_in_class(codes, rng), np.bincount(codes)[codes]
    splits = []
    for fold in range(min(_CLASS_FOLDS, math.ceil(_ENOUGH_CLASSES / size))):
        seen = np.ones(len(classes), dtype=bool)
        seen[np.roll(order, fold * len(classes) // _CLASS_FOLDS)[:size]] = False
        held_out = ~seen[codes] | ((ranks % _ROW_FOLDS == fold) & (sizes > 1))
        train, test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
        # Trimming the largest classes first keeps every class among the test rows.
        by_rank = np.argsort(ranks_in_class(codes[test], rng), kind="stable")
        test = np.sort(test[by_rank[:_MAX_TEST_ROWS]])
        splits.append(Holdout(train, test, classes, seen, codes[test]))
    return splits


def row_holdouts(codes: Ints, seen: Mask, rng: np.random.Generator) -> list[Holdout]:
    """Return splits that hold out rows only, and keep all classes as they really are."""
    classes = np.arange(len(seen))
    splits = ((np.flatnonzero(~test), np.flatnonzero(test)) for test in held_out_rows(codes, rng))
    return [Holdout(train, test, classes, seen, codes[test]) for train, test in splits]


def can_validate(seen_classes: Labels) -> bool:
    """Say whether some seen classes can play the unseen, and warn if not."""
    if len(seen_classes) >= _MIN_SEEN_CLASSES:
        return True
    warnings.warn(
        f"too few seen classes to validate on ({some_of(seen_classes)}): with fewer than "
        f"{_MIN_SEEN_CLASSES}, settings keep their defaults and probabilities are not calibrated",
        stacklevel=2,
    )
    return False
