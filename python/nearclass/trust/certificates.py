"""Accepting only as many items as a random sample shows to be accurate enough.

This is Learn then Test (Angelopoulos et al. 2021). Thresholds of confidence are tested with the
binomial tail, in an order that the labels do not affect, and the first failure ends the walk. So
the whole walk errs no more often than one test does.
"""

import math
import warnings
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.stats import binom

from nearclass._checks import Floats, Ints, Mask, check_number
from nearclass.trust.audits import RandomSample

ACCURACIES = 0.01, 0.9999  # that can be asked for

_LEAST_GAIN = 0.05  # of the items, for which more answers are worth asking


@dataclass(frozen=True, eq=False)
class Certificate:
    """Of the `accepted` items, at least `accuracy` are right, with confidence `level`. Print it.

    Attributes:
        accepted: One boolean an item. One that has a label is accepted if the model gives that.
        n_sampled: How many items the sample has.
        more_answers: How many more of them would probably help, or 0.
        expected: The share of the unlabelled items that would then be accepted.
    """

    accepted: Mask
    accuracy: float
    level: float
    n_sampled: int
    more_answers: int
    expected: float

    @classmethod
    def of(
        cls, sample: RandomSample, accuracy: float, level: float, is_eligible: Mask | bool = True
    ) -> "Certificate":
        accuracy = check_number(accuracy, "accuracy", *ACCURACIES)
        test = _Test(accuracy, check_number(level, "level", 0.5, 0.9999))
        pool = np.flatnonzero(~sample.is_known & is_eligible)
        # Ties are broken at random, since the items' own order often goes by class.
        pool = np.random.default_rng(0).permutation(pool)
        pool = pool[np.argsort(-sample.confidences[pool], kind="stable")]
        is_right = (sample.codes == sample.best_codes) & (sample.codes < len(sample.classes))
        places = np.flatnonzero(sample.is_sampled[pool])
        errors = np.cumsum(~is_right[pool[places]])
        claimed = np.cumsum(1 - sample.confidences[pool])[places] / (places + 1)

        accepted = sample.is_known | sample.is_sampled
        if n_passed := test.longest_run(errors, claimed):
            accepted[pool[: np.append(places, len(pool))[n_passed]]] = True
        more, expected = test.outlook(errors, claimed, len(pool))
        n_sampled = int(sample.is_sampled.sum())
        return cls(accepted & is_right, accuracy, level, n_sampled, more, expected)

    def warn_if_too_small(self) -> None:
        if self.more_answers and self.n_sampled < least_sample(self.accuracy, self.level):
            warnings.warn(str(self), stacklevel=3)

    def __str__(self) -> str:
        text = (
            f"A sample of {self.n_sampled:,} certifies the model's class for "
            f"{self.accepted.sum():,} of {len(self.accepted):,} items: at least "
            f"{100 * self.accuracy:g}% of those are right, with {100 * self.level:g}% confidence."
        )
        if self.more_answers:
            more = f"{self.more_answers:,} more answer{'s' * (self.more_answers > 1)}"
            return (
                f"{text} If {more} in the sample went like these, "
                f"{self.expected:.0%} of the unlabelled items would be accepted."
            )
        advice = " A larger sample would add little: teach the model more, or ask for less."
        return text + advice * bool(self.accepted.mean() < 1 - _LEAST_GAIN)


def certificate(
    model: Any, X: Any, y: Any, *, accuracy: float = 0.95, level: float = 0.95, **options: Any
) -> Certificate:
    """Return what `certify` finds, and how many more labels in the sample would help."""
    return Certificate.of(RandomSample.of(model, X, y, **options), accuracy, level)


def certify(
    model: Any, X: Any, y: Any, *, accuracy: float = 0.95, level: float = 0.95, **options: Any
) -> Mask:
    """Mark as many items as can be promised, with confidence `level`, to be that accurate.

    `y` labels a random sample of `X` that the model has not learnt from, and is None elsewhere.
    If the sample is too small to show that accuracy, a warning says how many more labels it needs.
    """
    found = certificate(model, X, y, accuracy=accuracy, level=level, **options)
    found.warn_if_too_small()
    return found.accepted


def least_sample(accuracy: float, level: float) -> int:
    """Return the size of the smallest sample that can show an accuracy, by having no mistake."""
    return math.ceil(math.log(1 - level) / math.log(accuracy))


@dataclass(frozen=True)
class _Test:
    accuracy: float
    level: float

    def longest_run(self, errors: Ints | Floats, claimed: Floats) -> int:
        """Return how many of the sample's items pass, the surest first.

        Up to each of them, `errors` counts the mistakes and `claimed` is the model's own rate.
        """
        sizes, allowed = np.arange(1, len(errors) + 1), _allowed_errors(self, len(errors))
        # Between the sizes that allow one more mistake, a test could only end the walk early.
        steps = np.flatnonzero((np.diff(allowed, prepend=-1) > 0) | (sizes == len(errors)))
        if len(steps) == 0:
            return 0
        # Start where the model's own word makes passing likeliest: a short run fails on one slip.
        steps = steps[binom.cdf(allowed[steps], sizes[steps], claimed[steps]).argmax() :]
        passed = steps[np.logical_and.accumulate(errors[steps] <= allowed[steps])]
        return int(sizes[passed].max(initial=0))

    def outlook(self, errors: Ints, claimed: Floats, n_items: int) -> tuple[int, float]:
        """Return how many more answers win most of what more can, and the share that passes."""
        n, least = len(errors), least_sample(self.accuracy, self.level)
        if n == 0 or n_items <= max(n, least):
            return n_items - n if n else min(least, n_items), 1.0

        def share(size: int) -> float:
            like = np.arange(size) * n // size  # the answer that each would repeat
            return self.longest_run((errors[like] * size / n).round(), claimed[like]) / size

        first = max(n + 1, least)
        sizes = np.unique(np.geomspace(first, min(3 * first, n_items), 20).round().astype(int))
        shares, now = np.array([share(size) for size in sizes]), share(n)
        if shares.max() < now + _LEAST_GAIN:
            return 0, now
        enough = np.argmax(shares - now >= 0.8 * (shares.max() - now))
        return int(sizes[enough] - n), float(shares[enough])


@lru_cache
def _allowed_errors(test: _Test, most: int) -> Floats:
    """Return how many mistakes a run of each size may have, or -1 if it is too short to pass."""
    sizes, risk = np.arange(1, most + 1), 1 - test.accuracy
    allowed = binom.ppf(1 - test.level, sizes, risk)
    return allowed - (binom.cdf(allowed, sizes, risk) > 1 - test.level)
