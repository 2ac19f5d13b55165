"""A collection as a model sees it without labels, so that a new label costs little to apply."""

from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, Mask
from nearclass.core.estimator import Can, is_adapted, kind_of
from nearclass.core.labels import UNLABELLED
from nearclass.core.statistics import by_chunks
from nearclass.engine.gaussian_process import Inputs
from nearclass.engine.learner import Learner, Model, labelled_of
from nearclass.engine.rows import known_of
from nearclass.trust.predictions import OPEN_SET_THRESHOLD


@dataclass(frozen=True, eq=False)
class Pool:
    """Its methods say what the model's own would, for the items at some `rows`.

    Attributes:
        inputs: With a prior for each fitted class. Only a `Learner` gives the points a width.
        before: The fitted class of each item before adapting.
    """

    inputs: Inputs
    open_set_scores: Floats
    is_stray: Mask
    before: Ints

    @classmethod
    def of(cls, model: Model, X: Any) -> "Pool":
        items, untaught = model._check_items(X), model._holding(model._fitted, model._adapted)
        scores, is_stray = np.ones(len(items)), np.zeros(len(items), dtype=bool)
        if Can.FLAG_UNKNOWN in kind_of(model).can:
            scores, is_stray = model._open_set_scores(items), untaught._strays(items)
        if isinstance(model, Learner):
            inputs = model._fitted_inputs(items, known_of(scores))
        else:
            nothing = np.empty((len(items), 0), np.float32)
            inputs = Inputs(nothing, nothing, model.predict_proba(X), scores)
        before = untaught._unadapted().predict_proba(X) if is_adapted(model) else inputs.priors
        return cls(inputs, scores, is_stray, before.argmax(axis=1))

    @classmethod
    def joined(cls, parts: Iterable["Pool"]) -> "Pool":
        columns = [
            (*vars(p.inputs).values(), p.open_set_scores, p.is_stray, p.before) for p in parts
        ]
        *inputs, scores, is_stray, before = map(np.concatenate, zip(*columns, strict=True))
        return cls(Inputs(*inputs), scores, is_stray, before)

    def inputs_at(self, model: Model, rows: Ints) -> Inputs:
        return self.inputs[rows].among(labelled_of(model))

    def probabilities(self, model: Model, rows: Ints) -> Floats:
        taught = model._records.taught
        predict = taught.probabilities if taught else attrgetter("priors")
        found = by_chunks(lambda part: predict(self.inputs_at(model, part)), rows)
        is_stray = self.strays(model, rows)
        even = np.full(found.shape[1], 1 / found.shape[1])
        found[is_stray] = even + 1e-9 * (found[is_stray] - even)  # which keeps the best guess
        return found

    def given(self, model: Model, rows: Ints, exactly: bool = False) -> Ints:
        """Return the label that each item has been given, or UNLABELLED."""
        if (taught := model._records.taught) is None:
            return np.full(len(rows), UNLABELLED)
        return by_chunks(lambda part: taught.given(self.inputs.points[part], exactly), rows)

    def strays(self, model: Model, rows: Ints) -> Mask:
        is_stray = self.is_stray[rows]
        if (taught := model._records.taught) and is_stray.any():
            inputs = self.inputs_at(model, rows[is_stray])
            is_stray[is_stray] = taught.support(inputs) < OPEN_SET_THRESHOLD
        return is_stray

    def unknown(self, model: Model, rows: Ints) -> Mask:
        own, scores = self.open_set_scores, self.open_set_scores[rows]
        if (taught := model._records.taught) and Can.FLAG_UNKNOWN in kind_of(model).can:
            scores = by_chunks(lambda at: taught.open_set_scores(own[at], self.inputs[at]), rows)
        return (scores < OPEN_SET_THRESHOLD) | self.strays(model, rows)

    def unadapted(self, model: Model, rows: Ints) -> Ints:
        """Return the class that each item had before adapting moved it, and else UNLABELLED."""
        homes = labelled_of(model).homes
        before, after = homes[self.before[rows]], homes[self.inputs.priors[rows].argmax(axis=1)]
        return np.where(before == after, UNLABELLED, before)


def sees_alike(model: Model, other: Model) -> bool:
    """Say whether one pool serves both. Without a batch, labels move a zero-shot model's priors."""
    is_moved = Can.ZERO_SHOT in kind_of(model).can and model._batch is None
    n_records = 3 if is_moved else 2
    return all(a is b for a, b in zip(model._records[:n_records], other._records, strict=False))
