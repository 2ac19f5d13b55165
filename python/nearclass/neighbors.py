"""scikit-learn's neighbour graph, on nearclass's search."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.neighbors import KNeighborsTransformer

from nearclass import _core
from nearclass._checks import Floats, Labels, as_matrix, check_choice, check_integer
from nearclass._config import core_jobs
from nearclass.core.estimator import Estimator, Records, declare, from_fit
from nearclass.core.layout import check_features, feature_names_of
from nearclass.search.index import check_k

_METRICS = ("euclidean", "minkowski", "l2", "sqeuclidean", "cosine")


@dataclass(frozen=True, eq=False)
class Samples:
    points: Floats
    feature_names: Labels | None


@declare("neighbors", fitted=Samples)
@dataclass(eq=False, repr=False, kw_only=True)
class NeighborsTransformer(Estimator[Samples, None], KNeighborsTransformer):
    """Turns rows into a sparse graph of their nearest fitted rows, as `KNeighborsTransformer` does.

    It stands in for that class, with its `transform`, `kneighbors` and `kneighbors_graph`.

    Args:
        mode: "distance", which keeps one neighbour more because a fitted row is its own nearest,
            or "connectivity", for ones.
        n_neighbors: The neighbours of each row.
        metric: "euclidean" (or "minkowski", or "l2"), "sqeuclidean" or "cosine".
        n_jobs: Threads. None follows OMP_NUM_THREADS and threadpoolctl, and -1 is every core.

    Attributes:
        n_samples_fit_: The number of fitted rows.
    """

    mode: str = "distance"
    n_neighbors: int = 5
    metric: str = "euclidean"
    n_jobs: int | None = None

    _points = from_fit("points")
    n_samples_fit_ = _n_features_out = property(lambda self: len(self._points))
    n_features_in_ = property(lambda self: self._points.shape[1])

    @property
    def feature_names_in_(self) -> Labels:
        if (names := self._fitted.feature_names) is None:
            raise AttributeError(f"this {type(self).__name__} was fitted without column names")
        return names

    def fit(self, X: Any, y: Any = None) -> "NeighborsTransformer":
        """Keep a copy of the rows. `y` is ignored."""
        check_choice(self.mode, "mode", ("distance", "connectivity"))
        check_choice(self.metric, "metric", _METRICS)
        check_integer(self.n_neighbors, "n_neighbors")
        if len(points := as_matrix(X, "X").copy()) == 0:
            raise ValueError("X has 0 samples, and at least one is needed")
        self._records = Records(Samples(points, feature_names_of(X, points.shape[1])))
        return self

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """Return distances and rows. Without `X`, those of each fitted row to the others."""
        points = queries = self._points
        itself = np.arange(len(points)) if X is None else None
        if X is not None:
            queries = as_matrix(X, "X")
            check_features(self, X, queries.shape[1])
        n_neighbors = self.n_neighbors if n_neighbors is None else n_neighbors
        if (k := check_integer(n_neighbors, "n_neighbors")) > len(points) - (X is None):
            raise ValueError(f"{k} neighbours need more fitted rows than n_samples = {len(points)}")
        check_k(k, queries, points)
        metric = check_choice(self.metric, "metric", _METRICS)
        jobs, core_metric = core_jobs(self.n_jobs), "cosine" if metric == "cosine" else "l2"
        engine = _core.Index(points, core_metric, "auto", queries, k, jobs)
        distances, rows = engine.search_in_doubles(queries, k, itself, itself, None, jobs)
        if metric != "sqeuclidean":
            distances = 1 + distances if metric == "cosine" else np.sqrt(distances)
        return (distances, rows) if return_distance else rows

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags
