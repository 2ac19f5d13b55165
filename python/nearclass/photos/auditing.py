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
from nearclass.io.data import Data, LabelFile, select_items
from nearclass.io.joins import joined_labels
from nearclass.io.names import as_old_or_new_classes, loose
from nearclass.photos.answers import Answers, Arrivals
from nearclass.photos.data import Input, options_of, say
from nearclass.photos.model import Model
from nearclass.photos.predicting import Judge, verdicts
from nearclass.trust import Certificate, Counts
from nearclass.trust.audits import Predictions, RandomSample, truths_of
from nearclass.trust.certificates import ACCURACIES, least_sample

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
    source = Input(images, model.classifier, labels, progress, options_of(reading))
    # Teaching passes over the audit's items, so after it they no longer stand for the unanswered
    # rest. They do still test the model as it was when the audit began.
    later = {} if source.file else _since_audit(model, source)
    earlier = _without(model, select_items(source.data, list(later))) if later else model
    sample, usable, problems = _sampled(earlier, source, later)
    model.report(source, problems)
    codes, is_sure = sample.best_codes, sample.is_known | sample.is_sampled
    rows = np.flatnonzero(np.isin(usable, list(later)))
    codes[rows] = truths_of(np.array([later[n] for n in usable[rows]], object), sample.classes)
    is_sure[rows] = True
    least = np.bincount(codes[is_sure], minlength=len(sample.classes) + 1)[:-1]
    return Counts.of(sample, level).within(least, least + (~is_sure).sum())


def settle(model: Model, judge: Judge, source: Input, accuracy: float | None) -> dict[str, Any]:
    """Return the items that a person's answers place, or an `accuracy` flags with None."""
    if accuracy is None and source.file:
        raise ValueError("--labels is the sample for --accuracy: give that too")
    classes = model.unlearnt(source)
    if accuracy is not None:
        check_number(accuracy, "accuracy", *ACCURACIES)
        sample, usable, _ = _sampled(model, source)
        is_eligible = np.ones(len(source.items), dtype=bool)
        if judge.flag_unknown or judge.unknown_below:  # what they flag is no part of the promise
            found = verdicts(model, judge, source.data, False, {})
            is_eligible[:] = [not verdict.is_flagged for verdict in found]
        certificate = Certificate.of(sample, accuracy, LEVEL, is_eligible[usable])
        if certificate.more_answers and certificate.n_sampled < least_sample(accuracy, LEVEL):
            warnings.warn(str(certificate), stacklevel=3)
        else:
            say(str(certificate))
        names, is_sampled = [*model.classes, None], sample.is_sampled
        given = zip(usable[is_sampled], sample.truths[is_sampled], strict=True)
        classes |= {position: names[code] for position, code in given}
        classes = dict.fromkeys(usable[~certificate.accepted]) | classes
    return {source.items[position]: name for position, name in classes.items()}


def why_void(model: Model, source: Input) -> str | None:
    """Object if the model holds labels of the audit's items, however it came by them.

    Those items would leave the sample, and if they were its mistakes, the rest would promise too
    much. A copy of an item that has an answer outside the audit was taught without regard to it.
    """
    answers = model.answered(source)
    places = model.taught_among(source.data, list(answers))
    explained = {place for n, place in places.items() if not answers[n].is_audit}
    if not (n_learnt := sum(place not in explained for place in places.values())):
        return None
    size = sum(answer.is_audit for answer in answers.values())
    return f"the model was taught {n_learnt:,} of the sample's {size:,} items, so it is no test"


def audit_order(keys: list[str]) -> Ints:
    """The fingerprints are hashes, so their order is random, and new items fall evenly into it."""
    return np.argsort(keys, kind="stable")


def answered_run(order: Iterable[int], audit: Mapping[int, Any], taught: Collection[int]) -> Ints:
    """Return the sample: the audit up to its first gap, since people skip the hard items."""
    untaught = (row for row in order if row not in taught)
    return np.fromiter(takewhile(audit.__contains__, untaught), np.int64)


def _since_audit(model: Model, source: Input) -> dict[int, Any]:
    """Return the classes that were given outside the audit, after its first answer."""
    answers = model.answered(source)
    if not (model.answers and (times := [a.time for a in answers.values() if a.is_audit])):
        return {}
    later = {n: a for n, a in answers.items() if not a.is_audit and a.time > min(times)}
    return {n: model.answers.class_of(answer) for n, answer in later.items()}


def _without(model: Model, data: Data) -> Model:
    """Return a copy that has all the model's classes, but no label for these items."""
    classifier, batch = copy.copy(model.classifier), model.extract(data)
    if hasattr(classifier, "_forget") and len(batch.usable):
        classifier._forget(batch.features)
        classifier._keep_classes(model.classes)
    return replace(model, classifier=classifier)


def _sampled(
    model: Model, source: Input, untaught: Collection[int] = ()
) -> tuple[RandomSample, Ints, dict[int, str]]:
    """Return a sample that stands for all the usable items, those, and the others' problems.

    The model lacks the answers for the items at the `untaught` positions.
    """
    classes, answers, file = model.classifier.classes_, model.answers, source.file
    if file is None and not (answers and answers.rows):
        raise ValueError(_NO_SAMPLE.format(source.path))
    y = _from_table(source, file, model.classes) if file else []
    found = model.gather(partial(Predictions.of, model.classifier), source)
    predictions = Predictions(*map(np.concatenate, zip(*found.features, strict=True)))
    if file:
        _check_draw(answers, source, file, y, found.usable, found.usable[predictions.is_taught])
        y = [y[position] for position in found.usable]
        return RandomSample.checked(classes, predictions, y), found.usable, found.problems
    assert answers
    y, taught = _from_audit(answers, source, found.usable, untaught)
    if not (flaw := why_void(model, source)):
        try:
            sample = RandomSample.checked(classes, predictions.with_answers(taught, classes), y)
            return sample, found.usable, found.problems
        except ValueError as refusal:
            flaw = str(refusal)
    remedy = 'The review page starts another sample with "Teach these, and audit anew"'
    raise ValueError(f"{flaw}. {remedy}")


def _from_audit(
    answers: Answers, source: Input, usable: Ints, untaught: Collection[int]
) -> tuple[list[Any], dict[int, Any]]:
    """Return the sample's labels, and the other answers by their rows."""
    answers.warn_of_slips()
    keys = [source.keys[position] for position in usable]
    row_of = {key: row for row, key in enumerate(keys)}
    audit, taught = (answers.located(row_of, is_audit) for is_audit in (True, False))
    if len(taught) == len(keys):
        return [None] * len(keys), taught
    if not audit:
        raise ValueError(_NO_SAMPLE.format(source.path))
    if (is_later := Arrivals.read(answers.model).are_unaudited(keys)).any():
        raise ValueError(
            f"{is_later.sum():,} items of {source.path} came after the audit, which says nothing "
            f"of them: {some_of([source.items[n] for n in usable[is_later]], 3)}. To extend it, "
            f"{_AUDIT}"
        )
    later = {row: taught.pop(row) for row in list(taught) if usable[row] in untaught}
    run = answered_run(audit_order(keys).tolist(), audit | later, taught)
    if len(places := np.flatnonzero(np.isin(run, list(audit)))) == 0:
        raise ValueError(f"the audit of {source.path} has no answer for its first item: {_AUDIT}")
    if n_unused := len(audit) - len(places):
        message = f"the audit has a gap, so only {len(places):,} answers count"
        remedy = f"To close it, {_AUDIT}"
        warnings.warn(f"{message}, and not {n_unused:,} later ones. {remedy}", stacklevel=4)
    y, run, names = np.full(len(keys), None), run[: places[-1] + 1], audit | later
    y[run] = [names[row] for row in run]
    return y.tolist(), taught


def _from_table(source: Input, file: LabelFile, classes: list[Any]) -> list[Any]:
    if file.is_chosen:
        raise ValueError(
            f"{file.path} holds the model's choices, so it is no random sample: {_DRAW}"
        )
    filled = [n for n, label in enumerate(file.labels) if label is not None]
    if filled and filled[-1] >= len(filled) and len(file.labels) < len(source.items):
        raise ValueError(f"{file.path} {_SKIPPING}")
    y = joined_labels(source.data, file, source.options)
    given = list(dict.fromkeys(label for label in y if label is not None))
    spelling = dict(zip(given, as_old_or_new_classes(given, classes), strict=True))
    if slips := [n for n in spelling.values() if n not in classes and loose(n) != "unknown"]:
        raise ValueError(
            f"these labels of {file.path} are not among the classes: {some_of(slips, 20)}. "
            "Correct them, or write 'unknown' for an item of no class"
        )
    return [spelling.get(label) for label in y]


def _check_draw(
    answers: Answers | None,
    source: Input,
    file: LabelFile,
    y: list[Any],
    usable: Ints,
    taught: Ints,
) -> None:
    """Refuse a sample that skips items of its draw, was taught since, or lacks later items."""
    is_given = np.array([label is not None for label in y])
    draws = Arrivals.read(answers.model).draws if answers else []
    keys = np.array(source.keys if draws else [])
    given = set(keys[is_given].tolist()) if draws else set()
    if own := [(sample, whole) for sample, whole in draws if given <= set(sample)]:
        if not any(given == set(sample[: len(given)]) for sample, _ in own):
            raise ValueError(f"{file.path} {_SKIPPING}")
        if n_learnt := is_given[taught].sum():  # which may be its mistakes, as in `why_void`
            message = f"the model was taught {n_learnt:,} items of {file.path} after the draw"
            raise ValueError(f"{message}, so it is no test. For a new sample, {_DRAW}")
        is_later, hint = ~np.isin(keys, own[-1][1]), ""
    else:
        is_later = _are_newer(source.data, file, is_given)
        hint = ". If they are not new, save the table again"
    if later := [source.items[position] for position in usable[is_later[usable]]]:
        raise ValueError(
            f"{len(later):,} items of {source.path} came after {file.path}, which says nothing of "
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
