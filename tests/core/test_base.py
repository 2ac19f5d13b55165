import numpy as np
import pytest
from sklearn.exceptions import NotFittedError

import nearclass as nc

X = np.array([[0.0, 0], [0, 1], [5, 5], [5, 6]])


@pytest.fixture(params=[nc.NBNN, nc.PrototypeClassifier])
def model(request):
    return request.param()


@pytest.mark.parametrize("names", [("cat", "dog"), (-1, 7), ("-1", "nan"), (False, True)])
def test_any_labels_come_back_as_given(model, names):
    y = [names[0]] * 2 + [names[1]] * 2
    assert model.fit(X, y).adapt(X, [y[0], None, None, y[3]]).predict(X).tolist() == y


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", None, "b", "b"], "None or NaN at item 1"),
        (["a", "a", float("nan"), "b"], "None or NaN at item 2"),
        (["a", "a", 1, 1], "mixes strings and numbers"),
        ([0, 1, 1], "y has 3 labels, but X has 4 items"),
    ],
)
def test_a_failed_fit_says_why_and_leaves_the_model_as_it_was(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    model.fit(X, list("aabb"))
    with pytest.raises(ValueError, match=message):
        model.fit(np.eye(4), y)
    assert model.predict(X).tolist() == list("aabb")


def test_minus_one_is_unlabelled_only_in_skadas_form(model):
    with pytest.raises(ValueError, match=r"classes: -1\. Mark an unlabelled item with None"):
        model.fit(X, [0, 0, 1, 1]).adapt(X, [0, -1, -1, -1])
    model.fit(np.r_[X, X], [-1, -1, 1, 1, -1, -1, -1, -1], sample_domain=[0] * 4 + [-1] * 4)
    assert model.predict(X).tolist() == [-1, -1, 1, 1]
