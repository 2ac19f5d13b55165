import weakref
from collections import Counter

import joblib
import numpy as np
import pytest

import nearclass as nc
from nearclass.features import DeepFeatures, ImageClassifier, JoinedFeatures, extractor, network
from toy_images import PATTERNS, write_domain, write_network
from toy_names import write_clip


@pytest.fixture(scope="module")
def networks(tmp_path_factory):
    """Their embeddings have 12 and 16 columns."""
    folder = tmp_path_factory.mktemp("networks")
    return write_clip(folder / "clip"), write_network(folder / "vit")


@pytest.fixture
def photos(tmp_path):
    """More than a batch of them."""
    return nc.io.list_images(write_domain(tmp_path / "photos", 7))


def calls_of(monkeypatch, owner, name):
    calls, function = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *a, **k: calls.append(a) or function(*a, **k))
    return calls


def each_alone(networks, paths, **options):
    return np.hstack(
        [DeepFeatures(one, cache=False, **options).transform(paths) for one in networks]
    )


@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_rows_are_both_embeddings_from_one_decoding(networks, photos, monkeypatch, precision):
    expected = each_alone(networks, photos.paths, precision=precision)
    decodings = calls_of(monkeypatch, extractor, "read_image")
    found = JoinedFeatures(*networks, precision=precision).transform(photos.paths)
    np.testing.assert_array_equal(found, expected)
    assert len(decodings) == len(photos.paths)


def test_a_network_sees_only_what_its_own_cache_lacks(networks, photos, monkeypatch):
    paths, (first, second) = photos.paths, (DeepFeatures(n, precision="float32") for n in networks)
    expected = each_alone(networks, paths, precision="float32")
    first.transform(paths[::2])
    second.transform(paths[::3])
    decodings = calls_of(monkeypatch, extractor, "read_image")
    seen = calls_of(monkeypatch, network.Network, "inputs")
    found = JoinedFeatures(*networks, precision="float32").transform(paths)
    np.testing.assert_allclose(found, expected, atol=1e-3)  # the batches differ
    kinds = Counter(call[0].model.config.model_type for call in seen)
    assert kinds == {"clip_vision_model": 10, "vit": 14}
    assert len(decodings) == len(paths) - len(paths[::6])

    decodings.clear()
    np.testing.assert_array_equal(
        np.hstack([first.transform(paths), second.transform(paths)]), found
    )
    assert decodings == []


def test_decoded_images_do_not_pile_up(networks, photos, monkeypatch):
    images, n_alive, read = [], [], extractor.read_image

    def watched(*arguments, **options):
        images.append(weakref.ref(image := read(*arguments, **options)))
        n_alive.append(sum(one() is not None for one in images))
        return image

    monkeypatch.setattr(extractor, "read_image", watched)
    JoinedFeatures(*networks, precision="float32", cache=False).transform(photos.paths * 4)
    assert max(n_alive) < 24  # one network is a batch of 16 ahead of the other


def test_both_networks_stay_loaded(networks, photos, monkeypatch):
    joined = JoinedFeatures(*networks, precision="float32")
    joined.transform(photos.paths[:1])
    loadings = calls_of(monkeypatch, network, "load_weights")
    joined.transform(photos.paths[1:2])
    assert loadings == []


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_unusable_images_keep_their_places(networks, photos, n_jobs):
    expected = each_alone(networks, photos.paths)
    images = [b"no", *photos.paths[:5], "gone.png", *photos.paths[5:], b"no"]
    with joblib.parallel_config("threading", n_jobs=n_jobs):
        found = JoinedFeatures(*networks).extract(images)
    assert list(found.problems) == [0, 6, len(images) - 1]
    np.testing.assert_allclose(found.features, expected, atol=1e-3)


def test_the_first_reads_the_names_and_the_second_is_extra(networks):
    joined = JoinedFeatures(*networks).fit()
    found, expected = (
        one.encode_names(PATTERNS, templates="my {}") for one in (joined, DeepFeatures(networks[0]))
    )
    np.testing.assert_equal(found, expected)
    assert found.logit_scale == expected.logit_scale
    assert joined.extra_columns_ == 16


def test_a_saved_model_is_tied_to_both_networks_weights(networks, photos, tmp_path):
    joined = JoinedFeatures(networks[0], second := write_network(tmp_path / "second"))
    model = ImageClassifier(joined, nc.PrototypeClassifier()).fit(photos.paths, photos.labels)
    nc.save(model, tmp_path / "model.npz")
    loaded = nc.load(tmp_path / "model.npz")
    assert loaded.extractor_.extra_columns_ == 16
    np.testing.assert_allclose(
        loaded.predict_proba(photos.paths), model.predict_proba(photos.paths)
    )
    write_network(second, seed=1)
    with pytest.raises(ValueError, match="second has changed since fitting"):
        loaded.predict(photos.paths)


def test_embed_writes_both(networks, photos, tmp_path):
    nc.photos.embed(JoinedFeatures(*networks), photos, tmp_path / "both.npz")
    written = nc.io.read_features(tmp_path / "both.npz")
    np.testing.assert_array_equal(written.features, each_alone(networks, photos.paths))
