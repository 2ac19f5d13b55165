"""A model's predictions for a collection, beside a person's labels for a random sample of it."""

import operator
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binomtest, hypergeom, ks_2samp

from nearclass._checks import Floats, Ints, Labels, Mask, check_number, some_of
from nearclass.core.labels import UNLABELLED, as_labels, is_missing
from nearclass.trust.predictions import on_features, taught_positions

_TOO_UNLIKELY = 1e-6  # for a sample that was drawn at random
_DRAW = "label items that are drawn at random, and keep them from the model"


@dataclass(frozen=True)
class Audit:
    """A model's `accuracy` on `n_items`, and its interval from `low` to `high` at that `level`.

    `n_taught` more were left out, since the model had been given their labels.
    """

    accuracy: float
    low: float
    high: float
    level: float
    n_items: int
    n_taught: int = 0

    @classmethod
    def of(cls, n_right: int, n_items: int, level: float = 0.95) -> "Audit":
        """Use Clopper and Pearson's exact interval, which holds however small the sample."""
        low, high = binomtest(n_right, n_items).proportion_ci(level, method="exact")
        return cls(n_right / n_items, float(low), float(high), level, n_items)

    @property
    def interval(self) -> tuple[float, float]:
        return self.low, self.high

    def __str__(self) -> str:
        taught = f"; left out {self.n_taught:,} that the model was taught" if self.n_taught else ""
        return (
            f"{self.accuracy:.1%} right of {self.n_items:,} items; the accuracy lies between "
            f"{self.low:.1%} and {self.high:.1%}, with {self.level:.0%} confidence{taught}"
        )


def audit(model: Any, X: Any, y: Any, *, level: float = 0.95, **options: Any) -> Audit:
    """Estimate the model's accuracy from a labelled sample, with a confidence interval.

    The sample must be drawn at random. Items whose label is None are left out, and so are those
    that the model was taught; one of a class that the model lacks counts as wrong. `options`, such
    as `among`, go to the model's `predict`.
    """
    level = check_number(level, "level", 0.5, 0.9999)
    model, X = on_features(model, X)
    predicted = np.asarray(model.predict(X, **options))
    labels = sample_labels(y, len(predicted), model.classes_)
    if not (given := ~is_missing(labels)).any():
        raise ValueError(f"y has no label among the model's classes: {some_of(model.classes_)}")
    tests = np.setdiff1d(np.flatnonzero(given), taught_positions(model, X))
    if len(tests) == 0:
        raise ValueError("the model was taught every labelled item of X: label a sample of others")
    n_right = sum(map(operator.eq, labels[tests].tolist(), predicted[tests].tolist()))
    return replace(Audit.of(n_right, len(tests), level), n_taught=int(given.sum()) - len(tests))


class Predictions(NamedTuple):
    """Each item's class and confidence, and whether it or a near copy of it was taught."""

    codes: Ints
    confidences: Floats
    is_taught: Mask
    is_like_taught: Mask

    @classmethod
    def of(cls, model: Any, X: Any, **options: Any) -> "Predictions":
        probabilities = np.asarray(model.predict_proba(X, **options))
        items = np.arange(len(probabilities))
        exact, near = (np.isin(items, taught_positions(model, X, e)) for e in (True, False))
        return cls(probabilities.argmax(axis=1), probabilities.max(axis=1), exact, near)

    def with_answers(self, answers: Mapping[int, Any], classes: Labels) -> "Predictions":
        """Count these items as taught, in these classes, such as all the frames of a burst."""
        codes, is_answered = self.codes.copy(), np.isin(np.arange(len(self.codes)), list(answers))
        codes[list(answers)] = truths_of(np.array([*answers.values()], dtype=object), classes)
        is_taught, is_like_taught = self.is_taught | is_answered, self.is_like_taught | is_answered
        return Predictions(codes, self.confidences, is_taught, is_like_taught)


@dataclass(frozen=True, eq=False)
class RandomSample:
    """What the guarantees rest on.

    Attributes:
        codes, confidences: The model's, for every item.
        truths: The sample's labels as codes, and else UNLABELLED. One past the last is no class.
        is_known: The items whose class a person gave the model. The sample is of the others.
    """

    classes: Labels
    codes: Ints
    confidences: Floats
    truths: Ints
    is_known: Mask

    @classmethod
    def of(cls, model: Any, X: Any, y: Any, **options: Any) -> "RandomSample":
        model, X = on_features(model, X)
        return cls.checked(model.classes_, Predictions.of(model, X, **options), y)

    @classmethod
    def checked(cls, classes: Labels, predictions: Predictions, y: Any) -> "RandomSample":
        """Refuse labels that can be seen to be no random sample."""
        codes, confidences, is_taught, is_like_taught = predictions
        labels = sample_labels([None] * len(codes) if y is None else y, len(codes), classes)
        truths = truths_of(labels, classes)
        is_given = truths != UNLABELLED
        sample = cls(classes, codes, confidences, truths, is_taught)
        if not is_given.any():
            if is_taught.all():  # so nothing is in doubt
                return sample
            raise ValueError(f"no item has a label, so there is no sample: {_DRAW}")
        n_learnt, n_given = (is_given & is_taught).sum(), is_given.sum()
        chance = hypergeom.sf(n_learnt - 1, len(codes), is_taught.sum(), n_given)
        if chance < _TOO_UNLIKELY or not (is_given & ~is_taught).any():
            raise ValueError(
                f"the model was taught {n_learnt:,} of the sample's {n_given:,} items, "
                f"so it is no test: {_DRAW}"
            )
        inside, outside = (confidences[side & ~is_like_taught] for side in (is_given, ~is_given))
        can_compare = min(len(inside), len(outside)) > 1
        if can_compare and ks_2samp(inside, outside, method="asymp").pvalue < _TOO_UNLIKELY:
            raise ValueError(
                f"the sample is not random: the model's mean confidence is {inside.mean():.1%} "
                f"on it, and {outside.mean():.1%} on the other items. Instead, {_DRAW}"
            )
        return sample

    @property
    def is_sampled(self) -> Mask:
        return (self.truths != UNLABELLED) & ~self.is_known

    @property
    def best_codes(self) -> Ints:
        """The person's label where there is one, and else the model's."""
        return np.where(self.truths == UNLABELLED, self.codes, self.truths)


def sample_labels(y: Any, n_items: int, classes: Labels) -> Labels:
    """Return the labels with None for each mark of none. Refuse labels that miss the classes."""
    labels, names = as_labels(y, n_items).astype(object), set(classes.tolist())
    labels[is_missing(labels)] = None
    others = {name: str(name).strip().casefold() for name in set(labels.tolist()) - names - {None}}
    spellings = {str(name).strip().casefold() for name in names}
    if names.isdisjoint(labels.tolist()) and others:
        raise ValueError(f"y has no label among the model's classes: {some_of(classes)}")
    if slips := sorted(str(name) for name, text in others.items() if text in spellings):
        raise ValueError(f"y must spell these as the model's classes_ does: {some_of(slips)}")
    labels[[others.get(name) in ("", "-1", "-1.0") for name in labels.tolist()]] = None
    return labels


def truths_of(labels: Labels, classes: Labels) -> Ints:
    code_of = {name: code for code, name in enumerate(classes.tolist())}
    truths, is_given = np.full(len(labels), UNLABELLED), ~is_missing(labels)
    truths[is_given] = [code_of.get(name, len(classes)) for name in labels[is_given].tolist()]
    return truths
