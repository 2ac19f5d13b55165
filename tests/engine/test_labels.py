"""What labels do, in each of the four models that share the engine."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearclass as nc
from nbnn_reference import shifted_bags
from toy_problems import KINDS, problem


@pytest.fixture(params=KINDS)
def job(request):
    _, adapted, X, y = problem(request.param)
    return copy.copy(adapted), X, y


def swapped(y):
    """The first two classes are each what the model takes for the other."""
    first, second = np.unique(y)[:2]
    return np.where(y == first, second, np.where(y == second, first, y))


def ask(model, X, y, rounds):
    for _ in range(rounds):
        rows = nc.trust.worth_labelling(model, X, 10)
        model.partial_fit(X[rows], y[rows])
    return model


def test_labels_overrule_a_model_that_misleads_and_it_knows_how_far(job):
    model, X, y = job
    y = swapped(y)
    assert model.score(X, y) < 0.7
    accuracy = ask(model, X, y, 4).score(X, y)
    assert accuracy > 0.93
    assert model.predict_proba(X).max(axis=1).mean() == pytest.approx(accuracy, abs=0.07)
    assert model.check_.estimated_accuracy == pytest.approx(accuracy, abs=0.07)


@pytest.mark.parametrize("n_labels", [1, 3, 15])
def test_labels_of_one_class_take_nothing_from_the_others(job, n_labels):
    model, X, y = job
    before, rows = model.score(X, y), np.flatnonzero(y == y[0])[:n_labels]
    assert model.partial_fit(X[rows], y[rows]).score(X, y) >= before - 0.01


def test_adapting_with_labels_is_adapting_and_then_learning_them():
    fitted, adapted, X, y = problem("names")
    few = np.where(np.arange(len(y)) % 20 == 0, swapped(y), None)
    expected = copy.copy(adapted).partial_fit(X[::20], few[::20]).predict_proba(X)
    assert_allclose(copy.copy(fitted).adapt(X, few).predict_proba(X), expected)
    first = copy.copy(fitted).partial_fit(X[::20], few[::20])
    assert_allclose(first.adapt(X).predict_proba(X), expected)


@pytest.mark.parametrize("verb", ["adapt", "partial_fit"])
def test_labels_last_and_are_recognised_when_the_rows_are_rounded_differently(job, verb, tmp_path):
    model, X, y = job
    rows = np.arange(0, len(y), len(y) // 5)[:5]
    odd = np.array([np.setdiff1d(y, label)[-1] for label in y[rows]])
    if verb == "adapt":
        few = np.full(len(y), None)
        few[rows] = odd
        model.adapt(X, few)
    else:
        model.partial_fit(X[rows], odd)
    nc.save(model, tmp_path / "model")
    loaded = nc.load(tmp_path / "model")
    assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
    rounded = X * np.random.default_rng(0).normal(1, 0.005 if X.ndim == 2 else 1e-4, X.shape)
    for batch in (None, rounded, rounded[1::2]):
        loaded = loaded if batch is None else loaded.adapt(batch)
        assert_array_equal(loaded.predict(rounded[rows]), odd)
        assert not set(nc.trust.worth_labelling(loaded, rounded, len(y))) & set(rows)
    # A correction reaches the same picture under its first rounding too.
    assert_array_equal(loaded.partial_fit(rounded[rows], y[rows]).predict(X[rows]), y[rows])


def test_each_item_is_predicted_alone_and_no_array_is_changed_or_shared(job):
    model, X, y = job
    rows = X[:8].copy()
    whole = model.partial_fit(rows, y[:8]).predict_proba(X)
    rows[:] = 0
    assert_allclose(model.predict_proba(X[20:21]), whole[20:21], atol=1e-5)
    assert_array_equal(model.adapt(X).predict(X[:8]), y[:8])
    assert model.predict_proba(X[:0]).shape == (0, len(model.classes_))


def test_the_first_questions_cover_the_classes(job):
    model, X, y = job
    asked = nc.trust.worth_labelling(model, X, 2 * len(np.unique(y)))
    assert set(y[asked]) == set(y)


def test_every_item_without_a_label_can_be_asked_for_once(monkeypatch):
    monkeypatch.setattr("nearclass.engine.learner.CANDIDATES", 50)
    _, model, X, y = problem("names")
    model = copy.copy(model).partial_fit(X[:30], y[:30])
    assert sorted(nc.trust.worth_labelling(model, X, 999)) == list(range(30, 240))
    assert len(set(nc.trust.worth_labelling(model, X, 200))) == 200
    assert len(nc.trust.worth_labelling(model, X[:30], 5)) == 0


@pytest.mark.parametrize("is_adapted", [False, True])
def test_danbnn_learns_a_new_class_which_has_no_descriptors_of_its_own(is_adapted):
    source, labels, target, truth = shifted_bags(0, 4, 60, 120, width=8, size=40, shift=0.3)
    kept = np.flatnonzero(labels)
    model = nc.DANBNN(1, max_iter=3).fit([source[n] for n in kept], labels[kept])
    model = model.adapt(target) if is_adapted else model
    model.partial_fit([target[n] for n in np.flatnonzero(truth == 0)[:8]], [0] * 8)
    right = model.predict(target) == truth
    assert right[truth == 0].mean() > 0.6
    assert right[truth > 0].mean() > 0.9
    assert np.isinf(model.descriptor_distances(target[0])).all(axis=0).tolist() == [1, 0, 0, 0]


def test_as_published_danbnn_takes_labels_only_as_the_paper_does():
    source, labels, target, truth = shifted_bags(0)
    model = nc.DANBNN(1, max_iter=3, as_published=True).fit(source, labels)
    with pytest.raises(ValueError, match=r"only in adapt\(X, y\)"):
        model.partial_fit(target, truth)


def test_only_labels_can_show_that_adapting_hurt():
    # The names are right on these images, whose classes do not follow the clusters.
    fitted, adapted, X, _ = problem("names")
    names = fitted.predict(X)
    assert not adapted.check_.probably_hurt
    with pytest.warns(nc.trust.AdaptationWarning, match="of 240 labelled items, it put 0 right"):
        assert copy.copy(fitted).adapt(X, names).check_.probably_hurt


def test_more_labels_than_the_process_takes_all_hold(monkeypatch):
    monkeypatch.setattr("nearclass.engine.taught.MOST_LABELS", 30)
    _, model, X, y = problem("names")
    model = copy.copy(model).partial_fit(X[::2], swapped(y)[::2])
    assert len(model._taught.process.codes) == 30
    assert model.score(X[::2], swapped(y)[::2]) == 1
    assert model.score(X[1::2], swapped(y)[1::2]) > 0.93


def test_in_two_dimensions_a_label_makes_no_other_point_certain():
    rng, y = np.random.default_rng(0), np.arange(1200) % 2
    X = rng.standard_normal((1200, 2)) + y[:, None]
    model = nc.PrototypeClassifier().fit(X[:100], y[:100]).partial_fit(X[100:600], y[100:600])
    confidences = model.predict_proba(X[600:]).max(axis=1)
    assert confidences.mean() == pytest.approx(model.score(X[600:], y[600:]), abs=0.06)


@pytest.mark.parametrize("shift", [3, 5, 20])
def test_distinct_items_far_from_the_batch_are_not_taken_for_copies(shift):
    fitted, _, X, y = problem("prototypes")
    model = copy.copy(fitted).partial_fit(X[::15], y[::15]).adapt(X + shift)
    model.partial_fit(X[-1:], y[-1:])
    assert len(model._taught.labelled) == 21
    assert len(nc.trust.worth_labelling(model, X, 999)) == len(X) - 21


def test_repeating_a_label_in_adapt_does_not_tie_it_to_the_batch(job):
    model, X, y = job
    few = [y[-1]] * 3 + [None] * (len(y) - 3)
    model.partial_fit(X[:3], few[:3]).adapt(X, few).adapt(X, few)
    assert nc.trust.unadapted(model).predict(X[:3]).tolist() == few[:3]
    assert len(model._taught.labelled) == 6


def test_a_label_of_another_type_leaves_the_classes_as_they_are():
    fitted, _, X, _ = problem("prototypes")
    assert_array_equal(copy.copy(fitted).partial_fit(X[:1], [1.0]).classes_, range(6), strict=True)


def test_stray_rows_are_not_asked_for():
    fitted, _, X, _ = problem("prototypes")
    assert nc.trust.worth_labelling(fitted, np.vstack([0 * X[:3], X[:1]])).tolist() == [3]
    assert nc.trust.worth_labelling(fitted, 0 * X[:3]).tolist() == []


def test_a_label_that_is_overruled_in_the_same_call_makes_no_class():
    fitted, _, X, y = problem("prototypes")
    model = copy.copy(fitted).partial_fit(X[[0, 1, 0]], [77, y[1], y[0]])
    assert_array_equal(model.classes_, fitted.classes_)
    assert_array_equal(model._taught_items()[1], y[[1, 0]])
