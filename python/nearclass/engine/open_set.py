"""How like some known class an item is, from its distances to the classes."""

from dataclasses import dataclass

import numpy as np

from nearclass._checks import Floats
from nearclass.engine.batch import Link
from nearclass.engine.graph import SMOOTHING, Graph

_RIVALS = 3  # the classes that the nearest is compared with
_TYPICAL = 0.75  # a quantile that stays among the known items even if most are of unknown classes


def margins(distances: Floats) -> Floats:
    """Return 1 less the distance to the nearest class over that to the next few.

    This is the ratio test of Lowe (2004), as Mendes Júnior et al. (2017) use it on open sets: an
    item of an unknown class lies about as far from several. Without a rival, the margin is 1.
    """
    ranked = np.sort(distances, axis=1)[:, : 1 + _RIVALS]
    rivals = ranked[:, 1:].mean(axis=1) if ranked.shape[1] > 1 else np.inf
    return 1 - np.nan_to_num(ranked[:, 0]) / np.maximum(rivals, 1e-30)


def typical_margins(distances: Floats) -> Floats:
    """Return each class's usual margin, drawn half way to that of all classes."""
    found, nearest = margins(distances), distances.argmin(axis=1)
    typical = np.full(distances.shape[1], overall := np.quantile(found, _TYPICAL))
    for code in np.unique(nearest):
        typical[code] = np.quantile(found[nearest == code], _TYPICAL)
    return np.sqrt(typical * overall)


def open_set_scores(distances: Floats, typical: Floats) -> Floats:
    """Return each margin as a part of the `typical` one of the nearest class."""
    return margins(distances) / np.maximum(typical, 1e-6)[distances.argmin(axis=1)]


@dataclass(frozen=True, eq=False)
class OpenSet:
    """A batch's own `typical` margins, and its items' `scores`, smoothed over its graph."""

    typical: Floats
    scores: Floats

    @classmethod
    def of(cls, distances: Floats, graph: Graph) -> "OpenSet":
        typical = typical_margins(distances)
        return cls(typical, graph.propagate(open_set_scores(distances, typical)[:, None])[:, 0])

    def extend(self, link: Link, distances: Floats) -> Floats:
        """Score any rows, given the `distances` of the new ones."""
        own = open_set_scores(distances, self.typical)[:, None]
        return link.extend(self.scores[:, None], own, SMOOTHING)[:, 0]
