"""Models whose classes are points in a space that labelled rows have whitened."""

from dataclasses import dataclass
from typing import TypeVar

from sklearn.utils.validation import check_is_fitted

from nearclass.core.estimator import from_fit, from_latest
from nearclass.prototypes.base import Adaptation, AdaptiveModel, CalibratedFit
from nearclass.prototypes.points import Prototypes
from nearclass.prototypes.whitening import Shift, Whitening


@dataclass(frozen=True, eq=False)
class PrototypeFit(CalibratedFit):
    """The classes as points in whitened space, at the temperature that held-out rows called for.

    Attributes:
        whitening: The map to that space.
        spread: A held-out row's mean squared distance from its own prototype.
        held_out_distance: Its mean distance from the nearest one.
        step: How far `adapt` may move a prototype.
    """

    whitening: Whitening
    prototypes: Prototypes
    spread: float
    held_out_distance: float
    step: float


@dataclass(frozen=True, eq=False)
class MovedPrototypes(Adaptation):
    prototypes: Prototypes
    shift: Shift | None


Fitted = TypeVar("Fitted", bound=PrototypeFit)
Adapted = TypeVar("Adapted", bound=MovedPrototypes)


class PrototypeModel(AdaptiveModel[Fitted, Adapted]):
    """Starts from the nearest prototype."""

    whitening_ = from_fit("whitening")
    fitted_prototypes_ = from_fit("prototypes")
    fitted_temperature_ = from_fit("temperature")
    spread_ = from_fit("spread")
    held_out_distance_ = from_fit("held_out_distance")
    step_ = from_fit("step")
    prototypes_ = from_latest("prototypes")

    @property
    def shift_(self) -> Shift | None:
        check_is_fitted(self)
        return self._adapted.shift if self._adapted else None
