"""What every classifier shares: the three verbs, labels, and probabilities."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from nearclass._checks import Floats, Ints, Labels, Mask
from nearclass.core.estimator import Adapted, Can, Estimator, Records, from_fit
from nearclass.core.labels import (
    UNLABELLED,
    as_labels,
    encode_labels,
    encode_partial_labels,
    masked,
)
from nearclass.core.layout import Layout, as_items, check_features
from nearclass.core.parallel import parallel_map
from nearclass.core.statistics import chunks


@dataclass(frozen=True, eq=False)
class Fit:
    """The base of every classifier's fitted record."""

    layout: Layout


Fitted = TypeVar("Fitted", bound=Fit)
Self = TypeVar("Self", bound="Classifier[Any, Any]")


class DomainAware(ClassifierMixin):
    """Takes skada's `sample_domain`, and asks scikit-learn's metadata routing for it."""

    __metadata_request__fit = {"sample_domain": True}  # noqa: RUF012
    __metadata_request__predict = {"sample_domain": True}  # noqa: RUF012
    __metadata_request__predict_proba = {"sample_domain": True}  # noqa: RUF012
    __metadata_request__decision_function = {"sample_domain": True}  # noqa: RUF012
    __metadata_request__score = {"sample_domain": True}  # noqa: RUF012

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, sample_domain: Any = None
    ) -> float:
        """Return the share of the items that `predict` gets right."""
        if sample_domain is not None:
            target_rows(sample_domain, len(y))
        return super().score(X, y, sample_weight)


class Classifier(DomainAware, Estimator[Fitted, Adapted], ABC):
    """Checks input and encodes labels, so that a subclass holds only its method.

    A subclass writes `_fit`, `_scores` and, if it adapts, `_adapt`. These see checked input, and
    classes as positions in `classes_`. They return records, and never change the model.

    Attributes:
        classes_: The classes, in the order of the columns of `predict_proba`.
        n_features_in_: The width of a row or of a descriptor.
        feature_names_in_: The columns' names, if `fit` was given any.
    """

    classes_ = from_fit("layout.classes")
    n_features_in_ = from_fit("layout.n_features")

    @property
    def feature_names_in_(self) -> Labels:
        if (names := self._fitted.layout.feature_names) is None:
            raise AttributeError(f"this {type(self).__name__} was fitted without column names")
        return names

    @property
    def temperature_(self) -> float:
        """What the scores are divided by before the softmax: 1, unless they are calibrated."""
        check_is_fitted(self)
        return 1.0

    def fit(self: Self, X: Any, y: Any, sample_domain: Any = None) -> Self:
        """Learn from labelled items.

        With `sample_domain`, rows marked below 0 are the target: this is `fit` on the others and
        then `adapt` on those. A target domain in which every row has a label is masked, as in
        skada's pipelines. Where the rest are marked with -1 or None, its labels are learnt.
        """
        items, width = as_items(X, self._kind.takes)
        labels = as_labels(y, len(items))
        is_target = target_rows(sample_domain, len(items))
        if is_target.all() and Can.NAMES not in self._kind.can:
            raise ValueError("X has no labelled source items to fit on")
        classes, codes = encode_labels(labels[~is_target])
        source = items[~is_target] if is_target.any() else items
        records = self._after_fit(source, codes, Layout.of(X, classes, width))
        if is_target.any():
            domains = np.asarray(sample_domain)[is_target]
            target_labels = masked(labels[is_target], domains, classes)
            draft, target = self._holding(*records), items[is_target]
            records = draft._after_adapt(target, draft._target_codes(target, target_labels))
        self._records = records
        return self

    def adapt(self: Self, X: Any, y: Any = None) -> Self:
        """Move the classes towards unlabelled items, always starting from the fitted state.

        `y` holds the few target labels there are, with None for the rest.
        """
        X = self._check_items(X)
        self._records = self._after_adapt(X, self._target_codes(X, y))
        return self

    def predict(self, X: Any, *, sample_domain: Any = None) -> Labels:
        """Return each item's class. Items of every `sample_domain` are treated alike."""
        return self._best_classes(self._check_items(X, sample_domain))

    def predict_proba(self, X: Any, *, sample_domain: Any = None) -> Floats:
        """Return each item's probability of each class, in the order of `classes_`."""
        scores = self._scores(self._check_items(X, sample_domain))
        return softmax(scores / self.temperature_, axis=1)

    def decision_function(self, X: Any, *, sample_domain: Any = None) -> Floats:
        """Score each class, higher being nearer; of two classes, the second less the first."""
        scores = self._scores(self._check_items(X, sample_domain))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = self._kind.takes == "bags"
        return tags

    def _check_items(self, X: Any, sample_domain: Any = None) -> Any:
        """Return `X` as the rows or bags that the fitted model takes."""
        check_is_fitted(self)
        items, width = as_items(X, self._kind.takes)
        check_features(self, X, width)
        target_rows(sample_domain, len(items))
        return items

    def _best_classes(self, X: Any, allowed: Mask | None = None) -> Labels:
        """Work in chunks, so as never to hold every item's score for every class."""
        pieces = (X[rows] for rows in chunks(max(len(X), 1), len(self.classes_)))
        if self._kind.takes == "bags":  # scoring them spreads over any workers by itself
            codes = [_best_codes((self, allowed), piece) for piece in pieces]
        else:
            codes = list(parallel_map(_best_codes, (self, allowed), pieces))
        return self.classes_[np.concatenate(codes)]

    def _target_codes(self, X: Any, y: Any) -> Ints:
        if len(X) == 0:
            raise ValueError("X has no target items to adapt to")
        return encode_partial_labels(y, len(X), self.classes_)

    def _taught_items(self) -> tuple[Any, Labels]:
        """Return the items that the model holds labels for, beside its source, and those labels."""
        return [], self.classes_[:0]

    def _recognise(self, X: Any, exactly: bool = False) -> Ints:
        """Return the position of the taught item that each item is a copy of, or UNLABELLED.

        A near copy counts if it gets that item's label, unless `exactly`.
        """
        return np.full(len(X), UNLABELLED)

    def _is_source(self, X: Any) -> Mask:
        """Mark the items that `fit` was given, as far as the model has kept those."""
        return np.zeros(len(X), dtype=bool)

    def _after_fit(self, X: Any, codes: Ints, layout: Layout) -> Records:
        return Records(self._fit(X, codes, layout))

    def _after_adapt(self, X: Any, codes: Ints) -> Records:
        return Records(self._fitted, self._adapt(X, codes))

    @abstractmethod
    def _fit(self, X: Any, codes: Ints, layout: Layout) -> Fitted:
        """Return what is learnt from the source."""

    def _adapt(self, X: Any, codes: Ints) -> Adapted | None:
        """Return what a batch adds to `_fitted`, if anything. `codes` may be UNLABELLED."""
        return None

    @abstractmethod
    def _scores(self, X: Any) -> Floats:
        """Return an (items, classes) array in which each row depends on its own item alone."""


def _best_codes(task: tuple[Classifier[Any, Any], Mask | None], X: Any) -> Ints:
    classifier, allowed = task
    scores = classifier._scores(X)
    return (scores if allowed is None else np.where(allowed, scores, -np.inf)).argmax(axis=1)


def target_rows(sample_domain: Any, n_items: int) -> Mask:
    """Check skada's `sample_domain`, and mark the target's items."""
    if sample_domain is None:
        return np.zeros(n_items, dtype=bool)
    domains = np.asarray(sample_domain)
    if domains.shape != (n_items,) or domains.dtype.kind not in "iuf":
        raise ValueError(
            f"sample_domain must hold one number for each of the {n_items} items: "
            "0 or more for the source, below 0 for the target"
        )
    return domains < 0
