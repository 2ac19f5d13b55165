import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import solve_sylvester
from scipy.optimize import approx_fprime, minimize
from scipy.stats import norm
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import cosine_similarity

from nearclass.baselines import (
    CMT,
    DAP,
    ESZSL,
    GFZSL,
    IAP,
    LATEM,
    SAE,
    SR,
    SSE,
    SYNC,
    BilinearRanking,
    ConSE,
)
from nearclass.baselines.networks import class_batches, class_mixtures, cmt_gradients, sse_gradients
from nearclass.baselines.ranking import ranking_slopes
from toy_classes import zero_shot_problem

P = zero_shot_problem(5, 2, n_attributes=3, width=4, per_class=12)

# The baselines' inputs, as they see them.
CENTRE, LENGTH = P.X.mean(axis=0), np.sqrt(P.X.var(axis=0).sum())
X, X_TEST = (P.X - CENTRE) / LENGTH, (P.X_test - CENTRE) / LENGTH
TABLE = np.array(list(P.attributes.values()))
TABLE = TABLE / np.sqrt((TABLE[:5] ** 2).sum(axis=1).mean())
S = TABLE[:5]
STANDARD = (TABLE - S.mean(axis=0)) / np.sqrt(S.var(axis=0).sum())
UNIT = STANDARD / np.linalg.norm(STANDARD, axis=1, keepdims=True)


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


def ranking_loss(scores, codes, loss):
    violations = hinges(scores, codes, 1)
    if loss == "ale":
        counts = np.count_nonzero(violations, axis=1)
        violations *= [[sum(1 / k for k in range(1, n + 1)) / max(n, 1)] for n in counts]
    return (violations.max(axis=1) if loss == "sje" else violations.sum(axis=1)).mean()


@pytest.mark.parametrize(
    ("loss", "expected"), [("devise", 2.0 + 0.5), ("sje", 2.0), ("ale", (1 + 1 / 2) * 2.5 / 2)]
)
def test_ranking_losses_and_their_slopes(loss, expected):
    assert ranking_loss(np.array([[1.0, 2.0, 0.5, -3.0]]), np.array([0]), loss) == expected
    scores, codes = np.random.default_rng(0).standard_normal((6, 4)), np.arange(6) % 4
    numeric = approx_fprime(scores.ravel(), lambda s: ranking_loss(s.reshape(6, 4), codes, loss))
    assert_allclose(ranking_slopes(scores, codes, loss).ravel(), numeric, atol=1e-6)


@pytest.mark.parametrize("loss", ["devise", "sje"])
def test_the_convex_ranking_losses_reach_an_independent_solver_s_minimum(loss):
    def objective(flat):
        return ranking_loss(X @ flat.reshape(4, 3) @ S.T, P.y, loss) + 0.05 / 2 * flat @ flat

    model = BilinearRanking(P.attributes, loss=loss, penalty=0.05, n_epochs=400).fit(P.X, P.y)
    peer = minimize(objective, np.random.default_rng(0).random(12), method="BFGS")
    assert objective(model.weights_.ravel()) == pytest.approx(peer.fun, rel=0.01)


def random_arrays(*shapes):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape) for shape in shapes]


def flatten(arrays):
    return np.concatenate([array.ravel() for array in arrays])


def on_flat(objective, like):
    """Turn a function of arrays shaped `like` these into one of a vector."""
    ends = np.cumsum([array.size for array in like])[:-1]
    return lambda flat: objective(
        [part.reshape(array.shape) for part, array in zip(np.split(flat, ends), like, strict=True)]
    )


def assert_gradients(found, objective, arrays):
    numeric = approx_fprime(flatten(arrays), on_flat(objective, arrays))
    assert_allclose(flatten(found), numeric, atol=1e-4)


def assert_near_a_minimum(objective, arrays, rel):
    """The objective need not be convex, so the general optimiser starts where ours ended."""
    peer = minimize(on_flat(objective, arrays), flatten(arrays), options={"maxiter": 30})
    assert objective(arrays) == pytest.approx(peer.fun, rel=rel)


def hinges(scores, codes, margins):
    """Return by how much each wrong class violates its margin, and 0 for the true class."""
    true = np.eye(scores.shape[1], dtype=bool)[codes]
    return np.maximum(margins + scores - scores[true][:, None], 0) * ~true


@pytest.mark.parametrize("n_seen", [2, 5])
def test_iap_infers_attributes_from_the_seen_classes(n_seen):
    rows = P.y < n_seen
    model = IAP(P.attributes, C=5.0).fit(P.X[rows], P.y[rows])
    peer = logistic(5.0).fit(model._features(P.X[rows]), P.y[rows])
    chances, expected = peer.predict_proba(model._features(P.X_test)), 1
    for column in (TABLE[:n_seen].mean(axis=0) < TABLE).T:
        posterior, prior = chances @ column[:n_seen], column[:n_seen].mean()
        odds = [posterior / prior if has else (1 - posterior) / (1 - prior) for has in column]
        expected *= np.transpose(odds)
    assert_allclose(model.decision_function(P.X_test), np.log(expected), atol=1e-6)
    assert np.isfinite(model.decision_function(1e6 * P.X_test)).all()


def test_cmt_minimises_its_squared_error_and_takes_the_nearest_class():
    def network(layers, rows):
        return np.tanh(rows @ layers[0] + layers[1]) @ layers[2] + layers[3]

    def objective(layers):
        squares = (layers[0] ** 2).sum() + (layers[2] ** 2).sum()
        return ((network(layers, X) - UNIT[P.y]) ** 2).sum(axis=1).mean() + 0.05 / 2 * squares

    layers = random_arrays((4, 5), 5, (5, 3), 3)
    assert_gradients(cmt_gradients(layers, X, UNIT[P.y], 0.05), objective, layers)
    model = CMT(P.attributes, penalty=0.05, n_hidden=5, n_batches=3000).fit(P.X, P.y)
    assert_near_a_minimum(objective, model._fitted.layers, rel=0.01)
    differences = network(model._fitted.layers, X_TEST)[:, None] - UNIT
    assert_allclose(model.decision_function(P.X_test), -(differences**2).sum(axis=2))


@pytest.mark.parametrize("smoothing", [0.01, 3.0])
def test_sse_s_mixtures_solve_their_quadratic_programme(smoothing):
    for found, target in zip(class_mixtures(TABLE, S, smoothing), STANDARD, strict=True):
        peer = minimize(
            lambda z, a=target: ((a - z @ STANDARD[:5]) ** 2).sum() + smoothing * z @ z,
            np.full(5, 0.2),
            bounds=[(0, 1)] * 5,
            constraints={"type": "eq", "fun": lambda z: z.sum() - 1},
            tol=1e-12,
        )
        assert_allclose(found, peer.x, atol=1e-4)


def test_sse_minimises_its_hinges_on_images_and_on_classes(monkeypatch):
    mixtures, margins = class_mixtures(TABLE, S, 1.0), 1 - cosine_similarity(STANDARD[:5])

    def scores_of(arrays, rows):
        return np.transpose([np.maximum(rows - v, 0) @ arrays[0] for v in arrays[1]]) @ mixtures.T

    def objective(arrays):
        scores = scores_of(arrays, X)[:, :5]
        by_class = np.array([scores[P.y == c].mean(axis=0) for c in range(5)])
        loss = hinges(scores, P.y, margins[P.y]).mean() + hinges(by_class, range(5), margins).mean()
        return loss + 0.02 / 2 * (flatten(arrays) ** 2).sum()

    monkeypatch.setattr("nearclass.baselines.networks._BLOCK", 500)  # several blocks
    arrays, classes = random_arrays(4, (5, 4)), np.array([3, 0, 4, 1, 2])
    images, codes = X.reshape(5, 12, 4)[classes], P.y.reshape(5, 12)[classes]
    found = sse_gradients(arrays, images, codes, mixtures[:5], margins, 0.02)
    assert_gradients(found, objective, arrays)
    model = SSE(P.attributes, penalty=0.02).fit(P.X, P.y)
    arrays = [model.weights_, model._fitted.references]
    assert_near_a_minimum(objective, arrays, rel=0.03)
    assert_allclose(model.decision_function(P.X_test), scores_of(arrays, X_TEST), atol=1e-9)


def test_latem_minimises_the_ranking_loss_of_its_best_maps():
    def scores_of(maps, rows):
        return np.max([rows @ W @ UNIT.T for W in maps], axis=0)

    def loss(maps):
        return hinges(scores_of(maps, X)[:, :5], P.y, 1).sum(axis=1).mean()

    def objective(maps):
        return loss(maps) + 0.05 / 2 * (flatten(maps) ** 2).sum()

    maps = random_arrays(*[(4, 3)] * 3)
    assert_gradients(LATEM(P.attributes)._gradient(np.array(maps), X, UNIT[:5], P.y), loss, maps)
    model = LATEM(P.attributes, penalty=0.05, n_epochs=400).fit(P.X, P.y)
    assert_near_a_minimum(objective, list(model.weights_), rel=0.01)
    assert_allclose(model.decision_function(P.X_test), scores_of(model.weights_, X_TEST))


def test_sync_s_phantoms_reach_an_independent_solver_s_minimum():
    distances = np.linalg.norm(STANDARD[:, None] - STANDARD[:5], axis=2)
    blends = np.exp(-((distances / 0.8) ** 2))
    blends /= blends.sum(axis=1, keepdims=True)

    def objective(flat):
        classifiers = flat.reshape(4, 5) @ blends[:5].T
        worst = hinges(X @ classifiers, P.y, distances[P.y]).max(axis=1)
        return worst.mean() + 0.05 / 2 * (classifiers**2).sum()

    model = SYNC(P.attributes, width=0.8, penalty=0.05, n_epochs=400).fit(P.X, P.y)
    peer = minimize(objective, np.random.default_rng(0).random(20), options={"maxiter": 100})
    assert objective(model.weights_.ravel()) == pytest.approx(peer.fun, rel=0.01)
    assert_allclose(model.decision_function(P.X_test), X_TEST @ model.weights_ @ blends.T)


def test_gfzsl_scores_the_density_of_regressed_gaussians():
    def regress(targets, penalty):
        peer = KernelRidge(alpha=penalty, kernel="poly", degree=2, gamma=1, coef0=1)
        return peer.fit(STANDARD[:5], targets).predict(STANDARD)

    by_class = X.reshape(5, 12, 4)
    logs = np.log((12 * by_class.var(axis=1) + X.var(axis=0).mean()) / 12)
    variances = np.exp(regress(logs - logs.mean(axis=0), 2.0) + logs.mean(axis=0))
    gaussians = norm(regress(by_class.mean(axis=1), 0.3), np.sqrt(variances))
    model = GFZSL(P.attributes, mean_penalty=0.3, variance_penalty=2.0).fit(P.X, P.y)
    assert_allclose(
        model.decision_function(P.X_test), gaussians.logpdf(X_TEST[:, None]).sum(axis=2)
    )
    assert np.isfinite(model.add_classes({9: [1e6, 0, 0]}).decision_function(P.X_test)).all()


def relu_network(layers, rows):
    return np.maximum(rows @ layers[0] + layers[1], 0) @ layers[2] + layers[3]


@pytest.mark.parametrize("tau", [-1.0, -0.3, 0.2, 1.0])
def test_sr_s_loss_takes_the_hardest_similar_and_dissimilar_images(tau):
    images = X.reshape(5, 12, 4)[:, :2]
    images = images / np.linalg.norm(images, axis=2, keepdims=True)

    def objective(layers):
        total = 0
        for r, a in enumerate(STANDARD[:5]):
            prototype = relu_network(layers[:4], a)
            cosines, deltas = images @ prototype / np.linalg.norm(prototype), UNIT[:5] @ UNIT[r]
            others = [(s, deltas[c]) for c in range(5) if c != r for s in cosines[c]]
            dissimilar = [(tau - delta) * s for s, delta in others if delta < tau]
            similar = [max(tau - s, 0) + max(s - delta, 0) for s, delta in others if delta >= tau]
            total += max(dissimilar, default=0) + 0.7 * max(similar, default=0) - cosines[r].mean()
            total += 0.2 * ((a - relu_network(layers[4:], prototype)) ** 2).sum()
        return total / 5 + 1e-4 / 2 * (flatten(layers[::2]) ** 2).sum()

    layers = random_arrays((3, 3), 3, (3, 4), 4, (4, 3), 3, (3, 3), 3)
    model = SR(P.attributes, threshold=tau, relation_weight=0.7, reconstruction_weight=0.2)
    found = model._gradients(layers, STANDARD[:5], images)
    assert_gradients(found, objective, layers)


def test_sr_without_relations_reaches_the_highest_mean_cosine_for_each_class():
    model = SR(P.attributes, threshold=-1, relation_weight=0, reconstruction_weight=0, n_hidden=32)
    directions = X / np.linalg.norm(X, axis=1, keepdims=True)
    highest = np.linalg.norm(directions.reshape(5, 12, 4).mean(axis=1), axis=1)
    scores = model.fit(P.X, P.y).decision_function(P.X)
    assert_allclose(scores[range(60), P.y].reshape(5, 12).mean(axis=1), highest, atol=0.01)
    assert_allclose(scores, cosine_similarity(X, relu_network(model._fitted.layers, STANDARD)))


def test_a_batch_holds_rows_of_distinct_classes_and_every_row_comes_up():
    codes = np.array([2, 0, 1, 2, 2, 3, 0])
    drawn = np.array(class_batches(codes, 3, 30, np.random.default_rng(0)))
    assert_array_equal(codes[drawn[..., 0]], codes[drawn[..., 1]])
    assert {len(set(classes)) for classes in codes[drawn[..., 0]]} == {3}
    assert set(drawn.ravel()) == set(range(7))


@pytest.mark.parametrize("cls", [IAP, CMT, SSE, LATEM, SYNC, GFZSL, SR])
@pytest.mark.parametrize(("n_seen", "per_class"), [(2, 6), (12, 1)])
@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_sparse_features_binary_attributes_and_little_data_are_learnt(cls, n_seen, per_class):
    problem = zero_shot_problem(n_seen, 2, per_class=per_class, noise=0.2, binary=True)
    rows = np.maximum(np.column_stack([problem.X, 0 * problem.y]), 0)
    model = cls(problem.attributes)
    model.set_params(**dict.fromkeys({"n_batches"} & set(model.get_params()), 40))
    assert np.isfinite(model.fit(rows, problem.y).decision_function(rows + 1)).all()
    assert np.mean(model.predict(rows, among="seen") == problem.y) > 0.7


@pytest.mark.parametrize("cls", [IAP, CMT, SSE, LATEM, SYNC, GFZSL, SR])
def test_a_bad_parameter_is_named(cls):
    for name in sorted(cls(None).get_params().keys() - {"class_attributes", "random_state"}):
        with pytest.raises(ValueError, match=f"{name} must be"):
            cls(P.attributes, **{name: -2}).fit(P.X, P.y)
