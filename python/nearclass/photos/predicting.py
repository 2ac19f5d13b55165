"""What a model says of each item, and which items a person should label."""

import math
from collections.abc import Generator, Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from nearclass._checks import Mask, check_integer, check_number
from nearclass.core.estimator import Can, kind_of
from nearclass.io.data import Data
from nearclass.photos.answers import Arrivals
from nearclass.photos.data import Input, options_of, say
from nearclass.photos.model import Model
from nearclass.photos.replacing import locked
from nearclass.trust import is_unknown, top_k, worth_labelling
from nearclass.trust.predictions import taught_positions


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
    asked = {"flag_unknown": flag_unknown, "unknown_below": unknown_below, "among": among}
    header, *body = rows(model, images, progress, top=top, **asked, **reading)
    return {name: [row[n] for row in body] for n, name in enumerate(header)}


def rows(model: Any, images: Any, progress: bool, **options: Any) -> Generator[Any, None, None]:
    """Yield the header of `predict`'s table, and then each row as soon as its piece is done."""
    model = Model.of(model)
    judge = Judge(model, *map(options.pop, ("flag_unknown", "unknown_below", "top", "among")))
    source = Input(images, model.classifier, None, progress, options_of(options))
    ranks, n_unusable = range(2, min(judge.top, len(model.classes)) + 1), 0
    more = [f"{column}_{rank}" for rank in ranks for column in ("label", "confidence")]
    yield ["item", "label", "confidence", "note", *more]
    found = verdicts(model, judge, source.data, progress, model.unlearnt(source))
    for item, (labels, confidences, note, is_flagged) in zip(source.items, found, strict=True):
        if not labels:
            n_unusable += 1
            yield [item, None, math.nan, note, *[None, math.nan] * len(ranks)]
            continue
        label, confidence, *others = chain.from_iterable(zip(labels, confidences, strict=True))
        if is_flagged:
            label, note = "unknown", "; ".join(filter(None, [f"best guess: {label}", note]))
        yield [item, label, confidence, note, *others]
    if n_unusable:
        say(f"{n_unusable} of {len(source.items)} images are unusable: see their notes")


def suggest(
    model: Any,
    images: Any,
    n: int = 10,
    *,
    random: bool = False,
    seed: int = 0,
    progress: bool = False,
    **reading: Any,
) -> dict[str, list[Any]]:
    """Return the `n` items most worth labelling: `item`, a blank `label`, and two guesses.

    Args:
        random: Draw a sample for `evaluate`, `count` or `sort` instead, as `seed` decides. It has
            no guesses, which would sway the person who labels.
    """
    model, n = Model.of(model), check_integer(n, "n")
    source = Input(images, model.classifier, None, progress, options_of(reading))
    batch, guesses = model.batch(source), {}
    if random:
        if len(taught := taught_positions(model.classifier, batch.features, exactly=True)):
            say(f"Left out {len(taught):,} items that the model was taught")
        chosen = np.random.default_rng(seed).permutation(np.delete(batch.usable, taught))[:n]
        if model.answers:  # so that items which come later can be told from those drawn from
            keys, path = source.keys, model.answers.model
            with suppress(OSError), locked(path):
                Arrivals.read(path).with_draw([keys[row] for row in chosen], keys).write(path)
    else:
        best = worth_labelling(model.classifier, batch.features, n)
        first, second = top_k(model.classifier, batch.features, 2)[0][best].T.tolist()
        chosen, guesses = batch.usable[best], {"guess": first, "second_guess": second}
    items = [source.items[position] for position in chosen]
    return {"item": items, "label": [""] * len(items)} | guesses


class ItemVerdict(NamedTuple):
    """An item's likeliest classes (an unusable image has none), and what is odd about it."""

    labels: list[Any]
    confidences: list[float]
    note: str = ""
    is_flagged: bool = False

    def overruled(self, label: Any) -> "ItemVerdict":
        if label is None:
            return self._replace(is_flagged=True)
        labels = [label, *(other for other in self.labels if other != label)][: len(self.labels)]
        return ItemVerdict(labels, [1.0] + [0.0] * (len(labels) - 1))


class Judge:
    """Gives a verdict on each row of features. It is sent to any workers."""

    def __init__(
        self, model: Model, flag_unknown: bool, unknown_below: float, top: int, among: str
    ) -> None:
        if flag_unknown:
            model.require(Can.FLAG_UNKNOWN, "--flag-unknown")
        self.classifier, self.options = model.classifier, model.options(among)
        self.top, self.flag_unknown = check_integer(top, "top"), bool(flag_unknown)
        self.unknown_below = check_number(unknown_below, "unknown_below", high=1.0)

    def __call__(self, X: Any) -> list[ItemVerdict]:
        labels, confidences = top_k(self.classifier, X, self.top, **self.options)
        unknown = strays = np.zeros(len(labels), dtype=bool)
        if Can.FLAG_UNKNOWN in kind_of(self.classifier).can:
            strays = self.classifier._strays(np.asarray(X))
        if self.flag_unknown:
            unknown = is_unknown(self.classifier, X) | strays
        are_flagged = unknown | (confidences[:, 0] < self.unknown_below)
        columns = labels, confidences, notes_on(unknown, strays), are_flagged
        return list(map(ItemVerdict, *(column.tolist() for column in columns)))


def verdicts(
    model: Model, judge: Judge, data: Data, progress: bool, settled: Mapping[int, Any]
) -> Iterator[ItemVerdict]:
    """Yield a verdict for every item, usable or not. A `settled` class overrules the judge."""
    for piece in model.pieces(judge, data, progress):
        found = {position: ItemVerdict([], [], why) for position, why in piece.problems.items()}
        for n, verdict in zip(piece.usable.tolist(), piece.features, strict=True):
            found[n] = verdict.overruled(settled[n]) if n in settled else verdict
        yield from (found[position] for position in sorted(found))


def notes_on(unknown: Mask, strays: Mask) -> Any:
    notes = np.where(unknown, "unlike the known classes", "")
    return np.where(strays, "constant or far out of scale", notes)
