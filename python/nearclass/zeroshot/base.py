"""What every zero-shot classifier shares: classes known by their attributes, seen or not."""

import warnings
from typing import Any, ClassVar, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from nearclass._base import Classifier
from nearclass._checks import Floats, Ints, check_choice, some_of
from nearclass.prototypes.statistics import class_means
from nearclass.zeroshot.attributes import check_distinct, read_attributes, sorted_classes
from nearclass.zeroshot.holdout import MIN_SEEN_CLASSES

Self = TypeVar("Self", bound="AttributeClassifier")


class AttributeClassifier(Classifier):
    """A classifier whose `classes_` are those of `class_attributes`, with or without images.

    A subclass writes `_fit_seen` and `_scores`, and `_insert` if it keeps arrays by class.

    Attributes:
        seen_: For each of `classes_`, whether `fit` had images of it.
        attributes_: The descriptors, one a row, in the order of `classes_`.
        owners_: Each descriptor's position in `classes_`.
    """

    class_attributes: Any
    seen_: NDArray[np.bool_]
    attributes_: Floats
    owners_: Ints

    # Lets `among` through a pipeline where scikit-learn's metadata routing is on.
    __metadata_request__predict = {"among": True}  # noqa: RUF012
    __metadata_request__predict_proba = {"among": True}  # noqa: RUF012

    # Unless a method can use several descriptors of a class, it is given their mean.
    _keeps_descriptors: ClassVar[bool] = False

    def predict(self, X: Any, among: str = "all") -> NDArray[Any]:
        """Return each item's class, chosen among "all", the "unseen" or the "seen" classes."""
        scores = self._scores_among(X, among)
        return self.classes_[scores.argmax(axis=1)]

    def predict_proba(self, X: Any, among: str = "all") -> Floats:
        """Return each item's probability of each of `classes_`: 0 for those not `among`."""
        return softmax(self._scores_among(X, among) / self.temperature_, axis=1)

    def add_classes(self: Self, class_attributes: Any) -> Self:
        """Add unseen classes to a fitted model, from their attributes alone.

        The other classes stay where `fit` and `adapt` put them. The `class_attributes` parameter
        is left as it was, so a new `fit` starts without the added classes.
        """
        check_is_fitted(self)
        names, descriptors, owners = self._read(class_attributes)
        if known := sorted(set(names.tolist()) & set(self.classes_.tolist())):
            raise ValueError(f"the model already has these classes: {some_of(known)}")
        if descriptors.shape[1] != self.attributes_.shape[1]:
            raise ValueError(
                f"{some_of(names)}: {descriptors.shape[1]} attributes given, but the model was "
                f"fitted with {self.attributes_.shape[1]}"
            )
        classes, positions = sorted_classes([*self.classes_.tolist(), *names.tolist()], "the model")
        old, new = np.split(positions, [len(self.classes_)])
        owners = np.concatenate([old[self.owners_], new[owners]])
        attributes = np.concatenate([self.attributes_, descriptors])
        seen = np.isin(np.arange(len(classes)), old[self.seen_])
        check_distinct(classes, attributes, owners, seen)
        order = np.argsort(owners, kind="stable")
        self._insert(descriptors, order)
        self.classes_, self.seen_ = classes, seen
        self.attributes_, self.owners_ = attributes[order], owners[order]
        return self

    def _fit(self, X: Floats, codes: Ints) -> None:
        classes, self.attributes_, self.owners_ = self._read(self.class_attributes)
        position = {label: code for code, label in enumerate(classes.tolist())}
        labels = self.classes_.tolist()
        if missing := [label for label in labels if label not in position]:
            raise ValueError(
                f"class_attributes has no attributes for these labels: {some_of(missing)}. "
                f"It describes {some_of(classes, limit=5)}"
            )
        if len(labels) < 2:
            raise ValueError(
                f"y has only one class, {some_of(labels)}: learning what attributes look like "
                "takes images of at least two"
            )
        seen_codes = np.array([position[label] for label in labels])
        self.classes_, self.seen_ = classes, np.isin(np.arange(len(classes)), seen_codes)
        check_distinct(classes, self.attributes_, self.owners_, self.seen_)
        self._fit_seen(X, seen_codes[codes])

    def _read(self, table: Any) -> tuple[NDArray[Any], Floats, Ints]:
        classes, descriptors, owners = read_attributes(table, "class_attributes")
        if self._keeps_descriptors or len(owners) == len(classes):
            return classes, descriptors, owners
        return classes, class_means(descriptors, owners, len(classes)), np.arange(len(classes))

    def _scores_among(self, X: Any, among: str) -> Floats:
        check_choice(among, "among", ("all", "unseen", "seen"))
        scores = self._scores(self._check_items(X))
        if among == "all":
            return scores
        if among == "unseen" and self.seen_.all():
            raise ValueError("the model has no unseen classes: every class had images in fit")
        return np.where(self.seen_ == (among == "seen"), scores, -np.inf)

    def _can_validate(self) -> bool:
        """Say whether some seen classes can play the unseen, and warn if not."""
        if self.seen_.sum() >= MIN_SEEN_CLASSES:
            return True
        warnings.warn(
            f"too few seen classes to validate on ({some_of(self.classes_[self.seen_])}): with "
            f"fewer than {MIN_SEEN_CLASSES}, settings keep their defaults and probabilities are "
            "not calibrated",
            stacklevel=2,
        )
        return False

    def _fit_seen(self, X: Floats, codes: Ints) -> None:
        """`codes` are positions in `classes_`, which by now holds the unseen classes too."""
        raise NotImplementedError

    def _insert(self, descriptors: Floats, order: Ints) -> None:
        """Append a row for each new descriptor to any array by class, then put it in `order`."""
