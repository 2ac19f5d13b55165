"""Estimating a mixed batch's class priors, and moving the prototypes towards it under those."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit, logsumexp, softmax

from nearclass._checks import Floats, Ints, Mask
from nearclass.core.statistics import class_weights, one_hot
from nearclass.engine.priors import estimate_priors, shrinkage, sinkhorn_scaling, unevenness
from nearclass.prototypes.points import SOURCE_ROW_WEIGHT, Prototypes

_LEAST_PRIOR = 0.001
_LEAST_CONTRAST = 0.02
_NOISE_MARGIN = 1.5

_ROUNDS = 10
_SHARPNESS = 2.0  # calibrated probabilities blur neighbouring classes into each other
_MOST_ODDS = 3000.0  # an estimated share cannot overrule a clear assignment


@dataclass(frozen=True)
class ClassPriors:
    """What a batch is believed to hold.

    Attributes:
        of_class: Each class's share, summing to 1.
        groups: Each class's group. Sinkhorn scaling gives each group its total share of the rows;
            within a group, the priors only weigh the odds.
        presence: From 0 to 1: the factor on each class's odds in later predictions.
        known: Whether the user gave the priors.
    """

    of_class: Floats
    groups: Ints
    presence: Floats
    known: bool = False

    @classmethod
    def given(cls, priors: Floats) -> "ClassPriors":
        return cls(priors, np.arange(len(priors)), presence(priors, floor=1e-6), known=True)


@dataclass(frozen=True)
class Confusion:
    """How the model misreads batches whose contents are known.

    Attributes:
        on_seen, on_unseen: The mean probability of "some unseen class" on rows of each kind.
        noise: How uneven an even batch of unseen classes looks.
    """

    on_seen: float = 0.0
    on_unseen: float = 1.0
    noise: float = 0.5

    @classmethod
    def measure(cls, logits: Floats, codes: Ints, seen: Mask) -> "Confusion":
        chances, novel = novelty(logits, seen), ~seen[codes]
        among_unseen = softmax(logits[novel][:, ~seen], axis=1)
        priors = estimate_priors(among_unseen, class_weights(codes[novel]))
        on_seen = 0.0 if novel.all() else float(chances[~novel].mean())
        return cls(on_seen, float(chances[novel].mean()), unevenness(priors))

    def class_priors(self, logits: Floats, seen: Mask) -> ClassPriors:
        """Estimate a batch's class priors, correcting for this confusion.

        Seen classes are taken to be even among themselves: their prototypes hardly move.
        """
        priors, discounts = np.full(len(seen), 1 / len(seen)), np.ones(len(seen))
        if not seen.all():
            log_odds = _unseen_log_odds(logits, seen)
            total = float(expit(log_odds).mean())
            if (contrast := self.on_unseen - self.on_seen) > _LEAST_CONTRAST:
                total = (total - self.on_seen) / contrast
            total = float(np.clip(total, _LEAST_PRIOR, 1 - _LEAST_PRIOR))
            among_unseen = softmax(logits[:, ~seen], axis=1)
            weights = _with_mean(log_odds, total)
            priors[~seen] = total * shrunk_priors(among_unseen, weights, self.noise)
            priors[seen] = (1 - total) / seen.sum()
            discounts[~seen] = presence(priors)[~seen]
        return ClassPriors(priors, (~seen).astype(np.int64), discounts)


def shrunk_priors(probabilities: Floats, weights: Floats, noise: float) -> Floats:
    """Estimate class priors, believing in unevenness only as far as it exceeds what errors cause.

    Misplaced prototypes make an even batch look uneven, by `noise`, and so does a small sample.
    Acting on that would hand a weak class's rows to its strong neighbour.
    """
    priors = estimate_priors(probabilities, weights)
    # Uncertain rows carry about half the evidence that counting them would suggest.
    evenness = shrinkage(priors, float(weights.sum()) / 2, _NOISE_MARGIN * noise)
    return (1 - evenness) * priors + evenness / len(priors)


def presence(priors: Floats, floor: float = 0.3) -> Floats:
    """Discount classes far below an even share. The floor keeps them usable on later batches."""
    return np.minimum(1.0, floor + 2 * priors * len(priors))


def novelty(logits: Floats, seen: Mask) -> Floats:
    """Return each row's probability of being of some unseen class."""
    return expit(_unseen_log_odds(logits, seen))


def _unseen_log_odds(logits: Floats, seen: Mask) -> Floats:
    log_odds = logsumexp(logits[:, ~seen], axis=1) - logsumexp(logits[:, seen], axis=1)
    return log_odds.clip(-20, 20)


def _with_mean(log_odds: Floats, mean: float) -> Floats:
    """Return probabilities from `log_odds`, all shifted alike until they average about `mean`."""
    for _ in range(20):
        log_odds = log_odds + logit(mean) - logit(np.clip(expit(log_odds).mean(), 1e-9, 1 - 1e-9))
    return expit(log_odds)


def learn_from_labels(start: Prototypes, rows: Floats, codes: Ints) -> Prototypes:
    """Move each prototype towards the rows labelled with its class, and make it steadier."""
    memberships = one_hot(codes, len(start.points))
    weights = SOURCE_ROW_WEIGHT * memberships.sum(axis=0)
    total = start.pseudo_counts + weights
    return replace(start.towards_rows(rows, memberships, weights / total), pseudo_counts=total)


def move_prototypes(
    start: Prototypes, rows: Floats, priors: ClassPriors, temperature: float, step: float
) -> Prototypes:
    """Alternate between assigning unlabelled rows to classes and moving each class to its rows.

    A class with n rows goes `step` × n / (n + its pseudo-count) of the way to their mean, so one
    that is absent stays put. The priors are fixed beforehand: were they re-estimated, an absent
    class could slide onto a neighbour's rows and then look present.
    """
    moved = start
    prior = np.maximum(priors.of_class, 1e-30)
    group_means = np.bincount(priors.groups, prior) / np.bincount(priors.groups)
    log_prior = np.log(prior / group_means[priors.groups])
    for _ in range(_ROUNDS if step and len(rows) else 0):
        logits = _SHARPNESS * (moved.scores(rows) / temperature + log_prior)
        assignments = _assign(logits, priors)
        counts = assignments.sum(axis=0)
        parts = step * counts / (counts + start.pseudo_counts)
        moved = start.towards_rows(rows, assignments, parts)
    return replace(moved, offsets=moved.offsets + temperature * np.log(priors.presence))


def _assign(logits: Floats, priors: ClassPriors) -> Floats:
    """Return soft assignments whose group totals approach the priors', by Sinkhorn scaling."""
    odds = softmax(logits, axis=1) + 1e-150
    groups = one_hot(priors.groups, priors.groups.max() + 1)
    weights = sinkhorn_scaling(odds @ groups, priors.of_class @ groups)
    odds *= (weights if priors.known else weights.clip(weights.max() / _MOST_ODDS))[priors.groups]
    odds /= odds.sum(axis=1, keepdims=True)
    odds[odds < 1e-12] = 0  # subnormal numbers would slow the next product many times over
    return odds
