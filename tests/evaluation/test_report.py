import numpy as np
import pytest
from sklearn.metrics import balanced_accuracy_score, confusion_matrix

from nearclass.baselines import NearestNeighbour
from nearclass.evaluation.scorecard import Guesses, Scorecard, report_page


def random_card(n_classes):
    rng = np.random.default_rng(0)
    model = NearestNeighbour().fit(np.eye(n_classes), np.arange(n_classes) * 3)
    labels = rng.choice(model.classes_[1:], 200)
    guesses = Guesses.of(rng.dirichlet(np.ones(n_classes), 200))
    return Scorecard(model, [f"item{n}" for n in range(200)], list(labels), guesses, None, {})


@pytest.mark.filterwarnings("ignore:y_pred contains")
def test_scores_agree_with_scikit_learn():
    card = random_card(5)
    predicted = card.guesses.codes * 3
    expected = balanced_accuracy_score(card.labels, predicted)
    assert card.scores()["mean_class_accuracy"] == pytest.approx(expected)
    np.testing.assert_array_equal(card.confusion(), confusion_matrix(card.labels, predicted))
    worst = np.where(predicted != card.labels, card.guesses.confidences, 0).argmax()
    assert card.worst_mistakes()[0] == worst


def test_many_classes_get_a_picture_instead_of_a_grid():
    pytest.importorskip("PIL")
    few, many = (report_page(random_card(n), "title", None, None) for n in (5, 50))
    assert ('class="grid"' in few, "data:image/png" in few) == (True, False)
    assert ('class="grid"' in many, "data:image/png" in many) == (False, True)
