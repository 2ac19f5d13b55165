"""Judging a model on the target domain without its labels."""

import copy
import math
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import brentq

from nearclass._checks import Floats, Ints, check_integer, check_number, some_of

__all__ = [
    "AdaptationCheck",
    "AdaptationWarning",
    "predict_or_unknown",
    "top_k",
    "unadapted",
    "worth_labelling",
]

_SURE = 0.8  # the probability from which a prediction counts as sure
_MIN_EVIDENCE = 5  # fewer overturned predictions than this show nothing
_ALWAYS_TOLERATED = 0.1  # of the sure predictions, for no model is as sure in a new domain


class AdaptationWarning(UserWarning):
    """Adapting has probably made the predictions worse."""


@dataclass(frozen=True)
class AdaptationCheck:
    """What adapting did to the predictions on its own batch; kept as a model's `check_`.

    Attributes:
        domain_gap: The target's mean distance to the nearest fitted class, over that of held-out
            source images. About 1 for one domain, larger as they part; NaN if none was held out.
        changed: The share of the batch whose predicted class changed.
        overturned: That share among the sure predictions, which had a probability of 0.8 or more.
        collapsed: Classes that lost nearly all of their predictions, the sure ones included.
        probably_hurt: Whether more sure predictions were overturned than can have been wrong.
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
            f"{gap}{self.changed:.0%} of predictions changed, "
            f"{self.overturned:.0%} of the sure ones; "
            + (f"collapsed: {some_of(self.collapsed)}" if self.collapsed else "no class collapsed")
        )


def check_adaptation(
    before: Floats, after: Floats, classes: NDArray[Any], domain_gap: float
) -> AdaptationCheck:
    """Compare a batch's probabilities before and after adapting, and warn if it probably hurt.

    Adapting is meant to change doubtful predictions, however many. Of the sure ones, only as many
    can be put right as were wrong, so overturning twice that number is a certain loss. The limit
    here is three times the number that the probabilities imply, since a shift makes them hopeful.
    """
    old, new, confidence = before.argmax(axis=1), after.argmax(axis=1), before.max(axis=1)
    sure = confidence >= _SURE
    lost = sure & (old != new)
    limit = max(3 * (1 - confidence[sure]).sum(), _ALWAYS_TOLERATED * sure.sum(), _MIN_EVIDENCE - 1)
    old_counts, new_counts, losses = (
        np.bincount(codes, minlength=len(classes)) for codes in (old, new, old[lost])
    )
    collapsed = classes[(losses >= _MIN_EVIDENCE) & (new_counts <= old_counts / 10)]
    check = AdaptationCheck(
        domain_gap=float(domain_gap),
        changed=float((old != new).mean()),
        overturned=float(lost.sum() / max(sure.sum(), 1)),
        collapsed=tuple(collapsed.tolist()),
        probably_hurt=bool(lost.sum() > limit),
    )
    if check.probably_hurt:
        message = f"adapting probably hurt ({check}). Label a few items, and compare both models"
        warnings.warn(message, AdaptationWarning, stacklevel=2)
    return check


def matching_temperature(scores: Floats, confidence: float) -> float:
    """Return the softmax temperature at which the rows' best classes average `confidence`.

    Adapting pulls the classes onto the batch, which sharpens the scores more than it improves them.
    """
    behind = scores - scores.max(axis=1, keepdims=True)
    spread = -float(behind[np.isfinite(behind)].mean()) or 1.0

    def miss(log_ratio: float) -> float:
        best = 1 / np.exp(behind / (spread * np.exp(log_ratio))).sum(axis=1)
        return float(best.mean()) - confidence

    low, high = -10.0, 5.0
    if miss(low) <= 0 or miss(high) >= 0:
        return spread * math.exp(low if miss(low) <= 0 else high)
    return spread * math.exp(brentq(miss, low, high))


def unadapted(model: Any) -> Any:
    """Return a copy of `model` as `fit` left it, to compare with the adapted one."""
    earlier = copy.deepcopy(model)
    classifier = earlier.classifier_ if hasattr(earlier, "extractor_") else earlier
    if not hasattr(classifier, "_forget_adaptation"):
        raise TypeError(f"{type(classifier).__name__} cannot undo adapting: fit it again")
    classifier._forget_adaptation()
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
