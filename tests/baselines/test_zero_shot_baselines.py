import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import solve_sylvester
from scipy.optimize import approx_fprime, minimize
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import cosine_similarity

from nearclass.baselines import DAP, ESZSL, SAE, BilinearRanking, ConSE
from nearclass.baselines.ranking import ranking_loss
from toy_classes import zero_shot_problem

P = zero_shot_problem(5, 2, n_attributes=3, width=4, per_class=12)

# The baselines' inputs, as they see them.
CENTRE, LENGTH = P.X.mean(axis=0), np.sqrt(P.X.var(axis=0).sum())
X, X_TEST = (P.X - CENTRE) / LENGTH, (P.X_test - CENTRE) / LENGTH
TABLE = np.array(list(P.attributes.values()))
TABLE = TABLE / np.sqrt((TABLE[:5] ** 2).sum(axis=1).mean())
S = TABLE[:5]


def logistic(C, **options):
    """scikit-learn 1.10 replaces C with its inverse."""
    peer = LogisticRegression(**options)
    return peer.set_params(**({"alpha": 1 / C} if hasattr(peer, "alpha") else {"C": C}))


def test_eszsl_is_a_stationary_point_of_its_objective():
    def objective(flat):
        V = flat.reshape(4, 3)
        terms = X @ V @ S.T - np.eye(5)[P.y], V @ S.T, X @ V, V
        return np.dot([1, 2.0, 0.3, 2.0 * 0.3], [(term**2).sum() for term in terms])

    model = ESZSL(P.attributes, feature_penalty=2.0, attribute_penalty=0.3).fit(P.X, P.y)
    assert_allclose(approx_fprime(model.weights_.ravel(), objective), 0, atol=1e-4)
    assert_allclose(model.decision_function(P.X_test), X_TEST @ model.weights_ @ TABLE.T)


def test_sae_solves_its_sylvester_equation():
    each = S[P.y]
    W = solve_sylvester(each.T @ each, 3.0 * X.T @ X, 4.0 * each.T @ X)
    for space, expected in [
        ("attributes", cosine_similarity(X_TEST @ W.T, TABLE)),
        ("features", cosine_similarity(X_TEST, TABLE @ W)),
    ]:
        model = SAE(P.attributes, encoder_weight=3.0, space=space).fit(P.X, P.y)
        assert_allclose(model.decision_function(P.X_test), expected)


def test_dap_multiplies_the_odds_of_separate_regressions():
    present, expected = S.mean(axis=0) < TABLE, 0
    for column in present.T:
        peer = logistic(5.0, tol=1e-10).fit(X, column[P.y])
        prior = np.array([1 - column[:5].mean(), column[:5].mean()])
        expected += np.log(peer.predict_proba(X_TEST) / prior)[:, column.astype(int)]
    found = DAP(P.attributes, C=5.0).fit(P.X, P.y).decision_function(P.X_test)
    assert_allclose(found, expected, atol=0.01)


@pytest.mark.parametrize("n_seen", [2, 5])
def test_conse_with_one_class_on_top_is_the_seen_classifier(n_seen):
    rows = P.y < n_seen
    model = ConSE(P.attributes, n_top=1).fit(P.X[rows], P.y[rows])
    peer = logistic(10.0).fit(model._features(P.X[rows]), P.y[rows])
    assert_array_equal(model.predict(P.X_test), peer.predict(model._features(P.X_test)))


def test_conse_combines_the_likeliest_classes():
    chances = logistic(10.0).fit(X, P.y).predict_proba(X_TEST)
    chances[chances < np.sort(chances)[:, [-3]]] = 0
    found = ConSE(P.attributes, n_top=3).fit(P.X, P.y).decision_function(P.X_test)
    assert_allclose(found, cosine_similarity(chances @ S, TABLE), atol=1e-6)


@pytest.mark.parametrize(
    ("loss", "expected"), [("devise", 2.0 + 0.5), ("sje", 2.0), ("ale", (1 + 1 / 2) * 2.5 / 2)]
)
def test_ranking_losses_and_their_slopes(loss, expected):
    assert ranking_loss(np.array([[1.0, 2.0, 0.5, -3.0]]), np.array([0]), loss)[0] == expected
    scores, codes = np.random.default_rng(0).standard_normal((6, 4)), np.arange(6) % 4
    numeric = approx_fprime(scores.ravel(), lambda s: ranking_loss(s.reshape(6, 4), codes, loss)[0])
    assert_allclose(ranking_loss(scores, codes, loss)[1].ravel(), numeric, atol=1e-6)


@pytest.mark.parametrize("loss", ["devise", "sje"])
def test_the_convex_ranking_losses_reach_an_independent_solver_s_minimum(loss):
    def objective(flat):
        return ranking_loss(X @ flat.reshape(4, 3) @ S.T, P.y, loss)[0] + 0.05 / 2 * flat @ flat

    model = BilinearRanking(P.attributes, loss=loss, penalty=0.05, n_epochs=400).fit(P.X, P.y)
    peer = minimize(objective, np.random.default_rng(0).random(12), method="BFGS")
    assert objective(model.weights_.ravel()) == pytest.approx(peer.fun, rel=0.01)
