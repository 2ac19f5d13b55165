"""What lets a model adapt unattended: staying put, confidence, unknown classes, strays."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import roc_auc_score

import nearclass as nc
from nearclass.trust import StrayRowsWarning
from toy_classes import zero_shot_problem
from toy_shifts import domains

X, Y, TARGET, TRUTH = domains(apart=7.0, shift=3.0, drift=2.0)
ZERO_SHOT = zero_shot_problem(noise=0.7, quirk=0.2)


@pytest.fixture(scope="module")
def fitted_models():
    p = ZERO_SHOT
    return {
        "prototypes": (nc.PrototypeClassifier().fit(X, Y), X, Y, TARGET),
        "zero-shot": (nc.ZeroShotClassifier(p.attributes).fit(p.X, p.y), p.X, p.y, p.X_test),
    }


@pytest.fixture(params=["prototypes", "zero-shot"])
def recommended(request, fitted_models):
    """A fitted model, its source rows and labels, and a batch."""
    model, *data = fitted_models[request.param]
    return nc.trust.unadapted(model), *data


def topics(seed):
    """Rows that cluster by topic, while their class is one faint direction."""
    rng, y = np.random.default_rng(seed), np.arange(600) % 2
    rows = rng.standard_normal((600, 200)) + rng.choice(rng.normal(0, 0.5, (4, 200)), 600)
    return rows + np.outer(1.6 * y, np.eye(200)[0]), y


@pytest.mark.parametrize(
    ("source", "batch", "why"),
    [
        (topics(0), topics(1)[0], "no clear clusters in the source"),
        ((X, Y), np.random.default_rng(0).standard_normal((400, 64)), "clusters in the batch"),
        ((X, Y), TARGET[::50], "too small"),
    ],
)
def test_without_evidence_the_model_stays_put_and_says_why(source, batch, why):
    model = nc.PrototypeClassifier().fit(*source)
    before = [model.predict(rows) for rows in (batch, source[0])]
    model.adapt(batch)
    assert_array_equal(model.predict(batch), before[0])
    assert_array_equal(model.predict(source[0]), before[1])
    assert model.check_.stayed_put
    assert why in str(model.adaptation_)
    assert not model.adaptation_.moves.any()


def test_a_tiny_batch_resets_neither_shares_nor_unknown_classes():
    model = nc.PrototypeClassifier().fit(X[Y < 7], Y[Y < 7])
    before = model.predict(TARGET), model.score_samples(TARGET)
    model.adapt(TARGET[-2:], class_proportions=np.ones(7))
    np.testing.assert_equal((model.predict(TARGET), model.score_samples(TARGET)), before)


def test_step_0_uses_only_the_labels():
    model = nc.PrototypeClassifier(step=0).fit(X, Y)
    before = model.predict(TARGET)
    assert_array_equal(model.adapt(TARGET).predict(TARGET), before)
    assert model.adapt(TARGET, [9, *[None] * (len(TARGET) - 1)]).predict(TARGET[:1]) == 9


@pytest.mark.parametrize(("noise", "most_below"), [(0.0, 0.02), (2.0, 0.3), (4.0, 0.1)])
def test_the_confidence_follows_the_true_accuracy_or_errs_low(noise, most_below):
    batch = TARGET + np.random.default_rng(0).normal(0, noise, TARGET.shape)
    model = nc.PrototypeClassifier().fit(X, Y).adapt(batch)
    accuracy, confidence = model.score(batch, TRUTH), model.predict_proba(batch).max(axis=1).mean()
    assert confidence == pytest.approx(model.check_.estimated_accuracy, abs=0.01)
    for stated in (confidence, model.check_.estimated_accuracy):
        assert accuracy - most_below < stated < accuracy + 0.02


@pytest.mark.parametrize("adapts", [False, True])
def test_unknown_classes_are_flagged_and_known_items_are_not(adapts):
    model = nc.PrototypeClassifier().fit(X[Y < 7], Y[Y < 7])
    model = model.adapt(TARGET) if adapts else model
    flagged = nc.trust.is_unknown(model, TARGET)
    assert roc_auc_score(TRUTH < 7, model.score_samples(TARGET)) > 0.95
    assert flagged[TRUTH < 7].mean() < 0.1 < 0.7 < flagged[TRUTH >= 7].mean()
    assert_allclose(model.score_samples(TARGET[5:6]), model.score_samples(TARGET)[5:6], atol=1e-6)


def test_unknown_classes_do_not_drag_a_class():
    model = nc.PrototypeClassifier().fit(X[Y < 7], Y[Y < 7])
    alone = model.adapt(TARGET[TRUTH < 7]).adaptation_.moves
    assert (model.adapt(TARGET).adaptation_.moves < 1.2 * alone).all()


def test_a_zero_shot_model_flags_classes_that_it_has_no_attributes_of():
    p = ZERO_SHOT
    table = {c: p.attributes[c] for c in range(22)}
    model = nc.ZeroShotClassifier(table).fit(p.X, p.y)
    flagged = nc.trust.is_unknown(model, p.X_test)
    assert flagged[p.y_test < 22].mean() < 0.1
    assert roc_auc_score(p.y_test < 22, model.score_samples(p.X_test)) > 0.9
    accuracy = model.adapt(p.X_test[p.y_test < 22]).score(p.X_test[:440], p.y_test[:440])
    assert model.check_.estimated_accuracy == pytest.approx(accuracy, abs=0.1)


def test_other_models_cannot_flag_unknown_classes():
    with pytest.raises(TypeError, match="use PrototypeClassifier"):
        nc.trust.is_unknown(nc.NBNN().fit(X, Y), TARGET)


STRAYS = {
    "a row of markers": lambda row: np.full_like(row, -9999),
    "one marker": lambda row: np.r_[-9999, row[1:]],
    "far out of scale": lambda row: 1e30 * row,
    "far too small": lambda row: 1e-4 * row,
    "zeros": np.zeros_like,
}


@pytest.mark.parametrize("kind", STRAYS)
def test_a_stray_row_in_a_batch_is_named_and_changes_nothing(recommended, kind):
    model, _, _, batch = recommended
    expected, stray = model.adapt(batch).predict_proba(batch), STRAYS[kind](batch[0])
    with pytest.warns(StrayRowsWarning, match="rows 3 of X"):
        model.adapt(np.insert(batch, 3, stray, axis=0))
    assert model.check_.stray_rows == (3,)
    assert_array_equal(model.predict_proba(batch), expected)
    assert_allclose(model.predict_proba([stray]), 1 / len(model.classes_))
    assert nc.trust.is_unknown(model, [stray])


@pytest.mark.parametrize("kind", STRAYS)
def test_a_stray_row_in_the_source_is_named_and_changes_nothing(recommended, kind):
    model, rows, labels, batch = recommended
    expected = model.predict_proba(batch)
    with pytest.warns(StrayRowsWarning, match="rows 0 of X"):
        model.fit(np.vstack([STRAYS[kind](rows[0]), rows]), np.r_[labels[0], labels])
    assert_array_equal(model.predict_proba(batch), expected)


def test_a_class_that_lies_far_off_or_is_blank_is_not_stray():
    rows = np.vstack([X, 1e3 + X[:5], np.zeros((5, 64))])
    labels = np.r_[Y, [10] * 5, [11] * 5]
    model = nc.PrototypeClassifier().fit(rows, labels).adapt(rows)
    assert model.check_.stray_rows == ()
    assert_array_equal(model.predict(rows[-10:]), labels[-10:])


def test_a_batch_of_nothing_but_strays_is_refused(recommended):
    model, _, _, batch = recommended
    with pytest.raises(ValueError, match="nothing to adapt to"):
        model.adapt(np.zeros_like(batch))


def test_an_audit_leaves_out_blanks_and_counts_other_classes_as_wrong():
    model = nc.PrototypeClassifier().fit(X, Y)
    audit = nc.trust.audit(model, X[:11], [*[0] * 9, 77, None])
    assert (audit.accuracy, audit.n_items) == (0.9, 10)
    assert audit.interval == pytest.approx((0.555, 0.9975), abs=1e-3)  # Clopper and Pearson's
    assert "between 55.5% and 99.7%" in str(audit)
    with pytest.raises(ValueError, match="no label among the model's classes"):
        nc.trust.audit(model, X[:2], ["0", "0"])
