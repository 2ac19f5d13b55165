"""Which classes a batch holds, and how much of each."""

from typing import Any

import numpy as np

from nearclass._checks import Floats, Labels, as_real_array, some_of

PRIOR_NOISE = 0.4  # how uneven errors alone make an even batch look

_EM_ROUNDS = 30


def given_priors(proportions: Any, classes: Labels) -> Floats:
    """Read a mapping from class to share, or one share for each of `classes`."""
    if hasattr(proportions, "items"):
        given, labels = dict(proportions.items()), classes.tolist()
        if unknown := [label for label in given if label not in labels]:
            raise ValueError(f"class_proportions names unknown classes: {some_of(unknown)}")
        proportions = [given.get(label, 0.0) for label in labels]
    priors = as_real_array(proportions, "class_proportions").astype(np.float64)
    if priors.shape != classes.shape:
        raise ValueError(
            f"class_proportions must map classes to shares, or list all {len(classes)} in order"
        )
    if not (np.isfinite(priors).all() and priors.min() >= 0 and priors.sum() > 0):
        raise ValueError("class_proportions must be finite, not negative, and not all zero")
    return priors / priors.sum()


def estimate_priors(probabilities: Floats, weights: Floats) -> Floats:
    """Fit class priors to rows' probabilities under even priors, by EM (Saerens et al. 2002)."""
    priors = np.full(probabilities.shape[1], 1 / probabilities.shape[1])
    for _ in range(_EM_ROUNDS):
        priors = priors * (weights / (probabilities @ priors) @ probabilities) + 1e-9
        priors /= priors.sum()
    return priors


def predicted_priors(scores: Floats) -> Floats:
    """Return the part of the rows that each class wins."""
    return np.bincount(scores.argmax(axis=1), minlength=scores.shape[1]) / len(scores)


def unevenness(priors: Floats) -> float:
    """Return the squared coefficient of variation: 0 if even, k − 1 if one class in k is there."""
    return float(priors.var() / priors.mean() ** 2)


def shrinkage(priors: Floats, n_items: float, noise: float = PRIOR_NOISE) -> float:
    """Return how far estimated `priors` should be drawn towards even ones, from 0 to 1.

    It is 1 unless they are more uneven than the model's errors (`noise`) and a sample of this size
    would make an even batch look.
    """
    expected = noise + 2 * len(priors) / max(n_items, 1e-9)
    return (expected / max(unevenness(priors), expected)) ** 2


def learnt_prior(probabilities: Floats, evenness: float) -> Floats:
    """Return the likeliest priors, drawn towards even ones by `evenness`."""
    priors = estimate_priors(probabilities, np.ones(len(probabilities)))
    return evenness / len(priors) + (1 - evenness) * priors


def with_prior(posteriors: Floats, prior: Floats) -> Floats:
    """Apply Bayes' rule to posteriors that assumed an even prior."""
    joint = (posteriors + 1e-12) * prior
    return joint / joint.sum(axis=1, keepdims=True)


def sinkhorn_scaling(probabilities: Floats, priors: Floats, strength: float = 1.0) -> Floats:
    """Return the class weights under which the rows' posteriors average `priors`.

    With a `strength` below 1 they only come nearer, as in unbalanced transport.
    """
    odds, weights = probabilities + 1e-12, priors + 1e-30
    for _ in range(_EM_ROUNDS):
        weights = ((priors + 1e-30) / (1 / (odds @ weights) @ odds)) ** strength
        weights /= weights.sum()
    return weights
