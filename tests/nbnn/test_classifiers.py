import pickle
import tracemalloc

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import nbnn_reference as reference
import nearclass as nc
from nbnn_reference import shifted_bags

FAMILY = [nc.NBNN(), nc.NBNN(local_neighbors=5), nc.I2CDML(max_iter=8), nc.DANBNN(2, max_iter=8)]


@pytest.fixture(params=FAMILY, ids=repr)
def model(request):
    return clone(request.param)


@parametrize_with_checks(FAMILY)
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


def relative(distances):
    return -distances / distances.mean(axis=1, keepdims=True)


def test_nbnn_equals_its_definition():
    source, y, target, _ = shifted_bags(0)
    scatters = reference.scatters(source + target, dict(enumerate(y)), 3)[len(source) :]
    distances = reference.class_distances(scatters, reference.identities(scatters))
    for plain in (nc.NBNN(), nc.DANBNN(), nc.I2CDML(max_iter=0), nc.NBNN(local_neighbors=999)):
        scores = plain.fit(source, y).decision_function(target)
        np.testing.assert_allclose(scores, relative(distances), rtol=1e-5)


def test_local_nbnn_charges_absent_classes_the_next_neighbour():
    source, y, target, _ = shifted_bags(1)
    owners = np.repeat(y, [len(bag) for bag in source])
    totals = np.zeros((len(target), 3))
    for image, bag in enumerate(target):
        for row in reference.squared_distances(bag, np.concatenate(source)):
            *nearest, background = row.argsort()[:5]
            for code in range(3):
                totals[image, code] += min(
                    row[i] for i in [*nearest, background] if owners[i] == code or i == background
                )
    scores = nc.NBNN(local_neighbors=4).fit(source, y).decision_function(target)
    np.testing.assert_allclose(scores, relative(totals), rtol=1e-5)


@pytest.mark.parametrize("n_components", [None, 3])
def test_the_public_metrics_are_those_that_predict(n_components):
    source, y, target, _ = shifted_bags(2)
    model = nc.I2CDML(n_components=n_components).fit(source, y)
    metrics, axes = model.get_mahalanobis_matrix(), model._fitted.frame.axes
    assert model.components_.shape == (3, n_components or 5, 5)
    if axes is not None:  # neighbours are found among the projections
        source, target = ([bag @ axes @ axes.T for bag in bags] for bags in (source, target))
    distances = nc.kernels.image_to_class_distances(target, source, y, metrics)
    np.testing.assert_allclose(
        model.decision_function(shifted_bags(2)[2]), relative(distances), rtol=1e-3
    )


def test_metric_learning_discounts_a_noisy_direction():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    bags = rng.normal(size=(200, 4, 12)) * [0.3, *[1] * 11] + np.eye(12)[0] * y[:, None, None]
    plain, learned = (
        m.fit(bags[:60], y[:60]).score(bags[60:], y[60:]) for m in (nc.NBNN(), nc.I2CDML())
    )
    assert learned > plain + 0.1


@pytest.mark.parametrize(("scale", "offset"), [(1e-40, 0), (512, 0), (1e30, 0), (1, 1e7)])
def test_scale_and_offset_do_not_matter(model, scale, offset):
    source, y, target, _ = shifted_bags(3)
    expected = model.fit(source, y).adapt(target).predict_proba(target)
    source, target = (
        [bag.astype(float) * scale + offset for bag in bags] for bags in (source, target)
    )
    np.testing.assert_allclose(
        model.fit(source, y).adapt(target).predict_proba(target), expected, atol=1e-3
    )


def test_an_image_gets_the_same_answer_alone_and_after_pickling(model):
    source, y, target, _ = shifted_bags(4)
    together = model.fit(source, y).adapt(target).predict_proba(target)
    model = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal([model.predict_proba([bag])[0] for bag in target], together)


def test_adapting_starts_from_the_fitted_state(model):
    source, y, target, truth = shifted_bags(5)
    fitted = model.fit(source, y).predict_proba(target)
    once = model.adapt(target[:12]).predict_proba(target)
    labelled = model.adapt(target, [*truth[:6], *[None] * 18]).predict_proba(target)
    assert np.abs(labelled - once).max() > 0.01
    np.testing.assert_array_equal(nc.trust.unadapted(model).predict_proba(target), fitted)
    if hasattr(model, "partial_fit"):  # whose labels last
        model = nc.trust.unadapted(model)
    np.testing.assert_array_equal(model.adapt(target[:12]).predict_proba(target), once)


def test_skadas_form_is_fit_then_adapt(model):
    source, y, target, truth = shifted_bags(6)
    names = np.array(["cat", "dog", "eel"])
    expected = (
        model.fit(source, names[y])
        .adapt(target, [names[truth[0]], *[None] * 23])
        .predict_proba(target)
    )
    labels = [*names[y].tolist(), "cat", *[-1] * 23]
    model.fit(source + target, labels, sample_domain=[1] * 18 + [-2] * 24)
    np.testing.assert_array_equal(model.predict_proba(target), expected)


@pytest.mark.filterwarnings("ignore::DeprecationWarning:skada")
def test_in_a_skada_pipeline():
    skada = pytest.importorskip("skada")
    datasets = pytest.importorskip("skada.datasets")
    X, y, domains = datasets.make_shifted_datasets(5, 5, random_state=0)
    pipeline = skada.make_da_pipeline(StandardScaler(), nc.DANBNN(2)).fit(
        X, y, sample_domain=domains
    )
    scaled = StandardScaler().fit_transform(X)
    direct = nc.DANBNN(2).fit(scaled[domains > 0], y[domains > 0]).adapt(scaled[domains < 0])
    np.testing.assert_allclose(
        pipeline.predict_proba(X[domains < 0]), direct.predict_proba(scaled[domains < 0])
    )


def test_grid_search_over_ragged_bags(model):
    source, y, _, _ = shifted_bags(7, n_source=30)
    search = GridSearchCV(model, {"n_components": [1, 5]}, cv=2, error_score="raise").fit(source, y)
    assert search.best_params_ == {"n_components": 5}


def test_every_form_of_bags(model):
    source, y, _, _ = shifted_bags(8)
    cube = np.stack([bag[:6] for bag in source])
    column = np.empty(len(cube), object)
    column[:] = list(cube)
    before, expected = cube.copy(), model.fit(cube, y).predict_proba(cube)
    for form in (list(cube), cube.tolist(), column, np.asfortranarray(cube)):
        np.testing.assert_allclose(model.fit(form, y).predict_proba(form), expected, atol=1e-4)
    np.testing.assert_array_equal(cube, before)
    assert model.predict([]).shape == (0,)


@pytest.mark.parametrize(
    ("source", "y", "expected"),
    [
        ([[[0, 0]], [[5, 5]], [[9, 0]]], "abc", "b"),  # one image a class
        ([[[0, 0]], [[0, 1]], [[5, 5], [5, 6]]], "aab", "b"),
        ([[[0, 0]], [[5, 5]]], "aa", "a"),  # one class
        ([[[1, 1]] * 3] * 4, "abab", "a"),  # identical descriptors
        ([[[0, 0]], [[1, 1]], [[4, 4]], [[5, 5]]], "aabb", "b"),  # a singular covariance
    ],
)
def test_small_problems(model, source, y, expected):
    target = [[[5.0, 5.2]]]
    probabilities = model.fit(source, list(y)).adapt(target).predict_proba(target)
    assert probabilities.sum() == pytest.approx(1)
    assert model.predict(target).tolist() == [expected]


@pytest.mark.parametrize(
    ("bag", "message"),
    [
        (np.empty((0, 5)), r"X\[2\] is an empty bag"),
        (np.ones((3, 4)), r"X\[2\] has 4 columns, but 5"),
        (np.full((3, 5), np.inf), r"X\[2\] has NaN or infinity in row 0"),
    ],
)
def test_a_bad_bag_is_named(model, bag, message):
    source, y, _, _ = shifted_bags(9)
    bad = [*source[:2], bag, *source[3:]]
    model.fit(source, y)
    for call in (model.predict, model.adapt, lambda bags: model.fit(bags, y)):
        with pytest.raises(ValueError, match=message):
            call(bad)


def peak_bytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def test_prediction_streams_and_rebuilds_nothing(monkeypatch):
    bags = np.random.default_rng(0).random((800, 400, 4), np.float32)
    model = nc.NBNN().fit(bags[:4], [0, 1, 0, 1])
    monkeypatch.setattr("nearclass._core.Index", None)
    assert peak_bytes(lambda: model.predict(bags)) < 1.2 * peak_bytes(
        lambda: model.predict(bags[:200])
    )


def test_wide_descriptors_keep_to_the_memory_limit():
    source, y, target, truth = shifted_bags(0, 4, 60, 60, width=384, size=100, shift=0.2)
    with pytest.raises(
        MemoryError, match=r"max_memory_gb=0.05: .* set n_components to 1\d\d or less"
    ):
        nc.DANBNN(n_components=None, max_memory_gb=0.05).fit(source, y)
    model = nc.DANBNN(1, max_iter=3, max_memory_gb=0.05)
    assert peak_bytes(lambda: model.fit(source, y).adapt(target)) < 0.05e9
    assert model.score(target, truth) == 1
