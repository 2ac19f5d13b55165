"""Networks with unusual inputs or outputs, each tiny and with random weights."""

import json
from importlib.util import find_spec

import numpy as np
import pytest

from nearclass.core.estimator import Records
from nearclass.features import DeepFeatures
from nearclass.features.deep import Weights
from toy_images import toy_image, write_network

torch = pytest.importorskip("torch")
hf = pytest.importorskip("transformers")

IMAGE = toy_image("dots", 0)
TOWER = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
TOWER |= {"num_attention_heads": 2, "patch_size": 8}


def saved(folder, build, size=(32, 32), **processor):
    """Return the network, and the inputs that its processor makes of IMAGE."""
    torch.manual_seed(0)
    (network := build().eval().requires_grad_(False)).save_pretrained(folder)
    usual = {"image_processor_type": "ViTImageProcessor"}
    usual["size"] = {"height": size[0], "width": size[1]}
    (folder / "preprocessor_config.json").write_text(json.dumps(processor or usual))
    return network, hf.AutoImageProcessor.from_pretrained(folder)(IMAGE, return_tensors="pt")


def check_patches(folder, tokens, rows, columns):
    patches, places = DeepFeatures(folder, output="patches").locate(IMAGE)
    np.testing.assert_allclose(patches, tokens / tokens.norm(dim=1, keepdim=True), atol=1e-4)
    assert [len(np.unique(axis)) for axis in places.T] == [columns, rows]


def check_embedding(extractor, expected):
    np.testing.assert_allclose(extractor.transform([IMAGE])[0], expected, atol=1e-4)


def test_vit_mae_keeps_all_its_patches_in_order(tmp_path):
    config = hf.ViTMAEConfig(image_size=32, **TOWER)
    network, inputs = saved(tmp_path, lambda: hf.ViTMAEModel(config))
    network.config.mask_ratio = 0.0
    tokens = network(**inputs, noise=torch.arange(16.0)[None]).last_hidden_state[0]
    check_patches(tmp_path, tokens[1:], 4, 4)
    check_embedding(DeepFeatures(tmp_path), tokens[0])


@pytest.mark.filterwarnings("ignore:.*its input follows the shape of each image")
def test_siglip_2_gets_all_its_inputs_and_loses_its_padding(tmp_path):
    config = hf.Siglip2Config(text_config=TOWER, vision_config=TOWER | {"num_patches": 16})
    processor = {"image_processor_type": "Siglip2ImageProcessor", "patch_size": 8}
    network, inputs = saved(
        tmp_path, lambda: hf.Siglip2Model(config), max_num_patches=20, **processor
    )
    output = network.get_image_features(**inputs)
    check_patches(tmp_path, output.last_hidden_state[0, :16], 4, 4)
    both = DeepFeatures(tmp_path).transform([IMAGE, IMAGE[:30]])
    np.testing.assert_allclose(both[0], output.pooler_output[0], atol=1e-4)


@pytest.mark.parametrize("family", ["CLIP", "Siglip"])
def test_a_fine_tuned_classifier_needs_no_text_tower(tmp_path, family):
    config = getattr(hf, f"{family}Config")(
        text_config=TOWER, vision_config=TOWER | {"image_size": 32}
    )
    network, inputs = saved(
        tmp_path, lambda: getattr(hf, f"{family}ForImageClassification")(config)
    )
    check_embedding(DeepFeatures(tmp_path), network.vision_model(**inputs).pooler_output[0])
    with pytest.raises(ValueError, match="no text tower"):
        DeepFeatures(tmp_path).encode_names(["a", "b"])


def test_a_grid_that_is_not_square(tmp_path):
    config = hf.ViTConfig(image_size=[16, 64], **TOWER)
    network, inputs = saved(tmp_path, lambda: hf.ViTModel(config), (16, 64))
    check_patches(tmp_path, network(**inputs).last_hidden_state[0, 1:], 2, 8)


def test_a_pyramid_halves_its_grid(tmp_path):
    config = hf.SwinConfig(embed_dim=8, depths=[1, 1], num_heads=[1, 1], window_size=2)
    network, inputs = saved(tmp_path, lambda: hf.SwinModel(config), (16, 64))
    check_patches(tmp_path, network(**inputs).last_hidden_state[0], 2, 8)


def test_yolos_has_its_extra_tokens_last(tmp_path):
    config = hf.YolosConfig(image_size=[32, 32], num_detection_tokens=9, **TOWER)
    network, inputs = saved(tmp_path, lambda: hf.YolosModel(config))
    check_patches(tmp_path, network(**inputs).last_hidden_state[0, 1:17], 4, 4)


def test_a_map_with_its_channels_last(tmp_path, monkeypatch):
    def channels_last(self, pixel_values, usual=hf.ResNetModel.forward):
        output = usual(self, pixel_values)
        output.last_hidden_state = output.last_hidden_state.permute(0, 2, 3, 1)
        return output

    extractor = DeepFeatures(write_network(tmp_path, "resnet"), output="patches")
    expected = extractor.transform([IMAGE])
    monkeypatch.setattr(hf.ResNetModel, "forward", channels_last)
    np.testing.assert_array_equal(extractor.transform([IMAGE]), expected)


def test_a_stored_pooler_is_used_only_if_it_was_trained_or_an_older_model_used_it(tmp_path):
    config = hf.ViTConfig(image_size=32, **TOWER)
    network, inputs = saved(tmp_path / "random", lambda: hf.ViTModel(config))
    output, new = network(**inputs), DeepFeatures(tmp_path / "random").fit()
    check_embedding(new, output.last_hidden_state[0, 0])
    old = DeepFeatures(tmp_path / "random")
    old._records = Records(Weights(new.revision_, pooling="stored"))
    check_embedding(old, output.pooler_output[0])
    assert not old._is_like(new)

    network.pooler.dense.bias += 0.1
    saved(tmp_path / "trained", lambda: network)
    check_embedding(DeepFeatures(tmp_path / "trained"), network(**inputs).pooler_output[0])


def test_a_missing_pooler_makes_no_difference_to_an_older_model(tmp_path):
    new = DeepFeatures(write_network(tmp_path)).fit()
    old = new._holding(Weights(new.revision_, pooling="stored"))
    check_embedding(old, new.transform([IMAGE])[0])
    assert old._is_like(new)


@pytest.mark.skipif(bool(find_spec("torchvision")), reason="torchvision is installed")
@pytest.mark.parametrize(
    ("config", "processor", "advice"),
    [
        ({"model_type": "dinov3_vit"}, "DINOv3ViTImageProcessorFast", "pip install torchvision"),
        ({"architecture": "resnet18", "pretrained_cfg": {}}, None, "pip install timm torchvision"),
    ],
)
def test_a_network_that_needs_more_packages_names_them(tmp_path, config, processor, advice):
    (tmp_path / "config.json").write_text(json.dumps(config))
    if processor:
        settings = json.dumps({"image_processor_type": processor})
        (tmp_path / "preprocessor_config.json").write_text(settings)
    with pytest.raises(ImportError, match=advice):
        DeepFeatures(tmp_path).transform([IMAGE])
