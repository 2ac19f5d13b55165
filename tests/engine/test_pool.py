"""A pool, which the review page reads, against the model's own calls."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import nearclass as nc
from nearclass.engine.gaussian_process import most_informative
from nearclass.engine.graph import group_copies
from nearclass.engine.pool import Pool, sees_alike
from toy_names import toy_embeddings
from toy_problems import KINDS, problem


@pytest.mark.parametrize("is_adapted", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_it_says_what_the_model_does_after_each_change(kind, is_adapted):
    *models, X, y = problem(kind)
    model, X = copy.copy(models[is_adapted]), X.copy()
    X[1] = X[1] if kind == "danbnn" else 0  # a stray row
    pooled, pool = copy.copy(model), Pool.joined([Pool.of(model, X[:50]), Pool.of(model, X[50:])])
    names, rows = model.classes_.tolist(), np.arange(len(X))[::-1]
    new = "new" if kind == "names" else 99
    changes = [lambda: None, lambda: model.partial_fit(X[5::15], y[5::15])]
    if kind != "zero-shot":
        changes.append(lambda: model.partial_fit(X[2:4], [new, new]))
        changes.append(lambda: model._edit_classes([None, names[2], *model.classes_[2:]], {}))
    for change in changes:
        change()
        if not sees_alike(model, pooled):
            pooled, pool = copy.copy(model), Pool.of(model, X)
        assert_allclose(pool.probabilities(model, rows), model.predict_proba(X[rows]), atol=1e-4)
        if kind != "danbnn":
            assert_array_equal(pool.unknown(model, rows), nc.trust.is_unknown(model, X[rows]))
    assert_array_equal(pool.given(model, np.array([len(X) - 2])), [-1])


def test_labels_leave_an_adapted_models_pool_as_it_is():
    for kind in KINDS:
        _, model, X, y = problem(kind)
        assert sees_alike(copy.copy(model).partial_fit(X[:30], y[:30]), model)


def test_items_that_are_being_asked_about_count_as_chosen():
    points = np.random.default_rng(0).normal(size=(40, 5))
    covariance, errors = points @ points.T, np.linspace(0, 1, 40)
    chosen = most_informative(covariance, errors, 6)
    order = np.append(chosen[:2], np.setdiff1d(np.arange(40), chosen[:2]))
    rest = most_informative(covariance[order][:, order], errors[order], 4, n_asked=2)
    assert_array_equal(order[rest], chosen[2:])


def test_a_short_burst_shows_by_its_order():
    X, _ = toy_embeddings()
    noise = np.random.default_rng(1).normal(0, 0.02, (3, 48))
    X[[11, 12, 90]] = X[[10, 10, 70]] + noise
    assert len(set(group_copies(X, 6))) == len(X)
    groups = group_copies(X, 6, in_sequence=True)
    assert np.flatnonzero(np.bincount(groups)[groups] > 1).tolist() == [10, 11, 12]
