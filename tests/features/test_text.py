import numpy as np
import pytest

import nearclass as nc
from nearclass.cli import main
from nearclass.core.estimator import Records
from nearclass.core.statistics import unit_length
from nearclass.features import DeepFeatures, ImageClassifier, JoinedFeatures
from nearclass.features.deep import Weights
from nearclass.features.text import as_words, sentences_of
from toy_images import PATTERNS, toy_image, write_network
from toy_names import write_clip

SIGLIP = "google/siglip-base-patch16-224"  # half the download of SigLIP 2
IMAGES = [toy_image(pattern, 0) for pattern in PATTERNS]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp("clip") / "clip")


def transformers_own(name, texts, images, **padding):
    """Return the logits of the model's own forward pass."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    words = transformers.AutoTokenizer.from_pretrained(name)(texts, return_tensors="pt", **padding)
    pixels = transformers.AutoImageProcessor.from_pretrained(name)(images, return_tensors="pt")
    with torch.inference_mode():
        return transformers.AutoModel.from_pretrained(name)(**words, **pixels).logits_per_image


@pytest.mark.parametrize(
    "name", ["polar_bear", "polar+bear", "PolarBear", "003.polar_bear", " polar\t bear"]
)
def test_a_name_is_read_as_words(name):
    assert as_words(name).lower() == "polar bear"


@pytest.mark.parametrize("name", ["C++", "t-shirt", "iPhone", "3.5 inch disk", "DNA", "7"])
def test_other_names_stay_as_they_are(name):
    assert as_words(name) == name


@pytest.mark.parametrize(
    ("name", "negation"),
    [
        *(("mug", text) for text in ("not a mug", "no mug", "non-mug", "not_mug", "without mug")),
        *(("Mugs", text) for text in ("NoMug", "NotMug", "nonmug", "mug-free", "1.no_mugs")),
        ("with_mask", "without_mask"),
        ("an apple", "not an apple"),
        ("杯子", "不是杯子"),
    ],
)
def test_a_name_that_negates_another_stands_for_everything_else(name, negation):
    found = sentences_of([negation, name, "bike"], "{}")
    assert found == {negation: ["other"], name: [as_words(name)], "bike": ["bike"]}


@pytest.mark.parametrize(
    "names", [["no entry", "stop"], ["notebook", "ebook"], ["notice", "ice"], ["nonet", "net ball"]]
)
def test_other_names_are_no_negations(names):
    assert sentences_of(names, "{}") == {name: [name] for name in names}


def test_a_description_may_be_a_negation_or_take_the_place_of_one():
    assert sentences_of({1: "a mug", 0: "no mug"}, "{}")[0] == ["other"]
    assert sentences_of({"mug": "mug", "no mug": "a plate"}, "{}")["no mug"] == ["a plate"]


@pytest.mark.parametrize("names", ["κούπα,ποδήλατο", "杯子,自行车"])
def test_names_in_any_script_go_to_a_multilingual_network(names, tmp_path, monkeypatch):
    asked = []

    def stop(features, _kind, precision):
        asked.extend(features)
        raise ValueError("no download is wanted here")

    monkeypatch.setattr("nearclass.photos.routes.extractor_for", stop)
    assert main(["fit", "--names", names, "-o", str(tmp_path / "model.npz")]) == 1
    assert asked[0] == JoinedFeatures().first == "google/siglip2-base-patch16-224"


def test_every_description_goes_into_every_template():
    found = sentences_of({"a_b": ["x_y", "z"], 2: "{two}"}, ["{}", "one {} {other}"])
    assert found == {
        "a_b": ["x y", "one x y {other}", "z", "one z {other}"],
        2: ["{two}", "one {two} {other}"],
    }


@pytest.mark.parametrize(
    ("names", "templates", "message"),
    [
        (["a", "b"], ["a photo"], "where the name goes"),
        (["a", "b"], [], "where the name goes"),
        (["a", "a"], None, "given twice: 'a'"),
        (["a", "_"], None, "'_' has an empty name"),
        ([], None, "empty"),
    ],
)
def test_bad_names_are_refused(names, templates, message):
    with pytest.raises(ValueError, match=message):
        sentences_of(names, templates)


def test_clip_agrees_with_transformers_and_averages_unit_vectors(clip):
    network = DeepFeatures(clip)
    one, other = (network.encode_names(PATTERNS, templates=t) for t in ("A {}", "the {}"))
    found = nc.NameClassifier(one).fit().predict_proba(network.transform(IMAGES))
    logits = transformers_own(clip, [f"a {name}" for name in PATTERNS], IMAGES, padding=True)
    np.testing.assert_allclose(found, logits.softmax(1), atol=1e-3)
    both = network.encode_names(PATTERNS, templates=["a {}", "the {}"])
    mean = unit_length(np.array([one[name] + other[name] for name in PATTERNS]))
    np.testing.assert_allclose([*both.values()], mean, atol=1e-4)


def test_siglip_2_reads_lower_case_padded_to_64_tokens(tmp_path):
    """Its tokenizer, unlike SigLIP's and CLIP's, keeps capitals and states no length."""
    torch, transformers = pytest.importorskip("torch"), pytest.importorskip("transformers")
    tokens = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", "A", "a", "b"]
    vocabulary = {token: n for n, token in enumerate(tokens)}
    as_published = {"padding_side": "right", "model_input_names": ["input_ids"]}
    transformers.GemmaTokenizer(vocabulary, [], **as_published).save_pretrained(tmp_path)
    tower = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.SiglipConfig(text_config=tower, vision_config=tower)
    (model := transformers.SiglipModel(config).requires_grad_(False)).save_pretrained(tmp_path)

    found = DeepFeatures(tmp_path).encode_names(["Ab"], templates="{}")["Ab"]
    ids = torch.tensor([[vocabulary["a"], vocabulary["b"], *[vocabulary["<pad>"]] * 62]])
    expected = model.get_text_features(input_ids=ids).pooler_output[0]
    np.testing.assert_allclose(found, expected / expected.norm(), atol=1e-5)


def test_a_saved_model_predicts_without_the_text_tower(clip, tmp_path, monkeypatch):
    network = DeepFeatures(clip)
    model = ImageClassifier(network, nc.NameClassifier(network.encode_names(PATTERNS))).fit()
    nc.save(model, tmp_path / "model.npz")
    monkeypatch.setattr("transformers.CLIPTextModel.forward", None)
    monkeypatch.setattr("transformers.AutoTokenizer.from_pretrained", None)
    assert nc.load(tmp_path / "model.npz").predict(IMAGES).tolist() == list(PATTERNS)


def test_an_extractor_from_an_older_file_keeps_its_unprojected_features(clip, tmp_path):
    from PIL import Image

    Image.fromarray(IMAGES[0]).save(path := tmp_path / "dots.png")
    new, old = DeepFeatures(clip).fit(), DeepFeatures(clip)
    old._records = Records(Weights(new.revision_, pooling="unprojected"))
    assert [one.transform([path]).shape for one in (new, old)] == [(1, 12), (1, 32)]


def test_a_long_description_is_read_to_its_end(clip):
    start = "word " * 40
    found = DeepFeatures(clip).encode_names({"a": start + "dots", "b": start + "rings"})
    assert np.abs(found["a"] - found["b"]).max() > 1e-3


def test_a_network_without_a_text_tower_is_refused(tmp_path):
    with pytest.raises(ValueError, match=r"has no text tower.*siglip"):
        DeepFeatures(write_network(tmp_path / "vit")).encode_names(PATTERNS)


def test_the_real_siglip_agrees_with_transformers(data_dir):
    pytest.importorskip("transformers")
    names = ["desk_chair", "desk_lamp", "mobile_phone", "phone"]
    paths = [nc.io.list_images(data_dir / "office31/webcam" / name).paths[0] for name in names]
    network = DeepFeatures(SIGLIP, precision="float32")
    texts = network.encode_names(names, templates=["This is a photo of a {}."])
    model, X = nc.NameClassifier(texts).fit(), network.transform(paths)
    logits = transformers_own(
        SIGLIP,
        [f"This is a photo of a {name.replace('_', ' ')}." for name in names],
        [nc.io.read_image(path) for path in paths],
        padding="max_length",
    )
    np.testing.assert_allclose(np.log(model.predict_proba(X)), logits.log_softmax(1), atol=1e-2)
    assert model.predict(X).tolist() == names


@pytest.mark.parametrize("names", ["hot dog,not hotdog", "fly,no flies", "0_mug,1_not_mug"])
def test_a_negation_may_spell_its_subject_otherwise(names):
    assert [*sentences_of(names.split(","), "{}").values()][1] == ["other"]
