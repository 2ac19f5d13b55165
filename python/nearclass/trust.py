"""Judging a model on the target domain without its labels."""

import copy
import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearclass._checks import Floats, Ints, check_integer, check_number, some_of

__all__ = [
    "AdaptationCheck",
    "AdaptationWarning",
    "predict_or_unknown",
    "top_k",
    "unadapted",
    "worth_labelling",
]

_SURE_SHARE = 0.25  # of a batch: the predictions that the fitted model was surest of
_MIN_EVIDENCE = 5  # fewer overturned predictions than this show nothing
_MAX_OVERTURNED = 0.25


class AdaptationWarning(UserWarning):
    """Adapting has probably made the predictions worse."""


@dataclass(frozen=True)
class AdaptationCheck:
    """What adapting did to the predictions on its own batch; kept as a model's `check_`.

    Attributes:
        domain_gap: The target's mean distance to the nearest fitted class, over that of held-out
            source images. About 1 for one domain, larger as they part; NaN if none was held out.
        changed: The share of the batch whose predicted class changed.
        overturned: That share among the quarter of the batch that the fitted model was surest of.
        collapsed: Classes that lost nearly all of their predictions, the sure ones included.
        probably_hurt: Whether these signs point to a worse model.
    """

    domain_gap: float
    changed: float
    overturned: float
    collapsed: tuple[Any, ...]
    probably_hurt: bool

    def __str__(self) -> str:
        gap = (
            "" if math.isnan(self.domain_gap) else f"domain gap {self.domain_gap:.2f} (1 is none); "
        )
        return (
            f"{gap}{self.changed:.0%} of predictions changed, {self.overturned:.0%} of the surest; "
            + (f"collapsed: {some_of(self.collapsed)}" if self.collapsed else "no class collapsed")
        )


def check_adaptation(
    before: Floats, after: Floats, classes: NDArray[Any], domain_gap: float
) -> AdaptationCheck:
    """Compare a batch's probabilities before and after adapting, and warn if it probably hurt.

    Adapting is meant to change doubtful predictions, however many those are. It is suspect when it
    overturns the surest ones, which are the likeliest to have been right.
    """
    old, new = before.argmax(axis=1), after.argmax(axis=1)
    sure = np.argsort(-_margins(before), kind="stable")[: math.ceil(_SURE_SHARE * len(old))]
    lost = old[sure] != new[sure]
    old_counts, new_counts, sure_losses = (
        np.bincount(codes, minlength=len(classes)) for codes in (old, new, old[sure][lost])
    )
    collapsed = classes[(sure_losses >= _MIN_EVIDENCE) & (new_counts <= old_counts / 10)].tolist()
    check = AdaptationCheck(
        domain_gap=float(domain_gap),
        changed=float((old != new).mean()),
        overturned=float(lost.mean()),
        collapsed=tuple(collapsed),
        probably_hurt=bool(lost.sum() >= _MIN_EVIDENCE and lost.mean() > _MAX_OVERTURNED),
    )
    if check.probably_hurt:
        message = f"adapting probably hurt ({check}). Label a few items, and compare both models"
        warnings.warn(message, AdaptationWarning, stacklevel=2)
    return check


def unadapted(model: Any) -> Any:
    """Return a copy of `model` as `fit` left it, to compare with the adapted one."""
    earlier = copy.deepcopy(model)
    classifier = getattr(earlier, "classifier_", earlier)
    if hasattr(classifier, "_forget_adaptation"):
        classifier._forget_adaptation()
    elif hasattr(classifier, "check_"):
        raise TypeError(f"{type(classifier).__name__} cannot undo adapting: fit it again")
    vars(classifier).pop("check_", None)
    return earlier


def top_k(model: Any, X: Any, k: int = 3, **options: Any) -> tuple[NDArray[Any], Floats]:
    """Return each item's `k` likeliest classes and their probabilities, both (n, k), best first.

    Here and below, `options` such as `among` go to the model's `predict_proba`.
    """
    return rank_classes(model.predict_proba(X, **options), model.classes_, check_integer(k, "k"))


def predict_or_unknown(
    model: Any, X: Any, threshold: float, *, unknown: Any = None, **options: Any
) -> NDArray[np.object_]:
    """Predict, but answer `unknown` where the best class's probability is below `threshold`."""
    threshold = check_number(threshold, "threshold", 0, 1)
    labels, probabilities = top_k(model, X, 1, **options)
    answers = labels[:, 0].astype(object)
    answers[probabilities[:, 0] < threshold] = unknown
    return answers


def worth_labelling(model: Any, X: Any, n: int = 10, **options: Any) -> Ints:
    """Return the positions in `X` of the `n` items whose labels would tell the model most."""
    return labelling_order(model.predict_proba(X, **options))[: check_integer(n, "n")]


def rank_classes(
    probabilities: Floats, classes: NDArray[Any], k: int
) -> tuple[NDArray[Any], Floats]:
    order = np.argsort(-probabilities, axis=1, kind="stable")[:, :k]
    return classes[order], np.take_along_axis(probabilities, order, axis=1)


def labelling_order(probabilities: Floats) -> Ints:
    """Put the closest calls first, but spread them over the pairs of classes in doubt."""
    rivals = np.sort(np.argsort(-probabilities, axis=1, kind="stable")[:, :2], axis=1)
    closest_first = np.argsort(_margins(probabilities), kind="stable")
    asked: dict[tuple[int, ...], int] = {}
    priority = np.empty(len(probabilities))
    for rank, item in enumerate(closest_first):
        pair = tuple(rivals[item])
        asked[pair] = asked.get(pair, 0) + 1
        priority[item] = (rank + 1) * asked[pair]
    return np.argsort(priority, kind="stable")


def _margins(probabilities: Floats) -> Floats:
    """Return the log odds of each row's best class against its second."""
    if probabilities.shape[1] < 2:
        return np.zeros(len(probabilities))
    second, best = np.log(np.partition(probabilities, -2, axis=1)[:, -2:].clip(1e-37)).T
    return best - second
