"""What every domain-adaptation baseline owes its users as an estimator."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator

import nearclass as nc
from nearclass.baselines import (
    BOW,
    GFK,
    MATCH,
    PCAT,
    SGF,
    CrossDomainMetric,
    IntersectionSVM,
    NearestNeighbour,
    VisualWords,
)
from toy_domains import toy_domain

ON_VECTORS = [NearestNeighbour(), IntersectionSVM(), PCAT(), SGF(), GFK(), CrossDomainMetric()]
ON_BAGS = [MATCH(), *(BOW(classifier, n_words=12) for classifier in ON_VECTORS)]

SOURCE, Y = toy_domain(0, per_class=6)
TARGET, TARGET_Y = toy_domain(1, per_class=6)
FEW = [*TARGET_Y[:3], *[None] * 15]


@pytest.mark.parametrize("model", [*ON_VECTORS, MATCH(), BOW(), VisualWords()], ids=repr)
def test_scikit_learns_checks(model):
    results = check_estimator(model, on_skip=None)
    assert any(result["status"] == "passed" for result in results)


@pytest.mark.parametrize("model", ON_BAGS, ids=repr)
def test_adapting_starts_from_the_fitted_state_and_rows_stand_alone(model):
    once = clone(model).fit(SOURCE, Y).adapt(TARGET, FEW)
    twice = clone(model).fit(SOURCE, Y).adapt(SOURCE[3:], Y[3:]).adapt(TARGET, FEW)
    scores = once.decision_function(TARGET)
    np.testing.assert_array_equal(twice.decision_function(TARGET), scores)
    np.testing.assert_allclose(once.decision_function(TARGET[7:8]), scores[7:8], atol=1e-6)


@pytest.mark.parametrize("model", ON_BAGS, ids=repr)
def test_a_saved_model_adapts_and_predicts_as_before(model, tmp_path):
    fitted = clone(model).fit(SOURCE, Y).adapt(TARGET)
    nc.save(fitted, tmp_path / "model.npz")
    loaded = nc.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict_proba(TARGET), fitted.predict_proba(TARGET))
    scores = [each.adapt(TARGET, FEW).predict_proba(TARGET) for each in (loaded, fitted)]
    np.testing.assert_allclose(*scores, atol=1e-6)


def test_a_grid_search_reaches_the_inner_classifier():
    grid = {"n_words": [1, 12], "classifier__C": [1, 100]}
    search = GridSearchCV(BOW(IntersectionSVM()), grid, cv=2).fit(SOURCE, Y)
    assert search.best_params_["n_words"] == 12
