"""Adapting a model of embeddings: stray rows, copies, known priors and unknown classes."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from nearclass._checks import Floats, Mask
from nearclass.core.classifier import Fit
from nearclass.core.estimator import Can, Records, from_adapt
from nearclass.core.statistics import by_chunks
from nearclass.engine.batch import Batch, Items, group_means, log_posteriors
from nearclass.engine.graph import TOO_FEW_ITEMS, group_copies
from nearclass.engine.labelled import DROPPED, Labelled
from nearclass.engine.learner import Learner, Model
from nearclass.engine.open_set import OpenSet, open_set_scores
from nearclass.engine.priors import given_priors
from nearclass.trust.calibration import estimate_accuracy, matching_temperature
from nearclass.trust.check import AdaptationCheck, AdaptationReport, check_adaptation
from nearclass.trust.predictions import OPEN_SET_THRESHOLD
from nearclass.trust.strays import InlierBounds, batch_strays, set_aside

MOST_ROWS = 10_000  # of a larger batch, a sample is enough


@dataclass(frozen=True, eq=False)
class CalibratedFit(Fit):
    """Adds the softmax `temperature`, and the `bounds` of rows that are no strays."""

    temperature: float
    bounds: InlierBounds


@dataclass(frozen=True, eq=False)
class Adaptation:
    """What adapting found. A subclass adds the `head` that scores rows.

    Attributes:
        rows, priors: The batch's distinct items and any known priors, to adapt to them again.
        batch, open_set: None if there were too few items for a graph.
    """

    bounds: InlierBounds
    temperature: float
    report: AdaptationReport
    check: AdaptationCheck
    rows: Floats
    priors: Floats | None
    batch: Batch | None
    open_set: OpenSet | None


class Move(NamedTuple):
    """What a model made of a batch's items.

    Attributes:
        head: What it needs to score other rows in the same way.
        opinions: Other (items, classes) probabilities, by which to judge the `posteriors`.
    """

    head: Any
    posteriors: Floats
    report: AdaptationReport
    smoothing: float = 0.0
    opinions: tuple[Floats, ...] = ()
    open_set: OpenSet | None = None


class RowLearner(Learner):
    """A `Learner` whose items are rows, and which says how its classes move."""

    _can = Can.REPORT | Can.FLAG_UNKNOWN
    _report = from_adapt("report")

    @property
    def adaptation_(self: Model) -> AdaptationReport:
        """How far the last `adapt` moved each class, and why. Print it."""
        report, labelled = self._report, self._labelled
        kept = labelled.homes != DROPPED
        if len(report.classes) != len(kept) or not kept.any():  # `add_classes` makes it longer
            return report
        classes, shares = labelled.classes[labelled.homes[kept]], report.shares[kept]
        return replace(report, classes=classes, shares=shares, moves=report.moves[kept])

    @abstractmethod
    def _move(
        self, X: Floats, items: Items | None, priors: Floats | None, rng: np.random.Generator
    ) -> Move:
        """Adapt to distinct rows without strays. There are no `items` if they are too few."""

    @abstractmethod
    def _class_distances(self, X: Floats) -> Floats:
        """Return the distances by which to tell items of unknown classes."""

    @abstractmethod
    def _typical_margins(self) -> Floats:
        """Return each class's usual margin in those, as far as it can be told without a batch."""

    @abstractmethod
    def _domain_gap(self, X: Floats) -> float: ...

    def adapt(self: Model, X: Any, y: Any = None, *, class_proportions: Any = None) -> Model:
        """Move the classes towards a batch, starting from the fitted state and the labels so far.

        Args:
            X: The batch. Classes may be rare in it, or absent.
            y: Any labels, with None for the rest. They last, as those of `partial_fit` do.
            class_proportions: If known, a mapping from each class in the batch to its share or
                count. A class left out is taken to be absent, except near its labelled items.
        """
        X, proportions = self._check_items(X), None
        if class_proportions is not None:
            priors = given_priors(class_proportions, self.classes_)
            proportions = dict(zip(self.classes_.tolist(), priors, strict=True))
        self._records = self._after_adapt(X, self._target_codes(X, y), proportions=proportions)
        return self

    def score_samples(self: Model, X: Any) -> Floats:
        """Score how like some known class each item is: about 1 if typical, and 0 if like none."""
        X = self._check_items(X)

        def scores_of(part: Floats) -> Floats:
            own = self._open_set_scores(part)
            if self._taught is None:
                return own
            return self._taught.open_set_scores(own, self._fitted_inputs(part, known_of(own)))

        return np.where(self._strays(X), 0.0, by_chunks(scores_of, X))

    def _adapted_again(self: Model, draft: Model, old: Labelled, new: Labelled) -> Records:
        """Adapt `draft`, which is this model fitted again, to this one's batch.

        The labels are `old` as this model's classes go, and `new` as the draft's do.
        """
        if (adapted := self._adapted) is None:
            return draft._teach(new)
        known = None
        if adapted.priors is not None:
            priors = zip(old.classes.tolist(), old.summed(adapted.priors), strict=True)
            known = {name: prior for name, prior in priors if name in old.fitted_names}
        records = Learner._adapted_with(draft, adapted.rows, new, 0, proportions=known)
        check = replace(records.adapted.check, stray_rows=adapted.check.stray_rows)
        again = replace(records.adapted, bounds=adapted.bounds, check=check)
        return records._replace(adapted=again)

    def _adapt_to(self: Model, X: Floats, labelled: Labelled, proportions: Any = None) -> Any:
        fitted, rng = self._fitted, np.random.default_rng(self.random_state)
        priors = proportions and _priors_of_fitted(proportions, labelled.fitted_names)
        is_stray, bounds = batch_strays(X, fitted.bounds)
        (X,) = set_aside(is_stray, X)
        X = X[rng.permutation(len(X)) < MOST_ROWS]
        members = self._embed(X)
        groups = group_copies(members, fitted.layout.n_classes)
        X = group_means(X, groups)
        items = Items.of(self._embed(X), members, groups) if len(X) > TOO_FEW_ITEMS else None

        move = self._holding(fitted)._move(X, items, priors, rng)
        scores, temperature = log_posteriors(move.posteriors), 1.0
        if items:
            accuracy = estimate_accuracy(scores.argmax(axis=1), move.opinions)
            temperature = matching_temperature(scores, accuracy)
        before = softmax(self._fitted_scores(X) / fitted.temperature, axis=1)
        after = softmax(scores / temperature, axis=1)
        check = replace(
            check_adaptation(before, after, fitted.layout.classes, self._domain_gap(X)),
            estimated_accuracy=float(after.max(axis=1).mean()),
            stayed_put=move.report.step == 0,
            stray_rows=tuple(np.flatnonzero(is_stray).tolist()),
        )
        batch = items and items.batch(move.posteriors, move.smoothing, priors is not None)
        common = bounds, temperature, move.report, check, X, priors, batch, move.open_set
        return self._kind.adapted(*common, move.head)

    def _scores(self: Model, X: Floats) -> Floats:
        scores, is_stray = super()._scores(X), self._strays(X)
        # A stray row keeps its best guess, but by so little that it has no confidence.
        is_best = scores[is_stray] == scores[is_stray].max(axis=1, keepdims=True)
        scores[is_stray] = 1e-9 * self.temperature_ * is_best
        return scores

    def _open_set_scores(self: Model, X: Floats) -> Floats:
        if (batch := self._batch) is None:
            return open_set_scores(self._class_distances(X), self._typical_margins())
        link = batch.link(batch.sphere(self._embed(X)))
        return self._adapted.open_set.extend(link, self._class_distances(X[link.is_new]))

    def _known(self, X: Floats) -> Floats:
        return known_of(self._open_set_scores(X))

    def _strays(self: Model, X: Floats) -> Mask:
        """Mark the rows that lie outside the source and any batch, and are like no labelled one."""
        is_stray = self._fitted.bounds.excludes(X)
        if self._adapted and is_stray.any():
            is_stray[is_stray] = self._adapted.bounds.excludes(X[is_stray])
        if self._taught and is_stray.any():
            inputs = self._inputs(X[is_stray], self._labelled)
            is_stray[is_stray] = self._taught.support(inputs) < OPEN_SET_THRESHOLD
        return is_stray


def known_of(open_set_scores: Floats) -> Floats:
    return (open_set_scores / (2 * OPEN_SET_THRESHOLD)).clip(0, 1)  # a half if flagged


def _priors_of_fitted(proportions: dict[Any, float], names: list[Any]) -> Floats | None:
    """A class that came after the priors were given gets the usual one of those present."""
    usual = 1 / max(sum(share > 0 for share in proportions.values()), 1)
    priors = np.array([proportions.get(name, usual) / names.count(name) for name in names])
    return priors / priors.sum() if priors.any() else None
