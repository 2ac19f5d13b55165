"""How accurate a model is on its batch, judged without labels."""

from collections.abc import Sequence

import numpy as np

from nearclass._checks import Floats, Ints
from nearclass.core.statistics import clopper_pearson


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
    low, high = clopper_pearson(estimate * n_labels, n_labels, 0.95)
    return float(low), float(high)
