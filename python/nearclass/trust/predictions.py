"""Acting on a model's predictions: ranking, abstaining, and asking for labels."""

from collections import Counter
from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, Labels, Mask, check_integer, check_number
from nearclass.core.classifier import Classifier
from nearclass.core.estimator import Can, Estimator, kind_of
from nearclass.core.labels import UNLABELLED

# An item of an unknown class has less than this part of the margin that is typical of its nearest
# class. On the development sets it flags about one known item in ten.
OPEN_SET_THRESHOLD = 0.4


def top_k(model: Any, X: Any, k: int = 3, **options: Any) -> tuple[Labels, Floats]:
    """Return each item's `k` likeliest classes and their probabilities, both (n, k), best first.

    `options` such as `among` go to the model's `predict_proba`.
    """
    found = model.predict_proba(X, **options)
    if check_integer(k, "k") == 1:  # which needs no sorting
        order = found.argmax(axis=1)[:, None]
    else:
        order = np.argsort(-found, axis=1, kind="stable")[:, :k]
    return model.classes_[order], np.take_along_axis(found, order, axis=1)


def predict_or_unknown(
    model: Any, X: Any, threshold: float, *, unknown: Any = None, **options: Any
) -> Labels:
    """Predict, but answer `unknown` where the best class's probability is below `threshold`."""
    threshold = check_number(threshold, "threshold", 0, 1)
    labels, probabilities = top_k(model, X, 1, **options)
    answers = labels[:, 0].astype(object)
    answers[probabilities[:, 0] < threshold] = unknown
    return answers


def worth_labelling(model: Any, X: Any, n: int = 10, **options: Any) -> Ints:
    """Return the positions in `X` of the `n` items whose labels would teach the model most.

    They are a varied set, and none has a label yet, so there may be fewer than `n`. A model that
    has no `partial_fit` gets its closest calls.
    """
    n = check_integer(n, "n")
    if hasattr(model, "_worth_labelling") and hasattr(model, "partial_fit"):
        return model._worth_labelling(X, n, **options)
    model, X = on_features(model, X)
    order = labelling_order(model.predict_proba(X, **options))
    return order[~np.isin(order, taught_positions(model, X))][:n]


def labelling_order(probabilities: Floats) -> Ints:
    """Put the closest calls first, but spread them over the pairs of rival classes."""
    rivals = np.sort(np.argsort(-probabilities, axis=1, kind="stable")[:, :2], axis=1)
    closest_first = np.argsort(_margins(probabilities), kind="stable")
    asked: Counter[tuple[int, ...]] = Counter()
    priority = np.empty(len(probabilities))
    for rank, item in enumerate(closest_first):
        pair = tuple(rivals[item])
        asked[pair] += 1
        priority[item] = (rank + 1) * asked[pair]
    return np.argsort(priority, kind="stable")


def _margins(probabilities: Floats) -> Floats:
    """Return the log odds of each row's best class against its second."""
    if probabilities.shape[1] < 2:
        return np.zeros(len(probabilities))
    second, best = np.log(np.partition(probabilities, -2, axis=1)[:, -2:].clip(1e-37)).T
    return best - second


def is_unknown(model: Any, X: Any) -> Mask:
    """Mark the items that seem to be of none of the model's classes, and the stray rows.

    In a new domain, adapt first: the model then knows what is typical of that domain's items.
    """
    if isinstance(model, Classifier) and Can.FLAG_UNKNOWN not in kind_of(model).can:
        raise TypeError(
            "this model cannot tell unknown classes: use PrototypeClassifier, "
            "ZeroShotClassifier or NameClassifier"
        )
    return model.score_samples(X) < OPEN_SET_THRESHOLD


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
