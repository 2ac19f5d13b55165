"""Telling items of no known class from the others."""

from typing import Any

from nearclass._checks import Mask
from nearclass.core.classifier import Classifier
from nearclass.core.estimator import Can, kind_of

# A stranger has less than this part of the margin that is typical of its nearest class. On the
# development sets it flags about one known item in ten.
LEAST_FAMILIARITY = 0.4


def is_unknown(model: Any, X: Any) -> Mask:
    """Mark the items that seem to be of none of the model's classes, and the stray rows.

    In a new domain, adapt first: the model then knows how familiar that domain's items look.
    """
    if isinstance(model, Classifier) and Can.FLAG_UNKNOWN not in kind_of(model).can:
        raise TypeError(
            "this model cannot tell unknown classes: use PrototypeClassifier, "
            "ZeroShotClassifier or NameClassifier"
        )
    return model.score_samples(X) < LEAST_FAMILIARITY
