"""A network sees the whole picture, unless its model was fitted on a crop."""

import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import nearclass as nc
from model_files import description_of, rewritten
from nearclass.features import DeepFeatures, JoinedFeatures
from nearclass.features.framing import Framing
from nearclass.photos.data import check_extractor
from nearclass.store.extractors import extractor_from_text
from toy_images import toy_image, write_domain, write_network

hf, Image = pytest.importorskip("transformers"), pytest.importorskip("PIL.Image")

SQUARE = {"height": 32, "width": 32}
CROP = {"do_center_crop": True, "crop_size": SQUARE}
PROCESSORS = {
    "Bit": {"size": {"shortest_edge": 36}} | CROP,  # DINOv2's
    "CLIP": {"size": {"shortest_edge": 32}} | CROP,
    "ConvNext": {"size": {"shortest_edge": 32}, "crop_pct": 0.875},
    "DeiT": {"size": {"height": 40, "width": 40}} | CROP,
    "PoolFormer": {"size": SQUARE, "crop_pct": 0.9} | CROP,
}
WIDE = np.hstack([toy_image("dots", 0), toy_image("rings", 0)])


def cropping_network(folder, family="Bit"):
    settings = {"image_processor_type": f"{family}ImageProcessor"} | PROCESSORS[family]
    (write_network(folder) / "preprocessor_config.json").write_text(json.dumps(settings))
    return folder


def plain(folder, **options):
    return DeepFeatures(folder, precision="float32", **options)


@pytest.mark.parametrize("output", ["embedding", "patches"])
@pytest.mark.parametrize("family", PROCESSORS)
def test_the_edges_count_unless_the_crop_is_asked_for(tmp_path, family, output):
    folder, marked = cropping_network(tmp_path, family), WIDE.copy()
    marked[:, :2] = 0
    assert not np.allclose(*plain(folder, output=output).transform([WIDE, marked]), atol=1e-3)
    cropped = plain(folder, output=output, crop=True).transform([WIDE, marked])
    np.testing.assert_allclose(*cropped, atol=1e-5)


def test_the_whole_picture_is_squashed_and_its_patches_cover_it(tmp_path):
    folder = cropping_network(tmp_path)
    processor = hf.AutoImageProcessor.from_pretrained(folder)
    pixels = processor(WIDE, size=SQUARE, do_center_crop=False, return_tensors="pt")
    tokens = hf.AutoModel.from_pretrained(folder)(**pixels).last_hidden_state.detach()
    np.testing.assert_allclose(plain(folder).transform([WIDE])[0], tokens[0, 0], atol=0.01)
    whole, cropped = (plain(folder, output="patches", crop=c).locate(WIDE)[1] for c in (0, 1))
    assert whole[[0, -1]].tolist() == [[0.125, 0.125], [0.875, 0.875]]
    np.testing.assert_allclose(cropped[0], [1 / 3, 1 / 6], atol=1e-6)


@pytest.mark.parametrize("crops", [True, False])
@pytest.mark.parametrize("height", [1, 3, 200])
def test_a_long_strip_is_not_blurred(crops, height):
    size = {"height": 256, "width": 256}
    processor = hf.BitImageProcessor(size=size, crop_size=size, do_center_crop=False)
    if crops:
        processor = hf.BitImageProcessor(size={"shortest_edge": 300}, crop_size=size)
    stripes = (np.arange(4000) // 32 + np.arange(height)[:, None] // 2) % 2
    strip = Image.fromarray(np.uint8(255 * stripes)).convert("RGB")
    expected = processor(strip.resize((256, 256)), do_resize=False, do_center_crop=False)
    found = Framing(processor).tensors(strip, is_cropped=False)["pixel_values"]
    assert np.corrcoef(np.ravel(found), np.ravel(expected["pixel_values"]))[0, 1] > 0.98
    assert found.std() > 0.9 * np.std(expected["pixel_values"])


class LikeTimms:
    """timm's processor fixes its steps when it is built, and knows no `do_center_crop`."""

    def __init__(self, pretrained_cfg):
        self.data_config, edge = pretrained_cfg, round(32 / pretrained_cfg["crop_pct"])
        self.steps = hf.BitImageProcessor(size={"shortest_edge": edge}, **CROP)

    def __call__(self, images, return_tensors):
        return self.steps(images, return_tensors=return_tensors)

    def to_dict(self):
        return {"data_config": self.data_config}


def test_a_processor_like_timms_is_built_again_without_its_crop():
    processor, image = LikeTimms({"crop_pct": 0.875}), Image.fromarray(WIDE)
    expected = processor.steps(image.resize((32, 32)), do_resize=False, return_tensors="pt")
    assert Framing(processor).tensors(image, False)["pixel_values"].equal(expected["pixel_values"])


def test_the_pixels_do_not_depend_on_whether_torchvision_is_installed(tmp_path, monkeypatch):
    auto = hf.models.auto.image_processing_auto
    asked, load = [], auto._load_backend_class
    monkeypatch.setattr(auto, "is_torchvision_available", lambda: True)
    monkeypatch.setattr(auto, "_load_backend_class", lambda *a: asked.append(a[1]) or load(*a))
    plain(cropping_network(tmp_path)).transform([WIDE])
    assert asked == ["pil"]


def test_each_setting_has_its_own_cache(tmp_path):
    folder, path = cropping_network(tmp_path / "network"), tmp_path / "wide.png"
    Image.fromarray(WIDE).save(path)
    for crop in (True, False, True):
        found, expected = plain(folder, crop=crop).transform([path, WIDE])
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("version", [1, 7])
def test_an_older_file_keeps_its_crop(tmp_path, version):
    folder = cropping_network(tmp_path / "network")
    path = Path(__file__).parents[1] / f"fixtures/format-{version}/others/DeepFeatures.npz"
    text = description_of(path).replace('"facebook/dinov2-small"', json.dumps(str(folder)))
    text = text.replace(nc.load(path).revision_, plain(folder).fit().revision_)
    nc.save(nc.load(rewritten(path, tmp_path / "old.npz", description=text)), tmp_path / "again")
    pixels = hf.AutoImageProcessor.from_pretrained(folder)(WIDE, return_tensors="pt")
    tokens = hf.AutoModel.from_pretrained(folder)(**pixels).last_hidden_state.detach()
    for old in (nc.load(tmp_path / "again"), extractor_from_text(text, "features.npz")):
        found = old.set_params(precision="float32").transform([WIDE])
        np.testing.assert_allclose(found[0], tokens[0, 0], atol=1e-5)


def test_features_of_the_other_setting_are_refused_only_where_it_matters(tmp_path):
    photos = write_domain(tmp_path / "photos", 1)
    crops, squashes = cropping_network(tmp_path / "a"), write_network(tmp_path / "b")
    for build in (plain, lambda one, **more: JoinedFeatures(squashes, one, **more)):
        made = [build(one, crop=True).set_params(precision="float32") for one in (crops, squashes)]
        files = [nc.photos.embed(one, photos, tmp_path / "e.npz") for one in made]
        with pytest.raises(ValueError, match="of a central crop, which are not made as"):
            check_extractor(files[0], build(crops))
        check_extractor(files[1], build(squashes))


SHAPES = [(96, 192), (75, 41), (33, 33), (1, 50), (700, 3), (2, 2)]


@pytest.mark.skipif(not find_spec("openvino"), reason="no OpenVINO")
@pytest.mark.parametrize("crop", [False, True])
@pytest.mark.parametrize("family", [*PROCESSORS, "ViT"])
def test_the_fast_path_frames_as_the_processor_does(tmp_path, family, crop):
    folder = write_network(tmp_path) if family == "ViT" else cropping_network(tmp_path, family)
    images = [np.random.default_rng(0).integers(256, size=(*s, 3), dtype="u1") for s in SHAPES]
    fast, slow = (
        DeepFeatures(folder, output="patches", crop=crop),
        plain(folder, output="patches", crop=crop),
    )
    for image in images:
        for found, expected in zip(fast.locate(image), slow.locate(image), strict=True):
            np.testing.assert_allclose(found, expected, atol=1e-4)
    needs_processor = fast._runtimes("cpu", is_lone=True)[1].preparation is None
    assert needs_processor == (family == "PoolFormer" and crop)
