import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import nbnn_reference as reference
from nearclass import kernels

seeds, widths = st.integers(0, 2**16), st.integers(1, 70)


def random_metrics(rng, n_classes, width):
    factors = rng.normal(size=(n_classes, width, width))
    return factors @ factors.swapaxes(1, 2) / width


def random_bags(rng, count, width, most=130):
    return [rng.normal(size=(rng.integers(1, most), width)) for _ in range(count)]


def packed(matrices):
    return matrices[(..., *np.triu_indices(matrices.shape[-1]))]


def triplet_problem(rng, width, n_images=12, n_classes=4):
    scatters = random_metrics(rng, n_images * n_classes, width) / np.sqrt(width)
    scatters = scatters.reshape(n_images, n_classes, width, width)
    return scatters, rng.integers(n_classes, size=n_images), random_metrics(rng, n_classes, width)


@given(seeds, widths, st.sampled_from([0, 1e9]))
def test_mahalanobis_distances(seed, width, offset):
    rng = np.random.default_rng(seed)
    X, Y = (
        rng.normal(offset, size=(rng.integers(1, 250), width)),
        rng.normal(offset, size=(3, width)),
    )
    metrics, rows = random_metrics(rng, 3, width), rng.integers(-1, 3, size=(len(X), 3))

    def expected(residuals):
        return np.einsum("ica,cab,icb->ic", residuals, metrics, residuals)

    close = {"rtol": 1e-4, "atol": 1e-5}
    to_centres = kernels.mahalanobis_distances(X, Y, metrics)
    np.testing.assert_allclose(to_centres, expected(X[:, None] - Y), **close)
    to_rows = np.where(rows < 0, np.inf, expected(X[:, None] - Y[rows]))
    np.testing.assert_allclose(kernels.mahalanobis_distances(X, Y, metrics, rows), to_rows, **close)


@given(seeds, widths)
def test_residual_scatters(seed, width):
    rng = np.random.default_rng(seed)
    bags, points = random_bags(rng, 3, width), rng.normal(size=(20, width))
    rows = [rng.integers(-1, 20, size=(len(bag), 2)) for bag in bags]
    found = kernels.residual_scatters(bags, points, np.concatenate(rows))
    for bag, matches, scatters in zip(bags, rows, found, strict=True):
        residuals = (bag[:, None] - points[matches]) * (matches >= 0)[..., None]
        expected = np.einsum("ica,icb->cab", residuals, residuals)
        np.testing.assert_allclose(scatters, packed(expected), rtol=1e-4, atol=1e-3)


@given(seeds, st.integers(1, 20))
def test_image_to_class_distances(seed, width):
    rng = np.random.default_rng(seed)
    bags, gallery = random_bags(rng, 3, width, 20), random_bags(rng, 4, width, 20)
    metrics = random_metrics(rng, 2, width)
    scatters = reference.scatters(bags + gallery, {3: 1, 4: 0, 5: 1, 6: 0}, 2)[:3]
    for given_metrics, used in [(None, reference.identities(scatters)), (metrics, metrics)]:
        found = kernels.image_to_class_distances(bags, gallery, list("baba"), given_metrics)
        expected = reference.class_distances(scatters, used)
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


@given(seeds, widths, st.sampled_from([0.0, 0.3, 1.0]))
def test_triplet_loss(seed, width, trade_off):
    rng = np.random.default_rng(seed)
    scatters, codes, metrics = triplet_problem(rng, width)
    weights = rng.integers(3, size=12) / 2
    loss = kernels.triplet_loss(
        packed(scatters), codes, metrics, trade_off=trade_off, sample_weight=weights
    )
    value, gradient, n_active = reference.triplet_loss(
        scatters, codes, metrics, weights, [trade_off] * 12
    )
    assert loss.value == pytest.approx(value, rel=1e-4)
    assert loss.n_active == n_active
    np.testing.assert_allclose(loss.gradient, gradient, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_gradient_matches_finite_differences(seed):
    scatters, codes, metrics = triplet_problem(np.random.default_rng(seed), 4)
    loss = kernels.triplet_loss(packed(scatters), codes, metrics)
    assert 0 < loss.n_active < 36
    for entry in np.ndindex(metrics.shape):
        step = np.zeros_like(metrics)
        step[entry] = 1e-3
        up, down = (
            kernels.triplet_loss(packed(scatters), codes, metrics + s) for s in (step, -step)
        )
        assert (up.value - down.value) / 2e-3 == pytest.approx(loss.gradient[entry], abs=3e-3)


def test_the_gradient_does_not_depend_on_the_threads():
    scatters, codes, metrics = triplet_problem(np.random.default_rng(0), 9, n_images=450)
    one, three = (kernels.triplet_loss(packed(scatters), codes, metrics, n_jobs=n) for n in (1, 3))
    assert one.value == three.value
    np.testing.assert_array_equal(one.gradient, three.gradient)


@given(seeds, widths, st.sampled_from([-100, 0, 100]))
def test_project_psd(seed, width, shift):
    matrices = np.random.default_rng(seed).normal(size=(3, width, width)) + shift * np.eye(width)
    np.testing.assert_allclose(
        kernels.project_psd(matrices), reference.project_psd(matrices), atol=1e-4
    )


@given(seeds, widths, st.integers(1, 11), st.sampled_from([1e-3, 1, 500]))
def test_match_kernel_equals_its_double_sum(seed, width, power, scale):
    rng = np.random.default_rng(seed)
    a, b = ([scale * np.abs(bag) for bag in random_bags(rng, n, width)] for n in (3, 2))
    for others, given_others in [(b, b), (a, None)]:
        expected = [[((f @ g.T) ** power).mean() for g in others] for f in a]
        np.testing.assert_allclose(
            kernels.match_kernel(a, given_others, power), expected, rtol=1e-4
        )


EYE, METRICS = np.eye(2), np.stack([np.eye(2)] * 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: kernels.mahalanobis_distances(EYE, EYE, EYE), "metrics must be one square"),
        (lambda: kernels.mahalanobis_distances(EYE, EYE, METRICS, [[0, 2]] * 2), "rows must lie"),
        (lambda: kernels.mahalanobis_distances(EYE, EYE[:0], METRICS), "Y is empty"),
        (lambda: kernels.residual_scatters([EYE], EYE, [[0]]), r"rows must be .* \(2, classes"),
        (lambda: kernels.image_to_class_distances([EYE], [EYE], [0, 1]), "y must label each"),
        (lambda: kernels.triplet_loss(np.ones((1, 2, 4)), [0], METRICS), "must be packed"),
        (lambda: kernels.triplet_loss(np.ones((1, 2, 3)), [2], METRICS), "y must hold"),
        (
            lambda: kernels.triplet_loss(np.full((1, 2, 3), np.nan), [0], METRICS),
            "scatters has NaN",
        ),
        (lambda: kernels.project_psd(METRICS * np.nan), "metrics has NaN"),
        (lambda: kernels.match_kernel([EYE], [np.eye(3)]), r"bags_b\[0\] has 3 columns"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
