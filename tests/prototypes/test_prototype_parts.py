import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist
from scipy.special import softmax

from nearclass.core.statistics import class_means, squared_distances
from nearclass.engine.priors import estimate_priors
from nearclass.prototypes.points import Prototypes
from nearclass.prototypes.whitening import (
    WhiteningParameters,
    candidate_whitenings,
    choose_whitening,
    fit_whitening,
)
from nearclass.zeroshot.priors import ClassPriors, move_prototypes, shrunk_priors


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_chunked_statistics_match_the_obvious_ones(rng):
    X, codes = 1e6 + rng.standard_normal((5000, 3)), rng.integers(3, size=5000)
    means = class_means(X, codes, 4)
    assert_allclose(means, [*(X[codes == c].mean(axis=0) for c in range(3)), np.zeros(3)])
    assert_allclose(squared_distances(X, means[:3]), cdist(X, means[:3], "sqeuclidean"), atol=1e-9)


@pytest.mark.parametrize("n_rows", [12, 200], ids=["fewer rows than columns", "more"])
def test_whitened_distances_are_mahalanobis_distances(rng, n_rows):
    X, codes = rng.standard_normal((n_rows, 20)) @ rng.random((20, 20)), np.arange(n_rows) % 3
    residuals = X - class_means(X, codes, 3)[codes]
    covariance = residuals.T @ residuals
    covariance += 0.3 * np.trace(covariance) / 20 * np.eye(20)
    new = rng.standard_normal((6, 20))
    found = pdist(fit_whitening(X, codes, WhiteningParameters(False, 0.3, False))(new))
    expected = pdist(new, "mahalanobis", VI=np.linalg.inv(covariance))
    assert_allclose(found / found[0], expected / expected[0])


def test_the_preferred_whitening_stands_unless_another_is_clearly_better(rng):
    preferred, codes = WhiteningParameters(False, 10.0, False), np.arange(400) % 2
    X = rng.standard_normal((400, 40))
    X[:, 0] += 4 * codes
    candidates = candidate_whitenings(X.shape, preferred, "auto", "auto")
    assert choose_whitening(X, codes, candidates, rng) == preferred
    X[:, 0] /= 1000
    assert choose_whitening(X, codes, candidates, rng).standardize


def test_shares_are_recovered_from_overlapping_classes(rng):
    codes = rng.choice(3, 5000, p=[0.8, 0.2, 0.0])
    logits = 1.5 * (1.5 * np.eye(3)[codes] + rng.standard_normal((5000, 3)))
    probabilities = softmax(logits, axis=1)
    assert_allclose(estimate_priors(probabilities, np.ones(5000)), [0.8, 0.2, 0], atol=0.03)
    assert shrunk_priors(probabilities, np.ones(5000), noise=0.1)[0] > 0.75
    assert_allclose(shrunk_priors(probabilities, np.ones(5000), noise=1.0), 1 / 3)
    assert_allclose(shrunk_priors(probabilities[:4], np.ones(4), noise=0.1), 1 / 3)


def test_a_prototype_moves_by_its_share_of_the_evidence():
    start = Prototypes(
        np.array([[0.0], [100.0]]), np.zeros(2), pseudo_counts=np.array([10.0, 10.0])
    )
    shares = ClassPriors.given(np.array([1.0, 0.0]))
    moved = move_prototypes(start, np.full((30, 1), 4.0), shares, temperature=1.0, step=0.5)
    assert_allclose(moved.points, [[0.5 * 30 / 40 * 4], [100]])
