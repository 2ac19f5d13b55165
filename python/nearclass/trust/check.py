"""What an adaptation changed and why, and whether any labels show that it did harm."""

import math
import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.stats import binom

from nearclass._checks import Floats, Labels, Mask, some_of
from nearclass.core.estimator import Estimator

_SURE = 0.8  # the probability from which a prediction counts as sure
_MIN_EVIDENCE = 5  # fewer overturned predictions than this show nothing
_SIGNIFICANCE = 0.01  # strict, since the items that people label are the adapted model's hardest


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

    classes: Labels
    shares: Floats
    moves: Floats
    step: float
    reason: str

    def __str__(self) -> str:
        return (
            f"Prototypes moved by {self.moves.mean():.2f} class widths on average, and "
            f"{str(self.classes[self.moves.argmax()])!r} by {self.moves.max():.2f}. {self.reason}"
        )


def describe_priors(shares: Floats, known: bool) -> str:
    if known:
        return "The class shares were given."
    scarce = int((shares * len(shares) < 0.25).sum())
    return f"{scarce} of {len(shares)} classes look rare or absent in the batch."


class AdaptationWarning(UserWarning):
    """Labels show that adapting made the predictions worse."""


@dataclass(frozen=True)
class AdaptationCheck:
    """What adapting did to the predictions on its own batch; kept as a model's `check_`.

    Attributes:
        domain_gap: The target's mean distance to the nearest fitted class, over that of held-out
            source images. About 1 for one domain, larger as they part; NaN if none was held out.
        changed: The share of the batch whose predicted class changed.
        overturned: That share among the sure predictions, which had a probability of 0.8 or more.
        collapsed: Classes that lost nearly all of their predictions, the sure ones included.
        probably_hurt: Whether the labels given so far show that adapting lost accuracy.
        estimated_accuracy: The share of the batch that is probably classified right, or NaN for
            a model that cannot tell.
        stayed_put: Whether the unlabelled items moved nothing. An `adaptation_` says why.
        stray_rows: The positions of the rows that were set aside.
    """

    domain_gap: float
    changed: float
    overturned: float
    collapsed: tuple[Any, ...]
    probably_hurt: bool
    estimated_accuracy: float = math.nan
    stayed_put: bool = False
    stray_rows: tuple[int, ...] = ()

    def __str__(self) -> str:
        overturned = f"{self.overturned:.0%} of the sure ones"
        findings = {
            "stayed put": self.stayed_put,
            f"estimated accuracy {self.estimated_accuracy:.0%}": self.estimated_accuracy >= 0,
            f"domain gap {self.domain_gap:.2f} (1 is none)": self.domain_gap >= 0,
            f"{self.changed:.0%} of predictions changed, {overturned}": True,
            f"collapsed: {some_of(self.collapsed)}": self.collapsed,
            "no class collapsed": not self.collapsed,
            f"stray rows set aside: {len(self.stray_rows)}": self.stray_rows,
        }
        return "; ".join(finding for finding, holds in findings.items() if holds)


def check_adaptation(
    before: Floats, after: Floats, classes: Labels, domain_gap: float
) -> AdaptationCheck:
    """Compare a batch's probabilities before and after adapting."""
    old, new, confidence = before.argmax(axis=1), after.argmax(axis=1), before.max(axis=1)
    sure = confidence >= _SURE
    lost = sure & (old != new)
    old_counts, new_counts, losses = (
        np.bincount(codes, minlength=len(classes)) for codes in (old, new, old[lost])
    )
    collapsed = classes[(losses >= _MIN_EVIDENCE) & (new_counts <= old_counts / 10)]
    return AdaptationCheck(
        domain_gap=float(domain_gap),
        changed=float((old != new).mean()),
        overturned=float(lost.sum() / max(sure.sum(), 1)),
        collapsed=tuple(collapsed.tolist()),
        probably_hurt=False,
    )


def with_evidence(check: AdaptationCheck, right_before: Mask, right_after: Mask) -> AdaptationCheck:
    """Warn if adapting lost clearly more labelled items than it won, by McNemar's exact test.

    Without labels there is no evidence: a large gain and a large loss both overturn predictions.
    """
    lost, won = int((right_before & ~right_after).sum()), int((right_after & ~right_before).sum())
    if binom.cdf(won, won + lost, 0.5) >= _SIGNIFICANCE:
        return check
    message = (
        f"adapting probably hurt: of {len(right_before)} labelled items, it put {won} right and "
        f"{lost} wrong. The labels correct that near them; label more, or do without adapting"
    )
    warnings.warn(message, AdaptationWarning, stacklevel=2)
    return replace(check, probably_hurt=True)


def unadapted(model: Any) -> Any:
    """Return a copy of `model` without its batch, or the labels that `adapt` was given."""
    if not isinstance(model, Estimator):
        raise TypeError(f"unadapted takes a nearclass model, not a {type(model).__name__}")
    return model._unadapted()
