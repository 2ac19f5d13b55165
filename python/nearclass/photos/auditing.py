"""A collection's random sample: the audit beside its model, or a table of labels."""

import warnings
from collections.abc import Collection, Iterable, Mapping
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from nearclass._checks import Ints, check_number, some_of
from nearclass.features import Extraction
from nearclass.io.item_names import Data, origin
from nearclass.io.joins import as_old_or_new_classes, joined_labels
from nearclass.io.label_files import LabelFile
from nearclass.io.names import loose
from nearclass.io.options import Options
from nearclass.photos.answers import Answers
from nearclass.photos.arrivals import Arrivals
from nearclass.photos.draws import DRAW, check_draw, skipping
from nearclass.photos.inputs import Model
from nearclass.photos.pieces import map_pieces
from nearclass.photos.verdicts import Judge
from nearclass.trust import Certificate
from nearclass.trust.certificates import ACCURACIES
from nearclass.trust.random_sample import Predictions, RandomSample

LEVEL = 0.95  # of the commands' promises
USUAL_SIZE = 60  # of an audit: without a mistake, 59 answers certify an accuracy of 95%

_AUDIT = (
    f"run `nearclass review MODEL INPUT --audit {USUAL_SIZE}` and answer the items that it shows"
)


class Sampled(NamedTuple):
    """The `sample` is of the `usable` items, and the others have `problems`."""

    sample: RandomSample
    usable: Ints
    problems: dict[int, str]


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
        sample, usable, _ = sampled(model, data, keys, file, options, progress)
        is_eligible = np.ones(len(data.items), dtype=bool)
        if judge.flag_unknown or judge.unknown_below:  # what they flag is no part of the promise
            is_eligible[:] = [
                not v.is_unknown for v in judge.verdicts(data, model.extractor, False)
            ]
        certificate = Certificate.of(sample, accuracy, LEVEL, is_eligible[usable])
        names, is_sampled = [*sample.classes.tolist(), None], sample.is_sampled
        given = zip(usable[is_sampled], sample.truths[is_sampled], strict=True)
        classes |= {position: names[code] for position, code in given}
        classes = dict.fromkeys(usable[~certificate.accepted]) | classes
    return {data.items[position]: name for position, name in classes.items()}, certificate


def sampled(
    model: Model,
    data: Data,
    keys: list[str],
    file: LabelFile | None,
    options: Options,
    progress: bool,
    untaught: Collection[int] = (),
) -> Sampled:
    """Predict every item, and refuse unless a sample stands for them all.

    The model lacks the answers for the items at the `untaught` positions.
    """
    classifier, answers = model.classifier, model.answers
    if file is None and not (answers and answers.rows):
        raise ValueError(_no_audit(data))
    y = _from_table(data, file, options, classifier.classes_.tolist()) if file else []
    pieces = list(map_pieces(_predict, classifier, data, classifier, model.extractor, progress))
    problems = {position: why for _, piece, _ in pieces for position, why in piece.items()}
    if len(problems) == len(data.items):
        raise ValueError(f"{origin(data)} has no usable image")
    columns = zip(*(predictions for *_, predictions in pieces if predictions), strict=True)
    predictions = Predictions(*map(np.concatenate, columns))
    usable = np.concatenate([positions for positions, *_ in pieces])
    if file:
        check_draw(answers, data, file, y, usable)
        y = [y[position] for position in usable]
        return Sampled(RandomSample.checked(classifier.classes_, predictions, y), usable, problems)
    assert answers
    y, taught = _from_audit(answers, data, [keys[n] for n in usable], usable, untaught)
    predictions = predictions.with_answers(taught, classifier.classes_)
    try:
        return Sampled(RandomSample.checked(classifier.classes_, predictions, y), usable, problems)
    except ValueError as refusal:
        remedy = 'The review page starts another sample with "Teach these, and audit anew"'
        raise ValueError(f"{refusal}. {remedy}") from None


def audit_order(keys: list[str]) -> Ints:
    """The fingerprints are hashes, so their order is random, and new items fall evenly into it."""
    return np.argsort(keys, kind="stable")


def answered_run(order: Iterable[int], audit: Mapping[int, Any], taught: Collection[int]) -> Ints:
    """Return the sample: the audit up to its first gap, since people skip the hard items."""
    untaught = (row for row in order if row not in taught)
    return np.fromiter(takewhile(audit.__contains__, untaught), np.int64)


def _predict(classifier: Any, piece: Extraction) -> tuple[Ints, dict[int, str], Predictions | None]:
    predictions = Predictions.of(classifier, piece.features) if len(piece.usable) else None
    return piece.usable, piece.problems, predictions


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
        raise ValueError(_no_audit(data))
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
        message = (
            f"the audit has a gap, so only {len(places):,} answers count, and not {n_unused:,}"
        )
        warnings.warn(f"{message} later ones. To close it, {_AUDIT}", stacklevel=4)
    y, run, names = np.full(len(keys), None), run[: places[-1] + 1], audit | later
    y[run] = [names[row] for row in run]
    return y.tolist(), taught


def _no_audit(data: Data) -> str:
    return (
        f"this needs a random sample of {origin(data)}, and the model has none: {_AUDIT}. "
        f"Or {DRAW}, fill it in, and give it with --labels"
    )


def _from_table(data: Data, file: LabelFile, options: Options, classes: list[Any]) -> list[Any]:
    if file.is_chosen:
        raise ValueError(
            f"{file.path} holds the model's choices, so it is no random sample: {DRAW}"
        )
    filled = [n for n, label in enumerate(file.labels) if label is not None]
    if filled and filled[-1] >= len(filled) and len(file.labels) < len(data.items):
        raise ValueError(skipping(file))
    y = joined_labels(data, file, options)
    given = list(dict.fromkeys(label for label in y if label is not None))
    spelling = dict(zip(given, as_old_or_new_classes(given, classes), strict=True))
    if slips := [n for n in spelling.values() if n not in classes and loose(n) != "unknown"]:
        raise ValueError(
            f"these labels of {file.path} are not among the classes: {some_of(slips, 20)}. "
            "Correct them, or write 'unknown' for an item of no class"
        )
    return [spelling.get(label) for label in y]
