"""Probabilities that mean what they say: temperature scaling, and accuracy without labels."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import log_softmax

from nearclass._checks import Floats, Ints
from nearclass.core.statistics import clopper_pearson


def fit_temperature(scores: Floats, codes: Ints) -> float:
    """Return the softmax temperature under which held-out `scores` best explain `codes`.

    Rows whose own class has no finite score are ignored. As in Platt scaling the targets stop
    short of 0 and 1, so that a few perfectly separated items do not yield certainty.
    """
    usable = np.isfinite(scores[np.arange(len(codes)), codes])
    scores, codes = scores[usable].astype(np.float64), codes[usable]
    finite = np.isfinite(scores)
    scores = np.where(finite, scores, scores[finite].min(initial=0.0))
    spread = float(np.ptp(scores, axis=1).mean()) if len(scores) else 0.0
    if spread == 0:
        return 1.0
    smoothing = 1 / (len(codes) + 2)
    targets = np.full(scores.shape, smoothing / (scores.shape[1] - 1))
    targets[np.arange(len(codes)), codes] = 1 - smoothing

    def cross_entropy(log_ratio: float) -> float:
        return -float((targets * log_softmax(scores / (spread * np.exp(log_ratio)), axis=1)).sum())

    return spread * float(np.exp(minimize_scalar(cross_entropy, bounds=(-8, 4)).x))


def matching_temperature(scores: Floats, confidence: float) -> float:
    """Return the softmax temperature at which the rows' best classes average `confidence`.

    Adapting pulls the classes onto the batch, which sharpens the scores more than it improves them.
    """
    behind = scores - scores.max(axis=1, keepdims=True)
    spread = -float(behind[np.isfinite(behind)].mean()) or 1.0

    def miss(log_ratio: float) -> float:
        best = 1 / np.exp(behind / (spread * np.exp(log_ratio))).sum(axis=1)
        return float(best.mean()) - confidence

    low, high = -10.0, 5.0
    if miss(low) <= 0 or miss(high) >= 0:
        return spread * math.exp(low if miss(low) <= 0 else high)
    return spread * math.exp(brentq(miss, low, high))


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
