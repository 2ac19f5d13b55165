"""Every classifier inside scikit-learn's and skada's own tools."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import Normalizer

import nearclass as nc
from toy_images import write_domain
from toy_models import CLASSIFIERS, toy_model, toy_rows


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_grid_search_ends_with_the_fitted_model(name):
    model, (X, y) = clone(toy_model(name)), toy_rows(0)
    search = GridSearchCV(model, {}, cv=2, error_score="raise").fit(X, y)
    assert search.best_score_ > 1 / 8
    np.testing.assert_array_equal(search.predict(X), model.fit(X, y).predict(X))


@pytest.mark.parametrize("name", ["NBNN", "I2CDML", "DANBNN", "PrototypeClassifier", "GFK"])
def test_skadas_pipeline_fits_and_adapts(name):
    skada = pytest.importorskip("skada")
    (X, y), (target, _) = toy_rows(0), toy_rows(2)
    codes, model = np.unique(y, return_inverse=True)[1], clone(toy_model(name))
    pipeline = skada.make_da_pipeline(Normalizer(), model).fit(
        np.vstack([X, target]),
        np.r_[codes, np.full(len(target), -1)],
        sample_domain=np.repeat([1, -1], [len(X), len(target)]),
    )
    unit = Normalizer().transform
    expected = model.fit(unit(X), codes).adapt(unit(target)).predict_proba(unit(target))
    np.testing.assert_allclose(pipeline.predict_proba(target), expected, atol=1e-6)
    score = pipeline.score(target, codes, sample_domain=np.full(len(target), -1))
    assert score == model.score(unit(target), codes)


@pytest.mark.parametrize(
    "name", ["NameClassifier", "PrototypeClassifier", "NBNN", "DANBNN", "NearestNeighbour", "GFK"]
)
def test_the_answers_that_come_with_a_target_are_not_learnt(name):
    (X, y), (target, _) = toy_rows(0), toy_rows(2)
    model, answers = clone(toy_model(name)), np.roll(y, 1)
    expected = model.fit(X, y).adapt(target).predict_proba(target)
    model.fit(np.r_[X, target], np.r_[y, answers], np.repeat([1, -2], len(X)))
    np.testing.assert_array_equal(model.predict_proba(target), expected)


@pytest.mark.parametrize(
    ("classes", "given", "learnt"),
    [
        ([0, 1], [1, -1, 0, 1], [1]),  # the second domain is not masked
        ([0, 1], [1, None, 0, -1], [1, 0]),
        ([-1, 1], [1, -1, -1, 1], []),  # -1 is a class, and marks nothing
        ([0, 1], [1, 0, 5, 6], []),
    ],
)
def test_a_target_domain_is_taught_only_if_its_other_rows_are_marked(classes, given, learnt):
    X = np.random.default_rng(0).normal(size=(24, 5))
    model = nc.PrototypeClassifier().fit(X, classes * 10 + given, [1] * 20 + [-1, -1, -2, -2])
    assert model._taught_items()[1].tolist() == learnt


def test_an_image_classifier_masks_its_target_too(tmp_path):
    pytest.importorskip("cv2")
    images = nc.io.list_images(write_domain(tmp_path, per_class=2))
    model = nc.features.ImageClassifier(nc.features.RootSIFT(width=96, cache=False), nc.NBNN())
    model.fit(images.paths, images.labels, sample_domain=[1, -1] * 3)
    assert len(model.classifier_._gallery) == 3
