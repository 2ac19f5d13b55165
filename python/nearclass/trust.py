"""Judging a model on the target domain without its labels."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearclass._checks import Floats, some_of

__all__ = ["AdaptationCheck", "AdaptationWarning"]


class AdaptationWarning(UserWarning):
    """Adapting has probably made the predictions worse."""


@dataclass(frozen=True)
class AdaptationCheck:
    """What adapting did to the predictions on its own batch; kept as a model's `check_`.

    Attributes:
        domain_gap: The target's mean distance to the nearest fitted class, over that of held-out
            source images. About 1 for one domain, larger as they part.
        changed: The share of the batch whose predicted class changed.
        collapsed: Classes that lost nearly all of their predictions.
        probably_hurt: Whether these signs point to a worse model.
    """

    domain_gap: float
    changed: float
    collapsed: tuple[Any, ...]
    probably_hurt: bool


def check_adaptation(
    before: Floats, after: Floats, classes: NDArray[Any], domain_gap: float
) -> AdaptationCheck:
    """Compare a batch's probabilities before and after adapting, and warn if it probably hurt."""
    old, new = before.argmax(axis=1), after.argmax(axis=1)
    old_counts, new_counts = (np.bincount(codes, minlength=len(classes)) for codes in (old, new))
    collapsed = classes[(old_counts >= 10) & (new_counts <= old_counts / 10)].tolist()
    changed = float((old != new).mean())
    check = AdaptationCheck(float(domain_gap), changed, tuple(collapsed), bool(collapsed))
    if check.probably_hurt:
        message = f"adapting probably hurt: these classes collapsed: {some_of(collapsed)}"
        warnings.warn(message, AdaptationWarning, stacklevel=2)
    return check
