"""Telling items of no known class from the others."""

from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, Mask
from nearclass.core.classifier import Classifier
from nearclass.core.estimator import Can, kind_of
from nearclass.search import knn

# A stranger has less than this part of the margin that is typical of its nearest class. On the
# development sets it flags about one known item in ten.
LEAST_FAMILIARITY = 0.4
# Within one domain margins are wider, but known items from another have about this much.
CLEAR_MARGIN = 0.2

RIVALS = 3  # the classes that the nearest is compared with

_ROWS_PER_CLASS = 3
_TYPICAL = 0.75  # a quantile that stays among the known items even if most are strangers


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


def margins(
    queries: Floats, rows: Floats, codes: Ints, *, leave_out: bool = False
) -> tuple[Floats, Ints]:
    """Return how clearly each query lies nearest to one class of `rows`, and to which.

    With `leave_out` the queries are the rows, and none is its own neighbour.
    """
    itself = np.arange(len(rows))
    distances = np.empty((len(queries), codes.max() + 1))
    for code in range(distances.shape[1]):
        members = itself[codes == code]
        apart = {"groups": members, "exclude": itself} if leave_out else {}
        k = max(min(_ROWS_PER_CLASS, len(members) - leave_out), 1)
        distances[:, code] = np.sqrt(knn(queries, rows[members], k, **apart)[0]).mean(axis=1)
    return margins_of(distances), distances.argmin(axis=1)


def margins_of(distances: Floats) -> Floats:
    """Return 1 less the distance to the nearest class over that to the next few.

    This is the ratio test of Lowe (2004), as Mendes Júnior et al. (2017) use it on open sets: a
    stranger lies about as far from several classes. Without a rival class, the margin is 1.
    """
    ranked = np.sort(distances, axis=1)[:, : 1 + RIVALS]
    rivals = ranked[:, 1:].mean(axis=1) if ranked.shape[1] > 1 else np.inf
    nearest = np.nan_to_num(ranked[:, 0])
    return 1 - nearest / np.maximum(rivals, 1e-30)


def typical_margins(margins: Floats, nearest: Ints, n_classes: int) -> Floats:
    """Return each class's usual margin, drawn half way to that of all classes."""
    typical = np.full(n_classes, overall := np.quantile(margins, _TYPICAL))
    for code in np.unique(nearest):
        typical[code] = np.quantile(margins[nearest == code], _TYPICAL)
    return np.maximum(np.sqrt(typical * overall), 1e-6)
