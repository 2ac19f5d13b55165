"""How many items each class has: the model's count, corrected by a random sample.

A class's items lie in two strata, those that the model gives it and all the others. The sample
bounds the class's share of each, and the two intervals are joined by recovering their variances
(Zou and Donner 2008). A model that knows nothing so leaves the sample's own interval.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, Labels, check_number
from nearclass.core.extras import require
from nearclass.core.statistics import clopper_pearson
from nearclass.trust.audits import RandomSample

_BAR = 40  # characters


@dataclass(frozen=True, eq=False)
class Counts:
    """Each of the `classes` has from `low` to `high` items, with confidence `level`. Print it.

    Attributes:
        estimate: The likeliest counts. They leave out any items of no class.
        predicted: The model's own counts, which the sample corrects.
        n_sampled: How many items the sample has.
        n_others: The estimate of the items of no class.
    """

    classes: Labels
    estimate: Floats
    low: Ints
    high: Ints
    predicted: Ints
    level: float
    n_sampled: int
    n_others: int

    @classmethod
    def of(cls, sample: RandomSample, level: float) -> "Counts":
        level, n_classes = check_number(level, "level", 0.5, 0.9999), len(sample.classes)
        codes, best, is_sampled = sample.codes, sample.best_codes, sample.is_sampled

        def tally(codes: Ints) -> Ints:
            return np.bincount(codes, minlength=n_classes + 1)  # the last is of no class

        def strata(codes: Ints) -> Ints:
            return np.array([tally(codes), len(codes) - tally(codes)])

        sizes, n = strata(codes[~sample.is_known]), strata(codes[is_sampled])
        agreed, rest = tally(best[is_sampled & (best == codes)]), sizes - n
        hits = np.array([agreed, tally(best[is_sampled]) - agreed])
        # A stratum that the sample missed is taken to be as accurate as the whole.
        accuracy = agreed.sum() / max(is_sampled.sum(), 1)
        shares = np.where(n > 0, hits / n.clip(1), [[accuracy], [(1 - accuracy) / n_classes]])
        lows, highs = clopper_pearson(hits, n, level)

        def margin(reach: Floats, most: Floats) -> Floats:
            """Only the unlabelled rest is in doubt, and it varies by chance too."""
            return np.hypot(*np.minimum(np.sqrt(rest * sizes) * reach, rest * most))

        sure, others = tally(best[sample.is_known | is_sampled]), (rest * shares).sum(axis=0)
        low = (sure + others - margin(shares - lows, shares)).round().astype(np.int64)
        high = (sure + others + margin(highs - shares, 1 - shares)).round().astype(np.int64)
        estimate = sure + others * rest[0].sum() / max(others.sum(), 1e-9)
        n_others = round(estimate[-1]) if sure[-1] else 0
        bounded = estimate.clip(low, high)[:-1], low[:-1], high[:-1]
        return cls(sample.classes, *bounded, tally(codes)[:-1], level, int(n[0].sum()), n_others)

    def within(self, least: Ints, most: Ints) -> "Counts":
        """Narrow the counts to bounds that are certain."""
        bounded = {n: getattr(self, n).clip(least, most) for n in ("estimate", "low", "high")}
        return replace(self, **bounded)

    def table(self) -> dict[str, list[Any]]:
        """Return the columns `class`, `estimate`, `low`, `high` and `predicted`, for pandas."""
        estimate = self.estimate.round().astype(np.int64)
        columns = {"class": self.classes, "estimate": estimate, "low": self.low, "high": self.high}
        return {name: c.tolist() for name, c in (columns | {"predicted": self.predicted}).items()}

    def plot(self) -> Any:
        """Return a matplotlib figure, with a bar and its interval for each class."""
        figure = require("matplotlib.figure", "plot").Figure(layout="constrained")
        figure.set_size_inches(7, 1.3 + 0.3 * len(self.classes))
        axes, rows = figure.subplots(), np.arange(len(self.classes))
        margins = self.estimate - self.low, self.high - self.estimate
        axes.barh(rows, self.estimate, xerr=margins, capsize=3, color="#9ecae1", label="Estimate")
        axes.plot(self.predicted, rows, "x", color="#d55e00", label="The model alone")
        axes.set_yticks(rows, self._names, parse_math=False)
        axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"Items, with {self._basis}")
        axes.spines[["top", "right"]].set_visible(False)
        figure.legend(loc="outside upper right", ncols=2, frameon=False)
        return figure

    def __str__(self) -> str:
        marks = np.array([self.low, self.estimate, self.high]) * (_BAR - 1) / max(*self.high, 1)
        lines = [f"Counts, with {self._basis}:"]
        for n, (low, middle, high) in enumerate(marks.T.round().astype(int)):
            bar = f"{' ' * low}{'-' * (middle - low)}o{'-' * (high - middle)}"
            numbers = f"{self.estimate[n]:9,.0f}  {f'{self.low[n]:,} to {self.high[n]:,}':>16}"
            lines.append(f"{numbers}  |{bar:{_BAR}}|  {self._names[n]}")
        lines += [f"{self.n_others:9,}  more are probably of no class"] * bool(self.n_others)
        return "\n".join(lines)

    @property
    def _names(self) -> list[str]:
        """A name that is not UTF-8 could be neither drawn nor printed."""
        return [str(name).encode("utf-8", "backslashreplace").decode() for name in self.classes]

    @property
    def _basis(self) -> str:
        return f"{100 * self.level:g}% intervals from a sample of {self.n_sampled:,}"


def count(model: Any, X: Any, y: Any, *, level: float = 0.95, **options: Any) -> Counts:
    """Estimate how many items of `X` each class has, with an interval for each.

    `y` labels a random sample of `X` that the model has not learnt from, and is None elsewhere.
    """
    return Counts.of(RandomSample.of(model, X, y, **options), level)
