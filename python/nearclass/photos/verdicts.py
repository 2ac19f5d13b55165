"""What a model says of each item in a batch."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from nearclass._checks import check_number
from nearclass.core.estimator import Can, kind_of
from nearclass.features import Extraction, Extractor
from nearclass.io.item_names import Data
from nearclass.photos.pieces import map_pieces
from nearclass.trust import is_unknown, top_k


@dataclass(frozen=True)
class Verdict:
    """An item's likeliest classes (an unusable image has none), and any `doubt` about it."""

    labels: list[Any]
    confidences: list[float]
    doubt: str | None
    is_unknown: bool

    def overruled(self, label: Any) -> "Verdict":
        if label is None:
            return replace(self, is_unknown=True)
        labels = [label, *(other for other in self.labels if other != label)][: len(self.labels)]
        return Verdict(labels, [1.0] + [0.0] * (len(labels) - 1), None, False)


@dataclass(frozen=True)
class Judge:
    """What is asked of a classifier. `options` go to its `predict_proba`."""

    classifier: Any
    top: int = 1
    flag_unknown: bool = False
    unknown_below: float = 0.0
    options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_number(self.unknown_below, "unknown_below", high=1.0)

    def verdicts(
        self,
        data: Data,
        extractor: Extractor | None,
        progress: bool,
        settled: Mapping[int, Any] | None = None,
    ) -> Iterator[Verdict]:
        """Yield a verdict for every item, usable or not. A `settled` class overrules it."""
        pieces = map_pieces(Judge.verdicts_of, self, data, self.classifier, extractor, progress)
        for position, verdict in enumerate(chain.from_iterable(pieces)):
            if settled and position in settled and verdict.labels:
                verdict = verdict.overruled(settled[position])
            yield verdict

    def verdicts_of(self, batch: Extraction) -> list[Verdict]:
        found = {position: Verdict([], [], why, False) for position, why in batch.problems.items()}
        if len(batch.usable):
            labels, confidences = top_k(self.classifier, batch.features, self.top, **self.options)
            doubts = _doubts(self.classifier, batch.features, self.flag_unknown)
            for row, position in enumerate(batch.usable.tolist()):
                is_unsure = bool(confidences[row, 0] < self.unknown_below)
                found[position] = Verdict(
                    labels[row].tolist(),
                    confidences[row].tolist(),
                    doubts.get(row),
                    is_unsure or (self.flag_unknown and row in doubts),
                )
        return [found[position] for position in sorted(found)]


def _doubts(classifier: Any, features: Any, find_strangers: bool) -> dict[int, str]:
    """Say what is odd about each stray row and, if asked, each stranger."""
    strangers = np.flatnonzero(is_unknown(classifier, features)).tolist() if find_strangers else []
    doubts = dict.fromkeys(strangers, "unlike the known classes")
    if Can.FLAG_UNKNOWN in kind_of(classifier).can:
        strays = np.flatnonzero(classifier._strays(np.asarray(features))).tolist()
        doubts |= dict.fromkeys(strays, "constant or far out of scale")
    return doubts
