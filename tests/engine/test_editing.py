"""Renaming, merging, dropping and adding classes, and withdrawing labels."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearclass as nc
from toy_names import TEXTS, toy_embeddings
from toy_problems import problem
from toy_shifts import domains


@pytest.fixture(params=["names", "prototypes", "danbnn"])
def kind(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["fitted", "adapted"])
def job(request, kind):
    *models, X, y = problem(kind)
    return copy.copy(models[request.param]), X, y


def edited(model, rename=None, drop=(), added=None):
    model, rename = copy.copy(model), rename or {}
    names = [None if name in drop else rename.get(name, name) for name in model.classes_.tolist()]
    model._edit_classes(names, added or {})
    return model


def reloaded(model, folder):
    nc.save(model, folder / "model.npz")
    return nc.load(folder / "model.npz")


@pytest.mark.parametrize("n_labels", [0, 12])
def test_a_rename_changes_the_names_and_nothing_else(job, n_labels, tmp_path):
    model, X, y = job
    if n_labels:
        model.partial_fit(X[:: len(X) // n_labels], y[:: len(X) // n_labels])
    backwards = {name: f"class {9 - n}" for n, name in enumerate(model.classes_.tolist())}
    renamed = reloaded(edited(model, backwards), tmp_path)
    assert renamed.predict(X).tolist() == [backwards[name] for name in model.predict(X).tolist()]
    assert_allclose(renamed.predict_proba(X)[:, ::-1], model.predict_proba(X), atol=0.03)
    again = [backwards[name] for name in model.adapt(X[::2]).predict(X).tolist()]
    assert renamed.adapt(X[::2]).predict(X).tolist() == again
    assert_array_equal(nc.trust.unadapted(renamed).classes_, sorted(backwards.values()))


def test_a_merged_class_has_the_items_and_the_labels_of_both(job, tmp_path):
    model, X, y = job
    first, second, third = model.classes_[:3].tolist()
    odd = np.flatnonzero(y == third)[:1]
    before = model.partial_fit(X[odd], [second]).predict(X)
    merged = reloaded(edited(model, {second: first}), tmp_path)
    assert second not in merged.classes_
    assert merged.predict(X[odd]) == first
    assert np.mean(merged.predict(X)[np.isin(before, [first, second])] == first) > 0.98
    assert merged.adapt(X).predict(X[odd]) == first


def test_a_dropped_class_takes_its_labels_along_and_leaves_the_others(kind, tmp_path):
    _, model, X, y = problem(kind)
    gone, some = model.classes_.tolist()[1], slice(None, None, len(X) // 12)
    model = copy.copy(model).partial_fit(X[some], y[some])
    dropped = reloaded(edited(model, drop=[gone]), tmp_path)
    assert dropped.classes_.tolist() == [name for name in model.classes_.tolist() if name != gone]
    assert dropped._taught_items()[1].tolist() == [name for name in y[some] if name != gone]
    others = y != gone
    assert dropped.score(X[others], y[others]) >= model.score(X[others], y[others]) - 0.02
    confidences = dropped.predict_proba(X).max(axis=1)
    assert confidences[~others].mean() < confidences[others].mean() - 0.1
    if kind != "danbnn":
        assert nc.trust.is_unknown(dropped, X)[~others].mean() > 0.5
    assert gone not in dropped.adapt(X).predict(X)


def test_a_class_added_by_name_is_as_if_it_had_been_named_from_the_start():
    X, y = toy_embeddings()
    model = nc.NameClassifier({name: TEXTS[name] for name in list(TEXTS)[1:]}).fit().adapt(X)
    model = edited(model.partial_fit(X[-1:], ["metal"]), added={"glass": TEXTS["glass"]})
    whole = nc.NameClassifier(TEXTS).fit().adapt(X).partial_fit(X[-1:], ["metal"])
    assert_allclose(model.predict_proba(X), whole.predict_proba(X), atol=1e-6)
    assert model.score(X, y) > 0.9


def test_a_name_can_be_used_again_after_its_class_was_renamed():
    X, y = toy_embeddings()
    texts = {"glass": TEXTS["wood"]} | {name: TEXTS[name] for name in list(TEXTS)[1:5]}
    model = edited(nc.NameClassifier(texts).fit().adapt(X), {"glass": "wood"})
    model = edited(model, added={"glass": TEXTS["glass"]})
    assert model.score(X, y) > 0.9
    assert_allclose(model.text_embeddings_, list(TEXTS.values()), atol=1e-6)
    assert model.adaptation_.classes.tolist() == list(TEXTS)


def test_a_class_without_a_name_waits_for_its_labels(job, tmp_path):
    model, X, _ = job
    new = "new" if isinstance(model.classes_[0], str) else 99
    waiting = reloaded(edited(model, added={new: None}), tmp_path)
    assert_array_equal(waiting.predict(X), model.predict(X))
    for label in model.classes_[:2]:  # the second replaces the first
        assert new in waiting.partial_fit(X[:1], [label]).classes_
    assert waiting.partial_fit(X[5:6], [new]).predict(X[5:6]) == new


def test_a_model_may_lose_every_class_that_it_was_fitted_on(job):
    model, X, y = job
    names, some = model.classes_.tolist(), slice(None, None, 3)
    y = np.array([name * 2 if isinstance(name, str) else name + 50 for name in y.tolist()])
    model = edited(model.partial_fit(X[some], y[some]), drop=names)
    assert model.score(X, y) > 0.7
    assert str(getattr(model.adapt(X), "adaptation_", model.check_))
    assert model.score(X, y) > 0.7


def test_a_withdrawn_label_leaves_no_trace(job):
    model, X, y = job
    new = "new" if isinstance(model.classes_[0], str) else 99
    untaught = model.predict_proba(X)
    expected = model.partial_fit(X[10:20], y[10:20]).predict_proba(X)
    model.partial_fit(X[:2], [new, y[-1]])._forget(X[:2])
    assert_allclose(model.predict_proba(X), expected, atol=1e-6)
    model._forget(X)
    assert_array_equal(model.predict_proba(X), untaught)


@pytest.mark.parametrize("is_adapted", [False, True])
def test_edits_outlast_examples_that_join_the_source(is_adapted):
    X, y, target, truth = domains(6, apart=7.0, shift=3.0, drift=2.0)
    names = np.array(["f", "f", "d", "gone", "b", "a"])
    model = nc.PrototypeClassifier().fit(X[y < 5], y[y < 5])
    model = model.adapt(target[truth < 5]) if is_adapted else model
    model = edited(model, dict(enumerate(names.tolist())), drop=[3])
    model.partial_fit(X[y == 5], names[y[y == 5]])
    assert model._fitted.source.added.any()
    assert model.classes_.tolist() == ["a", "b", "d", "f"]
    assert model.score(X[y != 3], names[y[y != 3]]) > 0.95
    model._forget(X[y == 5])
    assert model.classes_.tolist() == ["b", "d", "f"]


def test_known_shares_follow_the_classes():
    X, _ = toy_embeddings((60, 30, 30, 0, 60, 60))
    shares = {"glass": 2, "metal": 1, "paper": 1, "textile": 2, "wood": 2}
    model = nc.NameClassifier(TEXTS).fit().adapt(X, class_proportions=shares)
    report = edited(model, {"metal": "paper", "wood": "ash"}, drop=["glass"]).adaptation_
    assert report.classes.tolist() == ["ash", "paper", "paper", "plastic", "textile"]
    assert_allclose(report.shares, np.array([2, 1, 1, 0, 2]) / 6)


def test_an_edit_that_cannot_be_made_changes_nothing():
    _, model, X, _ = problem("names")
    with pytest.raises(ValueError, match="at least 2"):
        edited(model, dict.fromkeys(TEXTS, "all"))
    assert model.predict_proba(X).shape[1] == 6
    with pytest.raises(ValueError, match="rows of its attributes"):
        edited(problem("zero-shot")[1], drop=[0])


def test_a_merged_class_does_not_win_the_items_of_an_unsure_model():
    X, _ = toy_embeddings()
    model = nc.NameClassifier(TEXTS, logit_scale=1).fit()
    expected = [name.replace("metal", "glass") for name in model.predict(X).tolist()]
    assert edited(model, {"metal": "glass"}).predict(X).tolist() == expected
