"""Whether a batch leans towards some names because of its look, or because of its classes.

Photographs from the air or through a microscope all resemble some names more than others.
Taking the batch's mean off each class's logit undoes that, but ruins a batch that really holds few
classes. The right choice is the one under which neighbouring images get the same label more often.
"""

import numpy as np
from scipy.special import softmax

from nearclass._checks import Floats, Ints
from nearclass.prototypes.constants import TOO_FEW_ROWS
from nearclass.zeroshot.names import constants


def centring(logits: Floats, neighbours: Ints) -> float:
    """Return the part of the batch's mean logits to take off: a half in case of a tie."""
    # One label for all is no evidence either way, so then the names' own certainty decides.
    certainty = constants.TRUST * (softmax(logits, axis=1) ** 2).sum(axis=1).mean()
    as_given, centred = (
        agreement(scores, neighbours, certainty)
        for scores in (logits, logits - logits.mean(axis=0))
    )
    return float(np.clip(0.5 + (centred - as_given) / (2 * constants.KAPPA_TOLERANCE), 0, 1))


def reason_to_stay_put(logits: Floats, neighbours: Ints) -> str | None:
    if len(logits) <= TOO_FEW_ROWS:
        return "the batch is too small to show clusters"
    labellings = logits, logits - logits.mean(axis=0)
    if (
        min(agreement(one, neighbours, assumed=0.0) for one in labellings)
        < constants.ENOUGH_CLUSTERING
    ):
        return "the batch holds one class, or no clusters that the names tell apart"
    return None


def agreement(logits: Floats, neighbours: Ints, assumed: float) -> float:
    """Return Cohen's kappa between neighbours' labels, drawn to `assumed` where most are one label.

    A row looks at no more neighbours than it has classmates.
    """
    labels = logits.argmax(axis=1)
    sizes = np.bincount(labels)
    counted = np.arange(neighbours.shape[1]) < sizes[labels, None] - 1
    hits = (labels[neighbours] == labels[:, None])[counted].sum() / max(counted.sum(), 1)
    chance, prior = (sizes**2).sum() / len(labels) ** 2, constants.KAPPA_PRIOR
    return float((hits - chance + prior * assumed) / (1 - chance + prior))
