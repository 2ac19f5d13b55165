"""The promises of `certify` and `count`, over many random samples."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import binom, binomtest

import nearclass as nc
from nearclass.trust import Certificate, Counts, certificate, certify, count
from nearclass.trust.audits import Predictions, RandomSample
from toy_names import TEXTS, toy_embeddings


class Guesser:
    """Any classifier will do. This one's items are its probabilities."""

    def __init__(self, n_classes):
        self.classes_ = np.arange(n_classes)

    def predict_proba(self, X):
        return X


def guesses(chances, claims, n_classes=5, seed=0):
    """Each item is right with its chance, and the model has that claim."""
    rng = np.random.default_rng(seed)
    shares = 0.5 ** np.arange(n_classes)
    y = rng.choice(n_classes, len(chances), p=shares / shares.sum())
    is_wrong = rng.random(len(y)) > chances
    codes = (y + is_wrong * rng.integers(1, n_classes, len(y))) % n_classes
    X = np.repeat((1 - claims)[:, None] / (n_classes - 1), n_classes, axis=1)
    X[np.arange(len(y)), codes] = claims
    return Guesser(n_classes), X, y


def some_labels(y, size, seed=0):
    labels, rows = np.full(len(y), None), np.random.default_rng(seed).permutation(len(y))[:size]
    labels[rows] = y[rows]
    return labels


def over_draws(model, X, y, size=300, n_draws=200):
    """Return the mean share accepted, broken and covered, and the width over the sample's own."""
    predictions, found = Predictions.of(model, X), []
    is_right, truth = model.classes_[predictions.codes] == y, (y == model.classes_[:, None]).sum(1)
    widths = {}
    for seed in range(n_draws):
        labels = some_labels(y, size, seed)
        sample = RandomSample.checked(model.classes_, predictions, labels)
        accepted = Certificate.of(sample, 0.95, 0.95).accepted & ~sample.is_sampled
        counts, hits = Counts.of(sample, 0.95), (labels == model.classes_[:, None]).sum(axis=1)
        widths |= {k: np.ptp(binomtest(k, size).proportion_ci()) for k in set(hits) - set(widths)}
        found.append(
            [
                accepted.sum() / (len(y) - size),
                is_right[accepted].sum() < 0.95 * accepted.sum(),
                np.mean((counts.low <= truth) & (truth <= counts.high)),
                (counts.high - counts.low).sum() / len(y) / sum(map(widths.get, hits)),
            ]
        )
    return np.mean(found, axis=0)


SURE = 1 - 0.7 * np.linspace(0, 1, 3000) ** 6


@pytest.mark.parametrize(
    ("chances", "claims", "least_accepted", "widest"),
    [
        pytest.param(SURE, SURE, 0.7, 0.75, id="calibrated"),
        pytest.param(SURE, SURE - 0.05, 0.5, 0.75, id="modest"),
        pytest.param(np.full(3000, 0.935), SURE, 0, 0.75, id="just short"),
        pytest.param(SURE[::-1], SURE, 0, 0.75, id="surest where it is wrong"),
        pytest.param(SURE, np.ones(3000), 0, 0.75, id="always certain"),
        pytest.param(np.full(3000, 0.2), SURE, 0, 1.1, id="no better than chance"),
    ],
)
def test_both_promises_hold(chances, claims, least_accepted, widest):
    accepted, broken, covered, width = over_draws(*guesses(chances, claims), n_draws=100)
    assert accepted >= least_accepted
    assert broken <= 0.05
    assert covered >= 0.95
    assert width <= widest


@pytest.mark.parametrize("is_misled", [False, True])
def test_on_office_31(data_dir, is_misled):
    folder = data_dir / "shifts/office31-siglip"
    with np.load(folder / "webcam.npz") as source, np.load(folder / "amazon.npz") as target:
        classes, codes = np.unique(source["y"], return_inverse=True)
        labels = classes[(codes + is_misled * (codes % 5 > 0)) % 31]
        X, y = target["X"].astype(np.float32), target["y"]
        model = nc.PrototypeClassifier().fit(source["X"].astype(np.float32), labels).adapt(X)
    accepted, broken, covered, width = over_draws(model, X, y)
    assert model.score(X, y) < 0.3 if is_misled else accepted >= 0.75
    assert broken <= 0.05
    assert covered >= 0.95
    assert width <= (1.1 if is_misled else 0.65)


@pytest.mark.parametrize("seed", range(5))
def test_what_is_accepted_passes_the_plain_binomial_test(seed):
    model, X, y = guesses(SURE, SURE, seed=seed)
    labels = some_labels(y, 400, seed)
    accepted, is_sampled = certify(model, X, labels, accuracy=0.9, level=0.99), labels != None  # noqa: E711
    is_right = X.argmax(axis=1) == y
    assert_array_equal(accepted[is_sampled], is_right[is_sampled])
    is_above = X.max(axis=1) >= X.max(axis=1)[accepted & ~is_sampled].min()
    assert_array_equal(accepted[~is_sampled], is_above[~is_sampled])
    tested = is_right[is_above & is_sampled]
    assert binom.cdf((~tested).sum(), len(tested), 0.1) <= 0.01


def test_a_sample_that_is_too_small_says_how_many_more_it_needs():
    model, X, y = guesses(np.ones(1000), SURE[::3])
    with pytest.warns(UserWarning, match="If 39 more answers"):
        assert certify(model, X, some_labels(y, 20)).sum() == 20
    with pytest.warns(UserWarning, match="If 1 more answer"):
        assert certify(model, X, some_labels(y, 58)).sum() == 58
    assert certify(model, X, some_labels(y, 59)).all()


def test_the_answers_that_it_asks_for_do_help():
    model, X, y = guesses(SURE, SURE)
    gains = []
    for seed in range(10):
        first = certificate(model, X, some_labels(y, 70, seed))
        later = certificate(model, X, some_labels(y, 70 + first.more_answers, seed))
        gains.append(later.accepted.mean() - first.accepted.mean())
    assert np.mean(gains) > 0.2
    model, X, y = guesses(np.full(3000, 0.5), SURE)
    hopeless = certificate(model, X, some_labels(y, 300))
    assert hopeless.more_answers == 0
    assert "teach the model more" in str(hopeless)


def test_a_class_that_the_model_misses_is_counted():
    model, X, y = guesses(np.ones(3000), SURE)
    X[y == 3] = X[y == 3][:, [3, 1, 2, 0, 4]]
    counts = count(model, X, some_labels(y, 300))
    assert counts.predicted[3] == 0
    assert 50 < counts.low[3] <= np.sum(y == 3) <= counts.high[3]
    assert counts.estimate.sum() == pytest.approx(3000, abs=1)


def test_items_of_no_class_are_wrong_and_counted_apart():
    model, X, y = guesses(np.ones(3000), SURE)
    y[::5] = 99
    labels = some_labels(y, 300)
    assert not certify(model, X, labels)[labels == None].any()  # noqa: E711
    counts = count(model, X, labels)
    assert counts.n_others == pytest.approx(600, abs=120)
    assert counts.estimate.sum() + counts.n_others == pytest.approx(3000, abs=1)


@pytest.mark.parametrize("n_items", [1, 2, 500])
def test_a_sample_of_everything_leaves_no_doubt(n_items):
    model, X, y = guesses(np.full(n_items, 0.6), SURE[:n_items])
    counts = count(model, X, y)
    for column in (counts.low, counts.estimate, counts.high):
        assert_allclose(column, np.bincount(y, minlength=5))
    assert_array_equal(certify(model, X, y), X.argmax(axis=1) == y)


def test_taught_items_are_known_and_no_part_of_the_sample():
    X, y = toy_embeddings()
    model, labels = nc.NameClassifier(TEXTS).fit().adapt(X), some_labels(y, 100)
    model.partial_fit(X[::10], y[::10])
    found = certificate(model, X, labels)
    assert found.n_sampled == 100 - sum(label is not None for label in labels[::10])
    assert found.accepted[::10].all()
    assert (count(model.partial_fit(X[1::10], y[1::10]), X, labels).low >= 8).all()


@pytest.mark.parametrize("call", [certify, count])
def test_what_is_no_random_sample_is_refused(call):
    X, y = toy_embeddings()
    model, labels = nc.NameClassifier(TEXTS).fit(), some_labels(y, 60)
    rows = np.flatnonzero(labels != None)  # noqa: E711
    surest = np.where(model.predict_proba(X).max(axis=1).argsort().argsort() >= 180, y, None)
    for given, message in [
        (None, "no sample"),
        ([None] * len(y), "no sample"),
        (some_labels(np.char.replace(y, "gl", "Gl"), 60), "must spell these"),
        (some_labels(np.char.add(y, "s"), 60), "no label among"),
        (labels[1:], "239 labels"),
        (surest, "not random"),
    ]:
        with pytest.raises(ValueError, match=message):
            call(model, X, given)
    for some in (rows[:12], rows):  # such as the sample's mistakes
        with pytest.raises(ValueError, match=f"was taught {len(some)} of the sample's 60"):
            call(model.partial_fit(X[some], y[some]), X, labels)


def test_counts_come_as_a_table_and_a_plot_whose_names_stay_text():
    pytest.importorskip("matplotlib")
    model, X, y = guesses(SURE, SURE, n_classes=3)
    model.classes_ = np.array(["$x^$", "<b>", "\udcff"])
    counts = count(model, X, some_labels(model.classes_[y], 200))
    assert list(counts.table()) == ["class", "estimate", "low", "high", "predicted"]
    assert f"{counts.low[0]:,} to {counts.high[0]:,}" in str(counts).splitlines()[1]
    figure = counts.plot()
    figure.draw_without_rendering()
    assert [text.get_text() for text in figure.axes[0].get_yticklabels()] == [
        "$x^$",
        "<b>",
        r"\udcff",
    ]
    assert_allclose([bar.get_width() for bar in figure.axes[0].patches], counts.estimate)


@pytest.mark.parametrize("mark", [-1, "", np.nan])
def test_the_usual_marks_stand_for_no_label(mark):
    X, y = toy_embeddings()
    model, labels = nc.NameClassifier(TEXTS).fit(), some_labels(y, 60)
    marked = [mark if label is None else label for label in labels]
    assert count(model, X, marked).table() == count(model, X, labels).table()
    assert nc.trust.audit(model, X, marked).n_items == 60


def test_a_near_copy_of_a_taught_item_is_not_taken_for_known():
    X, y = toy_embeddings()
    X[1:10], y[1:10] = X[0] + np.random.default_rng(1).normal(0, 0.003, (9, 48)), "wood"
    model = nc.NameClassifier(TEXTS).fit().adapt(X).partial_fit(X[:1], y[:1])
    counts = count(model, X, np.where(np.arange(240) < 10, None, y))
    assert counts.predicted[0] == 40
    assert counts.low[0] < counts.high[0] == 40
    assert count(model, X, np.where(np.arange(240) < 1, None, y)).n_sampled == 239


def test_a_sample_of_one_in_two_gives_no_warning():
    model, X, y = guesses(np.ones(2), SURE[:2])
    assert count(model, X, [y[0], None]).high.sum() >= 2
