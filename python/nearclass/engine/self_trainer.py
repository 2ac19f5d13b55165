"""A classifier that adapts and learns from labels, given only its scores and an embedding."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from scipy.special import log_softmax, softmax

from nearclass._checks import Floats, Ints
from nearclass.core.classifier import Classifier
from nearclass.engine.batch import Items, log_posteriors
from nearclass.engine.graph import Graph
from nearclass.engine.open_set import OpenSet
from nearclass.engine.priors import predicted_priors, with_prior
from nearclass.engine.rows import Adaptation, CalibratedFit, Move, RowLearner
from nearclass.engine.self_training import (
    Discriminant,
    Outcome,
    Problem,
    TrainingSettings,
    self_train,
)
from nearclass.trust.check import AdaptationReport, describe_priors

# The means come from pseudo-labels alone, so the model's own scores count in full.
SETTINGS = TrainingSettings(temperature=0.1, anchor=1.0, smoothing=0.8, balance=0.7)
KAPPA_TOLERANCE = 0.05  # a difference that settles whether the batch is centred

# A batch that falls short of all three looks like one class, which self-training would split.
LEAST_VARYING = 0.5
LEAST_SIGNAL = 6.0
LEAST_KAPPA = 0.7

Fitted = TypeVar("Fitted", bound=CalibratedFit)


@dataclass(frozen=True, eq=False)
class Head:
    """The fitted logits less `offsets`, and what self-training made of them.

    Attributes:
        weight: From 0 to 1: how much the `discriminant` counts.
        bias: The log of any known priors. A prior learnt from the batch is left out: it would
            shut out the classes that the batch lacked.
    """

    offsets: Floats
    discriminant: Discriminant | None
    weight: float
    bias: Floats

    @classmethod
    def plain(cls, n_classes: int, priors: Floats | None) -> "Head":
        bias = np.zeros(n_classes) if priors is None else np.log(priors + 1e-30)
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


class SelfTrainer(RowLearner, Classifier[Fitted, SelfTrained]):
    """A subclass writes `_fit`, `_fitted_scores` and `_embed`.

    It then adapts without its source: the batch's logit bias is taken off, and each class's look
    is learnt from the batch's surest items.
    """

    random_state: Any = 0

    def _logits(self, X: Floats) -> Floats:
        return self._fitted_scores(X) / self._fitted.temperature

    def _adapted_scores(self, X: Floats) -> Floats:
        return self._records.adapted.head.scores(self._logits(X), self._embed(X))

    def _move(
        self, X: Floats, items: Items | None, priors: Floats | None, rng: np.random.Generator
    ) -> Move:
        if items is None:
            return self._stay_put(
                self._logits(X), priors, "the batch is too small to show clusters"
            )
        return self._self_train(X, items.graph, priors, rng)

    def _self_train(
        self, X: Floats, graph: Graph, priors: Floats | None, rng: np.random.Generator
    ) -> Move:
        logits = self._logits(X)
        logits = logits - logits.mean(axis=1, keepdims=True)
        bias = logits.mean(axis=0)
        centred = logits - bias
        # The scores of classes that the model knows vary from item to item. Others' hardly do.
        varying = centred.var() / (logits.var() + 1e-30)
        if (
            varying < LEAST_VARYING
            and signal_to_noise(centred, graph.neighbours[:, 0]) < LEAST_SIGNAL
            and graph.kappa(centred.argmax(axis=1)) < LEAST_KAPPA
        ):
            why = "the batch holds one class, or none that it tells apart"
            move = self._stay_put(logits, priors, why)
        else:
            head = replace(Head.plain(len(bias), priors), offsets=centring(logits, graph) * bias)
            # A small margin between classes is too weak a reason to leave an item out.
            rows, everything, nothing = self._embed(X), np.arange(len(X)), np.arange(0)
            problem = Problem(rows, graph, head.start(logits), everything, rows[nothing], nothing)
            move = self._follow(head, self_train(problem, SETTINGS, priors, rng), logits, priors)
        # The fourth neighbour is no copy: a burst of five would have been one item.
        trust = varying * signal_to_noise(centred, graph.neighbours[:, :4][:, -1]) / 2
        opinion = softmax(trust * graph.propagate(centred), axis=1)
        open_set = OpenSet.of(self._distances(X, move.head.offsets), graph)
        # A cluster lends its certainty to every item near it, so take that from the atypical.
        posteriors = move.posteriors ** open_set.scores.clip(0.05, 1)[:, None]
        posteriors /= posteriors.sum(axis=1, keepdims=True)
        return move._replace(posteriors=posteriors, opinions=(opinion,), open_set=open_set)

    def _stay_put(self, logits: Floats, priors: Floats | None, why: str) -> Move:
        head = Head.plain(logits.shape[1], priors)
        posteriors = softmax(logits + head.bias, axis=1)
        report = self._reported(posteriors, priors, np.zeros(logits.shape[1]), 0.0)
        reason = f"The model stayed put, because {why}. {report.reason}"
        return Move(head, posteriors, replace(report, reason=reason))

    def _follow(
        self, head: Head, outcome: Outcome, logits: Floats, priors: Floats | None, step: float = 1.0
    ) -> Move:
        """Go a `step` of the way from where `head` starts to the `outcome` of self-training."""
        start = with_prior(head.start(logits), np.exp(head.bias))
        posteriors = step * outcome.posteriors + (1 - step) * start
        report = self._reported(posteriors, priors, step * outcome.moves, step)
        head = replace(head, discriminant=outcome.discriminant, weight=step)
        return Move(head, posteriors, report, step * outcome.smoothing)

    def _reported(
        self, posteriors: Floats, known: Floats | None, moves: Floats, step: float
    ) -> AdaptationReport:
        priors = predicted_priors(posteriors) if known is None else known
        reason = describe_priors(priors, known is not None)
        return AdaptationReport(self.classes_, priors, moves, step, reason)

    def _class_distances(self, X: Floats) -> Floats:
        return self._distances(X, self._adapted.head.offsets if self._adapted else 0.0)

    def _distances(self, X: Floats, offsets: Floats | float) -> Floats:
        """Without a geometry of its own, an item is as far from a class as that is improbable."""
        return -log_softmax(self._logits(X) - offsets, axis=1)

    def _typical_margins(self) -> Floats:
        return np.ones(self._fitted.layout.n_classes)

    def _domain_gap(self, X: Floats) -> float:
        return float("nan")  # scores alone do not tell


def signal_to_noise(logits: Floats, neighbours: Ints) -> float:
    """Return the variance that items share with a neighbour, over the variance that they don't."""
    noise = (logits - logits[neighbours]).var() / 2
    return float(max(logits.var() / (noise + 1e-30) - 1, 0))


def centring(logits: Floats, graph: Graph) -> float:
    """Return the part of the batch's mean logits to take off: a half in case of a tie.

    Photographs from the air or through a microscope all resemble some names more than others.
    Centring undoes that, but ruins a batch that really holds few classes. The right choice is the
    one under which neighbouring images get the same label more often.
    """
    as_given, centred = (graph.kappa(s.argmax(axis=1)) for s in (logits, logits - logits.mean(0)))
    return float(np.clip(0.5 + (centred - as_given) / (2 * KAPPA_TOLERANCE), 0, 1))
