import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import nearclass as nc
from toy_shifts import domains


def before_and_after(X, y, X_target, y_target, **options):
    model = nc.PrototypeClassifier().fit(X, y)
    before = model.score(X_target, y_target)
    return before, model.adapt(X_target, **options).score(X_target, y_target)


@parametrize_with_checks([nc.PrototypeClassifier()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_without_shrinkage_it_is_linear_discriminant_analysis():
    X, y = load_wine(return_X_y=True)
    model = nc.PrototypeClassifier(shrinkage=1e-6, normalize=False).fit(X[::2], y[::2])
    peer = LinearDiscriminantAnalysis(priors=np.ones(3) / 3).fit(X[::2], y[::2])
    assert_array_equal(model.predict(X[1::2]), peer.predict(X[1::2]))


@pytest.mark.parametrize(
    "problem",
    [
        {"shift": 12.0},
        {"shift": 100.0},
        {"n_classes": 2, "width": 3, "apart": 5.0, "shift": 30.0, "drift": 0.0, "seed": 1},
    ],
)
def test_adapting_recovers_from_a_shift(problem):
    before, after = before_and_after(*domains(**problem))
    assert before < 0.9
    assert after > 0.95


def test_a_far_shift_in_two_dimensions_takes_labels_or_centring():
    X, y, X_target, y_target = domains(n_classes=4, width=2, apart=12.0, shift=30.0, drift=0.5)
    model = nc.PrototypeClassifier().fit(X, y).adapt(X_target)
    assert model.score(X_target, y_target) == pytest.approx(0.5, abs=0.1)  # the documented limit
    assert model.check_.domain_gap > 10
    rows = nc.trust.worth_labelling(model, X_target, 10)
    assert model.partial_fit(X_target[rows], y_target[rows]).score(X_target, y_target) > 0.95
    centred = X - X.mean(axis=0), y, X_target - X_target.mean(axis=0), y_target
    assert before_and_after(*centred)[1] > 0.95


def test_adapting_recovers_from_a_change_of_contrast_and_survives_a_blur():
    X, y = load_digits(return_X_y=True)
    before, after = before_and_after(X[::2], y[::2], 0.4 * X[1::2] + 9, y[1::2])
    assert before < 0.75 < 0.9 < after
    before, after = before_and_after(X[::2], y[::2], 0.6 * X[1::2] + 3, y[1::2])
    assert before < 0.9 < 0.94 < after
    blurred = gaussian_filter(X[1::2].reshape(-1, 8, 8), (0, 1, 1)).reshape(-1, 64)
    before, after = before_and_after(X[::2], y[::2], blurred, y[1::2])
    assert after > before


@pytest.mark.parametrize("shift", [0.0, 8.0])
@pytest.mark.parametrize("sizes", [[50, 50, 50], [50], [50, 30, 20, 12, 8, 5, 3, 2, 1, 1], [1] * 6])
def test_uneven_batches_are_not_harmed(sizes, shift):
    gains = []
    for seed in range(4):
        X, y, X_target, y_target = domains(shift=shift, drift=1.0, seed=seed)
        rows = np.concatenate([50 * c + np.arange(size) for c, size in enumerate(sizes)])
        gains.append(np.diff(before_and_after(X, y, X_target[rows], y_target[rows])))
    assert np.mean(gains) >= -0.02


def test_classes_that_a_batch_lacked_can_still_be_predicted():
    X, y, X_target, y_target = domains(apart=6.0, shift=2.0, drift=1.0)
    model, absent = nc.PrototypeClassifier().fit(X, y), y_target >= 2
    before = model.score(X_target[absent], y_target[absent])
    assert model.adapt(X_target[~absent]).score(X_target[absent], y_target[absent]) > before - 0.05


def test_rows_outside_the_batch_gain_too(monkeypatch):
    monkeypatch.setattr("nearclass.engine.rows.MOST_ROWS", 200)
    X, y, X_target, y_target = domains(shift=12.0)
    model = nc.PrototypeClassifier().fit(X, y).adapt(X_target)
    assert len(model._adapted.rows) == 200
    assert model.score(X_target, y_target) > 0.93


def test_a_class_amid_the_others_is_found():
    rng, y = np.random.default_rng(0), np.arange(600) % 3
    X = rng.standard_normal((600, 40)) + np.outer(8 * y, np.eye(40)[0])
    model = nc.PrototypeClassifier().fit(X[:300], y[:300])
    assert model.score(X[300:], y[300:]) > 0.95
    assert model.adapt(X[300:] + 0.3).score(X[300:] + 0.3, y[300:]) > 0.95


def test_labels_of_a_few_classes_do_not_draw_the_others_in():
    X, y, X_target, y_target = domains(shift=12.0)
    labels = [c if c < 2 and row % 50 < 15 else None for row, c in enumerate(y_target)]
    model = nc.PrototypeClassifier().fit(X, y)
    without = model.adapt(X_target).score(X_target, y_target)
    assert model.adapt(X_target, labels).score(X_target, y_target) >= without - 0.01


def test_one_outlying_row_changes_little():
    X, y, X_target, _ = domains(shift=0.0, drift=0.0)
    model = nc.PrototypeClassifier().fit(X, y)
    before = model.predict(X_target)
    assert np.mean(model.adapt(3 * X_target[:1]).predict(X_target) == before) > 0.95


def test_a_few_labels_settle_classes_that_swapped_places():
    X, y, X_target, y_target = domains(apart=8.0, shift=0.0, drift=0.0)
    y_target = np.where(y_target < 2, 1 - y_target, y_target)
    labels = [c if row % 50 < 3 else None for row, c in enumerate(y_target)]
    model = nc.PrototypeClassifier().fit(X, y)
    assert model.adapt(X_target).score(X_target, y_target) < 0.81
    assert model.adapt(X_target, labels).score(X_target, y_target) > 0.98


def test_known_proportions_keep_absent_classes_out():
    X, y, X_target, y_target = domains(apart=2.0, shift=0.0, drift=0.0)
    batch = X_target[y_target < 2]
    model = nc.PrototypeClassifier().fit(X, y)
    assert model.predict(batch).max() > 1
    model.adapt(batch, class_proportions={0: 50, 1: 50})
    assert set(model.predict(batch)) == {0, 1}
    assert_allclose(model.adaptation_.shares, [0.5, 0.5, *[0] * 8])


@pytest.mark.parametrize(
    ("proportions", "message"),
    [({"cat": 1}, "'cat'"), ([1, 1], "all 10"), ({0: -1}, "negative"), ({0: 0}, "all zero")],
)
def test_bad_proportions_are_refused(proportions, message):
    X, y, X_target, _ = domains()
    with pytest.raises(ValueError, match=message):
        nc.PrototypeClassifier().fit(X, y).adapt(X_target, class_proportions=proportions)


def test_adapting_does_not_compound_and_rows_stay_independent():
    X, y, X_target, _ = domains()
    X.flags.writeable = X_target.flags.writeable = False
    model = nc.PrototypeClassifier().fit(X, y)
    fitted, once = model.predict_proba(X_target), model.adapt(X_target).predict_proba(X_target)
    assert_array_equal(model.adapt(X + 5).adapt(X_target).predict_proba(X_target), once)
    assert_allclose(model.predict_proba(X_target[7:8]), once[7:8], atol=1e-12)
    assert_array_equal(nc.trust.unadapted(model).predict_proba(X_target), fitted)


@pytest.mark.parametrize(("scale", "offset"), [(1e-100, 0.0), (1e100, 0.0), (1.0, 1e8)])
def test_units_do_not_matter(scale, offset):
    X, y, X_target, _ = domains()
    plain = nc.PrototypeClassifier().fit(X, y).adapt(X_target).predict_proba(X_target)
    X, X_target = scale * X + offset, scale * X_target + offset
    model = nc.PrototypeClassifier().fit(X, y).adapt(X_target)
    assert_allclose(model.predict_proba(X_target), plain, atol=1e-4)


def test_a_class_with_one_image_can_win_in_many_dimensions():
    X, y, X_target, y_target = domains(width=300, apart=10.0, shift=0.0, drift=0.0)
    model = nc.PrototypeClassifier().fit(X[19:], y[19:])
    assert model.score(X_target[:50], y_target[:50]) > 0.9
    assert model.score(X_target[50:], y_target[50:]) > 0.98


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.eye(3), [0, 1, 2]),
        (np.repeat(np.eye(2), 4, axis=0), [0] * 4 + [1] * 4),
        (np.ones((6, 2)), [0, 1] * 3),
        (np.arange(8.0).reshape(4, 2), [5] * 4),
    ],
    ids=["one image each", "no spread", "all alike", "one class"],
)
def test_degenerate_sources_give_finite_probabilities(X, y):
    model = nc.PrototypeClassifier().fit(X, y).adapt(np.tile(X, (3, 1)))
    assert_allclose(model.predict_proba(X).sum(axis=1), 1)
    assert model.score(X, y) == (1 if np.ptp(X) else 0.5)


def test_probabilities_are_calibrated_on_the_source_domain():
    X, y, X_new, y_new = domains(apart=2.5, shift=0.0, drift=0.0)
    model = nc.PrototypeClassifier().fit(X, y)
    confidence = model.predict_proba(X_new).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X_new, y_new), abs=0.08)


def test_the_report_tells_a_shifted_batch_from_a_familiar_one():
    X, y, X_target, y_target = domains()
    model = nc.PrototypeClassifier().fit(X, y)
    assert model.adapt(domains(shift=0.0, drift=0.0)[2]).check_.domain_gap == pytest.approx(1, 0.05)
    report = model.adapt(X_target[y_target < 3]).adaptation_
    assert model.check_.domain_gap > 1.2
    assert report.moves[:3].min() > 10 * report.moves[3:].mean()
    assert "7 of 10 classes look rare or absent" in str(report)


def test_it_works_in_pipelines_and_searches():
    X, y, _, _ = domains()
    pipeline = make_pipeline(StandardScaler(), nc.PrototypeClassifier())
    search = GridSearchCV(pipeline, {"prototypeclassifier__shrinkage": [1e-6, 10.0]}, cv=2)
    assert search.fit(X, y).best_params_ == {"prototypeclassifier__shrinkage": 10.0}


def test_it_adapts_inside_a_skada_pipeline():
    skada = pytest.importorskip("skada")
    import sklearn

    X, y, X_target, y_target = domains()
    domain = np.repeat([1, -2], [len(X), len(X_target)])
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = skada.make_da_pipeline(StandardScaler(), nc.PrototypeClassifier())
        pipeline.fit(
            np.vstack([X, X_target]), np.append(y, -np.ones_like(y_target)), sample_domain=domain
        )
        assert np.mean(pipeline.predict(X_target) == y_target) > 0.95


@pytest.mark.parametrize("setting", [{"shrinkage": 0}, {"normalize": "yes"}, {"step": 2}])
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        nc.PrototypeClassifier(**setting).fit(np.eye(2), [0, 1])


def test_correct_labels_on_odd_rows_do_no_harm():
    X, y, X_target, y_target = domains(apart=5.0, shift=0.0, drift=0.0)
    model = nc.PrototypeClassifier().fit(X, y)
    # Close calls, far from every class: the rows that a person would be asked to label.
    means = np.array([X[y == c].mean(axis=0) for c in range(10)])
    across = np.linalg.svd(means)[2][10:]
    odd = np.repeat(0.55 * means[:3] + 0.45 * means[3:6] + 20 * across[:3], 2, axis=0)
    labels = [None] * 100 + [0, 0, 1, 1, 2, 2]
    batch = np.vstack([X_target[::5], odd])
    without = model.adapt(X_target[::5]).score(X_target, y_target)
    assert model.adapt(batch, labels).score(X_target, y_target) >= without - 0.01


@pytest.mark.parametrize(
    ("name", "source", "target", "least"),
    [("office31-dinov2", "amazon", "webcam", 0.96), ("digits", "usps", "mnist", 0.5)],
)
def test_real_shifts(data_dir, name, source, target, least):
    source, target = (dict(np.load(data_dir / f"shifts/{name}/{d}.npz")) for d in (source, target))
    before, after = before_and_after(source["X"], source["y"], target["X"], target["y"])
    assert after > max(least, before + 0.03)
