"""How much of a mixed batch is of unseen classes, and of which."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit, logsumexp, softmax

from nearclass._checks import Floats, Ints
from nearclass.core.statistics import class_weights
from nearclass.engine.priors import likeliest_shares, shrinkage, unevenness

_LEAST_SHARE = 0.001
_LEAST_CONTRAST = 0.02
_NOISE_MARGIN = 1.5


@dataclass(frozen=True)
class Shares:
    """What a batch is believed to hold.

    Attributes:
        of_class: Each class's share, summing to 1.
        groups: Each class's group. Assignments are steered to give each group its total share;
            within a group the shares are only a prior.
        presence: From 0 to 1: the factor on each class's odds in later predictions.
        known: Whether the user gave the shares.
    """

    of_class: Floats
    groups: Ints
    presence: Floats
    known: bool = False

    @classmethod
    def given(cls, shares: Floats) -> "Shares":
        return cls(shares, np.arange(len(shares)), presence(shares, floor=1e-6), known=True)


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
    def measure(cls, logits: Floats, codes: Ints, seen: NDArray[np.bool_]) -> "Confusion":
        chances, novel = novelty(logits, seen), ~seen[codes]
        shares = likeliest_shares(
            softmax(logits[novel][:, ~seen], axis=1), class_weights(codes[novel])
        )
        on_seen = 0.0 if novel.all() else float(chances[~novel].mean())
        return cls(on_seen, float(chances[novel].mean()), unevenness(shares))

    def estimate_shares(self, logits: Floats, seen: NDArray[np.bool_]) -> Shares:
        """Estimate a batch's class shares, correcting for this confusion.

        Seen classes are taken to be even among themselves: their prototypes hardly move.
        """
        shares, discounts = np.full(len(seen), 1 / len(seen)), np.ones(len(seen))
        if not seen.all():
            log_odds = _unseen_log_odds(logits, seen)
            total = float(expit(log_odds).mean())
            if (contrast := self.on_unseen - self.on_seen) > _LEAST_CONTRAST:
                total = (total - self.on_seen) / contrast
            total = float(np.clip(total, _LEAST_SHARE, 1 - _LEAST_SHARE))
            among_unseen = softmax(logits[:, ~seen], axis=1)
            weights = _with_mean(log_odds, total)
            shares[~seen] = total * cautious_shares(among_unseen, weights, self.noise)
            shares[seen] = (1 - total) / seen.sum()
            discounts[~seen] = presence(shares)[~seen]
        return Shares(shares, (~seen).astype(np.int64), discounts)


def cautious_shares(probabilities: Floats, weights: Floats, noise: float) -> Floats:
    """Estimate class shares, believing in unevenness only as far as it exceeds what errors cause.

    Misplaced prototypes make an even batch look uneven, by `noise`, and so does a small sample.
    Acting on that would hand a weak class's rows to its strong neighbour.
    """
    shares = likeliest_shares(probabilities, weights)
    # Uncertain rows carry about half the evidence that counting them would suggest.
    evenness = shrinkage(shares, float(weights.sum()) / 2, _NOISE_MARGIN * noise)
    return (1 - evenness) * shares + evenness / len(shares)


def presence(shares: Floats, floor: float = 0.3) -> Floats:
    """Discount classes far below an even share. The floor keeps them usable on later batches."""
    return np.minimum(1.0, floor + 2 * shares * len(shares))


def novelty(logits: Floats, seen: NDArray[np.bool_]) -> Floats:
    """Return each row's probability of being of some unseen class."""
    return expit(_unseen_log_odds(logits, seen))


def _unseen_log_odds(logits: Floats, seen: NDArray[np.bool_]) -> Floats:
    return np.clip(
        logsumexp(logits[:, ~seen], axis=1) - logsumexp(logits[:, seen], axis=1), -20, 20
    )


def _with_mean(log_odds: Floats, mean: float) -> Floats:
    """Return probabilities from `log_odds`, all shifted alike until they average about `mean`."""
    for _ in range(20):
        log_odds = log_odds + logit(mean) - logit(np.clip(expit(log_odds).mean(), 1e-9, 1 - 1e-9))
    return expit(log_odds)
