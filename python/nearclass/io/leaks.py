"""Columns that restate the label, from which a model would learn nothing that lasts."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearclass._checks import Floats, Labels, Mask
from nearclass.io import headings
from nearclass.io.data import FeatureSet, columns_named, positions

RESTATES = "restates the label"

_ROWS_TO_JUDGE = 8  # in fewer, a feature can match the labels by chance
_ROWS_TO_COMPARE = 1000
_LABEL_WORDS = {*headings.LABELS, "superclass"}


def without_leaks(data: FeatureSet, labels: list[Any] | None) -> FeatureSet:
    """Leave out the columns that hold the labels again, as codes or one-hot."""
    if labels is None or not isinstance(data.features, np.ndarray) or data.features.ndim != 2:
        return data
    names = np.array(data.columns or positions(data.features.shape[1]))
    if not (leaks := _restating(data.features, labels, names)).any():
        return data
    kept, lost = names[~leaks].tolist(), names[leaks].tolist()
    reading = replace(
        data.reading,
        features=columns_named(kept),
        ignored={**data.reading.ignored, **dict.fromkeys(map(repr, lost), RESTATES)},
        roles={**data.reading.roles, **dict.fromkeys(lost if data.columns else [], "ignored")},
    )
    features, columns = data.features[:, ~leaks], data.columns and kept
    return replace(data, features=features, columns=columns, reading=reading)


def _restating(features: Floats, labels: list[Any], names: Labels) -> Mask:
    """Mark the columns that give each class a code of its own, or a column of its own."""
    rows = np.flatnonzero([label is not None for label in labels])
    given = np.array([str(labels[row]) for row in rows])
    _, firsts, codes = np.unique(given, return_index=True, return_inverse=True)
    leaks, marked = np.zeros(len(names), bool), {}
    if not 1 < len(firsts) < len(rows):
        return leaks
    is_enough = len(rows) >= max(_ROWS_TO_JUDGE, len(firsts) + _ROWS_TO_JUDGE / 2)
    by_class = features[rows[firsts]]
    for column in np.flatnonzero(np.ptp(by_class, axis=0)):
        values = by_class[:, column]
        is_headed = not _LABEL_WORDS.isdisjoint(headings.words(names[column]))
        if (is_headed or not (values % 1).any()) and (
            features[rows, column] == values[codes]
        ).all():
            leaks[column] = is_headed or (is_enough and len(set(values)) == len(values))
            if is_enough and values.sum() == np.count_nonzero(values) == 1:
                marked[column] = values.argmax()
    if len(set(marked.values())) >= len(firsts) - 1:  # get_dummies may drop the first class
        leaks[list(marked)] = True
    # Where every item equals its class's first, such columns are all the data that there are.
    some = rows[:_ROWS_TO_COMPARE]
    return leaks & (features[some] != by_class[codes[: len(some)]]).any()
