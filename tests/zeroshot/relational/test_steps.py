"""Das and Lee's three steps as plain functions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import approx_fprime, linear_sum_assignment, minimize
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

from nearclass.evaluation import generalized_scores
from nearclass.zeroshot import (
    calibrate,
    choose_gamma,
    fit_embedding,
    move_descriptors,
    solve_correspondence,
)
from nearclass.zeroshot.relational import correspondence
from nearclass.zeroshot.relational.embedding import _has_settled, relational_loss


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def network(rng):
    return [rng.standard_normal(shape) for shape in [(3, 7), 7, (7, 4), 4]]


def relations(points):
    return cdist(points, points, "sqeuclidean")


def test_class_statistics_give_the_loss_over_images(rng):
    layers, attributes = network(rng), rng.standard_normal((5, 3))
    codes = np.repeat(np.arange(5), [1, 2, 3, 4, 5])
    X = rng.standard_normal((len(codes), 4))
    means = np.array([X[codes == c].mean(axis=0) for c in range(5)])
    mapped = np.maximum(attributes @ layers[0] + layers[1], 0) @ layers[2] + layers[3]
    over_images = ((mapped[codes] - X) ** 2).sum(axis=1).mean()
    spread = ((means[codes] - X) ** 2).sum(axis=1).mean()
    structure = ((relations(mapped) - relations(means)) ** 2).mean()
    decay = ((layers[0] ** 2).sum() + (layers[2] ** 2).sum()) / 2
    loss, _ = relational_loss(layers, attributes, means, np.bincount(codes) / 15, 0.3, 0.02)
    assert loss + spread == pytest.approx(over_images + 0.3 * structure + 0.02 * decay)


@pytest.mark.parametrize("rho", [0.0, 0.3])
@pytest.mark.parametrize("layer", range(4))
def test_the_network_gradient_matches_finite_differences(rng, rho, layer):
    layers, shares = network(rng), rng.dirichlet(np.ones(5))
    problem = rng.standard_normal((5, 3)), rng.standard_normal((5, 4)), shares, rho, 0.02

    def loss(flat):
        changed = [*layers[:layer], flat.reshape(layers[layer].shape), *layers[layer + 1 :]]
        return relational_loss(changed, *problem)[0]

    gradient = relational_loss(layers, *problem)[1][layer].ravel()
    assert_allclose(gradient, approx_fprime(layers[layer].ravel(), loss), rtol=1e-4, atol=1e-3)


def test_the_network_generalises_in_the_data_s_own_units(rng):
    attributes = 100 * rng.random((60, 4))
    means = attributes @ rng.standard_normal((4, 80)) / 1e4 - 7
    embedding = fit_embedding(attributes[:50], means[:50], weight_decay=1e-4, n_hidden=100)
    assert np.abs(embedding(attributes[50:]) - means[50:]).mean() < 0.1 * means.std(axis=0).mean()


def test_the_structural_loss_brings_the_relations_closer(rng):
    attributes, means = rng.standard_normal((2, 30, 10))

    def mismatch(rho):
        embedding = fit_embedding(attributes, means, rho=rho, weight_decay=0.03, n_hidden=100)
        return np.abs(relations(embedding(attributes)) - relations(means)).mean()

    assert mismatch(1.0) < mismatch(0.0) / 2


def test_a_network_cut_short_says_so(rng):
    with pytest.warns(ConvergenceWarning, match="5 epochs"):
        assert len(fit_embedding(*rng.standard_normal((2, 9, 3)), max_epochs=5).losses) == 5


@pytest.mark.parametrize("n_classes", [2, 3, 8, 20])
def test_small_networks_converge_rather_than_oscillate(rng, n_classes):
    losses = fit_embedding(rng.random((n_classes, 30)), rng.random((n_classes, 50))).losses
    assert losses[-1] < 1.05 * losses.min() < 0.1


def test_a_rising_loss_is_not_convergence():
    assert _has_settled([1.0] * 60, tol=0.01)
    assert not _has_settled([1.0] * 59 + [2.0], tol=0.01)


def equation_7(matrix, descriptors, images, groups, weight):
    lasso = sum(np.linalg.norm(matrix[groups == g], axis=0).sum() for g in set(groups))
    return ((matrix @ images - descriptors) ** 2).sum() + weight * lasso


def test_the_correspondence_gradient_matches_finite_differences(rng):
    problem = rng.standard_normal((4, 3)), rng.standard_normal((6, 3)), np.array([0, 0, 1, 2]), 0.7
    matrix = 0.1 + rng.random((4, 6))
    value, gradient = correspondence.correspondence_loss(matrix, *problem)
    assert value == pytest.approx(equation_7(matrix, *problem))
    numeric = approx_fprime(matrix.ravel(), lambda flat: equation_7(flat.reshape(4, 6), *problem))
    assert_allclose(gradient.ravel(), numeric, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("groups", [np.arange(4), np.array([0, 0, 1, 1])])
def test_conditional_gradient_is_feasible_and_as_low_as_slsqp(rng, groups):
    descriptors, images = rng.standard_normal((4, 3)), rng.standard_normal((7, 3))
    found = solve_correspondence(descriptors, images, groups=groups, group_weight=0.5)
    assert found.matrix.min() >= 0
    assert_allclose(found.matrix.sum(axis=1), 1)
    assert_allclose(found.matrix.sum(axis=0), 4 / 7)

    def violations(flat):
        matrix = flat.reshape(4, 7)
        return np.append(matrix.sum(axis=1) - 1, matrix.sum(axis=0)[1:] - 4 / 7)

    peer = minimize(
        lambda flat: equation_7(flat.reshape(4, 7), descriptors, images, groups, 0.5),
        np.full(28, 1 / 7),
        method="SLSQP",
        bounds=[(0, None)] * 28,
        constraints={"type": "eq", "fun": violations},
        options={"maxiter": 500, "ftol": 1e-10},
    )
    assert found.objective == pytest.approx(
        equation_7(found.matrix, descriptors, images, groups, 0.5)
    )
    assert found.objective == pytest.approx(peer.fun, rel=3e-3)
    assert found.objective - found.gap <= peer.fun


def test_one_step_is_optimal_transport(rng):
    descriptors, images = rng.standard_normal((2, 8, 5))
    matrix = solve_correspondence(descriptors, images, n_steps=1).matrix
    _, partners = linear_sum_assignment(cdist(descriptors, images, "sqeuclidean"))
    assert_allclose(move_descriptors(descriptors, images, matrix), images[partners])


def test_the_group_term_acts_only_with_several_descriptors_a_class(rng):
    descriptors, images = rng.standard_normal((4, 3)), rng.standard_normal((12, 3))

    def effect(groups):
        without, heavy = (
            solve_correspondence(
                descriptors, images, groups=groups, group_weight=w, n_steps=20, tol=0
            )
            for w in (0.0, 5.0)
        )
        return np.abs(without.matrix - heavy.matrix).max()

    assert effect(None) < 1e-12
    assert effect(["a", "a", "b", "b"]) > 0.05


def test_a_descriptor_without_images_stays():
    moved = move_descriptors([[0.0], [9.0]], [[1.0], [3.0]], [[1.0, 1.0], [0.0, 0.0]])
    assert_array_equal(moved, [[2], [9]])


def test_solvers_that_stop_early_say_so(rng, monkeypatch):
    problem = rng.standard_normal((5, 3)) / 3, rng.standard_normal((40, 3))
    monkeypatch.setattr(correspondence, "_MAX_STEPS", 3)
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        solve_correspondence(*problem)
    monkeypatch.setattr(correspondence, "_MAX_SIMPLEX_PIVOTS", 1)
    with (
        pytest.warns(UserWarning, match="numItermax"),
        pytest.raises(RuntimeError, match="simplex"),
    ):
        solve_correspondence(*problem)


def test_calibration_touches_only_the_seen():
    distances, seen = [[1.0, 2.0]], np.array([False, True])
    assert_array_equal(calibrate(distances, seen, 1.5), [[1, 3]])
    assert_array_equal(calibrate(distances, seen, 1.5, kind="shifted"), [[1, 3.5]])


@pytest.mark.parametrize("kind", ["scaled", "shifted"])
def test_the_chosen_gamma_is_as_good_as_a_grid_s(rng, kind):
    codes, seen = rng.integers(6, size=2000), np.arange(6) < 4
    distances = 3 + rng.random((2000, 6)) - 0.5 * np.eye(6)[codes] - 0.4 * seen

    def harmonic_mean(gamma):
        predicted = calibrate(distances, seen, gamma, kind=kind).argmin(axis=1)
        return generalized_scores(codes, predicted, range(4)).harmonic_mean

    best = max(map(harmonic_mean, np.linspace(0, 1.5, 76)))
    assert harmonic_mean(choose_gamma(distances, codes, seen, kind=kind)) > 0.98 * best
