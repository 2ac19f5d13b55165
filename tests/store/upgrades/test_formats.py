"""The files of every format open whole, and no stored field can change unnoticed."""

import copy
import json
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pytest

import nearclass as nc
from fixtures.freeze import probabilities
from model_files import description_of, rewritten
from nearclass.features import ImageClassifier
from nearclass.store.archive import Archive
from nearclass.store.model_file import FORMAT, format_of, may_hide_labels
from nearclass.store.schema import kinds
from nearclass.store.upgrades import upgrade
from nearclass.store.values import Encoder, decode
from toy_models import adapt_again, toy_rows

ROOT = Path(__file__).parents[2] / "fixtures"
FORMATS = sorted(ROOT.glob("format-*"))
MODELS = sorted([*ROOT.glob("format-*/[A-Z]*.npz"), *ROOT.glob("format-*/variants/[A-Z]*.npz")])
OTHERS = sorted(ROOT.glob("format-*/others/*.npz"))
# Adapted, these kept no mean and scale of the source.
WITHOUT_MOMENTS = [ROOT / f"format-1/{n}.npz" for n in ("PCAT", "SGF", "GFK", "CrossDomainMetric")]


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(ROOT)))


def assert_as_recorded(model, path, record):
    with np.load(path.with_name(f"{record}.npz")) as recorded:
        np.testing.assert_allclose(probabilities(model), recorded[path.stem], atol=1e-4)


def saved_again(model, folder):
    nc.save(model, folder / "again.npz")
    assert json.loads(description_of(folder / "again.npz"))["format"] == FORMAT
    return nc.load(folder / "again.npz")


def test_every_kind_has_a_fixture_of_the_current_format():
    paths = [path for path in MODELS + OTHERS if ROOT / f"format-{FORMAT}" in path.parents]
    text = "".join(map(description_of, paths))
    assert [tag for tag in kinds() if f'"kind": "{tag}"' not in text] == []


def learns_again(model, path):
    """Format 8 has another engine, which learns again from an older file's batch and labels."""
    has_input = model._records.taught or getattr(model._records.adapted, "batch", None)
    return bool(has_input) and ROOT / "format-8" not in path.parents


def assert_no_less_accurate(model, path, record):
    truth = toy_rows(3, per_class=1)[1]
    with np.load(path.with_name(f"{record}.npz")) as recorded:
        now, then = (
            model.classes_[p.argmax(axis=1)] for p in (probabilities(model), recorded[path.stem])
        )
    assert (now == truth).sum() >= (then == truth).sum()


@each(MODELS)
def test_a_model_predicts_as_recorded_and_still_does_once_saved_again(path, tmp_path):
    loaded = nc.load(path)
    again = saved_again(loaded, tmp_path)
    np.testing.assert_array_equal(probabilities(again), probabilities(loaded))
    states = {"expected": again}
    if path not in WITHOUT_MOMENTS:
        states["unadapted"] = nc.trust.unadapted(again)
    for record, model in states.items():
        check = assert_no_less_accurate if learns_again(model, path) else assert_as_recorded
        check(model, path, record)


@pytest.mark.parametrize("name", ["NameClassifier", "PrototypeClassifier", "DANBNN"])
def test_the_labels_of_format_7_stay_and_outlast_another_batch(name):
    model, (rows, labels) = nc.load(ROOT / f"format-7/{name}.npz"), toy_rows(1)
    for _ in range(2):
        assert model.predict(rows[:8]).tolist() == labels[:8].tolist()
        assert model.predict_proba(rows[:8]).max(axis=1).min() > 0.999
        model.adapt(toy_rows(2)[0])


def test_a_class_of_format_7_without_a_name_keeps_its_examples():
    model = nc.load(ROOT / "format-7/variants/NameClassifier-nameless.npz")
    assert model.predict(toy_rows(2)[0][:2]).tolist() == ["z", "z"]
    assert model.text_embeddings_.any(axis=1).tolist() == [True] * 8 + [False]


@pytest.mark.parametrize(
    "name", ["variants/PrototypeClassifier-shifted", "variants/PrototypeClassifier-updated"]
)
def test_a_batch_of_format_7_keeps_its_classes_with_labels_or_without(name):
    path = ROOT / f"format-7/{name}.npz"
    with path.open("rb") as file:
        archive = Archive(file)
        old = decode(archive.description["model"], archive.array, "model", 7).adapted["batch"]
    model = nc.load(path)
    assert np.mean(model.predict(old["rows"]) == model.classes_[old["posteriors"].argmax(1)]) > 0.97


@each(WITHOUT_MOMENTS)
def test_what_format_1_did_not_keep_is_pointed_out(path):
    with pytest.warns(UserWarning, match="kept no mean and scale of the source"):
        earlier = nc.trust.unadapted(nc.load(path))
    assert earlier.projection_ is None
    np.testing.assert_array_equal(earlier.mean_, nc.load(path).mean_)


@each([path for path in MODELS if not path.stem.endswith(("-table", "-added"))])
def test_a_model_adapts_again_from_its_fitted_state(path):
    model = nc.load(path)
    model = model.classifier_ if isinstance(model, ImageClassifier) else model
    with pytest.warns(UserWarning, match="format 1") if path in WITHOUT_MOMENTS else nullcontext():
        earlier = nc.trust.unadapted(model)
    if model._records.taught:  # labels last, whatever batch comes between
        earlier = copy.copy(model).adapt(toy_rows(5)[0])
    found = probabilities(adapt_again(model))
    np.testing.assert_allclose(found.sum(axis=1), 1)
    np.testing.assert_array_equal(found, probabilities(adapt_again(earlier)))


@pytest.mark.parametrize("folder", FORMATS, ids=lambda folder: folder.name)
def test_estimators_that_do_not_predict_load_too(folder, tmp_path):
    found = {p.stem: saved_again(nc.load(p), tmp_path) for p in (folder / "others").iterdir()}
    assert found["VisualWords"].transform(np.ones((2, 6))).shape == (2, 5)
    pooling = "unprojected" if folder.name == "format-1" else "trained"
    is_old = folder.name < "format-8"
    assert found["DeepFeatures"]._use == ("embedding", pooling, is_old)
    assert {found[name].scale for name in ("DeepFeatures", "SURF")} == {
        "each" if is_old else "auto"
    }
    assert found["DeepFeatures"].precision == ("float32" if folder.name == "format-1" else "auto")
    assert found["SURF"].upright is False
    assert len(found["DeepFeatures"].revision_) == 40
    assert repr(found["unfitted"]) == repr(
        ImageClassifier(nc.features.RootSIFT(width=99), nc.DANBNN(3))
    )
    assert not hasattr(found["unfitted"], "classes_")


@pytest.mark.parametrize("folder", FORMATS[1:], ids=lambda folder: folder.name)
def test_a_stored_index_and_graph_find_their_own_rows(folder):
    index, graph = (nc.load(folder / f"others/{name}.npz") for name in ("Index", "Neighbors"))
    rows = toy_rows(0)[0]
    scores, found = index.search(rows[2:], exclude=-1)
    assert found[:, 0].tolist() == list(range(2, 32))
    np.testing.assert_allclose(scores, 1, atol=1e-5)
    assert index.add(rows[:1], groups=0).tolist() == [32]
    assert graph.transform(rows).indices[::3].tolist() == list(range(32))


@pytest.mark.parametrize("name", ["PrototypeClassifier", "variants/PrototypeClassifier-shifted"])
def test_the_source_of_format_1_has_exactly_the_stored_means_and_covariance(name):
    model, (rows, labels) = nc.load(ROOT / f"format-1/{name}.npz"), toy_rows(0)
    source = model._fitted.source

    def moments(rows, codes):
        means = np.array([rows[codes == code].mean(axis=0) for code in np.unique(codes)])
        return means, np.cov((rows - means[np.unique(codes, return_inverse=True)[1]]).T, bias=True)

    for found, expected in zip(
        moments(source.rows, source.codes), moments(rows, labels), strict=True
    ):
        np.testing.assert_allclose(found, expected, atol=1e-9)
    assert not nc.trust.is_unknown(model, rows).all()
    before = model.predict(rows)
    model.partial_fit(rows[:3] + 3, ["new"] * 3)
    assert model.predict(rows[3:6] + 3).tolist() == ["new"] * 3
    assert model.predict(rows).tolist() == before.tolist()  # so its adaptation is still there


@pytest.mark.parametrize("name", ["PrototypeClassifier", "ZeroShotClassifier"])
def test_a_model_of_format_1_gets_bounds_that_hold_its_source_and_any_old_batch(name):
    adapted, rows = nc.load(ROOT / f"format-1/{name}.npz"), toy_rows(0)[0]
    fitted = nc.trust.unadapted(adapted)
    assert not fitted._strays(rows).any()
    assert fitted._strays(1e4 * rows).all()
    assert not adapted._strays(1e4 * rows).any()


@pytest.mark.parametrize("version", range(2, 7))
def test_a_format_that_no_release_wrote_is_refused(version, tmp_path):
    path = ROOT / "format-7/NBNN.npz"
    description = json.dumps(json.loads(description_of(path)) | {"format": version})
    with pytest.raises(ValueError, match=f"its format is {version}, which no release wrote"):
        nc.load(rewritten(path, tmp_path / "edited", description=description))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("format-1/PrototypeClassifier", True),
        ("format-1/variants/PrototypeClassifier-fitted", False),
        ("format-1/variants/ZeroShotClassifier-fitted", True),
        ("format-1/NBNN", False),
        ("format-7/PrototypeClassifier", False),
        ("format-7/RelationalZSL", True),
        ("format-8/ZeroShotClassifier", False),
    ],
)
def test_some_older_models_may_hide_their_labels(name, expected):
    path = ROOT / f"{name}.npz"
    assert may_hide_labels(nc.load(path), format_of(path)) is expected


@pytest.mark.parametrize("name", ["NBNN", "others/SURF"])
def test_a_fitted_attribute_that_format_1_did_not_have_is_refused(name, tmp_path):
    path = ROOT / f"format-1/{name}.npz"
    description = json.loads(description_of(path))
    description["model"]["state"]["novel_"] = 0
    with pytest.raises(ValueError, match="has the unknown field 'novel_'"):
        nc.load(rewritten(path, tmp_path / "edited", description=json.dumps(description)))


def objects_in(node):
    if isinstance(node, dict):
        yield node
    if isinstance(node, (dict, list)):
        for part in node.values() if isinstance(node, dict) else node:
            yield from objects_in(part)


def edits(node):
    """Yield `node` with one field added, dropped or renamed, and the name that tells of it."""
    yield {**node, "novel": 0}, "novel"
    for name in node:
        yield {key: value for key, value in node.items() if key != name}, name
        yield {key + "x" * (key == name): value for key, value in node.items()}, f"{name}x"


@each([path for path in MODELS if path.parent in FORMATS] + OTHERS)
def test_any_renamed_dropped_or_added_field_is_refused_by_name(path, tmp_path):
    description, accepted = json.loads(description_of(path)), []
    for node in list(objects_in(description)):
        whole = dict(node)
        for edited, name in edits(whole):
            node.clear()
            node.update(edited)
            try:
                nc.load(rewritten(path, tmp_path / "edited", description=json.dumps(description)))
                accepted.append(name)
            except ValueError as error:
                accepted += [] if f"'{name}'" in str(error) else [f"{name} ({error})"]
        node.clear()
        node.update(whole)
    # Without its one fitted attribute, that is a sound format 1 file of an unfitted extractor.
    assert accepted == (["revision_"] if path == ROOT / "format-1/others/DeepFeatures.npz" else [])


@each(sorted(ROOT.glob("format-[17]/[A-Z]*.npz")))
def test_upgrading_leaves_its_input_alone(path):
    version = int(path.parent.name[-1])
    with path.open("rb") as file:
        archive = Archive(file)
        old = decode(archive.description["model"], archive.array, "model", version)
    before = copy.deepcopy(old)
    first, second = (Encoder().encode(upgrade(old, version), "model") for _ in range(2))
    assert first == second
    assert repr(old) == repr(before)
