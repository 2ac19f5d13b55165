import shutil
import tracemalloc

import joblib
import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import nearclass as nc
from nearclass.features import SURF, ImageClassifier, RootSIFT, vote_picture
from nearclass.features.cache import Description
from nearclass.io import UnusableImageError, list_images
from toy_images import toy_image, write_domain

cv2 = pytest.importorskip("cv2")
Image = pytest.importorskip("PIL.Image")
pytest.importorskip("mahotas")


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return list_images(write_domain(tmp_path_factory.mktemp("photos"), per_class=6))


@pytest.mark.parametrize(("extractor", "width"), [(RootSIFT(), 128), (SURF(), 64)])
def test_paths_arrays_and_images_give_the_same_unit_descriptors(photos, extractor, width):
    with Image.open(photos.paths[-1]) as image:
        forms = [photos.paths[-1], str(photos.paths[-1]), np.asarray(image), image]
        first, *others = extractor.transform(forms)
    assert (first.shape[1], first.dtype) == (width, np.float32)
    np.testing.assert_allclose(np.linalg.norm(first, axis=1), 1, rtol=1e-5)
    for other in others:
        np.testing.assert_array_equal(other, first)


def test_rootsift_products_are_the_hellinger_kernel_of_sift():
    pixels = toy_image("rings", 0)
    sift = cv2.SIFT_create(300, contrastThreshold=0.005).detectAndCompute(
        pixels[:, :, 0].copy(), None
    )[1]
    sift /= sift.sum(axis=1, keepdims=True)
    (bag,) = RootSIFT(width=96).transform([pixels])
    np.testing.assert_allclose(bag @ bag[0], np.sqrt(sift * sift[0]).sum(axis=1), atol=1e-5)


@pytest.mark.parametrize("extractor", [RootSIFT(), SURF()])
def test_places_are_x_then_y(extractor):
    canvas = np.full((288, 384, 3), 200, np.uint8)
    canvas[48:144, 240:336] = toy_image("squares", 0)
    x, y = np.median(extractor.locate(canvas)[1], axis=0)
    assert (x, y) == pytest.approx((0.75, 0.33), abs=0.1)


def test_the_cache_goes_by_content_and_settings(photos, tmp_path, monkeypatch, cache_folder):
    described, describe = [], RootSIFT._describe
    monkeypatch.setattr(RootSIFT, "_describe", lambda *a: described.append(1) or describe(*a))
    copy = shutil.copy(photos.paths[0], tmp_path / "copy.png")

    def extractions(extractor, path):
        described.clear()
        extractor.transform([path])
        return len(described)

    assert extractions(RootSIFT(), photos.paths[0]) == 1
    assert extractions(RootSIFT(), copy) == 0
    assert extractions(RootSIFT(width=200), copy) == 1
    assert extractions(RootSIFT(cache=False), copy) == 1
    for entry in cache_folder.rglob("*.npz"):
        entry.write_bytes(entry.read_bytes()[:100])
    assert [extractions(RootSIFT(), copy) for _ in range(2)] == [1, 0]
    shutil.copy(photos.paths[1], copy)
    assert extractions(RootSIFT(), copy) == 1


def test_a_cache_that_cannot_be_written_only_warns(photos, cache_folder):
    cache_folder.touch()
    with pytest.warns(UserWarning, match="NEARCLASS_CACHE") as caught:
        assert len(RootSIFT().transform(photos.paths[:2])) == 2
    assert len(caught) == 1


def test_workers_and_a_half_filled_cache_keep_the_order(photos):
    expected = RootSIFT(width=96, cache=False).transform(photos.paths * 2)
    RootSIFT(width=96).transform(photos.paths[::3])
    with joblib.parallel_config("threading", n_jobs=2):
        bags = RootSIFT(width=96).transform(photos.paths * 2)
    assert [bag.tobytes() for bag in bags] == [bag.tobytes() for bag in expected]


@pytest.mark.parametrize("extractor", [RootSIFT(), SURF()])
def test_unusable_images_are_named(photos, tmp_path, extractor):
    (tmp_path / "empty.jpg").touch()
    blank, strip = np.zeros((50, 50)), np.zeros((4000, 1))
    images = [
        tmp_path / "empty.jpg",
        photos.paths[-1],
        blank,
        tmp_path / "gone.jpg",
        strip,
        strip.T,
    ]
    extraction = extractor.extract(images)
    assert extraction.usable.tolist() == [1]
    assert [reason[:10] for reason in extraction.problems.values()] == [
        *("empty file", "no keypoin", "unreadable", "no keypoin", "no keypoin")
    ]
    with pytest.raises(UnusableImageError, match=r"empty\.jpg: empty file"):
        extractor.transform(images)


def test_features_are_held_in_memory_once(monkeypatch):
    large = Description(np.ones((1000, 128)), np.ones((1000, 2)))
    monkeypatch.setattr(RootSIFT, "_describe", lambda *_: large)
    tracemalloc.start()
    bags = RootSIFT().transform([np.zeros((9, 9), "u1")] * 100)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1.3 * sum(bag.nbytes for bag in bags)


def test_extractors_sit_in_pipelines_and_searches(photos):
    pipeline = make_pipeline(RootSIFT(width=96), nc.NBNN())
    search = GridSearchCV(pipeline, {"rootsift__max_points": [50, 100]}, cv=2)
    assert search.fit(photos.paths, photos.labels).best_score_ > 0.9


def test_an_image_classifier_skips_what_it_cannot_use_and_keeps_its_extractor(photos, tmp_path):
    model = ImageClassifier(RootSIFT(width=96), nc.DANBNN(n_rounds=1))
    with pytest.warns(UserWarning, match=r"skipped 1 of 10 images: 'X\[0\]: no keypoints"):
        model.fit([np.zeros((9, 9)), *photos.paths[::2]], ["none", *photos.labels[::2]])
    nc.save(model.adapt(photos.paths[1::2]), tmp_path / "model.npz")
    loaded = nc.load(tmp_path / "model.npz")
    assert loaded.predict(photos.paths).tolist() == photos.labels
    np.testing.assert_array_equal(
        loaded.predict_proba(photos.paths), model.predict_proba(photos.paths)
    )


def test_votes_are_drawn_where_each_class_is(photos):
    model = ImageClassifier(RootSIFT(width=192), nc.NBNN()).fit(photos.paths, photos.labels)
    both = np.hstack([toy_image("rings", 99), toy_image("squares", 99)])
    picture = np.asarray(vote_picture(model, both)).astype(int)[30:]
    ink = np.abs(picture[:, :, 0] - picture[:, :, 2]) > 50
    centres = [np.nonzero(panel)[1].mean() / panel.shape[1] for panel in np.hsplit(ink, 2)]
    rings, squares = centres if model.predict([both])[0] == "rings" else centres[::-1]
    assert rings < 0.4 < 0.6 < squares
