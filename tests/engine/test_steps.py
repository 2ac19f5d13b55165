"""The steps of adaptation, each against an obvious reference."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist, pdist
from scipy.special import softmax
from sklearn.metrics import cohen_kappa_score
from sklearn.preprocessing import normalize

from nearclass.engine import graph
from nearclass.engine.batch import Items
from nearclass.engine.graph import Graph, group_copies
from nearclass.engine.open_set import margins
from nearclass.engine.priors import sinkhorn_scaling, with_prior
from nearclass.engine.self_training import GAP_SHRINKAGE, Problem, align, surest_of_each_class
from nearclass.prototypes.source import class_distances
from nearclass.prototypes.whitening import Scaling
from nearclass.trust.calibration import estimate_accuracy


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_graph_is_the_normalised_one_of_nearest_neighbours(rng):
    rows = normalize(rng.standard_normal((100, 5)))
    cosines = rows @ rows.T - 9 * np.eye(100)
    is_near = (-cosines).argsort(axis=1).argsort(axis=1) < graph.NEIGHBOURS
    weights = is_near * cosines**3
    weights += weights.T
    degrees = weights.sum(axis=1)
    expected = weights / np.sqrt(np.outer(degrees, degrees))
    assert_allclose(Graph.of(rows).normalised().toarray(), expected, atol=1e-6)


def test_propagation_nears_zhous_closed_form(rng):
    found = Graph.of(normalize(rng.standard_normal((100, 5))))
    posteriors = rng.dirichlet(np.ones(3), 100)
    exact = np.linalg.solve(np.eye(100) - 0.6 * found.normalised().toarray(), posteriors)
    assert_allclose(found.propagate(posteriors, 0.6), normalize(exact, "l1"), atol=0.002)
    assert_allclose(found.propagate(posteriors, 0.0), posteriors)


def test_the_surest_candidates_of_each_class_are_pseudo_labelled():
    first = np.array([0.9, 0.6, 0.99, 0.8, 0.7, 0.4, 0.1])
    chosen = surest_of_each_class(np.c_[first, 1 - first], np.array([0, 1, 3, 4, 5, 6]), 0.5)
    assert chosen.tolist() == [0, 3, 6]


def test_the_metric_is_that_of_the_pooled_covariance_and_the_gaps(rng):
    source, batch, codes = *rng.standard_normal((2, 30, 4)), np.arange(30) % 3
    batch, pseudo_labels = batch[codes < 2] + 5, codes[codes < 2]
    means = np.array([source[codes == c].mean(axis=0) for c in range(3)])
    targets = np.array([batch[pseudo_labels == c].mean(axis=0) for c in range(2)])
    residuals = np.vstack([source - means[codes], batch - targets[pseudo_labels]])
    gaps = targets - means[:2]
    covariance = residuals.T @ residuals / 50 + gaps.T @ gaps / 2
    covariance += GAP_SHRINKAGE * np.trace(covariance) / 4 * np.eye(4)

    problem = Problem(batch, None, np.empty((20, 3)), np.arange(20), source, codes)
    moved, transform = align(problem, np.arange(20), pseudo_labels)
    expected = pdist(source, "mahalanobis", VI=np.linalg.inv(covariance))
    assert_allclose(pdist(source @ transform), expected)
    assert_allclose(moved, means + np.vstack([0.5 * 10 / 13 * gaps, np.zeros(4)]))


def test_a_matching_prior_gives_the_shares(rng):
    posteriors, shares = softmax(rng.standard_normal((200, 3)), axis=1), np.array([0.8, 0.2, 0])
    found = with_prior(posteriors, sinkhorn_scaling(posteriors, shares))
    assert_allclose(found.mean(axis=0), shares, atol=1e-6)


def test_kappa_is_cohens_between_neighbours_and_0_for_one_label(rng):
    codes, noise = np.arange(600) % 3, rng.standard_normal((600, 3))
    for apart in (0, 2, 50):
        found = Graph.of(normalize(noise + apart * np.eye(3)[codes]))
        expected = cohen_kappa_score(codes.repeat(8), codes[found.neighbours].ravel())
        assert found.kappa(codes) == pytest.approx(expected, abs=0.005)
    assert found.kappa(np.zeros(600, int)) == 0


@pytest.mark.parametrize(("n_items", "tolerance"), [(200, 1e-3), (700, 0.05)])
def test_diffusion_coordinates_give_the_kernel_on_the_smoothest_modes(rng, n_items, tolerance):
    codes = np.arange(n_items) % 7
    found = Graph.of(normalize(rng.standard_normal((n_items, 9)) + 9 * np.eye(9)[codes]))
    values, modes = np.linalg.eigh(found.normalised().toarray())
    exact = normalize((modes / (1 - graph.DIFFUSION * values))[:, -graph.MODES :])
    coordinates = found.diffusion_coordinates()
    assert_allclose(coordinates @ coordinates.T, exact @ exact.T, atol=tolerance)


def test_copies_and_bursts_are_grouped_and_other_rows_are_not(rng):
    items = rng.standard_normal((60, 64))
    shown = np.r_[np.arange(60), [3] * 200, [5], [7] * 9]
    rows = items[shown] + np.isin(shown, [7])[:, None] * rng.normal(0, 0.25, (len(shown), 64))
    assert_array_equal(group_copies(rows, 3), shown)


def test_neither_tight_classes_nor_a_dense_plane_are_bursts(rng):
    classes = np.eye(64)[np.arange(200) % 5] + rng.normal(0, 0.03, (200, 64))
    assert group_copies(classes, 5).max() == 199
    assert group_copies(rng.standard_normal((2000, 2)), 2).max() > 1800


def test_a_new_row_takes_one_step_from_its_neighbours(rng):
    rows, new = rng.standard_normal((100, 30)), 0.9 * rng.standard_normal((20, 30))
    stored, own = rng.dirichlet(np.ones(3), 100), rng.dirichlet(np.ones(3), 20)
    batch = Items.of(rows, rows, np.arange(100)).batch(stored, 0.6)
    link = batch.link(batch.sphere(np.vstack([new, rows[:5], rows[5:7] + 1e-5])))
    assert link.items.tolist() == [-1] * 20 + list(range(7))

    cosines = batch.sphere(new) @ batch.sphere(rows).T
    weights = np.where((-cosines).argsort(axis=1).argsort(axis=1) < 8, cosines**3, 0)
    weights *= 0.6 / np.maximum(weights.sum(axis=1, keepdims=True), batch.degree)
    expected = (1 - weights.sum(axis=1, keepdims=True)) * own + weights @ stored
    near = np.linalg.norm(new, axis=1) < np.median(np.linalg.norm(rows, axis=1))
    found = link.extend(stored, own, 0.6)
    assert_allclose(found[:20][near], expected[near], atol=0.01)
    assert_array_equal(found[20:], stored[:7])


def test_the_estimate_is_the_share_of_labels_that_the_opinions_back():
    labels = np.arange(998) % 2
    opinions = np.eye(2)[labels], np.full((998, 2), 0.5)
    assert estimate_accuracy(labels, opinions) == pytest.approx(0.75, abs=1e-3)
    assert estimate_accuracy(1 - labels, opinions[:1]) == 0.5


@pytest.mark.parametrize("leave_out", [False, True])
def test_margins_are_ratios_of_the_nearest_rows_of_each_class(rng, leave_out):
    rows, codes = rng.standard_normal((60, 4)), np.arange(60) % 6
    queries = rows if leave_out else rng.standard_normal((9, 4))
    distances = np.where(cdist(queries, rows) > 0, cdist(queries, rows), np.inf)
    by_class = np.column_stack(
        [np.sort(distances[:, codes == c])[:, :3].mean(axis=1) for c in range(6)]
    )
    ranked = np.sort(by_class)
    found = class_distances(queries, rows, codes, leave_out=leave_out)
    assert_allclose(found, by_class, atol=1e-5)
    assert_allclose(margins(found), 1 - ranked[:, 0] / ranked[:, 1:4].mean(axis=1), atol=1e-5)


def test_counts_get_a_root_embeddings_nothing_and_loud_columns_a_cap(rng):
    embeddings, counts = rng.standard_normal((200, 64)), rng.poisson(1.0, (200, 64)).astype(float)
    assert_array_equal(Scaling.of(embeddings)(embeddings), embeddings)
    expected = normalize(np.sqrt(counts + 3 / 8) - np.sqrt(3 / 8))
    assert_allclose(Scaling.of(counts)(counts), expected)
    embeddings[:, 0] *= 1e6
    deviations = Scaling.of(embeddings)(embeddings).std(axis=0)
    assert deviations[0] / np.median(deviations) == pytest.approx(3, rel=0.15)
