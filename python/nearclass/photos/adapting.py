"""Adapting a model to a folder or a file, of which a few items may have labels."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from nearclass.core.estimator import Can, is_adapted, kind_of
from nearclass.io.joins import as_classes
from nearclass.io.options import Options
from nearclass.photos import routes
from nearclass.photos.data import set_scale
from nearclass.photos.inputs import Input, Labelled, Model
from nearclass.photos.listener import Listener
from nearclass.photos.teaching import with_earlier_labels


def open_target(
    path: Path, labels: Path | None, options: Options, model: Model | None, listener: Listener
) -> Iterator[Labelled]:
    """Yield the batch and any class folders of further images, with each item's label or None."""
    table = None if labels and labels.is_dir() else labels
    target = Input.open(path, options, model, table, listener)
    target.say_reading()
    yield target, target.labels() if table else [None] * len(target.items)
    if labels and not table:
        yield Input.open(labels, options, model, listener=listener).labelled_part()


def adapt_model(model: Model, parts: list[Labelled], listener: Listener) -> None:
    set_scale(model.extractor, [part.content for part, _ in parts])
    classifier, rows, labels, names = model.classifier, [], [], []
    for part, given in parts:
        source = part.labels_file or part.path
        given = as_classes(given, classifier.classes_.tolist(), source, "the model")
        batch = part.usable_batch(model)
        rows.append(batch.features)
        names += part.names_of(batch)
        labels += [given[position] for position in batch.usable]
    features = rows[0] if len(rows) == 1 else [item for part in rows for item in part]
    features, labels = with_earlier_labels(classifier, features, labels)
    with listener.following(classifier, names):
        classifier.adapt(features, np.array(labels, dtype=object))
    _report(classifier, len(labels), len(labels) - labels.count(None), listener)


def _report(classifier: Any, n_items: int, n_labelled: int, listener: Listener) -> None:
    kind = kind_of(classifier)
    if not is_adapted(classifier):
        needs = "learns only from labelled target images" if kind.adapted else "does not adapt"
        rival = routes.recommended(kind.takes, Can.ZERO_SHOT in kind.can).method
        listener.warn(f"{kind.estimator.__name__} {needs}, so nothing changed: try {rival}")
        return
    listener.say(f"Adapted to {n_items:,} items, {n_labelled or 'none'} of them labelled")
    if kind.caveat:
        listener.say(f"  {kind.caveat}")
    if Can.REPORT in kind.can:
        listener.say(f"  {classifier.adaptation_}")
    if Can.CHECK in kind.can:
        listener.say(f"  Check: {classifier.check_}")
