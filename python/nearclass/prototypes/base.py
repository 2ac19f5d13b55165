"""What the recommended models share: stray rows, strangers, known shares and updates."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from nearclass._checks import Floats, Ints, Labels, Mask, as_matrix, some_of
from nearclass.core.classifier import Classifier, Fit
from nearclass.core.estimator import (
    Records,
    from_adapt,
    from_latest,
    is_fitted,
)
from nearclass.core.labels import as_labels, encode_labels
from nearclass.core.statistics import chunks
from nearclass.prototypes.shares import known_shares
from nearclass.trust.check import AdaptationCheck
from nearclass.trust.strays import Extent, batch_strays, set_aside

Self = TypeVar("Self", bound="AdaptiveModel[Any, Any]")


@dataclass(frozen=True)
class AdaptationReport:
    """How far `adapt` moved each class, and why; kept as a model's `adaptation_`. Print it.

    Attributes:
        classes: The classes that the two arrays describe.
        shares: Each class's share of the batch, as estimated or given.
        moves: How far each prototype moved, in units of an image's distance from its own.
        step: From 0 to 1: how much of the full move was made.
        reason: Why, in words.
    """

    classes: NDArray[Any]
    shares: Floats
    moves: Floats
    step: float
    reason: str

    def __str__(self) -> str:
        return (
            f"Prototypes moved by {self.moves.mean():.2f} class widths on average, and "
            f"{str(self.classes[self.moves.argmax()])!r} by {self.moves.max():.2f}. {self.reason}"
        )


@dataclass(frozen=True, eq=False)
class CalibratedFit(Fit):
    """Adds the softmax `temperature`, and the `extent` of rows that are no strays.

    Only a model from before format 3 has no extent.
    """

    temperature: float
    extent: Extent | None


@dataclass(frozen=True, eq=False)
class Adaptation:
    extent: Extent | None  # of the batch
    temperature: float
    report: AdaptationReport
    check: AdaptationCheck


Fitted = TypeVar("Fitted", bound=CalibratedFit)
Adapted = TypeVar("Adapted", bound=Adaptation)


class AdaptiveModel(Classifier[Fitted, Adapted]):
    """A subclass scores the classes, and says how they move."""

    temperature_ = from_latest("temperature")
    adaptation_ = from_adapt("report")
    check_ = from_adapt("check")

    def adapt(self: Self, X: Any, y: Any = None, *, class_proportions: Any = None) -> Self:
        """Move the classes towards unlabelled items, always starting from the fitted state.

        Args:
            X: The batch. Classes may be rare in it, or absent.
            y: The few labels there are, with None for the rest.
            class_proportions: If known, a mapping from each class in the batch to its share or
                count. A class left out is taken to be absent.
        """
        if class_proportions is None:
            return super().adapt(X, y)
        X = self._check_items(X)
        codes, shares = self._target_codes(X, y), known_shares(class_proportions, self.classes_)
        self._records = Records(self._fitted, self._adapt(X, codes, shares))
        return self

    def partial_fit(self: Self, X: Any, y: Any, classes: Any = None) -> Self:
        """Learn from more labelled items, without those given before. An adapted model stays so.

        `classes` is scikit-learn's list of the labels that may come. It is checked, but not needed.
        """
        rows = self._check_items(X) if is_fitted(self) else as_matrix(X, "X")
        names, codes = encode_labels(as_labels(y, len(rows)))
        if classes is not None and (others := set(names.tolist()) - set(classes)):
            raise ValueError(f"y has labels that are not in classes: {some_of(sorted(others))}")
        if not is_fitted(self):
            return self.fit(X, y)
        if len(rows) == 0:
            raise ValueError("X has no labelled items to learn from")
        self._records = self._updated(rows, names, codes)
        return self

    def score_samples(self, X: Any) -> Floats:
        """Score how like some known class each item is: about 1 if typical, and 0 if like none."""
        X = self._check_items(X)
        return np.where(self._strays(X), 0.0, _in_chunks(self._familiarity, X))

    def _adapt(self, X: Floats, codes: Ints, shares: Floats | None = None) -> Adapted:
        is_stray, extent = batch_strays(X, self._fitted.extent)
        moved = self._move(*set_aside(is_stray, X, codes), shares)
        check = replace(moved.check, stray_rows=tuple(np.flatnonzero(is_stray).tolist()))
        return replace(moved, extent=extent, check=check)

    def _scores(self, X: Floats) -> Floats:
        scores, is_stray = _in_chunks(self._class_scores, X), self._strays(X)
        # A stray row keeps its best guess, but by so little that it has no confidence.
        is_best = scores[is_stray] == scores[is_stray].max(axis=1, keepdims=True)
        scores[is_stray] = 1e-9 * self.temperature_ * is_best
        return scores

    def _strays(self, X: Floats) -> Mask:
        """Mark the rows that lie outside the source, and outside any batch adapted to."""
        if (extent := self._fitted.extent) is None:
            return np.zeros(len(X), dtype=bool)
        batch = self._adapted.extent if self._adapted else None
        return extent.excludes(X) & (batch is None or batch.excludes(X))

    @abstractmethod
    def _move(self, X: Floats, codes: Ints, shares: Floats | None) -> Adapted:
        """Adapt to a batch without strays. `shares` are its classes', if they are known."""

    @abstractmethod
    def _updated(self, X: Floats, names: Labels, codes: Ints) -> Records:
        """Return the records after learning from rows whose `codes` count among `names`."""

    @abstractmethod
    def _class_scores(self, X: Floats) -> Floats: ...

    @abstractmethod
    def _familiarity(self, X: Floats) -> Floats: ...


def describe_shares(shares: Floats, known: bool) -> str:
    if known:
        return "The class shares were given."
    scarce = int((shares * len(shares) < 0.25).sum())
    return f"{scarce} of {len(shares)} classes look rare or absent in the batch."


def _in_chunks(function: Callable[[Floats], Floats], X: Floats) -> Floats:
    return np.concatenate([function(X[rows]) for rows in chunks(max(len(X), 1))])
