"""A search index as a stored entry. Its engine is not stored, but built again."""

from dataclasses import dataclass

import numpy as np

from nearclass._checks import as_matrix
from nearclass._config import core_jobs
from nearclass.search import Index, arguments
from nearclass.search.index import Contents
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
    arguments.check_method(settings.method, settings.metric)
    stored = build(entry.fitted, Contents, "model.fitted")
    points = as_matrix(stored.points, "points", finite=False, half=True)
    rows, groups = stored.rows.astype(np.int64), stored.groups
    is_rising = rows.ndim == 1 and (np.diff(np.r_[-1, rows, stored.next_row]) > 0).all()
    if not is_rising or len(rows) != len(points) or entry.adapted is not None:
        raise ValueError("its rows do not match its points")
    index = Index.__new__(Index)
    index._method, index._metric = settings.method, settings.metric
    index._n_jobs = core_jobs(settings.n_jobs)
    groups = arguments.as_groups(groups, "groups", len(points))
    index._hold(Contents(points, groups, rows, int(stored.next_row)))
    return index
