"""Teaching a saved or a loaded model more labels, and editing its classes."""

import copy
import warnings
from collections.abc import Collection, Mapping
from contextlib import nullcontext
from typing import Any, NamedTuple

from nearclass.core.estimator import Can, kind_of
from nearclass.io.item_names import Data, origin
from nearclass.io.joins import joined_labels, select_items
from nearclass.io.label_files import labels_from
from nearclass.io.names import loose
from nearclass.io.options import Options
from nearclass.photos.answers import fingerprints_of
from nearclass.photos.data import batch_of, listed_problems, open_data, set_scale
from nearclass.photos.editing import edit_classes
from nearclass.photos.inputs import Model, as_list, path_of
from nearclass.photos.replacing import locked
from nearclass.photos.teaching import checked_labels, folder_classes


class Lesson(NamedTuple):
    """A label for each item of a part of the `whole`. Some are `meant` to be new classes."""

    whole: Data
    data: Data
    labels: list[Any]
    meant: Collection[Any]


class Updated(NamedTuple):
    """Why each unusable image was skipped, and how many labels went to the audit instead."""

    problems: dict[int, str]
    n_audited: int


def update(
    model: Any,
    images: Any = None,
    labels: Any = None,
    *,
    new_classes: Collection[Any] = (),
    rename: Mapping[Any, Any] | None = None,
    drop: Collection[Any] = (),
    progress: bool = False,
) -> Any:
    """Edit the classes of `model`, teach it the labels of some of `images`, and return it.

    Args:
        model: A fitted model, or its file, which is then replaced.
        images: A folder or a file of features.
        labels: A table's file, a DataFrame of `item` and `label`, or a dict from item to label.
            By default they are the class folders.
        new_classes: Classes to add. Any other label that is no class is refused.
        rename: From a class to its new name. One name for two classes merges them.
        drop: Classes to remove, with their labels.
    """
    named, drop = as_list(new_classes), as_list(drop)
    rename = {} if rename is None else dict(rename)
    with locked(path, lambda: None) if (path := path_of(model)) else nullcontext():
        parts = Model.of(model)
        if Can.UPDATE not in kind_of(parts.classifier).can:
            raise TypeError(f"a {type(parts.classifier).__name__} cannot be updated: fit it again")
        lesson = None if images is None and labels is None else _lesson(parts, images, labels)
        problems, _ = update_model(parts, lesson, named, rename, drop, progress)
        if path:
            parts.save(path)
    if lesson and problems:
        skipped = listed_problems(problems, lesson.data)
        warnings.warn(f"skipped unusable images: {skipped}", stacklevel=2)
    return parts.as_estimator() if path else model


def update_model(
    model: Model,
    lesson: Lesson | None,
    new_classes: Collection[Any],
    rename: Mapping[Any, Any],
    drop: Collection[Any],
    progress: bool,
) -> Updated:
    """Make the edits and then teach the labels, or if that fails leave the model as it was."""
    if not (lesson or new_classes or rename or drop):
        raise ValueError("give labelled items, or a class to add, rename or drop")
    draft = Model(copy.copy(model.classifier), copy.copy(model.extractor), model.answers)
    taught = set(map(loose, lesson.labels if lesson else []))
    names = edit_classes(draft, rename, drop, [n for n in new_classes if loose(n) not in taught])
    updated = Updated({}, 0)
    if lesson:
        classes = draft.classifier.classes_.tolist()
        former = {loose(old): new for old, new in names.items() if new not in (None, old)}
        current = set(map(loose, [*classes, *new_classes]))
        labels = [n if loose(n) in current else former.get(loose(n), n) for n in lesson.labels]
        labels = checked_labels(labels, classes, [*lesson.meant, *new_classes])
        updated = _teach(draft, lesson._replace(labels=labels), progress)
    for part, new in ((model.classifier, draft.classifier), (model.extractor, draft.extractor)):
        if part is not None and new is not None:
            part._records = new._records
    return updated


def _teach(model: Model, lesson: Lesson, progress: bool) -> Updated:
    """The model never learns from the audit, so a label for one of its items goes there."""
    classifier, answers, (whole, data, labels, _) = model.classifier, model.answers, lesson
    set_scale(model.extractor, [data])
    keys = fingerprints_of(data, whole) if answers and answers.path.exists() else []
    rows = answers.rows if answers else {}
    audited = {n for n, key in enumerate(keys) if key in rows and rows[key].is_audit}
    others, problems = [n for n in range(len(labels)) if n not in audited], {}
    if others:
        part = select_items(data, others) if audited else data
        batch = batch_of(part, classifier, model.extractor, progress)
        problems = {others[n]: why for n, why in batch.problems.items()}
        if len(problems) == len(labels):
            reasons = listed_problems(problems, data)
            raise ValueError(f"{origin(data)} has no usable image: {reasons}")
        if len(batch.usable):
            classifier.partial_fit(batch.features, [labels[others[n]] for n in batch.usable])
    edit_classes(model, add=[labels[n] for n in audited], by_name=False)
    if answers:
        answers.set_classes(classifier.classes_.tolist())
        for n in (n for n in range(len(keys)) if n not in problems):
            answers.give(keys[n], data.items[n], labels[n])
            answers.mark_learnt(keys[n], "" if n in audited else labels[n])
    return Updated(problems, len(audited))


def _lesson(model: Model, images: Any, labels: Any) -> Lesson:
    data = open_data(images, model.classifier)
    file = None if labels is None else labels_from(labels)
    given = joined_labels(data, file, Options()) if file else data.labels or []
    if not (kept := [position for position, label in enumerate(given) if label is not None]):
        raise ValueError(f"{file.path if file else origin(data)} has no labels filled in")
    part, given = select_items(data, kept), [given[position] for position in kept]
    classes = model.classifier.classes_.tolist()
    return Lesson(
        data, part, given, file.new_classes if file else folder_classes(part, given, classes)
    )
