import numpy as np
import pytest
from sklearn.cluster import DBSCAN
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearclass as nc

X, OTHERS = np.split(np.random.default_rng(0).normal(size=(460, 50)), [400])


def assert_same_graph(found, expected):
    assert (found.format, found.shape, found.dtype) == ("csr", expected.shape, expected.dtype)
    np.testing.assert_array_equal(found.indptr, expected.indptr)
    np.testing.assert_array_equal(found.indices, expected.indices)
    np.testing.assert_allclose(found.data, expected.data, rtol=1e-12, atol=1e-6)


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("metric", ["euclidean", "minkowski", "sqeuclidean", "cosine"])
def test_the_graph_is_scikit_learns(mode, metric):
    options = {"mode": mode, "metric": metric, "n_neighbors": 4}
    ours, theirs = nc.NeighborsTransformer(**options), KNeighborsTransformer(**options)
    assert_same_graph(ours.fit_transform(X), theirs.fit_transform(X))
    assert_same_graph(ours.transform(OTHERS), theirs.transform(OTHERS))
    assert_same_graph(ours.kneighbors_graph(mode=mode), theirs.kneighbors_graph(mode=mode))
    assert len(ours.get_feature_names_out()) == ours.n_samples_fit_ == len(X)


def test_it_feeds_estimators_that_take_a_precomputed_graph():
    labels = X[:, 0] > 0
    voter = KNeighborsClassifier(metric="precomputed")
    found = make_pipeline(nc.NeighborsTransformer(), voter).fit(X, labels).predict(OTHERS)
    np.testing.assert_array_equal(found, KNeighborsClassifier().fit(X, labels).predict(OTHERS))
    graph = nc.NeighborsTransformer(n_neighbors=60)
    clusters = make_pipeline(graph, DBSCAN(0.2, metric="precomputed")).fit_predict(X[:, :2])
    np.testing.assert_array_equal(clusters, DBSCAN(0.2).fit_predict(X[:, :2]))


def test_too_few_rows_are_refused():
    with pytest.raises(ValueError, match="6 neighbours need more fitted rows"):
        nc.NeighborsTransformer().fit_transform(X[:5])


@parametrize_with_checks([nc.NeighborsTransformer(n_neighbors=2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)
