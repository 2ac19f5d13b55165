"""What holds for every zero-shot estimator, the baselines included."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import nearclass as nc
from nearclass import baselines
from nearclass.baselines import ESZSL
from toy_classes import zero_shot_problem

OURS = {
    "ZeroShotClassifier": partial(nc.ZeroShotClassifier, step=1.0),
    "RelationalZSL": partial(nc.RelationalZSL, n_hidden=60, n_steps=1),
}
BASELINES = {name: cls for name, cls in vars(baselines).items() if hasattr(cls, "add_classes")}
SHORTENED = {name: partial(BASELINES[name], n_batches=60) for name in ("CMT", "SSE", "SR")}
ALL = OURS | BASELINES | SHORTENED
ours = pytest.mark.parametrize("make", OURS.values(), ids=OURS)
every = pytest.mark.parametrize("make", ALL.values(), ids=ALL)
P = zero_shot_problem()


@ours
@pytest.mark.filterwarnings("ignore:too few seen classes", "ignore:.*than chance")
def test_scikit_learn_checks(make):
    # The checks label their rows 0 to 3, or fewer.
    model = make(dict(enumerate(np.random.default_rng(0).random((4, 3)))))
    own_labels = "it brings labels that have no attributes, or expects no unseen classes"
    inapplicable = [
        "check_classifiers_classes",
        "check_classifiers_train",
        "check_classifiers_one_label",
        "check_decision_proba_consistency",
    ]
    check_estimator(
        model, expected_failed_checks=dict.fromkeys(inapplicable, own_labels), on_skip=None
    )


@every
def test_unseen_classes_are_recognised(make):
    model = make(P.attributes).fit(P.X, P.y)
    assert_array_equal(model.classes_[~model.seen_], range(20, 25))
    least = 0.65 if make is baselines.IAP else 0.75  # it sees only signs, through the seen classes
    assert np.mean(model.predict(P.X_test[P.novel], among="unseen") == P.y_test[P.novel]) > least
    assert model.predict(P.X_test, among="seen").max() < 20
    probabilities = model.predict_proba(P.X_test, among="unseen")
    assert_allclose(probabilities[:, 20:].sum(axis=1), 1)


@every
def test_units_do_not_matter(make):
    plain = make(P.attributes).fit(P.X, P.y).adapt(P.X_test).predict(P.X_test)
    X, X_test = 1e-6 * P.X + 3, 1e-6 * P.X_test + 3
    model = make({c: 1e4 * a for c, a in P.attributes.items()}).fit(X, P.y).adapt(X_test)
    assert np.mean(model.predict(X_test) == plain) > 0.98


@every
def test_added_classes_behave_as_if_they_had_been_there(make):
    # Reversed, the unseen classes sort first, so that adding them renumbers the others.
    table = {f"c{30 - c:02}": a for c, a in P.attributes.items()}
    names, y = list(table), np.array(list(table))[P.y]
    model = make({name: table[name] for name in names[:22]}).fit(P.X, y)
    model.add_classes({name: table[name] for name in names[22:]})
    whole = make(table).fit(P.X, y)
    assert_array_equal(model.classes_, whole.classes_)
    assert_allclose(model.decision_function(P.X_test), whole.decision_function(P.X_test), atol=1e-9)


@every
def test_it_survives_pickling_and_saving(make, tmp_path):
    model = make(pd.DataFrame(P.attributes).T).fit(P.X, P.y).adapt(P.X_test)
    nc.save(model, tmp_path / "model.npz")
    for copy in (pickle.loads(pickle.dumps(model)), nc.load(tmp_path / "model.npz")):
        assert_array_equal(copy.predict_proba(P.X_test), model.predict_proba(P.X_test))


@ours
def test_adding_a_class_keeps_the_adaptation(make):
    model = make(P.attributes).fit(P.X, P.y).adapt(P.X_test[P.novel])
    before = model.decision_function(P.X_test[P.novel])
    model.add_classes({-1: np.ones(6)})
    after = model.decision_function(P.X_test[P.novel])[:, 1:]
    assert_allclose(after - after[:, :1], before - before[:, :1], atol=1e-9)
    assert model.adapt(P.X_test).predict_proba(P.X_test).shape[1] == 26
    with pytest.raises(ValueError, match="already has these classes: 3"):
        model.add_classes({3: np.zeros(6)})
    with pytest.raises(ValueError, match="40: 2 attributes given"):
        model.add_classes({40: [1, 2]})


@ours
def test_adapting_does_not_compound_and_rows_stay_independent(make):
    model = make(P.attributes).fit(P.X, P.y)
    fitted, once = model.predict_proba(P.X_test), model.adapt(P.X_test).predict_proba(P.X_test)
    assert_array_equal(model.adapt(P.X[:1]).adapt(P.X_test).predict_proba(P.X_test), once)
    assert_allclose(model.predict_proba(P.X_test[7:8]), once[7:8], atol=1e-12)
    assert_array_equal(nc.trust.unadapted(model).predict_proba(P.X_test), fitted)


@ours
def test_labels_put_right_two_classes_whose_attributes_were_swapped(make):
    swapped = P.attributes | {20: P.attributes[21], 21: P.attributes[20]}
    X, y = P.X_test[P.novel], P.y_test[P.novel]
    model = make(swapped).fit(P.X, P.y)
    assert model.adapt(X).score(X, y) < 0.65
    labels = [c if row % 20 < 15 else None for row, c in enumerate(y)]
    assert model.adapt(X, labels).score(X, y) > 0.9


@ours
def test_skada_s_form_is_fit_then_adapt(make):
    domain = np.repeat([0, -1], [len(P.X), len(P.X_test)])
    labels = np.append(P.y, np.full(len(P.X_test), -1))
    joint = make(P.attributes).fit(np.vstack([P.X, P.X_test]), labels, sample_domain=domain)
    apart = make(P.attributes).fit(P.X, P.y).adapt(P.X_test)
    assert_array_equal(joint.predict_proba(P.X_test), apart.predict_proba(P.X_test))


@pytest.mark.parametrize(
    ("name", "parameter", "values"),
    [("ZeroShotClassifier", "handicap", [99.0, 0.0]), ("RelationalZSL", "gamma", [99.0, 1.0])],
)
def test_it_works_in_pipelines_and_searches(name, parameter, values):
    pipeline = make_pipeline(StandardScaler(), clone(OURS[name](P.attributes)))
    search = GridSearchCV(pipeline, {f"{name.lower()}__{parameter}": values}, cv=2).fit(P.X, P.y)
    assert search.best_index_ == 1
    assert search.best_estimator_.predict(P.X_test, among="unseen").min() >= 20


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({c: a for c, a in P.attributes.items() if c != 4}, "no attributes for these labels: 4"),
        (P.attributes | {22: np.full(6, np.nan)}, "NaN or infinity for 22"),
        (P.attributes | {22: P.attributes[3]}, "identical attributes: 3, 22"),
        (P.attributes | {22: [1, 2]}, "6 attributes for most classes, but not 22"),
        (P.attributes | {22: list("abcdef")}, r"class_attributes\[22\] must hold numbers"),
        (P.attributes | {"cat": np.ones(6)}, "mixes strings and numbers"),
        (pd.DataFrame(P.attributes).T.astype("Float64").shift(), "NaN or infinity for 0"),
        (pd.DataFrame(dict(enumerate(np.eye(25, 6, dtype=int)))).T, "identical attributes: 6, 7"),
        ({}, "no classes"),
    ],
)
def test_bad_attributes_are_named(table, message):
    with pytest.raises(ValueError, match=message):
        nc.ZeroShotClassifier(table).fit(P.X, P.y)


def test_other_misuse_is_explained():
    with pytest.raises(TypeError, match=r"dict\(enumerate\(array\)\)"):
        ESZSL(np.eye(25)).fit(P.X, P.y)
    with pytest.raises(ValueError, match="only one class, 0"):
        ESZSL(P.attributes).fit(P.X[:20], P.y[:20])
    with pytest.warns(UserWarning, match="identical attributes: 1, 2"):
        model = ESZSL(P.attributes | {1: P.attributes[2]}).fit(P.X_test, P.y_test)
    with pytest.raises(ValueError, match="no unseen classes"):
        model.predict(P.X, among="unseen")
    with pytest.raises(ValueError, match="among must be one of"):
        model.predict(P.X, among="novel")


@ours
def test_too_few_seen_classes_to_validate_on_are_named(make):
    with pytest.warns(UserWarning, match=r"too few seen classes to validate on \(0, 1, 2\)"):
        model = make({c: P.attributes[c] for c in range(5)}).fit(P.X[:60], P.y[:60])
    assert model.score(P.X_test[:60], P.y_test[:60]) > 0.7
    assert np.isfinite(model.adapt(P.X_test[:100]).predict_proba(P.X)).all()


@ours
def test_without_unseen_classes_adapting_is_harmless(make):
    model = make(P.attributes).fit(P.X_test, P.y_test)
    assert model.adapt(P.X).score(P.X, P.y) > 0.95
