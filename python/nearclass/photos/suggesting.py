"""The items that a person should label: those that teach most, or a random sample."""

from contextlib import suppress
from typing import Any

import numpy as np

from nearclass._checks import check_integer
from nearclass.photos.answers import Arrivals, fingerprints
from nearclass.photos.inputs import Input, Model, options_of, say
from nearclass.photos.replacing import locked
from nearclass.trust import top_k, worth_labelling
from nearclass.trust.predictions import taught_positions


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
    source = Input.open(images, model, None, progress, options_of(reading))
    batch, guesses = source.batch(model), {}
    if random:
        if len(taught := taught_positions(model.classifier, batch.features, exactly=True)):
            say(f"Left out {len(taught):,} items that the model was taught")
        chosen = np.random.default_rng(seed).permutation(np.delete(batch.usable, taught))[:n]
        if model.answers:  # so that items which come later can be told from those drawn from
            keys, path = fingerprints(source.content), model.answers.model
            with suppress(OSError), locked(path, lambda: None):
                Arrivals.read(path).with_draw([keys[row] for row in chosen], keys).write(path)
    else:
        rows = worth_labelling(model.classifier, batch.features, n)
        first, second = top_k(model.classifier, batch.features, 2)[0][rows].T.tolist()
        chosen, guesses = batch.usable[rows], {"guess": first, "second_guess": second}
    items = [source.items[position] for position in chosen]
    return {"item": items, "label": [""] * len(items)} | guesses
