import numpy as np
import pytest
from scipy.integrate import quad_vec
from scipy.linalg import expm, logm
from scipy.spatial.distance import cdist
from scipy.stats import zscore
from sklearn.decomposition import PCA
from sklearn.neighbors import KNeighborsClassifier

from nearclass.baselines import GFK, PCAT, SGF, NearestNeighbour
from nearclass.baselines.neighbours import geodesic


@pytest.fixture
def domains():
    rng = np.random.default_rng(0)
    y = np.arange(60) % 3
    centres = rng.normal(size=(3, 9))
    source, target = (
        centres[y] + rng.normal(size=(60, 9)) @ rng.normal(scale=0.4, size=(9, 9)) for _ in range(2)
    )
    return source, y, 3 * target + 5


def geodesic_by_rotation(source, target, n_components):
    """Return t -> the projector at t, turning by half the log of the two subspaces' reflections."""
    first, last = (PCA(n_components).fit(X).components_ for X in (source, target))
    mirrors = [np.eye(source.shape[1]) - 2 * axes.T @ axes for axes in (first, last)]
    turn = logm(mirrors[1] @ mirrors[0]).real / 2
    return lambda t: expm(t * turn) @ first.T @ first @ expm(-t * turn)


def test_nearest_neighbour_agrees_with_scikit_learn_and_uses_target_labels(domains):
    source, y, target = domains
    model = NearestNeighbour().fit(source, y).adapt(target, [*y[:6], *[None] * 54])
    reference = KNeighborsClassifier(1).fit(np.vstack([source, target[:6]]), [*y, *y[:6]])
    assert (model.predict(target) == reference.predict(target)).all()


def test_pca_t_is_one_nearest_neighbour_on_the_targets_principal_components(domains):
    source, y, target = domains
    pca = PCA(3).fit(zscore(target))
    reference = KNeighborsClassifier(1).fit(pca.transform(zscore(source)), y)
    predicted = PCAT(n_components=3).fit(source, y).adapt(target).predict(target)
    assert (predicted == reference.predict(pca.transform(zscore(target)))).all()


@pytest.mark.parametrize("n_components", [1, 3, 7])  # two 7-d subspaces of 9-d share five axes
def test_gfk_distances_equal_numerical_integration_along_the_geodesic(domains, n_components):
    source, y, target = domains
    kernel, _ = quad_vec(geodesic_by_rotation(zscore(source), zscore(target), n_components), 0, 1)
    distances = cdist(zscore(target), zscore(source), "mahalanobis", VI=kernel) ** 2
    expected = np.column_stack([-distances[:, y == label].min(axis=1) for label in range(3)])
    model = GFK(n_components=n_components).fit(source, y).adapt(target)
    np.testing.assert_allclose(model.decision_function(target), expected, atol=1e-7)


def test_the_geodesic_is_the_rotation_of_one_subspace_onto_the_other(domains):
    source, target = zscore(domains[0]), zscore(domains[2])
    start, heading, angles = geodesic(source, target, 3)
    expected = geodesic_by_rotation(source, target, 3)
    for step in (0, 0.3, 1):
        basis = start * np.cos(step * angles) + heading * np.sin(step * angles)
        np.testing.assert_allclose(basis @ basis.T, expected(step), atol=1e-9)


def test_sgf_keeps_the_directions_of_the_sampled_subspaces_that_covary_with_the_labels(domains):
    source, y, target = domains
    projector = geodesic_by_rotation(zscore(source), zscore(target), 3)
    kernel = sum(projector(step) for step in np.linspace(0, 1, 4))
    covariance = zscore(source).T @ np.eye(3)[y]
    seen = kernel @ covariance
    expected = seen @ np.linalg.pinv(covariance.T @ seen, rcond=1e-10) @ seen.T
    model = SGF(n_components=3, n_subspaces=4).fit(source, y).adapt(target)
    np.testing.assert_allclose(model.projection_ @ model.projection_.T, expected, atol=1e-8)


def test_gfk_between_equal_domains_is_their_pca(domains):
    source, y, _ = domains
    gfk, pca = (cls(n_components=3).fit(source, y).adapt(source) for cls in (GFK, PCAT))
    np.testing.assert_allclose(
        gfk.decision_function(source + 1), pca.decision_function(source + 1), atol=1e-7
    )


@pytest.mark.parametrize("method", [PCAT, SGF, GFK])
def test_a_tiny_target_gets_fewer_components_or_a_clear_error(domains, method):
    source, y, target = domains
    model = method().fit(source, y)
    assert np.isfinite(model.adapt(target[:2]).decision_function(target)).all()
    with pytest.raises(ValueError, match="two different items in each domain"):
        model.adapt(target[[0, 0, 0]])
