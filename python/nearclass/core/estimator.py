"""The model contract: what an estimator holds, and the one declaration of each kind."""

import copy
from dataclasses import dataclass
from enum import Flag, auto
from operator import attrgetter
from typing import Any, ClassVar, Generic, Literal, NamedTuple, TypeVar

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

Fitted = TypeVar("Fitted")
Adapted = TypeVar("Adapted")
Self = TypeVar("Self", bound="Estimator[Any, Any]")
Input = Literal["rows", "bags", "images"]


class Can(Flag):
    """What a kind of model offers, beyond fitting."""

    NOTHING = 0
    CHECK = auto()  # adapts without labels, and judges the result in `check_`
    REPORT = auto()  # says in `adaptation_` how far each class moved
    FLAG_UNKNOWN = auto()  # has `score_samples`, and sets stray rows aside
    UPDATE = auto()  # has `partial_fit`
    HOLD_LABELS = auto()  # keeps the items that `adapt` was given labels for
    ZERO_SHOT = auto()  # takes `class_attributes`, has `seen_`, and predicts `among` some classes
    NAMES = auto()  # takes `class_embeddings`, and needs no labelled items
    VOTE = auto()  # has `descriptor_distances`
    SHOW_PROGRESS = auto()  # has the parameter `progress`
    USE_ALL_CORES = auto()  # an extractor that gains nothing from worker processes on one machine


@dataclass(eq=False)
class Kind:
    """All that model files, the command line and the reports know about an estimator.

    Attributes:
        tag: Its name in model files, which never changes.
        takes: What it is given for each item: a row, a bag of descriptors, or an image.
        fitted: The frozen dataclass of what `fit` learns. Its fields are the stored ones.
        adapted: The same for what `adapt` adds.
        method: Its name in `nearclass fit --method`, if it is offered there.
        can: What it offers. The `_can` of each of its base classes is added.
        caveat: What the command line tells a user who adapts it.
    """

    tag: str
    takes: Input = "rows"
    fitted: type | None = None
    adapted: type | None = None
    method: str | None = None
    can: Can = Can.NOTHING
    caveat: str | None = None

    def __call__(self, estimator: type[Self]) -> type[Self]:
        """Declare the decorated `estimator` to be of this kind."""
        if self.tag in KINDS:
            raise ValueError(f"the tag {self.tag!r} is {KINDS[self.tag].estimator.__name__}'s")
        for base in estimator.__mro__:
            self.can |= vars(base).get("_can", Can.NOTHING)
        self.estimator: type[Estimator[Any, Any]] = estimator
        estimator._kind = KINDS[self.tag] = self
        return estimator


declare = Kind
KINDS: dict[str, Kind] = {}


class Records(NamedTuple):
    fitted: Any = None
    adapted: Any = None
    taught: Any = None


class Estimator(BaseEstimator, Generic[Fitted, Adapted]):
    """Holds its parameters, and records of what `fit` learnt, `adapt` added and labels taught.

    A call builds its records aside and then sets `_records` once, so one that fails or is
    interrupted changes nothing. Records are never changed, and so copies can share them.
    """

    _kind: ClassVar[Kind]
    _records = Records()

    @property
    def _fitted(self) -> Fitted:
        if self._records.fitted is None:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet: call 'fit' first"
            )
        return self._records.fitted

    @property
    def _adapted(self) -> Adapted | None:
        return self._records.adapted

    def _holding(self: Self, fitted: Any, adapted: Any = None, taught: Any = None) -> Self:
        """Return a copy with these records."""
        twin = copy.copy(self)
        twin._records = Records(fitted, adapted, taught)
        return twin

    def _unadapted(self: Self) -> Self:
        return self._holding(self._fitted)

    def __sklearn_is_fitted__(self) -> bool:
        return self._records.fitted is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = self._kind.takes != "images"
        return tags


def kind_of(model: Estimator[Any, Any]) -> Kind:
    return model._kind


def is_fitted(model: Estimator[Any, Any]) -> bool:
    return model._records.fitted is not None


def is_adapted(model: Estimator[Any, Any]) -> bool:
    return model._records.adapted is not None


def from_fit(field: str) -> Any:
    """Show a field of the fitted record as a read-only attribute. Dots reach into fields."""
    return property(lambda model: attrgetter(field)(model._fitted))


def from_adapt(field: str) -> Any:
    """The same for the adapted record. A model that is not adapted lacks the attribute."""

    def read(model: Estimator[Any, Any]) -> Any:
        if model._adapted is None:
            raise AttributeError(f"this {type(model).__name__} is not adapted: call 'adapt' first")
        return attrgetter(field)(model._adapted)

    return property(read)


def from_latest(field: str) -> Any:
    """The same for a field that both records have: the adapted one's, if there is one."""
    return property(lambda model: attrgetter(field)(model._adapted or model._fitted))
