"""Counting a collection's classes, by its audit or by a table of labels."""

import copy
import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from nearclass.io.item_names import Data
from nearclass.io.joins import select_items
from nearclass.io.label_files import LabelFile, labels_from
from nearclass.io.options import Options
from nearclass.photos.auditing import sampled
from nearclass.photos.data import batch_of, listed_problems, open_data
from nearclass.photos.inputs import Model
from nearclass.trust import Counts
from nearclass.trust.random_sample import truths_of


def count(
    model: Any, images: Any, *, labels: Any = None, level: float = 0.95, progress: bool = False
) -> Counts:
    """Estimate how many of `images` each class has, with an interval for each.

    Args:
        model: A fitted model, or its file, beside which `review` has kept the audit.
        labels: Instead of that audit, a random sample: a table's file, a DataFrame or a dict.
    """
    parts = Model.of(model)
    data = open_data(images, parts.classifier)
    file = None if labels is None else labels_from(labels)
    counts, problems = counted(parts, data, file, Options(), level, progress)
    if problems:
        warnings.warn(f"unusable, so not counted: {listed_problems(problems, data)}", stacklevel=2)
    return counts


def counted(
    model: Model, data: Data, file: LabelFile | None, options: Options, level: float, progress: bool
) -> tuple[Counts, dict[int, str]]:
    """Return the counts, and why each unusable image was left out.

    Teaching passes over the audit's items, so after it they no longer stand for the unanswered
    rest. They do still test the model as it was when the audit began.
    """
    keys = [] if file else model.keys_of(data)
    row_of = {key: n for n, key in enumerate(keys)}
    later = model.answers.since_audit(row_of) if model.answers else {}
    earlier = _without(model, select_items(data, list(later))) if later else model
    sample, usable, problems = sampled(earlier, data, keys, file, options, progress, later)
    codes, is_sure = sample.best_codes, sample.is_known | sample.is_sampled
    rows = np.flatnonzero(np.isin(usable, list(later)))
    codes[rows] = truths_of(np.array([later[n] for n in usable[rows]], object), sample.classes)
    is_sure[rows] = True
    least = np.bincount(codes[is_sure], minlength=len(sample.classes) + 1)[:-1]
    return Counts.of(sample, level).within(least, least + (~is_sure).sum()), problems


def _without(model: Model, data: Data) -> Model:
    """Return a copy that has all the model's classes, but no label for these items."""
    classifier = copy.copy(model.classifier)
    batch = batch_of(data, classifier, model.extractor, False)
    if hasattr(classifier, "_forget") and len(batch.usable):
        classifier._forget(batch.features)
        classifier._keep_classes(model.classifier.classes_.tolist())
    return replace(model, classifier=classifier)
