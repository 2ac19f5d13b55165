"""How accurate a model is on its batch, judged without labels."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import beta

from nearclass._checks import Floats, Ints


def estimate_accuracy(labels: Ints, opinions: Sequence[Floats]) -> float:
    """Return the mean probability that other `opinions`, each (items, classes), give to `labels`.

    Classifiers that err in different ways agree about as often as they are right (Jiang et al.
    2022). Self-training makes a model agree with itself, so its own confidence says little.
    """
    backing = sum(opinion[np.arange(len(labels)), labels].sum() for opinion in opinions)
    chance = 1 / opinions[0].shape[1]
    # By the rule of succession, so that a small batch cannot be certain.
    return max(float(backing / len(opinions) + 1) / (len(labels) + 2), chance)


def likely_range(estimate: float, n_labels: int) -> tuple[float, float]:
    """Return the 95% interval that the estimate would have if the labels were a random sample.

    They are not, so it is no guarantee.
    """
    right, wrong = estimate * n_labels, (1 - estimate) * n_labels
    low = beta.ppf(0.025, right, wrong + 1) if right > 0 else 0
    return float(low), float(beta.ppf(0.975, right + 1, wrong) if wrong > 0 else 1)
