"""The labelled rows that a model keeps, so that it can adapt and be updated without its data."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, Mask
from nearclass.core.labels import UNLABELLED
from nearclass.core.statistics import ranks_in_class
from nearclass.prototypes.base import CalibratedFit

_KEPT_ROWS, _KEPT_PER_CLASS = 10_000, 50  # whichever is more


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """Rows as they were given. `added` marks those from `partial_fit`."""

    rows: Floats
    codes: Ints
    added: Mask

    def select(self, chosen: Any) -> "LabelledRows":
        return LabelledRows(self.rows[chosen], self.codes[chosen], self.added[chosen])

    def sample(self, n_classes: int, rng: np.random.Generator) -> "LabelledRows":
        """Copy the rows to keep: all added ones, and the others less some of large classes."""
        ranks = np.where(self.added, -1, ranks_in_class(self.codes, rng))
        limit = self.added.sum() + max(_KEPT_ROWS, _KEPT_PER_CLASS * n_classes)
        return self.select(np.sort(np.argsort(ranks, kind="stable")[:limit]))

    def with_added(self, X: Floats, codes: Ints, needed: Mask) -> "LabelledRows":
        """Append rows. One that is already here is replaced, so that a label can be corrected.

        A class that is marked as `needed` is not left without a row.
        """
        new = LabelledRows(X, codes, np.ones(len(X), dtype=bool))
        is_replaced = new.added_codes(self.rows) != UNLABELLED
        left = np.bincount(np.append(self.codes[~is_replaced], codes), minlength=len(needed))
        old = self.select(~is_replaced | (needed & (left == 0))[self.codes])
        return LabelledRows(
            np.vstack([old.rows, X]), np.append(old.codes, codes), np.append(old.added, new.added)
        )

    def added_codes(self, X: Floats) -> Ints:
        """Return the class of each row of `X` that is among the added ones, else UNLABELLED."""
        if not self._code_of:
            return np.full(len(X), UNLABELLED)
        return np.array([self._code_of.get(_key(row), UNLABELLED) for row in X], dtype=np.int64)

    @cached_property
    def _code_of(self) -> dict[bytes, int]:
        added = self.select(self.added)
        return dict(zip(map(_key, added.rows), added.codes.tolist(), strict=True))


@dataclass(frozen=True, eq=False)
class SourceFit(CalibratedFit, ABC):
    """What adapting on the neighbour graph asks of a fitted model."""

    source: LabelledRows

    @abstractmethod
    def scores(self, X: Floats) -> Floats:
        """Score each class, in units of `temperature`."""

    @abstractmethod
    def weigh(self, X: Floats) -> Floats:
        """Put rows on the scale at which the metric is learnt."""

    @abstractmethod
    def margins(self, X: Floats) -> tuple[Floats, Ints]:
        """Return how clearly each row lies nearest to one class, and to which."""

    @property
    @abstractmethod
    def typical_margins(self) -> Floats:
        """Each class's usual margin, as far as it can be told without a batch."""

    @abstractmethod
    def domain_gap(self, X: Floats) -> float: ...


def _key(row: Floats) -> bytes:
    return row.astype(np.float64).tobytes()
