"""What each of the two zero-shot models promises of its own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.kernel_ridge import KernelRidge

import nearclass as nc
from nearclass.evaluation import generalized_scores
from nearclass.io import read_xlsa
from nearclass.zeroshot.holdout import holdouts
from nearclass.zeroshot.links import Regression
from toy_classes import zero_shot_problem


def harmonic_mean(model, X, y):
    return generalized_scores(y, model.predict(X), model.classes_[model.seen_]).harmonic_mean


@pytest.fixture(scope="module")
def hard():
    return zero_shot_problem(40, 10, n_attributes=30, width=64, per_class=30, noise=2.0, quirk=0.3)


@pytest.fixture(scope="module")
def fitted(hard):
    return nc.ZeroShotClassifier(hard.attributes).fit(hard.X, hard.y)


def test_the_regression_is_kernel_ridge_with_a_free_intercept():
    rng = np.random.default_rng(0)
    seen, others, targets = rng.random((12, 3)), rng.random((4, 3)), rng.random((12, 5))
    rate = 0.7 / (2 * seen.var(axis=0).sum())

    def kernel(a, b):
        return 1e7 + np.exp(-rate * ((a - b) ** 2).sum()) / (1 - np.exp(-0.7))

    expected = KernelRidge(alpha=0.2, kernel=kernel).fit(seen, targets).predict(others)
    assert_allclose(Regression(False, 0.7, 0.2).blends(seen, others) @ targets, expected, atol=1e-5)


@pytest.mark.parametrize("n_classes", [4, 5, 13])
def test_holdouts_keep_training_and_test_apart(n_classes):
    codes = 3 * np.repeat(np.arange(n_classes), 1 + np.arange(n_classes))
    for split in holdouts(codes, np.random.default_rng(0)):
        assert not set(split.train) & set(split.test)
        assert set(codes[split.train]) == set(split.classes[split.seen])
        assert min(split.seen.sum(), (~split.seen).sum()) >= 2


def test_adapting_to_a_mixed_batch_helps_and_is_explained(hard, fitted):
    before = harmonic_mean(nc.trust.unadapted(fitted), hard.X_test, hard.y_test)
    assert harmonic_mean(fitted.adapt(hard.X_test), hard.X_test, hard.y_test) > before + 0.02
    report = fitted.adaptation_
    assert report.shares[40:].sum() == pytest.approx(0.2, abs=0.08)
    assert report.moves[40:].mean() > 2 * report.moves[:40].mean()
    assert "did best on held-out seen classes" in str(report)
    confidence = fitted.predict_proba(hard.X_test).max(axis=1).mean()
    assert confidence == pytest.approx(fitted.score(hard.X_test, hard.y_test), abs=0.06)


@pytest.mark.parametrize(
    "sizes",
    [[0] * 40 + [30] * 2, [0] * 40 + [30, 20, 12, 8, 5, 3, 2, 1, 1, 1], [30] * 40, [2] * 50],
    ids=["a fifth of the unseen", "a long tail", "seen only", "small"],
)
def test_adapting_does_no_harm(hard, fitted, sizes):
    rows = np.concatenate([30 * c + np.arange(size) for c, size in enumerate(sizes)])
    X, y = hard.X_test[rows], hard.y_test[rows]
    assert fitted.adapt(X).score(X, y) >= nc.trust.unadapted(fitted).score(X, y) - 0.02


def test_absent_unseen_classes_stay_put(hard, fitted):
    present = fitted.adapt(hard.X_test).adaptation_.moves[40:]
    absent = fitted.adapt(hard.X_test[~hard.novel]).adaptation_.moves[40:]
    assert absent.mean() < present.mean() / 4


def test_known_proportions_are_followed(hard, fitted):
    X, y = hard.X_test[-60:], hard.y_test[-60:]
    assert fitted.adapt(X, class_proportions={48: 1, 49: 1}).score(X, y) > 0.95


@pytest.mark.parametrize(
    "problem",
    [
        {"n_seen": 8, "n_unseen": 4, "binary": True},
        {"width": 6, "noise": 0.2, "quirk": 0.05},
        {"width": 600, "noise": 3.0, "per_class": 10},
        {"n_unseen": 1},
    ],
)
def test_other_kinds_of_data(problem):
    p = zero_shot_problem(**problem)
    model = nc.ZeroShotClassifier(p.attributes).fit(p.X, p.y)
    assert harmonic_mean(model, p.X_test, p.y_test) > 0.75
    assert harmonic_mean(model.adapt(p.X_test), p.X_test, p.y_test) > 0.75


def test_attributes_in_mixed_units_are_put_on_one_scale():
    p = zero_shot_problem()
    table = {c: a * [1e4, 1, 1, 1e-3, 1, 1] for c, a in p.attributes.items()}
    assert harmonic_mean(nc.ZeroShotClassifier(table).fit(p.X, p.y), p.X_test, p.y_test) > 0.85


@pytest.mark.parametrize("calibration", ["scaled", "shifted"])
def test_each_of_the_paper_s_later_steps_helps(hard, calibration):
    X, y = hard.X_test, hard.y_test
    plain, calibrated = (
        nc.RelationalZSL(hard.attributes, gamma, calibration=calibration, n_hidden=100).fit(
            hard.X, hard.y
        )
        for gamma in (None, "auto")
    )
    alone = harmonic_mean(plain, X, y)
    assert harmonic_mean(calibrated, X, y) > alone
    assert harmonic_mean(plain.adapt(X[hard.novel]), X, y) > alone + 0.1
    assert plain.duality_gap_ > 0


def test_several_descriptors_each_get_a_prototype():
    p = zero_shot_problem(n_unseen=4)
    table = {c: p.attributes[c] for c in range(20)}
    table |= {c: [p.attributes[c], p.attributes[c + 1]] for c in (20, 22)}
    X, y = p.X_test[p.novel], p.y_test[p.novel] // 2 * 2
    model = nc.RelationalZSL(table, n_hidden=60).fit(p.X, p.y).adapt(X)
    assert model.prototypes_.shape == (24, 40)
    assert model.score(X, y) > 0.95


def test_both_models_on_cub(data_dir):
    data = read_xlsa(data_dir / "cub")
    X, y = data.features[data.trainval], data.labels[data.trainval]
    rows = np.append(data.test_seen, data.test_unseen)
    test = data.features[rows], data.labels[rows]

    model = nc.ZeroShotClassifier(data.attributes).fit(X, y)
    assert harmonic_mean(model, *test) >= 0.55
    assert harmonic_mean(model.adapt(test[0]), *test) >= 0.66

    model = nc.RelationalZSL(data.attributes, "auto").fit(X, y)
    assert harmonic_mean(model, *test) >= 0.35
    assert harmonic_mean(model.adapt(data.features[data.test_unseen]), *test) >= 0.40
