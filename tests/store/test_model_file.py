import io
import json
import os
import pickle
import subprocess
import sys
import tracemalloc
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import nearclass as nc
from damage import damaged
from model_files import description_of, rewritten
from nearclass.store.model_file import FORMAT, format_of
from toy_models import ATTRIBUTES, CLASSIFIERS, adapt_again, toy_model, toy_rows

X, _ = toy_rows(3)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("models")


@pytest.fixture(scope="module")
def saved(folder):
    @cache
    def save(name):
        nc.save(model := toy_model(name), folder / f"{name}.npz")
        return model, folder / f"{name}.npz"

    return save


def test_every_classifier_predicts_identically_in_a_new_process(saved, folder):
    np.save(folder / "X.npy", X)
    script = (
        "import sys, numpy as np, nearclass as nc\n"
        "X = np.load('X.npy')\n"
        "np.savez('out', **{n: nc.load(n + '.npz').predict_proba(X) for n in sys.argv[1:]})"
    )
    expected = {name: saved(name)[0].predict_proba(X) for name in CLASSIFIERS}
    subprocess.run([sys.executable, "-c", script, *CLASSIFIERS], cwd=folder, check=True)
    with np.load(folder / "out.npz") as found:
        np.testing.assert_equal(dict(found), expected)


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_loaded_model_is_whole(saved, name, tmp_path):
    model, path = saved(name)
    loaded = nc.load(path)
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    nc.save(loaded, tmp_path / "again.npz")
    assert (tmp_path / "again.npz").read_bytes() == path.read_bytes()
    twin = pickle.loads(pickle.dumps(model))
    np.testing.assert_allclose(
        adapt_again(loaded).predict_proba(X), adapt_again(twin).predict_proba(X), atol=1e-9
    )


def test_data_frames_and_column_names_are_kept(tmp_path, monkeypatch):
    pandas = pytest.importorskip("pandas")
    table, (rows, labels) = pandas.DataFrame(ATTRIBUTES).T, toy_rows(0)
    model = nc.ZeroShotClassifier(table).fit(pandas.DataFrame(rows, columns=list("uvwxyz")), labels)
    nc.save(model, tmp_path / "model")
    loaded = nc.load(tmp_path / "model")
    pandas.testing.assert_frame_equal(loaded.class_attributes, table)
    assert loaded.feature_names_in_.tolist() == list("uvwxyz")
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "pandas", None)
        without_pandas = nc.load(tmp_path / "model")
    np.testing.assert_array_equal(without_pandas.class_attributes["c"], [ATTRIBUTES["c"]])


def test_a_member_that_no_field_uses_is_refused(saved, tmp_path):
    with zipfile.ZipFile(rewritten(saved("NBNN")[1], tmp_path / "model"), "a") as archive:
        archive.writestr("99.npy", b"")
    with pytest.raises(ValueError, match=r"belong to no field: '99\.npy'"):
        nc.load(tmp_path / "model")


def test_plain_values_keep_their_types(tmp_path):
    values = [np.float32(0.1), np.int8(3), np.True_, np.str_("é"), -np.inf, (1, None), {2: [1.0]}]
    nc.save(nc.NBNN(n_jobs=values), tmp_path / "model")
    assert repr(nc.load(tmp_path / "model").n_jobs) == repr(values)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (LogisticRegression(), "only nearclass's own"),
        (type("Mine", (nc.NBNN,), {})(), "a Mine: a model file holds only"),
        (make_pipeline(nc.NBNN()), "ImageClassifier"),
        (nc.PrototypeClassifier(random_state=np.random.default_rng()), "random_state.*an integer"),
        ("model.npz", "an estimator and then a path"),
    ],
)
def test_what_cannot_be_saved_leaves_the_old_file(tmp_path, model, message):
    (tmp_path / "model").write_text("old")
    with pytest.raises(TypeError, match=message):
        nc.save(model, tmp_path / "model")
    assert (tmp_path / "model").read_text() == "old"


def test_a_model_can_be_saved_to_the_null_device(saved):
    nc.save(saved("NBNN")[0], os.devnull)
    assert Path(os.devnull).read_bytes() == b""


def test_only_a_model_file_has_a_format(saved, tmp_path):
    _, path = saved("NBNN")
    np.savez(tmp_path / "arrays.npz", X=X)
    (tmp_path / "table.csv").write_text("item,label\n")
    others = [tmp_path, *(tmp_path / name for name in ("arrays.npz", "table.csv", "absent"))]
    assert [format_of(other) for other in others] == [None] * 4
    assert format_of(path) == FORMAT
    for description, expected in (('{"format": 99}', 99), ("{}", FORMAT), ("[]", FORMAT)):
        assert format_of(rewritten(path, tmp_path / "edited", description=description)) == expected


def test_foreign_and_truncated_files_are_refused(saved, tmp_path):
    model, path = saved("NBNN")
    np.savez(tmp_path / "arrays.npz", X=X)
    (tmp_path / "pickled").write_bytes(pickle.dumps(model))
    (tmp_path / "half").write_bytes(path.read_bytes()[:1000])
    for name in ("arrays.npz", "pickled"):
        with pytest.raises(ValueError, match=f"{name} is not a nearclass model file"):
            nc.load(tmp_path / name)
    with pytest.raises(ValueError, match="half is a damaged model file: it is cut short"):
        nc.load(tmp_path / "half")
    with pytest.raises(ValueError, match="compressed"):
        nc.load(rewritten(path, tmp_path / "packed", zipfile.ZIP_DEFLATED))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (f'"format": {FORMAT}', '"format": 99', "format 99, from a newer nearclass"),
        (f'"format": {FORMAT}', '"format": 0', "its format is 0"),
        (f'"format": {FORMAT}', '"format": 1', "has the unknown field 'taught'"),
        ('"nbnn"', '"collections.Counter"', "kind 'collections.Counter', which this nearclass"),
        ('"n_features": 6', '"n_features": 6.0', "layout.n_features must be an integer"),
        ('"n_features": 6', '"n_features": 99999999999', "claims 99999999999 features"),
        ('"feature_names": null', '"feature_names": 3', "feature_names must be an array"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(saved, tmp_path, old, new, message):
    _, path = saved("NBNN")
    edited = rewritten(
        path, tmp_path / "edited", description=description_of(path).replace(old, new)
    )
    with pytest.raises(ValueError, match=message):
        nc.load(edited)


@pytest.mark.parametrize(
    ("dtype", "shape", "message"), [("<f8", (1 << 27,), "not its size"), ("|O", (), "holds object")]
)
def test_arrays_are_checked_before_they_are_allocated(saved, tmp_path, dtype, shape, message):
    header = io.BytesIO()
    fields = {"descr": dtype, "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(header, fields)
    edited = rewritten(saved("NBNN")[1], tmp_path / "edited", array=header.getvalue() + bytes(8))
    tracemalloc.start()
    with pytest.raises(ValueError, match=message):
        nc.load(edited)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1 << 24


@settings(max_examples=200)
@given(data=st.data(), name=st.sampled_from(["DANBNN", "ZeroShotClassifier"]))
def test_a_damaged_file_is_refused_or_predicts_as_before(saved, folder, data, name):
    model, path = saved(name)
    (folder / "damaged").write_bytes(data.draw(damaged(path.read_bytes())))
    try:
        loaded = nc.load(folder / "damaged")
    except ValueError:
        return
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))


def leaves(node):
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(value, (dict, list)):
            yield from leaves(value)


@settings(max_examples=200)
@given(data=st.data(), name=st.sampled_from(["DANBNN", "PrototypeClassifier", "RelationalZSL"]))
def test_an_edited_description_is_refused_or_still_scores(saved, folder, data, name):
    _, path = saved(name)
    description = json.loads(description_of(path))
    places = list(leaves(description))
    node, key = places[data.draw(st.integers(0, len(places) - 1))]
    node[key] = data.draw(
        st.sampled_from([None, -1, 0, 3, "x", [], {}, {"array": 1}, {"array": 4}])
    )
    try:
        loaded = nc.load(rewritten(path, folder / "edited", description=json.dumps(description)))
    except ValueError:
        return
    assert loaded.predict_proba(X[:1]).shape == (1, len(loaded.classes_))
