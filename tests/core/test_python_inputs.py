"""The same numbers in any Python container give the same answers."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

import nearclass as nc
from toy_models import CLASSIFIERS, toy_model, toy_rows

pandas = pytest.importorskip("pandas")

X, Y = toy_rows(0)
X = np.round(X * 8) / 8  # which bfloat16 holds exactly


def tensor():
    return pytest.importorskip("torch").tensor(X)


FORMS = {
    "sparse": lambda: sparse.csr_array(X),
    "Series of arrays": lambda: pandas.Series(list(X), index=range(99, 99 + len(X))),
    "Series of lists": lambda: pandas.Series(X.tolist()),
    "nullable": lambda: pandas.DataFrame(X).convert_dtypes(),
    "bfloat16 rows": lambda: list(tensor().bfloat16()),
    "rows with gradients": lambda: list(tensor().requires_grad_()),
    "sparse tensor": lambda: tensor().to_sparse(),
    "a column of vectors": lambda: pandas.DataFrame({0: list(X)}),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("model", [nc.PrototypeClassifier(), nc.NBNN()], ids=repr)
def test_every_form_gives_the_same_answers(model, form):
    rows = FORMS[form]()
    expected = clone(model).fit(X, Y).adapt(X).predict_proba(X)
    found = clone(model).fit(rows, Y).adapt(rows).predict_proba(rows)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    np.testing.assert_array_equal(nc.knn(rows, rows, 2)[1], nc.knn(X, X, 2)[1])


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (pandas.DataFrame([[1, 2], [3, pandas.NA]], dtype="Float64"), "X has NaN .* in row 1"),
        ([[1, 2], [3, pandas.NA]], "X has NaN .* in row 1"),
        (pandas.Series([np.ones(2), None]), "X must .* row 1 has 0 values, and row 0 has 2"),
        ([np.ones(2), np.ones(3)], "X must .* row 1 has 3 values"),
        (sparse.coo_array((2, 10**9)), "X must .* past the limit"),
    ],
    ids=range(5),
)
def test_bad_rows_are_named(rows, message):
    with pytest.raises(ValueError, match=message):
        nc.PrototypeClassifier().fit(rows, [0, 1])


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_every_estimator_checks_the_names_of_columns(name):
    table = pandas.DataFrame(X, columns=list("uvwxyz"))
    model = clone(toy_model(name)).fit(table, Y)
    for call in (model.predict, model.adapt):
        with pytest.raises(ValueError, match="feature names should match"):
            call(table[table.columns[::-1]])
