"""Drawing a random sample as a table, and telling later whether that still stands for the items."""

from contextlib import suppress
from typing import Any

import numpy as np

from nearclass._checks import Ints, Mask, some_of
from nearclass.io.item_names import Data, origin
from nearclass.io.label_files import LabelFile
from nearclass.photos.answers import Answers, fingerprints
from nearclass.photos.arrivals import Arrivals
from nearclass.photos.replacing import locked

DRAW = "draw one with `nearclass suggest --random`"


def note_draw(answers: Answers, data: Data, sample: Ints) -> None:
    """Keep what a sample was drawn from beside the model, where that can be written."""
    keys = fingerprints(data)
    with suppress(OSError), locked(answers.model, lambda: None):
        Arrivals.read(answers.model).with_draw([keys[n] for n in sample], keys).write(answers.model)


def check_draw(
    answers: Answers | None, data: Data, file: LabelFile, y: list[Any], usable: Ints
) -> None:
    """Refuse a sample that skips items of its draw, or after which others came."""
    is_given = np.array([label is not None for label in y])
    draws = Arrivals.read(answers.model).draws if answers else []
    keys = np.array(fingerprints(data) if draws else [])
    given = set(keys[is_given].tolist()) if draws else set()
    if own := [(sample, whole) for sample, whole in draws if given <= set(sample)]:
        if not any(given == set(sample[: len(given)]) for sample, _ in own):
            raise ValueError(skipping(file))
        is_later = ~np.isin(keys, own[-1][1])
    else:
        is_later = _are_newer(data, file, is_given)
    if len(later := usable[is_later[usable]]):
        raise ValueError(
            f"{len(later):,} items of {origin(data)} came after {file.path}, which says nothing of "
            f"them: {some_of([data.items[n] for n in later], 3)}. For a new sample, {DRAW}"
            + ". If they are not new, save the table again"
            * (not own)
        )


def skipping(file: LabelFile) -> str:
    return (
        f"{file.path} has no label for some of its sample's items, and skipping items biases it: "
        "fill them in, with 'unknown' for an item of no class"
    )


def _are_newer(data: Data, file: LabelFile, is_given: Mask) -> Mask:
    """A sample of one's own has no record, but the files' dates tell something."""
    is_newer = np.zeros(len(is_given), dtype=bool)
    if data.paths and file.path.is_file():
        written = file.path.stat().st_ctime_ns
        for n, path in enumerate(data.paths):
            with suppress(OSError):
                is_newer[n] = path.stat().st_ctime_ns > written
    # Where the sample's own images are newer too, all were copied together.
    return is_newer & ~is_newer[is_given].any()
