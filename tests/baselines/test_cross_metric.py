from itertools import product

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning

from nearclass.baselines import CrossDomainMetric
from nearclass.baselines.neighbours import learn_metric


def bregman_projections(source, target, same, gamma, sweeps=400):
    """Davis et al.'s ITML: project onto one constraint at a time, with dual corrections."""
    slack = np.where(same, *np.percentile(cdist(source, target, "sqeuclidean"), [5, 95]))
    metric, duals = np.eye(source.shape[1]), np.zeros(same.shape)
    for _, i, j in product(range(sweeps), range(len(source)), range(len(target))):
        difference, sign = source[i] - target[j], 1 if same[i, j] else -1
        distance = difference @ metric @ difference
        step = min(duals[i, j], sign * gamma / (gamma + 1) * (1 / distance - 1 / slack[i, j]))
        duals[i, j] -= step
        slack[i, j] = 1 / (1 / slack[i, j] + sign * step / gamma)
        moved = metric @ difference
        metric += sign * step / (1 - sign * step * distance) * np.outer(moved, moved)
    return metric


@pytest.mark.parametrize("gamma", [0.3, 2.0])
def test_the_metric_is_the_one_that_bregman_projections_reach(gamma):
    rng = np.random.default_rng(0)
    source, target = rng.normal(size=(6, 4)), rng.normal(size=(3, 4))
    same = np.arange(6)[:, None] % 3 == np.arange(3)
    root = learn_metric(source, target, same, gamma, 1000)
    expected = bregman_projections(source, target, same, gamma)
    assert np.abs(expected - np.eye(4)).max() > 0.3
    np.testing.assert_allclose(root @ root.T, expected, atol=2e-3)


@pytest.fixture
def noisy_domains():
    rng = np.random.default_rng(0)
    y = np.arange(80) % 2
    source, target = rng.normal(size=(2, 80, 12))
    source[:, 0], target[:, 0] = 3 * y + source[:, 0] / 2, 3 * y + target[:, 0] / 2
    return source, y, target, [*y[:20], *[None] * 60]


def test_target_labels_teach_it_to_ignore_noise(noisy_domains):
    source, y, target, few = noisy_domains
    model = CrossDomainMetric().fit(source, y)
    euclidean = model.adapt(target).score(target[20:], y[20:])
    assert model.adapt(target, few).score(target[20:], y[20:]) > max(euclidean, 0.97)


def test_it_says_when_it_has_not_converged(noisy_domains):
    source, y, target, few = noisy_domains
    with pytest.warns(ConvergenceWarning, match="raise max_steps"):
        CrossDomainMetric(max_steps=2).fit(source, y).adapt(target, few)
