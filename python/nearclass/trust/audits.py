"""Measuring accuracy on a small labelled sample."""

import operator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.stats import binomtest

from nearclass._checks import check_number, some_of
from nearclass.core.labels import is_missing
from nearclass.trust.random_sample import sample_labels
from nearclass.trust.taught import on_features, taught_positions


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
        return (
            f"{self.accuracy:.1%} right of {self.n_items:,} items; the accuracy lies between "
            f"{self.low:.1%} and {self.high:.1%}, with {self.level:.0%} confidence"
            + bool(self.n_taught)
            * f"; left out {self.n_taught:,} that the model was taught"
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
