"""Counts and certificates from a random sample: the audit beside a model, or a table of labels."""

import copy
import warnings
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from nearclass._checks import Ints, Mask, check_number, some_of
from nearclass.io.data import Data, LabelFile, Options, origin, select_items
from nearclass.io.joins import joined_labels
from nearclass.io.names import as_old_or_new_classes, loose
from nearclass.photos.answers import Answers, Arrivals, fingerprints
from nearclass.photos.data import batch_of, default_workers, map_usable
from nearclass.photos.inputs import Input, Model, options_of
from nearclass.photos.predicting import Judge
from nearclass.trust import Certificate, Counts
from nearclass.trust.audits import Predictions, RandomSample, truths_of
from nearclass.trust.certificates import ACCURACIES

LEVEL = 0.95  # of the commands' promises
USUAL_SIZE = 60  # of an audit: without a mistake, 59 answers certify an accuracy of 95%

_AUDIT = (
    f"run `nearclass review MODEL INPUT --audit {USUAL_SIZE}` and answer the items that it shows"
)
_DRAW = "draw one with `nearclass suggest --random`"
_NO_SAMPLE = (
    f"this needs a random sample of {{}}, and the model has none: {_AUDIT}. "
    f"Or {_DRAW}, fill it in, and give it with --labels"
)
_SKIPPING = (
    "has no label for some of its sample's items, and skipping items biases it: "
    "fill them in, with 'unknown' for an item of no class"
)


def count(
    model: Any,
    images: Any,
    *,
    labels: Any = None,
    level: float = LEVEL,
    progress: bool = False,
    **reading: Any,
) -> Counts:
    """Estimate how many of `images` each class has, with an interval for each.

    Args:
        labels: A random sample, instead of the audit that `review` keeps beside the model's file.
        level: The confidence of each interval.
    """
    model = Model.of(model)
    source = Input.open(images, model, labels, progress, options_of(reading))
    data, file, options = source.content, source.file, source.options
    keys = [] if file else model.keys_of(data)
    # Teaching passes over the audit's items, so after it they no longer stand for the unanswered
    # rest. They do still test the model as it was when the audit began.
    row_of = {key: n for n, key in enumerate(keys)}
    later = model.answers.since_audit(row_of) if model.answers else {}
    with default_workers(data, model.extractor):
        earlier = _without(model, select_items(data, list(later))) if later else model
        sample, usable, problems = _sampled(earlier, data, keys, file, options, progress, later)
    source.report(problems)
    codes, is_sure = sample.best_codes, sample.is_known | sample.is_sampled
    rows = np.flatnonzero(np.isin(usable, list(later)))
    codes[rows] = truths_of(np.array([later[n] for n in usable[rows]], object), sample.classes)
    is_sure[rows] = True
    least = np.bincount(codes[is_sure], minlength=len(sample.classes) + 1)[:-1]
    return Counts.of(sample, level).within(least, least + (~is_sure).sum())


def settle(
    judge: Judge,
    model: Model,
    data: Data,
    accuracy: float | None,
    file: LabelFile | None,
    options: Options,
    progress: bool,
) -> tuple[dict[str, Any], Certificate | None]:
    """Return the items that a person's answers place, or an `accuracy` flags with None."""
    if accuracy is None and file:
        raise ValueError("--labels is the sample for --accuracy: give that too")
    keys = model.keys_of(data)
    classes, certificate = model.unlearnt(data, keys), None
    if accuracy is not None:
        check_number(accuracy, "accuracy", *ACCURACIES)
        sample, usable, _ = _sampled(model, data, keys, file, options, progress)
        is_eligible = np.ones(len(data.items), dtype=bool)
        if judge.flag_unknown or judge.unknown_below:  # what they flag is no part of the promise
            verdicts = judge.verdicts(data, model.extractor, False)
            is_eligible[:] = [not verdict.is_unknown for verdict in verdicts]
        certificate = Certificate.of(sample, accuracy, LEVEL, is_eligible[usable])
        names, is_sampled = [*model.classes, None], sample.is_sampled
        given = zip(usable[is_sampled], sample.truths[is_sampled], strict=True)
        classes |= {position: names[code] for position, code in given}
        classes = dict.fromkeys(usable[~certificate.accepted]) | classes
    return {data.items[position]: name for position, name in classes.items()}, certificate


def audit_order(keys: list[str]) -> Ints:
    """The fingerprints are hashes, so their order is random, and new items fall evenly into it."""
    return np.argsort(keys, kind="stable")


def answered_run(order: Iterable[int], audit: Mapping[int, Any], taught: Collection[int]) -> Ints:
    """Return the sample: the audit up to its first gap, since people skip the hard items."""
    untaught = (row for row in order if row not in taught)
    return np.fromiter(takewhile(audit.__contains__, untaught), np.int64)


def _sampled(
    model: Model,
    data: Data,
    keys: list[str],
    file: LabelFile | None,
    options: Options,
    progress: bool,
    untaught: Collection[int] = (),
) -> tuple[RandomSample, Ints, dict[int, str]]:
    """Return a sample that stands for all the usable items, those, and the others' problems.

    The model lacks the answers for the items at the `untaught` positions.
    """
    classifier, answers = model.classifier, model.answers
    if file is None and not (answers and answers.rows):
        raise ValueError(_NO_SAMPLE.format(origin(data)))
    y = _from_table(data, file, options, model.classes) if file else []
    predict = partial(Predictions.of, classifier)
    pieces, usable, problems = map_usable(predict, data, classifier, model.extractor, progress)
    predictions = Predictions(*map(np.concatenate, zip(*pieces, strict=True)))
    if file:
        _check_draw(answers, data, file, np.array([label is not None for label in y]), usable)
        y = [y[position] for position in usable]
        return RandomSample.checked(classifier.classes_, predictions, y), usable, problems
    assert answers
    y, taught = _from_audit(answers, data, [keys[n] for n in usable], usable, untaught)
    predictions = predictions.with_answers(taught, classifier.classes_)
    try:
        return RandomSample.checked(classifier.classes_, predictions, y), usable, problems
    except ValueError as refusal:
        remedy = 'The review page starts another sample with "Teach these, and audit anew"'
        raise ValueError(f"{refusal}. {remedy}") from None


def _without(model: Model, data: Data) -> Model:
    """Return a copy that has all the model's classes, but no label for these items."""
    classifier = copy.copy(model.classifier)
    batch = batch_of(data, classifier, model.extractor, False)
    if hasattr(classifier, "_forget") and len(batch.usable):
        classifier._forget(batch.features)
        classifier._keep_classes(model.classes)
    return replace(model, classifier=classifier)


def _from_audit(
    answers: Answers, data: Data, keys: list[str], usable: Ints, untaught: Collection[int]
) -> tuple[list[Any], dict[int, Any]]:
    """Return the sample's labels, and the other answers by their rows."""
    answers.warn_of_slips()
    row_of = {key: row for row, key in enumerate(keys)}
    audit, taught = (answers.located(row_of, is_audit) for is_audit in (True, False))
    if len(taught) == len(keys):
        return [None] * len(keys), taught
    if not audit:
        raise ValueError(_NO_SAMPLE.format(origin(data)))
    if (is_later := Arrivals.read(answers.model).are_unaudited(keys)).any():
        raise ValueError(
            f"{is_later.sum():,} items of {origin(data)} came after the audit, which says nothing "
            f"of them: {some_of([data.items[n] for n in usable[is_later]], 3)}. To extend it, "
            f"{_AUDIT}"
        )
    later = {row: taught.pop(row) for row in list(taught) if usable[row] in untaught}
    run = answered_run(audit_order(keys).tolist(), audit | later, taught)
    if len(places := np.flatnonzero(np.isin(run, list(audit)))) == 0:
        raise ValueError(f"the audit of {origin(data)} has no answer for its first item: {_AUDIT}")
    if n_unused := len(audit) - len(places):
        message = f"the audit has a gap, so only {len(places):,} answers count"
        remedy = f"To close it, {_AUDIT}"
        warnings.warn(f"{message}, and not {n_unused:,} later ones. {remedy}", stacklevel=4)
    y, run, names = np.full(len(keys), None), run[: places[-1] + 1], audit | later
    y[run] = [names[row] for row in run]
    return y.tolist(), taught


def _from_table(data: Data, file: LabelFile, options: Options, classes: list[Any]) -> list[Any]:
    if file.is_chosen:
        raise ValueError(
            f"{file.path} holds the model's choices, so it is no random sample: {_DRAW}"
        )
    filled = [n for n, label in enumerate(file.labels) if label is not None]
    if filled and filled[-1] >= len(filled) and len(file.labels) < len(data.items):
        raise ValueError(f"{file.path} {_SKIPPING}")
    y = joined_labels(data, file, options)
    given = list(dict.fromkeys(label for label in y if label is not None))
    spelling = dict(zip(given, as_old_or_new_classes(given, classes), strict=True))
    if slips := [n for n in spelling.values() if n not in classes and loose(n) != "unknown"]:
        raise ValueError(
            f"these labels of {file.path} are not among the classes: {some_of(slips, 20)}. "
            "Correct them, or write 'unknown' for an item of no class"
        )
    return [spelling.get(label) for label in y]


def _check_draw(
    answers: Answers | None, data: Data, file: LabelFile, is_given: Mask, usable: Ints
) -> None:
    """Refuse a sample that skips items of its draw, or after which others came."""
    draws = Arrivals.read(answers.model).draws if answers else []
    keys = np.array(fingerprints(data) if draws else [])
    given = set(keys[is_given].tolist()) if draws else set()
    if own := [(sample, whole) for sample, whole in draws if given <= set(sample)]:
        if not any(given == set(sample[: len(given)]) for sample, _ in own):
            raise ValueError(f"{file.path} {_SKIPPING}")
        is_later, hint = ~np.isin(keys, own[-1][1]), ""
    else:
        is_later = _are_newer(data, file, is_given)
        hint = ". If they are not new, save the table again"
    if later := [data.items[position] for position in usable[is_later[usable]]]:
        raise ValueError(
            f"{len(later):,} items of {origin(data)} came after {file.path}, which says nothing of "
            f"them: {some_of(later, 3)}. For a new sample, {_DRAW}{hint}"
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
