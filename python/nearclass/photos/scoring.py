"""Scoring a model on a labelled collection."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from nearclass.core.estimator import is_adapted
from nearclass.evaluation.scorecard import Guesses, Scorecard, report_page
from nearclass.io.names import as_classes
from nearclass.io.outputs import AnyPath, any_private, write_text
from nearclass.photos.data import Input, options_of, say
from nearclass.photos.digests import check_images, found_images
from nearclass.photos.model import Model
from nearclass.photos.replacing import check_result
from nearclass.trust import unadapted
from nearclass.trust.predictions import taught_positions


def evaluate(
    model: Any,
    images: Any,
    labels: Any = None,
    *,
    among: str = "all",
    report: AnyPath | None = None,
    progress: bool = False,
    **reading: Any,
) -> dict[str, Any]:
    """Return what `nearclass evaluate --json` prints, for the items that the model was not taught.

    Args:
        labels: By default they are the class folders, or the file's own.
        among: As for `predict`.
        report: A folder for `index.html`, with the confusion matrix and the worst mistakes.
    """
    page = None if report is None else Path(report, "index.html")
    check_result(page, model, images, labels)
    model = Model.of(model)
    source = Input(images, model.classifier, labels, progress, options_of(reading)).keep_labelled()
    data, classifier, extractor = source.data, model.classifier, model.extractor
    if page:  # which shows the images
        check_images(data)
        found_images(data, "have no picture in the report", needs_one=False)
    y = as_classes(source.y, model.classes, source.path, "the model")
    versions = [classifier, *([unadapted(classifier)] if is_adapted(classifier) else [])]
    found = model.gather(partial(_guess, versions, model.options(among)), source)
    model.report(source, found.problems)
    are_tests, in_source, *guesses = zip(*found.features, strict=True)
    if not (tests := found.usable[np.concatenate(are_tests)].tolist()):
        raise ValueError(
            f"the model was taught every labelled item of {source.path}, so none can test it: "
            "label others, such as those that `nearclass suggest --random` lists"
        )
    now, *before = map(Guesses.joined, guesses)
    card = Scorecard(
        classifier,
        [data.items[position] for position in tests],
        [y[position] for position in tests],
        now,
        before[0] if before else None,
        {data.items[position]: why for position, why in found.problems.items()},
        n_taught=len(found.usable) - len(tests),
        n_in_source=sum(in_source),
    )
    if page:
        name = model.answers.model.name if model.answers else type(classifier).__name__
        paths = data.paths and [data.paths[position] for position in tests]
        scale = extractor.scale_ if extractor else None
        text = report_page(card, f"{name} on {source.path}", paths, scale)
        write_text(page, text, private=any_private(paths))
        say(f"Wrote {page}")
    return card.scores()


def _guess(versions: list[Any], options: dict[str, Any], X: Any) -> tuple[Any, ...]:
    """Return which items are tests, how many of those are in the source, and the guesses."""
    model = versions[0]
    is_test = np.isin(np.arange(len(X)), taught_positions(model, X), invert=True)
    guesses = [Guesses.of(version.predict_proba(X, **options)[is_test]) for version in versions]
    return is_test, int(model._is_source(model._check_items(X))[is_test].sum()), *guesses
