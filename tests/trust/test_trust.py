from contextlib import nullcontext
from dataclasses import astuple

import numpy as np
import pytest
from scipy.special import softmax

from nearclass import trust
from nearclass.trust.calibration import matching_temperature
from nearclass.trust.check import check_adaptation, with_evidence

CLASSES = np.array(["a", "b", "c"])
EVEN = np.arange(90) % 3


def probabilities(codes, confidence):
    return np.where(np.eye(3, dtype=bool)[codes], confidence, (1 - confidence) / 2)


class Given:
    """A model whose input is its probabilities."""

    classes_ = CLASSES

    def predict_proba(self, X):
        return np.array(X)


@pytest.mark.parametrize(("confidence", "n_changed"), [(0.5, 90), (0.85, 36), (0.99, 9)])
def test_changing_what_may_well_be_wrong_is_no_alarm(confidence, n_changed):
    new = (EVEN + (np.arange(90) < n_changed)) % 3
    check = check_adaptation(probabilities(EVEN, confidence), probabilities(new, 0.9), CLASSES, 1.5)
    overturned = n_changed / 90 if confidence > 0.8 else 0
    assert astuple(check)[:5] == (1.5, n_changed / 90, overturned, (), False)


def test_overturning_sure_predictions_names_the_collapsed_class_but_is_no_evidence():
    after = probabilities(np.minimum(EVEN, 1), 0.95)
    check = check_adaptation(probabilities(EVEN, 0.95), after, CLASSES, np.nan)
    assert "33% of the sure ones; collapsed: 'c'" in str(check)
    assert not check.probably_hurt
    assert "gap" not in str(check)


@pytest.mark.parametrize(("lost", "won", "warns"), [(7, 0, 1), (6, 0, 0), (20, 12, 0), (0, 30, 0)])
def test_only_labels_that_adapting_clearly_lost_draw_the_warning(lost, won, warns):
    check = check_adaptation(np.eye(3), np.eye(3), CLASSES, 1.0)
    before = np.repeat([True, False, True], [lost, won, 10])
    after = np.repeat([False, True, True], [lost, won, 10])
    with pytest.warns(trust.AdaptationWarning, match="0 right and 7") if warns else nullcontext():
        assert with_evidence(check, before, after).probably_hurt == warns


def test_a_class_that_only_had_doubtful_predictions_has_not_collapsed():
    before = np.where(EVEN[:, None] == 2, probabilities(EVEN, 0.4), probabilities(EVEN, 0.95))
    after = probabilities(np.minimum(EVEN, 1), 0.95)
    assert check_adaptation(before, after, CLASSES, 1).collapsed == ()


@pytest.mark.parametrize("confidence", [0.4, 0.9])
@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_a_matching_temperature_gives_the_confidence(confidence, scale):
    scores = np.random.default_rng(0).normal(size=(50, 4)) * scale
    scores[:, 3] = -np.inf
    found = softmax(scores / matching_temperature(scores, confidence), axis=1)
    assert found.max(axis=1).mean() == pytest.approx(confidence)


def test_top_k_and_unknown():
    X = [[0.1, 0.7, 0.2], [0.4, 0.25, 0.35]]
    labels, shares = trust.top_k(Given(), X, 2)
    assert (labels.tolist(), shares.tolist()) == (
        [["b", "c"], ["a", "c"]],
        [[0.7, 0.2], [0.4, 0.35]],
    )
    assert trust.top_k(Given(), X, 9)[0].shape == (2, 3)
    assert trust.predict_or_unknown(Given(), X, 0.7).tolist() == ["b", None]
    assert trust.predict_or_unknown(Given(), X, 0.5, unknown="?").tolist() == ["b", "?"]


def test_close_calls_are_asked_first_but_not_all_of_one_kind():
    a_or_b = [[0.5 + n / 100, 0.5 - n / 100, 0] for n in (1, 2, 3)]
    X = [[1, 0, 0], *a_or_b, [0, 0.55, 0.45]]
    assert trust.worth_labelling(Given(), X, 3).tolist() == [1, 2, 4]
