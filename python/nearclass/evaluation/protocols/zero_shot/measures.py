"""Table I's four columns, for any fitted model."""

import inspect
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearclass._checks import Floats
from nearclass.evaluation.protocols.runs import Row
from nearclass.evaluation.scores import generalized_scores, per_class_accuracy
from nearclass.io.xlsa import ZeroShotData


def measure(model: Any, data: ZeroShotData) -> Row:
    """Return tr, u, s and H in percent."""
    test, seen = np.append(data.test_seen, data.test_unseen), np.unique(data.labels[data.trainval])
    scores = generalized_scores(data.labels[test], model.predict(data.features[test]), seen)
    guesses = _predict_unseen(model, data.features[data.test_unseen], seen)
    tr = np.nan if guesses is None else per_class_accuracy(data.labels[data.test_unseen], guesses)
    return {
        "tr": 100 * tr,
        "u": 100 * scores.unseen,
        "s": 100 * scores.seen,
        "H": 100 * scores.harmonic_mean,
    }


def _predict_unseen(model: Any, X: Floats, seen: NDArray[Any]) -> NDArray[Any] | None:
    """Predict among the unseen classes alone, or return None if the model offers no way to."""
    if "among" in inspect.signature(model.predict).parameters:
        return model.predict(X, among="unseen")
    if not (hasattr(model, "decision_function") and hasattr(model, "classes_")):
        return None
    classes = np.asarray(model.classes_)
    return classes[np.where(np.isin(classes, seen), -np.inf, model.decision_function(X)).argmax(1)]
