"""What a model says of each item: its label, confidence and note."""

import math
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from nearclass._checks import check_integer, check_number
from nearclass.core.estimator import Can, kind_of
from nearclass.features import Extraction, Extractor
from nearclass.io.data import Data
from nearclass.photos.data import default_workers, map_pieces
from nearclass.photos.inputs import Input, Model, options_of, say
from nearclass.trust import is_unknown, top_k


def predict(
    model: Any,
    images: Any,
    *,
    top: int = 1,
    flag_unknown: bool = False,
    unknown_below: float = 0.0,
    among: str = "all",
    progress: bool = False,
    **reading: Any,
) -> dict[str, list[Any]]:
    """Return the columns that `nearclass predict` writes, as `pandas.DataFrame` takes them.

    An unusable image has the label None, the confidence NaN, and the reason as its note.

    Args:
        top: Add `label_2`, `confidence_2` and so on, up to this rank.
        flag_unknown: Answer "unknown" for items that seem to be of none of the classes.
        unknown_below: The same for those whose confidence is below this.
        among: "seen" or "unseen" limits a zero-shot model to those classes.
    """
    asked = top, flag_unknown, unknown_below, among
    header, *body = rows(model, images, *asked, progress, **reading)
    return {name: [row[n] for row in body] for n, name in enumerate(header)}


def rows(
    model: Any,
    images: Any,
    top: int,
    flag_unknown: bool,
    unknown_below: float,
    among: str,
    progress: bool,
    **reading: Any,
) -> Generator[list[Any], None, None]:
    """Yield the header, and then each item's cells as soon as its piece of the data is done."""
    model, top = Model.of(model), check_integer(top, "top")
    judge = Judge(model.classifier, top, flag_unknown, unknown_below, model.options(among))
    data = Input.open(images, model, None, progress, options_of(reading)).content
    ranks, n_unusable = range(2, min(top, len(model.classes)) + 1), 0
    more = [f"{column}_{rank}" for rank in ranks for column in ("label", "confidence")]
    yield ["item", "label", "confidence", "note", *more]
    with default_workers(data, model.extractor):
        settled = model.unlearnt(data, model.keys_of(data))
        verdicts = judge.verdicts(data, model.extractor, progress, settled)
        for item, verdict in zip(data.items, verdicts, strict=True):
            if not verdict.labels:
                n_unusable += 1
                yield [item, None, math.nan, verdict.note, *[None, math.nan] * len(ranks)]
                continue
            pairs = zip(verdict.labels, verdict.confidences, strict=True)
            label, confidence, *others = chain.from_iterable(pairs)
            notes = [f"best guess: {label}" if verdict.is_unknown else None, verdict.note]
            note = "; ".join(filter(None, notes))
            yield [item, "unknown" if verdict.is_unknown else label, confidence, note, *others]
    if n_unusable:
        say(f"{n_unusable} of {len(data.items)} images are unusable: see their notes")


@dataclass(frozen=True)
class ItemVerdict:
    """An item's likeliest classes (an unusable image has none), and what is odd about it."""

    labels: list[Any]
    confidences: list[float]
    note: str | None = None
    is_unknown: bool = False

    def overruled(self, label: Any) -> "ItemVerdict":
        if label is None:
            return replace(self, is_unknown=True)
        labels = [label, *(other for other in self.labels if other != label)][: len(self.labels)]
        return ItemVerdict(labels, [1.0] + [0.0] * (len(labels) - 1))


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
        if self.flag_unknown:
            Model(self.classifier, None).require(Can.FLAG_UNKNOWN, "--flag-unknown")

    def verdicts(
        self,
        data: Data,
        extractor: Extractor | None,
        progress: bool,
        settled: Mapping[int, Any] | None = None,
    ) -> Iterator[ItemVerdict]:
        """Yield a verdict for every item, usable or not. A `settled` class overrules it."""
        pieces = map_pieces(Judge._of_piece, self, data, self.classifier, extractor, progress)
        for position, verdict in enumerate(chain.from_iterable(pieces)):
            if settled and position in settled and verdict.labels:
                verdict = verdict.overruled(settled[position])
            yield verdict

    def _of_piece(self, piece: Extraction) -> list[ItemVerdict]:
        found = {position: ItemVerdict([], [], why) for position, why in piece.problems.items()}
        if len(piece.usable):
            labels, confidences = top_k(self.classifier, piece.features, self.top, **self.options)
            notes = self._notes(piece.features)
            for row, position in enumerate(piece.usable.tolist()):
                is_unsure = bool(confidences[row, 0] < self.unknown_below)
                is_flagged = is_unsure or (self.flag_unknown and row in notes)
                ranked = labels[row].tolist(), confidences[row].tolist()
                found[position] = ItemVerdict(*ranked, notes.get(row), is_flagged)
        return [found[position] for position in sorted(found)]

    def _notes(self, X: Any) -> dict[int, str]:
        """Point out each stray row and, if asked, each item of an unknown class."""
        unknown = np.flatnonzero(is_unknown(self.classifier, X) if self.flag_unknown else [])
        notes = dict.fromkeys(unknown.tolist(), "unlike the known classes")
        if Can.FLAG_UNKNOWN in kind_of(self.classifier).can:
            strays = np.flatnonzero(self.classifier._strays(np.asarray(X)))
            notes |= dict.fromkeys(strays.tolist(), "constant or far out of scale")
        return notes
