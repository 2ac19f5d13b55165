"""A search index as a stored entry. Its engine is not stored, but built again."""

from dataclasses import dataclass, replace

import numpy as np

from nearclass.search.index import Contents, Index
from nearclass.store.schema import build, describe
from nearclass.store.values import Entry, Fields

TAG = "index"


@dataclass(frozen=True)
class IndexSettings:
    method: str
    metric: str
    n_jobs: int | None


def describe_index(index: Index) -> Entry:
    settings = IndexSettings(index._method, index._metric, index._n_jobs or None)
    return Entry(TAG, vars(settings), describe(index._contents(), "model"))


def build_index(entry: Entry) -> Index:
    settings = build(Fields(entry.parameters), IndexSettings, "model.parameters")
    stored = build(entry.fitted, Contents, "model.fitted")
    stored.points.flags.writeable = False  # so that they are not copied
    index = Index(stored.points, groups=stored.groups, **vars(settings))
    rows, next_row = stored.rows.astype(np.int64), int(stored.next_row)
    is_rising = rows.ndim == 1 and (np.diff(np.r_[-1, rows, next_row]) > 0).all()
    if not is_rising or len(rows) != len(index) or entry.adapted is not None:
        raise ValueError("its rows do not match its points")
    index._parts = [replace(index._contents(), rows=rows, next_row=next_row)]
    return index
