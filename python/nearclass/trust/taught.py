"""Telling the items that a model was taught from those that can test it."""

from typing import Any

import numpy as np

from nearclass._checks import Ints
from nearclass.core.classifier import Classifier
from nearclass.core.estimator import Estimator
from nearclass.core.labels import UNLABELLED


def on_features(model: Any, X: Any) -> tuple[Any, Any]:
    """Return an `ImageClassifier`'s classifier and the images' features, and others as they are."""
    if isinstance(model, Estimator) and model._kind.takes == "images":
        parts = model._fitted
        return parts.classifier, parts.extractor.transform(X)
    return model, X


def taught_positions(model: Any, X: Any, exactly: bool = False) -> Ints:
    """Find the items that a classifier holds a label for, and unless `exactly` their copies."""
    if not isinstance(model, Classifier):
        return np.arange(0)
    return np.flatnonzero(model._recognise(model._check_items(X), exactly) != UNLABELLED)
