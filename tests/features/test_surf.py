from itertools import product

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from nearclass.features import SURF
from nearclass.features.keypoints import upright_descriptors

pytest.importorskip("mahotas")


@pytest.fixture(scope="module")
def blobs():
    noise = gaussian_filter(np.random.default_rng(0).normal(size=(160, 160)), 3)
    return (255 * (noise - noise.min()) / np.ptp(noise)).astype(np.uint8)


@pytest.mark.parametrize("point", [(80.2, 70.7, 1.7), (60.0, 90.5, 3.6)])
def test_upright_descriptors_equal_sums_over_the_pixels(blobs, point):
    pixels, (y, x, scale) = blobs.astype(float), point
    half, expected = round(scale), np.zeros((4, 4, 4))
    for i, j in product(range(20), repeat=2):
        row, column = int(y + scale * (i - 9.5)) + 1, int(x + scale * (j - 9.5)) + 1
        box = pixels[row - half : row + half, column - half : column + half]
        dx, dy = box[:, half:].sum() - box[:, :half].sum(), box[half:].sum() - box[:half].sum()
        weight = np.exp(-((i - 9.5) ** 2 + (j - 9.5) ** 2) / (2 * 3.3**2))
        expected[:, i // 5, j // 5] += weight * np.array([dx, dy, abs(dx), abs(dy)])
    found = upright_descriptors(pixels.cumsum(axis=0).cumsum(axis=1), np.array([point]))
    np.testing.assert_allclose(found[0], expected.ravel(), atol=1e-8)


def test_only_oriented_descriptors_survive_a_quarter_turn(blobs):
    def similarity(upright):
        surf = SURF(width=160, upright=upright)
        (before, places), (after, turned) = surf.locate(blobs), surf.locate(np.rot90(blobs))
        expected = np.column_stack([places[:, 1], 1 - places[:, 0]])
        twins = np.linalg.norm(expected[:, None] - turned, axis=2).argmin(axis=1)
        return np.median((before * after[twins]).sum(axis=1))

    assert similarity(upright=True) < 0.8 < 0.9 < similarity(upright=False)


def test_points_are_turned_by_default(blobs):
    default, turned = (surf.transform([blobs]) for surf in (SURF(), SURF(upright=False)))
    np.testing.assert_array_equal(default, turned)


@pytest.mark.parametrize("upright", [True, False])
def test_the_margin_recovers_points_near_the_edges(blobs, upright):
    descriptors, places = SURF(width=160, upright=upright).locate(blobs)
    _, inner = SURF(width=160, upright=upright, margin=0).locate(blobs)
    assert 0 <= places.min() < 0.05 < 0.15 < inner.min()
    assert places.max() < 1
    np.testing.assert_allclose(np.linalg.norm(descriptors, axis=1), 1, rtol=1e-6)


def test_max_points_keeps_the_strongest(blobs):
    faint_left = np.where(np.arange(160) < 80, blobs // 8 + 112, blobs).astype(np.uint8)
    _, places = SURF(width=160, max_points=20).locate(faint_left)
    assert len(places) == 20
    assert places[:, 0].min() > 0.45


@pytest.mark.parametrize(("upright", "margin"), list(product([True, False], [0, 48])))
def test_flat_and_thin_images_have_no_keypoints(upright, margin):
    images = [np.full((50, 50), 7, np.uint8), np.full((1, 900), 7, np.uint8)]
    found = SURF(upright=upright, margin=margin).extract(images)
    assert found.problems == dict.fromkeys([0, 1], "no keypoints found")
