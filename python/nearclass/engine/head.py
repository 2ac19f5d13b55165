"""What a self-trained model keeps, so that it scores later rows as it scored its batch."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from nearclass._checks import Floats, Labels
from nearclass.engine.batch import log_posteriors, shares_of
from nearclass.engine.priors import with_prior
from nearclass.engine.report import AdaptationReport, describe_shares
from nearclass.engine.rows import Adaptation, Move
from nearclass.engine.self_training import Discriminant, Outcome

TOO_SMALL = "the batch is too small to show clusters"


@dataclass(frozen=True, eq=False)
class Head:
    """The fitted logits less `offsets`, and what self-training made of them.

    Attributes:
        weight: From 0 to 1: how much the `discriminant` counts.
        bias: The log of any known shares. A prior learnt from the batch is left out: it would
            shut out the classes that the batch lacked.
    """

    offsets: Floats
    discriminant: Discriminant | None
    weight: float
    bias: Floats

    @classmethod
    def plain(cls, n_classes: int, shares: Floats | None) -> "Head":
        bias = np.zeros(n_classes) if shares is None else np.log(shares + 1e-30)
        return cls(np.zeros(n_classes), None, 0.0, bias)

    def start(self, logits: Floats) -> Floats:
        return softmax(logits - self.offsets, axis=1)

    def scores(self, logits: Floats, rows: Floats) -> Floats:
        posteriors = start = self.start(logits)
        if self.discriminant:
            learnt = self.discriminant.posteriors(self.discriminant.embed(rows), start)
            posteriors = self.weight * learnt + (1 - self.weight) * start
        return log_posteriors(posteriors) + self.bias


@dataclass(frozen=True, eq=False)
class SelfTrained(Adaptation):
    head: Head


def stay_put(logits: Floats, classes: Labels, shares: Floats | None, why: str) -> Move:
    head = Head.plain(len(classes), shares)
    posteriors = softmax(logits + head.bias, axis=1)
    report = _report(classes, posteriors, shares, np.zeros(len(classes)), 0.0)
    reason = f"The model stayed put, because {why}. {report.reason}"
    return Move(head, posteriors, replace(report, reason=reason))


def follow(
    head: Head,
    outcome: Outcome,
    logits: Floats,
    classes: Labels,
    shares: Floats | None,
    step: float = 1.0,
) -> Move:
    """Go a `step` of the way from where `head` starts to the `outcome` of self-training."""
    start = with_prior(head.start(logits), np.exp(head.bias))
    posteriors = step * outcome.posteriors + (1 - step) * start
    return Move(
        replace(head, discriminant=outcome.discriminant, weight=step),
        posteriors,
        _report(classes, posteriors, shares, step * outcome.moves, step),
        step * outcome.smoothing,
    )


def _report(
    classes: Labels, posteriors: Floats, known: Floats | None, moves: Floats, step: float
) -> AdaptationReport:
    shares = shares_of(posteriors) if known is None else known
    return AdaptationReport(
        classes, shares, moves, step, describe_shares(shares, known is not None)
    )
