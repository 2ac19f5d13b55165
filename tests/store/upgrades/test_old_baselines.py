"""What a baseline of format 1 did not keep is made up for as it loads, and never later."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.svm import SVC

import nearclass as nc
from toy_models import toy_rows

FORMAT_1 = Path(__file__).parents[2] / "fixtures/format-1"


@pytest.mark.parametrize("name", ["BOW", "IntersectionSVM", "variants/BOW-SVM"])
def test_the_unadapted_model_is_trained_once(name, monkeypatch):
    model, X = nc.load(FORMAT_1 / f"{name}.npz"), toy_rows(3)[0]
    expected = clone(model).fit(*toy_rows(0)).decision_function(X)
    for trainer in (KMeans, SVC):
        monkeypatch.setattr(trainer, "fit", None)
    np.testing.assert_allclose(nc.trust.unadapted(model).decision_function(X), expected)


def test_the_warning_about_lost_moments_outlasts_saving_but_not_fitting(tmp_path):
    nc.save(nc.load(FORMAT_1 / "GFK.npz"), tmp_path / "again.npz")
    model = nc.load(tmp_path / "again.npz")
    with pytest.warns(UserWarning, match="kept no mean and scale of the source"):
        nc.trust.unadapted(model)
    rows, labels = toy_rows(0)
    earlier = nc.trust.unadapted(model.fit(rows, labels).adapt(toy_rows(2)[0]))
    np.testing.assert_allclose(earlier.mean_, rows.mean(axis=0))
