"""What every zero-shot classifier shares: classes known by their attributes, seen or not."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeVar

import numpy as np
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from nearclass._checks import Floats, Ints, Labels, Mask, check_choice, some_of
from nearclass.core.attributes import check_distinct, read_attributes, sorted_classes
from nearclass.core.classifier import Classifier, Fit
from nearclass.core.estimator import Adapted, Can, Records, from_fit
from nearclass.core.layout import Layout
from nearclass.core.statistics import class_means

Self = TypeVar("Self", bound="AttributeClassifier[Any, Any]")


@dataclass(frozen=True, eq=False)
class ClassTable:
    """How the classes are described, in the order of the model's.

    Attributes:
        seen: For each class, whether `fit` had images of it.
        attributes: The descriptors, one a row.
        owners: Each descriptor's class.
    """

    seen: Mask
    attributes: Floats
    owners: Ints


@dataclass(frozen=True, eq=False)
class AttributeFit(Fit):
    table: ClassTable


Fitted = TypeVar("Fitted", bound=AttributeFit)


class AttributeClassifier(Classifier[Fitted, Adapted]):
    """A classifier whose `classes_` are those of `class_attributes`, with or without images.

    A subclass writes `_fit_seen` and `_scores`, and `_with_classes` if it keeps arrays by class.

    Attributes:
        seen_: Which of `classes_` had images.
        attributes_: The classes' descriptors, one a row.
    """

    class_attributes: Any

    seen_ = from_fit("table.seen")
    attributes_ = from_fit("table.attributes")
    _can = Can.ZERO_SHOT

    # Lets `among` through a pipeline where scikit-learn's metadata routing is on.
    __metadata_request__predict = {"among": True}  # noqa: RUF012
    __metadata_request__predict_proba = {"among": True}  # noqa: RUF012

    # Unless a method can use several descriptors of a class, it is given their mean.
    _keeps_descriptors: ClassVar[bool] = False

    def predict(self, X: Any, among: str = "all", *, sample_domain: Any = None) -> Labels:
        """Return each item's class, chosen among "all", the "unseen" or the "seen" classes."""
        return self._best_classes(self._check_items(X, sample_domain), self._classes_among(among))

    def predict_proba(self, X: Any, among: str = "all", *, sample_domain: Any = None) -> Floats:
        """Return each item's probability of each of `classes_`: 0 for those not `among`."""
        scores = self._scores(self._check_items(X, sample_domain))
        allowed = np.where(self._classes_among(among), scores, -np.inf)
        return softmax(allowed / self.temperature_, axis=1)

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
        owners = np.concatenate([old[self._fitted.table.owners], new[owners]])
        attributes = np.concatenate([self.attributes_, descriptors])
        seen = np.isin(np.arange(len(classes)), old[self.seen_])
        check_distinct(classes, attributes, owners, seen)
        order = np.argsort(owners, kind="stable")
        table = ClassTable(seen, attributes[order], owners[order])
        layout = replace(self._fitted.layout, classes=classes)
        fitted = replace(self._fitted, layout=layout, table=table)
        self._records = self._with_classes(fitted, descriptors, order)
        return self

    def _fit(self, X: Floats, codes: Ints, layout: Layout) -> Fitted:
        classes, attributes, owners = self._read(self.class_attributes)
        position = {label: code for code, label in enumerate(classes.tolist())}
        labels = layout.classes.tolist()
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
        table = ClassTable(np.isin(np.arange(len(classes)), seen_codes), attributes, owners)
        check_distinct(classes, attributes, owners, table.seen)
        return self._fit_seen(X, seen_codes[codes], replace(layout, classes=classes), table)

    def _read(self, table: Any) -> tuple[Labels, Floats, Ints]:
        classes, descriptors, owners = read_attributes(table, "class_attributes")
        if self._keeps_descriptors or len(owners) == len(classes):
            return classes, descriptors, owners
        return classes, class_means(descriptors, owners, len(classes)), np.arange(len(classes))

    def _classes_among(self, among: str) -> Mask:
        if check_choice(among, "among", ("all", "unseen", "seen")) == "unseen" and self.seen_.all():
            raise ValueError("the model has no unseen classes: every class had images in fit")
        return (self.seen_ == (among == "seen")) | (among == "all")

    @abstractmethod
    def _fit_seen(self, X: Floats, codes: Ints, layout: Layout, table: ClassTable) -> Fitted:
        """`codes` are positions in the layout's classes, which by now hold the unseen too."""

    def _with_classes(self, fitted: Fitted, descriptors: Floats, order: Ints) -> Records:
        """Return the records, with a row for each new descriptor in any array by class.

        `fitted` already names the new classes. The rows are appended, and then put in `order`.
        """
        return Records(fitted, self._adapted)
