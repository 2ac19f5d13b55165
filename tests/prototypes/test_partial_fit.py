import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearclass as nc
from toy_classes import zero_shot_problem
from toy_shifts import domains

X, Y, TARGET, TRUTH = domains(apart=7.0, shift=3.0, drift=2.0)


@pytest.mark.parametrize("labels", [Y, Y.astype("U1"), Y.astype(float), Y % 2 == 0])
def test_updates_add_up_to_one_fit(labels):
    model, order = nc.PrototypeClassifier(), np.arange(200)
    if labels.dtype == bool:  # the later rows of a known class must resemble the earlier ones
        order = np.random.default_rng(0).permutation(200)
    for rows in np.split(np.arange(200), [50, 110]):
        model.partial_fit(X[order[rows]], labels[order[rows]])
    whole = nc.PrototypeClassifier().fit(X[order], labels[order])
    assert_array_equal(model.classes_, whole.classes_, strict=True)
    assert_allclose(model.predict_proba(TARGET), whole.predict_proba(TARGET))


def test_a_new_class_survives_saving_and_adapting(tmp_path):
    model = nc.PrototypeClassifier().fit(X[Y != 4], Y[Y != 4]).adapt(TARGET)
    rows = np.flatnonzero(TRUTH == 4)
    nc.save(model.partial_fit(TARGET[rows[:3]], [4] * 3), tmp_path / "model")
    loaded = nc.load(tmp_path / "model")
    assert loaded.check_ == model.check_
    assert loaded.adapt(TARGET).score(TARGET[rows[3:]], TRUTH[rows[3:]]) > 0.85
    assert loaded.score(TARGET, TRUTH) > 0.95


def test_the_latest_label_of_a_row_holds():
    few = [1, *[None] * (len(TARGET) - 1)]
    model = nc.PrototypeClassifier().fit(X, Y).adapt(TARGET, few)
    for label in (2, 3):
        assert model.partial_fit(TARGET[:1], [label]).predict(TARGET[:1]) == label
    assert len(model._taught.labelled) == 1
    assert model.adapt(TARGET, few).predict(TARGET[:1]) == 1


def test_a_large_source_is_sampled_but_labels_are_all_kept(monkeypatch):
    monkeypatch.setattr("nearclass.prototypes.source._KEPT_ROWS", 50)
    monkeypatch.setattr("nearclass.prototypes.source._KEPT_PER_CLASS", 1)
    model = nc.PrototypeClassifier().fit(X, Y).partial_fit(TARGET[:30], [3] * 30)
    assert np.bincount(model._fitted.source.codes).tolist() == [5] * 10
    assert (model.predict(TARGET[:30]) == 3).all()


@pytest.mark.parametrize("is_adapted", [False, True])
def test_a_new_class_from_the_source_is_carried_over_to_the_target(is_adapted):
    rows, labels, target, truth = domains(apart=6.0, shift=14.0)
    model = nc.PrototypeClassifier().fit(rows[labels < 8], labels[labels < 8])
    model = model.adapt(target) if is_adapted else model
    model.partial_fit(rows[labels >= 8], labels[labels >= 8])
    model = model if is_adapted else model.adapt(target)
    assert model.score(target[truth >= 8], truth[truth >= 8]) > 0.95
    assert model.score(target, truth) > 0.95


def test_many_examples_from_the_target_do_not_join_the_source_and_win_its_items():
    rows, labels, target, truth = domains(apart=6.0, shift=14.0)
    model = nc.PrototypeClassifier().fit(rows[labels < 9], labels[labels < 9])
    model.partial_fit(target[-25:], truth[-25:]).adapt(target[:-25])
    assert not model._fitted.source.added.any()
    assert model.score(target[:-25], truth[:-25]) > 0.93


def test_bad_updates_are_refused():
    model = nc.PrototypeClassifier().fit(X, Y)
    with pytest.raises(ValueError, match="mixes strings and numbers"):
        model.partial_fit(X[:1], ["cat"])
    with pytest.raises(ValueError, match="not in classes: 12"):
        model.partial_fit(X[:1], [12], classes=range(10))
    with pytest.raises(ValueError, match="expecting 64 features"):
        model.partial_fit(X[:1, :5], [0])


def test_examples_of_an_unseen_class_improve_on_its_attributes():
    p = zero_shot_problem(quirk=1.0, noise=1.5)
    model = nc.ZeroShotClassifier(p.attributes).fit(p.X, p.y)
    examples = p.novel & (np.arange(len(p.novel)) % 20 < 5)
    others = p.X_test[p.novel & ~examples], p.y_test[p.novel & ~examples]
    before = model.score(*others)
    assert model.partial_fit(p.X_test[examples], p.y_test[examples]).score(*others) > before + 0.1
    with pytest.raises(ValueError, match="no attributes for 99: call add_classes"):
        model.partial_fit(p.X[:1], [99])


def test_corrected_examples_leave_the_source_with_their_class():
    model = nc.PrototypeClassifier().fit(X[Y < 9], Y[Y < 9])
    expected = copy.copy(model).partial_fit(X[Y == 9], Y[Y == 9]).predict_proba(TARGET)
    for label in (77, 9, 9):
        model.partial_fit(X[Y == 9], [label] * 20)
    assert_allclose(model.predict_proba(TARGET), expected)


def test_a_new_source_class_keeps_the_batchs_shares_and_stray_rows():
    batch = np.vstack([np.zeros(64), TARGET])
    model = nc.PrototypeClassifier().fit(X[Y < 9], Y[Y < 9])
    with pytest.warns(nc.trust.StrayRowsWarning):
        model.adapt(batch, class_proportions={0: 1, 1: 1})
    model.partial_fit(X[Y == 9], Y[Y == 9])
    assert set(model.predict(TARGET)) == {0, 1, 9}
    assert model.check_.stray_rows == (0,)
