"""`ZeroShotClassifier` where classes differ in spread, and where attributes tell nothing."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.stats import multivariate_normal, multivariate_t, permutation_test

import nearclass as nc
from nearclass.zeroshot.links import Gaussians, Pooling
from nearclass.zeroshot.validation import gain_over_chance
from toy_classes import spread_problem, zero_shot_problem


@pytest.fixture(scope="module")
def spread():
    return spread_problem()


@pytest.fixture
def model(spread):
    return nc.ZeroShotClassifier(spread.attributes).fit(spread.X, spread.y)


def unseen_accuracy(model, p):
    return (model.predict(p.X_test[p.novel], "unseen") == p.y_test[p.novel]).mean()


def random_gaussians(rng, n_classes, width=3):
    roots = rng.normal(size=(n_classes, width, 2 * width))
    return rng.normal(size=(n_classes, width)), roots @ roots.swapaxes(1, 2)


def test_scores_are_the_lags_of_student_densities():
    rng = np.random.default_rng(0)
    (means, covariances), rows = random_gaussians(rng, 4), 5 * rng.normal(size=(9, 3))
    densities = [
        multivariate_t(*c, df=3).logpdf(rows) for c in zip(means, covariances, strict=True)
    ]
    lags = (np.max(densities, axis=0) - densities).T
    classes = Gaussians(means, np.arange(4.0), np.ones(4), covariances)
    assert_allclose(classes.scores(rows), np.arange(4) - np.log1p(lags), atol=1e-9)


@pytest.mark.parametrize("absences", [False, True])
def test_an_unseen_class_is_the_geometric_mean_of_its_experts(absences):
    rng = np.random.default_rng(0)
    (means, covariances), rows = random_gaussians(rng, 4), rng.normal(size=(20, 3))
    seen = np.array([[1, 0, 7], [1, 1, 7], [0, 1, 7], [0, 0, 7.0]])
    logs = []
    for members in [[0, 1], [0, 1, 2, 3]] + [[0, 3]] * absences:
        covariance = covariances[members].mean(axis=0) + np.diag(means[members].var(axis=0))
        logs.append(multivariate_normal(means[members].mean(axis=0), covariance).logpdf(rows))
    known = Gaussians.of(means, np.ones(4), covariances)
    placed = Pooling(absences).predict(known, means, seen, seen[:1] * 2)
    (mean,), (covariance,) = placed.points, placed.covariances
    assert np.ptp(multivariate_normal(mean, covariance).logpdf(rows) - np.mean(logs, axis=0)) < 1e-9


def test_moving_a_gaussian_matches_the_moments_of_the_joined_rows():
    rng = np.random.default_rng(0)
    old, new = rng.normal(size=(30_000, 2)), rng.normal(size=(10_000, 2)) @ [[2, 1], [0, 1]] + 3
    start = Gaussians(old.mean(axis=0)[None], np.zeros(1), np.ones(1), np.cov(old.T)[None])
    moved = start.towards_rows(new, np.ones((len(new), 1)), np.array([0.25]))
    assert_allclose(moved.points[0], np.r_[old, new].mean(axis=0))
    assert_allclose(moved.covariances[0], np.cov(np.r_[old, new].T), rtol=1e-3)


def test_the_gain_over_chance_has_the_variance_of_all_permutations():
    rng = np.random.default_rng(0)
    codes = np.repeat(np.arange(4), [3, 9, 5, 6])
    scores = rng.normal(size=(23, 4)) + np.eye(4)[codes]

    def accuracy(names):
        hits = names[scores.argmax(axis=1)] == codes
        return np.mean([hits[codes == code].mean() for code in range(4)])

    shuffled = permutation_test([np.arange(4)], accuracy, permutation_type="pairings")
    expected = shuffled.statistic - 1 / 4, shuffled.null_distribution.var()
    assert_allclose(gain_over_chance(scores, codes), expected)


def test_classes_that_differ_only_in_spread_are_told_apart(spread, model):
    assert model.settings_.pooling
    assert unseen_accuracy(model, spread) > 0.75
    confidence = model.predict_proba(spread.X_test).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(spread.X_test, spread.y_test), abs=0.15)


def test_gaussians_ignore_the_columns_units_and_constant_columns(spread, model):
    def changed(X):
        return np.c_[X * np.geomspace(1e-8, 1e8, X.shape[1]), np.full(len(X), 3)]

    other = nc.ZeroShotClassifier(spread.attributes).fit(changed(spread.X), spread.y)
    assert (other.predict(changed(spread.X_test)) == model.predict(spread.X_test)).mean() > 0.95


def test_a_parameter_of_the_prototypes_asks_for_them(spread):
    with pytest.warns(UserWarning, match="chance"):
        model = nc.ZeroShotClassifier(spread.attributes, ridge=0.1).fit(spread.X, spread.y)
    assert model.settings_.pooling is None


def test_only_labels_move_gaussians(spread, model):
    X, y = spread.X_test[spread.novel], spread.y_test[spread.novel]
    before, accuracy = model.predict_proba(X), model.score(X, y)
    assert_allclose(model.adapt(X).predict_proba(X), before, atol=1e-4)
    assert model.check_.stayed_put
    assert "stayed put" in str(model.adaptation_)
    assert model.adapt(X[::2], y[::2]).score(X[1::2], y[1::2]) > accuracy + 0.05
    updated = nc.trust.unadapted(model).partial_fit(X[::2], y[::2])
    assert updated.score(X[1::2], y[1::2]) > accuracy + 0.05


def test_an_added_class_is_the_one_that_fit_makes(spread, model):
    *known, last = spread.attributes
    fewer = nc.ZeroShotClassifier({c: spread.attributes[c] for c in known}).fit(spread.X, spread.y)
    fewer.add_classes({last: spread.attributes[last]})
    assert_allclose(fewer.predict_proba(spread.X_test), model.predict_proba(spread.X_test))


def test_a_row_unlike_every_gaussian_is_unknown(spread, model):
    assert nc.trust.is_unknown(model, spread.X).mean() < 0.1
    assert nc.trust.is_unknown(model, spread.X + 20).all()


@pytest.mark.parametrize("seed", range(3))
def test_attributes_that_tell_nothing_draw_a_warning_and_no_confidence(seed):
    p = zero_shot_problem(n_seen=40, n_unseen=4)
    unrelated = dict(enumerate(np.random.default_rng([seed, 1]).random((44, 6))))
    with pytest.warns(UserWarning, match="than chance"):
        model = nc.ZeroShotClassifier(unrelated).fit(p.X, p.y)
    X = p.X_test[p.novel]
    for each in (nc.trust.unadapted(model), model.adapt(X)):
        assert_allclose(each.predict_proba(X, "unseen")[:, 40:], 1 / 4, atol=0.01)
        assert each.predict_proba(X)[:, 40:].max() < 0.26
    assert model.check_.stayed_put


def test_a_row_too_large_to_square_has_no_confidence(model):
    assert_allclose(model.predict_proba(np.full((1, 12), 1e200)), 1 / 15, atol=1e-6)


def test_labels_and_known_shares_are_believed_where_attributes_are_not():
    p = zero_shot_problem(n_seen=40, n_unseen=4)
    unrelated = dict(enumerate(np.random.default_rng(1).random((44, 6))))
    with pytest.warns(UserWarning, match="than chance"):
        model = nc.ZeroShotClassifier(unrelated).fit(p.X, p.y)
    X, y = p.X_test[p.novel], p.y_test[p.novel]
    model.adapt(X[:40], class_proportions={40: 1, 41: 1})
    assert model.predict_proba(X[:40], "unseen")[:, 42:].mean() < 0.05
    taught = nc.trust.unadapted(model).partial_fit(X[::2], y[::2])
    accuracy = np.mean(taught.predict(X[1::2], "unseen") == y[1::2])
    assert 0.6 < taught.predict_proba(X[1::2], "unseen").max(axis=1).mean() < accuracy
