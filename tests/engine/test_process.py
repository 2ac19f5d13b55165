"""The Gaussian process and its choice of questions, each against an obvious reference."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF
from sklearn.preprocessing import normalize

from nearclass.engine.gaussian_process import (
    LEAST_ERROR,
    NOISE,
    GaussianProcess,
    Inputs,
    most_informative,
)

CODES = np.arange(60) % 3


def inputs_with(priors, n_coordinates=0):
    rng = np.random.default_rng(0)
    points = normalize(rng.standard_normal((60, 12)) + 2 * np.eye(12)[CODES])
    coordinates = normalize(rng.standard_normal((60, 4)))[:, :n_coordinates]
    return Inputs(points, coordinates, priors, np.ones(60))


def test_the_posterior_is_that_of_scikit_learns_regressor():
    inputs = inputs_with(np.full((60, 3), 1 / 3))
    process = GaussianProcess(inputs[:20], CODES[:20], 2.0, 1.0, weight=0.0)
    peer = GaussianProcessRegressor(RBF(0.5**0.5), alpha=NOISE, optimizer=None)
    peer.fit(inputs.points[:20], np.eye(3)[CODES[:20]] - 1 / 3)
    expected, covariance = peer.predict(inputs.points[20:], return_cov=True)
    means, variances = process.posterior(inputs[20:])
    assert_allclose(means, expected, atol=1e-9)
    assert_allclose(variances, covariance[..., 0].diagonal(), atol=1e-9)
    assert_allclose(process.covariance(inputs[20:]), covariance[..., 0], atol=1e-9)


@pytest.mark.parametrize("n_coordinates", [0, 4])
def test_the_kernel_is_positive_and_has_the_variances_on_its_diagonal(n_coordinates):
    inputs = inputs_with(np.full((60, 3), 1 / 3), n_coordinates)
    kernel = inputs.kernel(inputs, 2.0)
    assert_allclose(kernel.diagonal(), inputs.variances)
    assert np.linalg.eigvalsh(kernel).min() > 0


def test_the_horizon_comes_from_leaving_each_label_out():
    inputs = inputs_with(0.1 + 0.7 * np.eye(3)[CODES], 4)
    process = GaussianProcess.fit(inputs, CODES, 1.0, 1.0)
    others = (np.arange(60) != n for n in range(60))
    left_out = (replace(process, inputs=inputs[rest], codes=CODES[rest]) for rest in others)
    variances = [each.posterior(inputs[[n]])[1][0] for n, each in enumerate(left_out)]
    usual = 1.3 * np.quantile(variances / inputs.variances, 0.75)
    assert process.horizon == pytest.approx(usual + (1 - usual) * 3 / 63)


def test_labels_keep_answers_that_hold_and_switch_off_those_that_do_not():
    guesses = np.random.default_rng(1).integers(3, size=60)
    right, random = (inputs_with(0.1 + 0.7 * np.eye(3)[codes]) for codes in (CODES, guesses))
    assert GaussianProcess.fit(right, CODES, 2.0, 1.0).weight > 0.9
    assert GaussianProcess.fit(random, CODES, 2.0, 1.0).weight < 0.2
    assert GaussianProcess.fit(random, CODES, 2.0, 0.1).weight > 0.9


def test_each_question_is_the_one_that_most_reduces_the_weighted_variance():
    inputs = inputs_with(np.full((60, 3), 1 / 3), 4)
    kernel, errors = inputs.kernel(inputs, 2.0), np.random.default_rng(2).random(60)

    def left(asked):
        noisy = kernel[np.ix_(asked, asked)] + NOISE * np.eye(len(asked))
        return (
            errors @ (kernel - kernel[:, asked] @ np.linalg.solve(noisy, kernel[asked])).diagonal()
        )

    expected = []
    for _ in range(8):
        expected.append(min(set(range(60)) - set(expected), key=lambda n: left([*expected, n])))
    assert most_informative(kernel, errors - LEAST_ERROR, 8).tolist() == expected
