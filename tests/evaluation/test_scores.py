import numpy as np
import pytest
from scipy.stats import skew
from sklearn.metrics import balanced_accuracy_score

from nearclass.evaluation import generalized_scores, hubness, per_class_accuracy, seen_unseen_curve


def test_per_class_accuracy_is_scikit_learn_s_balanced_accuracy():
    truth, predicted = np.random.default_rng(0).choice(list("abc"), (2, 99), p=[0.7, 0.2, 0.1])
    assert per_class_accuracy(truth, predicted) == pytest.approx(
        balanced_accuracy_score(truth, predicted)
    )


def test_generalized_scores():
    scores = generalized_scores(list("aaaabuu"), list("aaaauua"), {"a", "b"})
    assert (scores.seen, scores.unseen, scores.harmonic_mean) == (0.5, 0.5, 0.5)
    assert generalized_scores([1, 2], [1, 1], [1]).harmonic_mean == 0
    assert generalized_scores([1, 2], [2, 1], [1]).harmonic_mean == 0


def test_the_curve_holds_exactly_the_points_of_a_sweep():
    rng = np.random.default_rng(0)
    truth, seen = rng.integers(5, size=80), np.array([True, False, True, True, False])
    scores = rng.integers(6, size=(80, 5)) + 2.0 * np.eye(5)[truth]  # with many ties
    swept = [
        generalized_scores(truth, (scores - shift * seen).argmax(axis=1), [0, 2, 3])
        for shift in np.arange(-9.5, 10)
    ]
    points = np.array(list(dict.fromkeys((s.unseen, s.seen) for s in swept)))
    curve = seen_unseen_curve(truth, scores, np.arange(5), [0, 2, 3])
    traced = np.column_stack([curve.unseen, curve.seen])
    assert np.array_equal(*(np.unique(p.round(9), axis=0) for p in (traced, points)))
    strips = np.diff(points[:, 0]) * (points[1:, 1] + points[:-1, 1]) / 2
    assert curve.area == pytest.approx(strips.sum())


def test_two_perfectly_separated_classes_have_an_area_of_one():
    assert seen_unseen_curve(["old", "new"], [3.0, 1.0], ["new", "old"], ["old"]).area == 1


def test_hubness_counts_classes_that_were_never_predicted():
    assert hubness(list("aaaab"), list("abcd")) == pytest.approx(skew([4, 1, 0, 0]))
    assert hubness([0, 1], [0, 1]) == 0


@pytest.mark.parametrize(
    ("score", "arguments", "message"),
    [
        (per_class_accuracy, ([1, 2], [1]), "not 2 and 1"),
        (generalized_scores, ([1, 2], [1, 2], [1, 2]), "no item of any unseen class"),
        (generalized_scores, ([1, 2], [1, 2], np.array([True, False])), "not a mask"),
        (hubness, (["cat"], ["dog"]), "'cat'"),
    ],
)
def test_misuse_is_explained(score, arguments, message):
    with pytest.raises(ValueError, match=message):
        score(*arguments)
