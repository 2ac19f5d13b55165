"""What a model says of each item in a batch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearclass._checks import check_number
from nearclass.core.estimator import Can, kind_of
from nearclass.features import Extraction
from nearclass.trust import is_unknown
from nearclass.trust.predictions import rank_classes


@dataclass(frozen=True)
class Verdict:
    """An item's likeliest classes (an unusable image has none), and any `doubt` about it."""

    labels: list[Any]
    confidences: list[float]
    doubt: str | None
    is_unknown: bool


def verdicts_of(
    classifier: Any,
    batch: Extraction,
    *,
    top: int = 1,
    flag_unknown: bool = False,
    unknown_below: float = 0.0,
    **options: Any,
) -> list[Verdict]:
    """Return a verdict for every item, usable or not. `options` go to `predict_proba`."""
    unknown_below = check_number(unknown_below, "unknown_below", high=1.0)
    found = {position: Verdict([], [], why, False) for position, why in batch.problems.items()}
    if len(batch.usable):
        probabilities = classifier.predict_proba(batch.features, **options)
        labels, confidences = rank_classes(probabilities, classifier.classes_, top)
        doubts = _doubts(classifier, batch.features, flag_unknown)
        for row, position in enumerate(batch.usable.tolist()):
            unknown = bool(confidences[row, 0] < unknown_below) or (flag_unknown and row in doubts)
            found[position] = Verdict(
                labels[row].tolist(), confidences[row].tolist(), doubts.get(row), unknown
            )
    return [found[position] for position in range(len(found))]


def _doubts(classifier: Any, features: Any, find_strangers: bool) -> dict[int, str]:
    """Say what is odd about each stray row and, if asked, each stranger."""
    strangers = np.flatnonzero(is_unknown(classifier, features)).tolist() if find_strangers else []
    doubts = dict.fromkeys(strangers, "unlike the known classes")
    if Can.FLAG_UNKNOWN in kind_of(classifier).can:
        strays = np.flatnonzero(classifier._strays(np.asarray(features))).tolist()
        doubts |= dict.fromkeys(strays, "constant or far out of scale")
    return doubts
