"""Labelled rows that are further examples from the source, and so should join it.

There they can be carried over to any batch. But a class with rows from the target would win the
other classes' items in the target, so those stay labels only.
"""

import numpy as np

from nearclass._checks import Floats, Labels, Mask
from nearclass.core.statistics import class_means, evenly_spaced, squared_lengths
from nearclass.engine.copies import BURST
from nearclass.engine.labelled import DROPPED, Labelled
from nearclass.prototypes.source import DomainFit, Source
from nearclass.search import knn

_LEAST_EXAMPLES = 10  # of a class: fewer do not show which domain they come from
_SAME_DOMAIN = 1.1  # the largest domain gap
_SAMPLE = 200


def grown_source(
    fitted: DomainFit, labelled: Labelled, batch: Floats | None
) -> tuple[Source, Labels] | None:
    """Return the source and its classes, if other labels than before should be part of it."""
    old, joins = fitted.source, _source_like(fitted, labelled, batch)
    codes = labelled.homes[old.codes]
    has_labels = np.array_equal(codes[old.added], labelled.codes[joins])
    if has_labels and np.array_equal(old.rows[old.added], labelled.rows[joins]):
        return None
    own = ~old.added & (codes != DROPPED)
    present, codes = np.unique(np.append(codes[own], labelled.codes[joins]), return_inverse=True)
    if len(present) < 2:
        return None
    rows = np.vstack([old.rows[own], labelled.rows[joins]])
    return Source(rows, codes, np.arange(len(codes)) >= own.sum()), labelled.classes[present]


def _source_like(fitted: DomainFit, labelled: Labelled, batch: Floats | None) -> Mask:
    """Mark the rows of classes that have many outside the `batch`, and nearer to the source.

    Without a batch, those of a known class must fit it as well as the source's own do.
    """
    source, codes, n_classes = fitted.source, labelled.codes, len(labelled.classes)
    own = np.flatnonzero(~source.added)

    def if_many(chosen: Mask) -> Mask:
        return chosen & (np.bincount(codes, chosen) >= _LEAST_EXAMPLES)[codes]

    if batch is None:
        is_new = ~np.isin(np.arange(n_classes), labelled.homes[source.codes[own]])
        joins = if_many(np.ones(len(codes), dtype=bool))
        for code in np.unique(codes[joins & ~is_new[codes]]):
            if fitted.domain_gap(labelled.rows[codes == code]) > _SAME_DOMAIN:
                joins[codes == code] = False
        return joins
    if not (joins := if_many(~labelled.with_batch)).any():
        return joins
    sample = batch[evenly_spaced(len(batch), _SAMPLE)]
    near = BURST * np.median(squared_lengths(sample - np.median(sample, axis=0)))
    joins[joins] = knn(labelled.rows[joins], batch)[0][:, 0] > near
    if not (joins := if_many(joins)).any():
        return joins
    here, there = (
        np.median(fitted.weigh(rows), axis=0)
        for rows in (source.rows[own[evenly_spaced(len(own), _SAMPLE)]], sample)
    )
    means = class_means(fitted.weigh(labelled.rows[joins]), codes[joins], n_classes)
    return joins & (squared_lengths(means - here) < squared_lengths(means - there))[codes]
