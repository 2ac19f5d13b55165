"""The table of each item's label, confidence and note."""

import math
from collections.abc import Iterator
from itertools import chain
from typing import Any

from nearclass._checks import check_integer
from nearclass.core.estimator import Can
from nearclass.photos.data import open_data
from nearclass.photos.inputs import Model
from nearclass.photos.verdicts import Judge


def predict(
    model: Any,
    images: Any,
    *,
    top: int = 1,
    flag_unknown: bool = False,
    unknown_below: float = 0.0,
    among: str = "all",
    progress: bool = False,
) -> dict[str, list[Any]]:
    """Return the columns that `nearclass predict` would write, as `pandas.DataFrame` takes them.

    An unusable image has the label None, the confidence NaN, and the reason as its note.
    """
    parts = Model.of(model)
    header, *body = rows(parts, images, top, flag_unknown, unknown_below, among, progress)
    return {name: [row[n] for row in body] for n, name in enumerate(header)}


def rows(
    model: Model, images: Any, top: int, flag: bool, below: float, among: str, progress: bool
) -> Iterator[list[Any]]:
    """Yield the header, and then each item's cells as soon as its piece of the data is done."""
    if flag:
        model.require(Can.FLAG_UNKNOWN, "--flag-unknown")
    judge = Judge(model.classifier, check_integer(top, "top"), flag, below, model.options(among))
    data = open_data(images, model.classifier)
    ranks = range(2, min(top, len(model.classifier.classes_)) + 1)
    more = [f"{column}_{rank}" for rank in ranks for column in ("label", "confidence")]
    yield ["item", "label", "confidence", "note", *more]
    verdicts = judge.verdicts(
        data, model.extractor, progress, model.unlearnt(data, model.keys_of(data))
    )
    for item, verdict in zip(data.items, verdicts, strict=True):
        if not verdict.labels:
            yield [item, None, math.nan, verdict.doubt, *[None, math.nan] * len(ranks)]
            continue
        pairs = zip(verdict.labels, verdict.confidences, strict=True)
        label, confidence, *others = chain.from_iterable(pairs)
        notes = [f"best guess: {label}" if verdict.is_unknown else None, verdict.doubt]
        note = "; ".join(filter(None, notes))
        yield [item, "unknown" if verdict.is_unknown else label, confidence, note, *others]
