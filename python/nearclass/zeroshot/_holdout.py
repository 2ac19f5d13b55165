"""A zero-shot problem made from seen classes alone, on which settings can be chosen."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nearclass._checks import Ints
from nearclass.prototypes._statistics import ranks_in_class

MIN_SEEN_CLASSES = 4

_CLASS_FOLDS = 4
_ROW_FOLDS = 5


@dataclass(frozen=True)
class Holdout:
    """Some seen classes play the unseen; a fifth of the other classes' rows is held out too.

    Attributes:
        train: Rows to fit on.
        test: Rows to score.
        classes: The classes that take part, which are the truly seen ones.
        seen: For each of `classes`, whether it has rows in `train`.
        train_codes, test_codes: Each row's position in `classes`.
    """

    train: Ints
    test: Ints
    classes: Ints
    seen: NDArray[np.bool_]
    train_codes: Ints
    test_codes: Ints


def holdouts(codes: Ints, rng: np.random.Generator, max_test_rows: int = 4000) -> list[Holdout]:
    """Return up to four splits, in which each class plays the unseen once."""
    classes, codes = np.unique(codes, return_inverse=True)
    n_folds = min(_CLASS_FOLDS, len(classes) // 2)
    class_folds = rng.permutation(len(classes)) % n_folds
    ranks, sizes = ranks_in_class(codes, rng), np.bincount(codes)[codes]
    splits = []
    for fold in range(n_folds):
        seen = class_folds != fold
        held_out = ~seen[codes] | ((ranks % _ROW_FOLDS == fold) & (sizes > 1))
        train, test = np.flatnonzero(~held_out), np.flatnonzero(held_out)
        if len(test) > max_test_rows:
            test = np.sort(rng.choice(test, max_test_rows, replace=False))
        splits.append(Holdout(train, test, classes, seen, codes[train], codes[test]))
    return splits
