"""Moving prototypes that attributes placed towards a batch, by EM under its shares."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from nearclass._checks import Floats, Ints
from nearclass.core.statistics import one_hot
from nearclass.engine.priors import matching_prior
from nearclass.prototypes.points import SOURCE_ROW_WEIGHT, Prototypes
from nearclass.zeroshot.unseen_shares import Shares

_ROUNDS = 10
_SHARPNESS = 2.0  # calibrated probabilities blur neighbouring classes into each other
_MOST_ODDS = 3000.0  # an estimated share cannot overrule a clear assignment


def learn_from_labels(start: Prototypes, rows: Floats, codes: Ints) -> Prototypes:
    """Move each prototype towards the rows labelled with its class, and make it steadier."""
    memberships = one_hot(codes, len(start.points))
    weights = SOURCE_ROW_WEIGHT * memberships.sum(axis=0)
    inertia = start.inertia + weights
    return replace(start.towards_rows(rows, memberships, weights / inertia), inertia=inertia)


def move_prototypes(
    start: Prototypes, rows: Floats, shares: Shares, temperature: float, step: float
) -> Prototypes:
    """Alternate between assigning unlabelled rows to classes and moving each class to its rows.

    A class with n rows goes `step` × n / (n + inertia) of the way from its start to their mean, so
    one that is absent stays put. The shares are fixed beforehand: were they re-estimated, an absent
    class could slide onto a neighbour's rows and then look present.
    """
    moved = start
    prior = np.maximum(shares.of_class, 1e-30)
    group_means = np.bincount(shares.groups, prior) / np.bincount(shares.groups)
    log_prior = np.log(prior / group_means[shares.groups])
    for _ in range(_ROUNDS if step and len(rows) else 0):
        logits = _SHARPNESS * (moved.scores(rows) / temperature + log_prior)
        assignments = _assign(logits, shares)
        counts = assignments.sum(axis=0)
        moved = start.towards_rows(rows, assignments, step * counts / (counts + start.inertia))
    return replace(moved, offsets=moved.offsets + temperature * np.log(shares.presence))


def _assign(logits: Floats, shares: Shares) -> Floats:
    """Return soft assignments whose group totals approach the shares', by Sinkhorn scaling."""
    odds = softmax(logits, axis=1) + 1e-150
    groups = one_hot(shares.groups, shares.groups.max() + 1)
    prior = matching_prior(odds @ groups, shares.of_class @ groups)
    odds *= (prior if shares.known else prior.clip(prior.max() / _MOST_ODDS))[shares.groups]
    odds /= odds.sum(axis=1, keepdims=True)
    odds[odds < 1e-12] = 0  # subnormal numbers would slow the next product many times over
    return odds
