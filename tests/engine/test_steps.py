"""The steps of adaptation, each against an obvious reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from scipy.special import softmax
from sklearn.preprocessing import normalize

from nearclass.prototypes import constants
from nearclass.prototypes.evidence import neighbour_kappa
from nearclass.prototypes.graph import neighbour_graph, propagate
from nearclass.prototypes.scaling import Scaling
from nearclass.prototypes.self_training import align, surest_of_each_class, with_prior
from nearclass.engine.priors import matching_prior
from nearclass.trust.strangers import margins


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_graph_is_the_normalised_one_of_nearest_neighbours(rng):
    rows = normalize(rng.standard_normal((100, 5)))
    cosines = rows @ rows.T - 9 * np.eye(100)
    is_near = (-cosines).argsort(axis=1).argsort(axis=1) < constants.NEIGHBOURS
    weights = is_near * cosines**3
    weights += weights.T
    degrees = weights.sum(axis=1)
    assert_allclose(neighbour_graph(rows).toarray(), weights / np.sqrt(np.outer(degrees, degrees)))


def test_propagation_nears_zhous_closed_form(rng):
    graph = neighbour_graph(normalize(rng.standard_normal((100, 5))))
    posteriors = rng.dirichlet(np.ones(3), 100)
    exact = np.linalg.solve(np.eye(100) - 0.6 * graph.toarray(), posteriors)
    assert_allclose(propagate(graph, posteriors, 0.6), normalize(exact, "l1"), atol=0.002)
    assert_allclose(propagate(graph, posteriors, 0.0), posteriors)


def test_the_surest_candidates_of_each_class_are_adopted():
    first = np.array([0.9, 0.6, 0.99, 0.8, 0.7, 0.4, 0.1])
    chosen = surest_of_each_class(np.c_[first, 1 - first], np.array([0, 1, 3, 4, 5, 6]), 0.5)
    assert chosen.tolist() == [0, 3, 6]


def test_the_metric_is_that_of_the_pooled_covariance_and_the_gaps(rng):
    source, batch, codes = *rng.standard_normal((2, 30, 4)), np.arange(30) % 3
    batch, adopted = batch[codes < 2] + 5, codes[codes < 2]
    means = np.array([source[codes == c].mean(axis=0) for c in range(3)])
    targets = np.array([batch[adopted == c].mean(axis=0) for c in range(2)])
    residuals = np.vstack([source - means[codes], batch - targets[adopted]])
    gaps = targets - means[:2]
    covariance = residuals.T @ residuals / 50 + gaps.T @ gaps / 2
    covariance += constants.GAP_SHRINKAGE * np.trace(covariance) / 4 * np.eye(4)

    found = align(means, residuals[:30].T @ residuals[:30], 30, batch, adopted)
    expected = pdist(source, "mahalanobis", VI=np.linalg.inv(covariance))
    assert_allclose(pdist(source @ found.transform), expected)
    assert_allclose(found.means, means + np.vstack([0.5 * 10 / 13 * gaps, np.zeros(4)]))


def test_a_matching_prior_gives_the_shares(rng):
    posteriors, shares = softmax(rng.standard_normal((200, 3)), axis=1), np.array([0.8, 0.2, 0])
    found = with_prior(posteriors, matching_prior(posteriors, shares))
    assert_allclose(found.mean(axis=0), shares, atol=1e-6)


def test_neighbours_agree_fully_in_clusters_and_by_chance_without(rng):
    codes, noise = np.arange(600) % 3, rng.standard_normal((600, 3))
    assert neighbour_kappa(noise + 50 * np.eye(3)[codes], codes, default=9) == 1
    assert neighbour_kappa(noise, codes, default=9) == pytest.approx(0, abs=0.05)
    assert neighbour_kappa(noise, np.zeros(600, int), default=9) == 9


@pytest.mark.parametrize("leave_out", [False, True])
def test_margins_are_ratios_of_the_nearest_rows_of_each_class(rng, leave_out):
    rows, codes = rng.standard_normal((60, 4)), np.arange(60) % 6
    queries = rows if leave_out else rng.standard_normal((9, 4))
    distances = np.where(cdist(queries, rows) > 0, cdist(queries, rows), np.inf)
    by_class = np.column_stack(
        [np.sort(distances[:, codes == c])[:, :3].mean(axis=1) for c in range(6)]
    )
    ranked = np.sort(by_class)
    found, nearest = margins(queries, rows, codes, leave_out=leave_out)
    assert_allclose(found, 1 - ranked[:, 0] / ranked[:, 1:4].mean(axis=1), atol=1e-5)
    assert_array_equal(nearest, by_class.argmin(axis=1))


def test_counts_get_a_root_embeddings_nothing_and_loud_columns_a_cap(rng):
    embeddings, counts = rng.standard_normal((200, 64)), rng.poisson(1.0, (200, 64)).astype(float)
    assert_array_equal(Scaling.of(embeddings)(embeddings), embeddings)
    expected = normalize(np.sqrt(counts + 3 / 8) - np.sqrt(3 / 8))
    assert_allclose(Scaling.of(counts)(counts), expected)
    embeddings[:, 0] *= 1e6
    deviations = Scaling.of(embeddings)(embeddings).std(axis=0)
    assert deviations[0] / np.median(deviations) == pytest.approx(3, rel=0.15)
