"""The accuracies of a run, and the statistics that the paper draws from them."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

from nearclass.evaluation.protocols.runs import Row

UNSUPERVISED, SEMI_SUPERVISED = SETTINGS = ("unsupervised", "semi-supervised")

Pair = tuple[str, str]


class SignTest(NamedTuple):
    wins: int
    losses: int
    p_value: float


def sign_test(first: Iterable[float], second: Iterable[float]) -> SignTest:
    """Test, two-sided and without the ties, whether `first` and `second` win equally often."""
    differences = [a - b for a, b in zip(first, second, strict=True)]
    wins, losses = sum(d > 0 for d in differences), sum(d < 0 for d in differences)
    return SignTest(wins, losses, binomtest(wins, wins + losses).pvalue if wins + losses else 1.0)


def accuracy_drop(across: float, within: float) -> float:
    """Return the paper's measure of shift in percent: 1 − (source→target) / (target→target)."""
    return 100 * (1 - across / within) if within else np.nan


class Results:
    """Rows of accuracy, looked up by method, setting and pair."""

    def __init__(self, rows: list[Row]) -> None:
        self.rows = rows
        self.methods = list(dict.fromkeys(row["method"] for row in rows))
        self.settings = list(dict.fromkeys(row["setting"] for row in rows))
        self.pairs = list(dict.fromkeys((row["source"], row["target"]) for row in rows))
        self.across = [(source, target) for source, target in self.pairs if source != target]
        self.within = [(source, target) for source, target in self.pairs if source == target]
        self.n_draws = len({row["draw"] for row in rows})
        self._draws = defaultdict(list)
        for row in rows:
            key = row["method"], row["setting"], (row["source"], row["target"])
            self._draws[key].append(row["accuracy"])

    def draws(self, method: str, setting: str, *pairs: Pair) -> list[float]:
        """Return every draw's accuracy on these pairs, in the same order for each method."""
        return [value for pair in pairs for value in self._draws.get((method, setting, pair), [])]

    def mean(self, method: str, setting: str, *pairs: Pair) -> float:
        """Return the mean over the draws on these pairs, or NaN if there are none."""
        values = self.draws(method, setting, *pairs)
        return float(np.mean(values)) if values else np.nan


def arrow(pair: Pair) -> str:
    return "→".join(pair)
