"""What every classifier shares: the three verbs, labels, and calibrated probabilities."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from nearclass._checks import Floats, Ints, as_matrix
from nearclass._labels import as_labels, encode_labels, encode_partial_labels

Self = TypeVar("Self", bound="Classifier")


class Classifier(ClassifierMixin, BaseEstimator):
    """Checks input and encodes labels, so that a subclass holds only its method.

    A subclass writes `_fit`, `_scores` and, if it adapts, `_adapt`. These see checked input, and
    classes as positions in `classes_`.
    """

    classes_: NDArray[Any]
    n_features_in_: int
    temperature_: float

    # Asks scikit-learn's routing, and so skada's pipelines, for the domains.
    __metadata_request__fit = {"sample_domain": True}  # noqa: RUF012

    def fit(self: Self, X: Any, y: Any, sample_domain: Any = None) -> Self:
        """Learn from labelled items.

        With `sample_domain`, rows marked below 0 are the target: this is `fit` on the others and
        then `adapt` on those, where the label -1 also means "unlabelled".
        """
        previous = dict(vars(self))
        try:
            for name in previous:
                if name.endswith("_") and not name.startswith("_"):
                    delattr(self, name)
            self._check_and_fit(X, y, sample_domain)
        except BaseException:
            self.__dict__ = previous  # a failed or interrupted fit leaves the model as it was
            raise
        return self

    def adapt(self: Self, X: Any, y: Any = None) -> Self:
        """Move the classes towards unlabelled items, always starting from the fitted state.

        `y` holds the few target labels there are, with None for the rest.
        """
        X = self._check_items(X)
        self._adapt(X, self._target_codes(X, y))
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return each item's class."""
        scores = self._scores(self._check_items(X))
        return self.classes_[scores.argmax(axis=1)]

    def predict_proba(self, X: Any) -> Floats:
        """Return each item's probability of each class, in the order of `classes_`."""
        return softmax(self._scores(self._check_items(X)) / self.temperature_, axis=1)

    def decision_function(self, X: Any) -> Floats:
        """Score each class, higher being nearer; of two classes, the second less the first."""
        scores = self._scores(self._check_items(X))
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")

    def _check_and_fit(self, X: Any, y: Any, sample_domain: Any) -> None:
        X = self._check_items(X, reset=True)
        labels = as_labels(y, len(X))
        is_target = _target_rows(sample_domain, len(X))
        if is_target.all():
            raise ValueError("X has no labelled source items to fit on")
        self.classes_, codes = encode_labels(labels[~is_target])
        self.temperature_ = 1.0
        self._fit(X[~is_target] if is_target.any() else X, codes)
        if is_target.any():
            target_labels = labels[is_target].astype(object)
            target_labels[[str(label) in ("-1", "-1.0") for label in target_labels]] = None
            target = X[is_target]
            self._adapt(target, self._target_codes(target, target_labels))

    def _target_codes(self, X: Any, y: Any) -> Ints:
        if len(X) == 0:
            raise ValueError("X has no target items to adapt to")
        return encode_partial_labels(y, len(X), self.classes_)

    def _check_items(self, X: Any, reset: bool = False) -> Any:
        """Return `X` as one row per item; `reset` records its width instead of checking it."""
        if not reset:
            check_is_fitted(self)
        matrix = as_matrix(X, "X")
        validate_data(
            self, X if hasattr(X, "columns") else matrix, reset=reset, skip_check_array=True
        )
        return matrix

    def _fit(self, X: Any, codes: Ints) -> None:
        raise NotImplementedError

    def _adapt(self, X: Any, codes: Ints) -> None:
        """`codes` is UNLABELLED where an item has no label. The default leaves the model as is."""

    def _scores(self, X: Any) -> Floats:
        """Return an (items, classes) array in which each row depends on its own item alone."""
        raise NotImplementedError


def fit_temperature(scores: Floats, codes: Ints) -> float:
    """Return the softmax temperature under which held-out `scores` best explain `codes`.

    Rows whose own class has no finite score are ignored. As in Platt scaling the targets stop
    short of 0 and 1, so that a few perfectly separated items do not yield certainty.
    """
    usable = np.isfinite(scores[np.arange(len(codes)), codes])
    scores, codes = scores[usable].astype(np.float64), codes[usable]
    finite = np.isfinite(scores)
    scores = np.where(finite, scores, scores[finite].min(initial=0.0))
    spread = float(np.ptp(scores, axis=1).mean()) if len(scores) else 0.0
    if spread == 0:
        return 1.0
    doubt = 1 / (len(codes) + 2)
    targets = np.full(scores.shape, doubt / (scores.shape[1] - 1))
    targets[np.arange(len(codes)), codes] = 1 - doubt

    def cross_entropy(log_ratio: float) -> float:
        return -float((targets * log_softmax(scores / (spread * np.exp(log_ratio)), axis=1)).sum())

    return spread * float(np.exp(minimize_scalar(cross_entropy, bounds=(-8, 4)).x))


def _target_rows(sample_domain: Any, n_items: int) -> NDArray[np.bool_]:
    if sample_domain is None:
        return np.zeros(n_items, dtype=bool)
    domains = np.asarray(sample_domain)
    if domains.shape != (n_items,) or domains.dtype.kind not in "iuf":
        raise ValueError(
            f"sample_domain must hold one number for each of the {n_items} items: "
            "0 or more for the source, below 0 for the target"
        )
    return domains < 0
