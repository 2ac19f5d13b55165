"""Step 3: handicap the seen classes, which otherwise win most images of the unseen."""

from dataclasses import dataclass

import numpy as np

from nearclass._checks import Floats, Ints, Mask, check_choice
from nearclass.core.statistics import class_weights

NEUTRAL_GAMMA = {"scaled": 1.0, "shifted": 0.0}


def calibrate(distances: Floats, seen: Mask, gamma: float, *, kind: str = "scaled") -> Floats:
    """Return (items, classes) `distances` with those to the `seen` classes handicapped.

    "scaled" multiplies them by `gamma` (Das and Lee, equation 8); "shifted" adds `gamma` (Chao et
    al. 2016).
    """
    check_choice(kind, "kind", NEUTRAL_GAMMA)
    distances = np.asarray(distances)
    return np.where(seen, distances * gamma if kind == "scaled" else distances + gamma, distances)


def choose_gamma(distances: Floats, codes: Ints, seen: Mask, *, kind: str = "scaled") -> float:
    """Return the `gamma` for `calibrate` with the best harmonic mean (equation 10).

    `distances` are those of held-out items, of `seen` classes and of others, and `codes` holds
    each item's true column. Without items of both kinds the answer is "no handicap".
    """
    check_choice(kind, "kind", NEUTRAL_GAMMA)
    distances, codes, seen = np.asarray(distances), np.asarray(codes), np.asarray(seen, dtype=bool)
    if seen[codes].all() or not seen[codes].any():
        return NEUTRAL_GAMMA[kind]
    if kind == "shifted":
        return Tradeoff.of(distances, codes, seen).best_shift()
    logarithms = np.log(np.maximum(distances, 1e-9 * distances.max() or 1.0))
    return float(np.exp(Tradeoff.of(logarithms, codes, seen).best_shift()))


def harmonic_mean(seen: Floats | float, unseen: Floats | float) -> Floats:
    """Return H of equation 10, which is 0 where both accuracies are."""
    return 2 * np.multiply(seen, unseen) / np.maximum(np.add(seen, unseen), 1e-300)


@dataclass(frozen=True)
class Tradeoff:
    """Per-class accuracies under every shift that changes a prediction.

    Attributes:
        shifts: Ascending; at each, some items pass from a seen class to an unseen one.
        seen, unseen: The accuracies below the first shift, and then above each.
    """

    shifts: Floats
    seen: Floats
    unseen: Floats

    @classmethod
    def of(cls, distances: Floats, codes: Ints, seen: Mask) -> "Tradeoff":
        items = np.arange(len(codes))
        best_seen = np.where(seen, distances, np.inf).argmin(axis=1)
        best_unseen = np.where(seen, np.inf, distances).argmin(axis=1)
        shifts, step = np.unique(
            distances[items, best_unseen] - distances[items, best_seen], return_inverse=True
        )
        weights = np.empty(len(codes))
        for group in (seen[codes], ~seen[codes]):
            weights[group] = class_weights(codes[group])
        lost = np.bincount(step, weights * (best_seen == codes))
        won = np.bincount(step, weights * (best_unseen == codes))
        return cls(shifts, np.append(lost[::-1].cumsum()[::-1], 0), np.append(0, won.cumsum()))

    def area(self) -> float:
        """Return the area under the seen–unseen curve (Chao et al. 2016)."""
        return float(np.diff(self.unseen) @ (self.seen[1:] + self.seen[:-1]) / 2)

    def best_shift(self) -> float:
        """Return the middle of the shifts within 1% of the best H: the peak itself is noise."""
        harmonic = harmonic_mean(self.seen, self.unseen)[1:-1]
        if harmonic.max(initial=0) == 0:
            return 0.0
        good = np.flatnonzero(harmonic >= 0.99 * harmonic.max())
        return float(self.shifts[good[0]] + self.shifts[good[-1] + 1]) / 2
