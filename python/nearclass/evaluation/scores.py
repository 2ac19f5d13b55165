"""The scores of zero-shot learning, each as a fraction."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nearclass._checks import Floats, Ints, as_matrix, some_of
from nearclass.core.labels import as_labels
from nearclass.core.statistics import class_weights
from nearclass.zeroshot.relational.calibration import Tradeoff, harmonic_mean


@dataclass(frozen=True)
class GeneralizedScores:
    """Per-class accuracy on the seen and the unseen classes, and H (Das and Lee, equation 10)."""

    seen: float
    unseen: float
    harmonic_mean: float


@dataclass(frozen=True)
class SeenUnseenCurve:
    """The two accuracies as the seen classes' handicap grows, and the area under them (AUSUC)."""

    seen: Floats
    unseen: Floats
    area: float


def per_class_accuracy(y_true: Any, y_pred: Any) -> float:
    """Return the accuracy of each class in `y_true`, averaged (Das and Lee, equation 9)."""
    truth, predicted = _paired(y_true, y_pred)
    return float(class_weights(np.unique(truth, return_inverse=True)[1]) @ (truth == predicted))


def generalized_scores(y_true: Any, y_pred: Any, seen_classes: Iterable[Any]) -> GeneralizedScores:
    """Score predictions that were made among all classes, for items of both kinds."""
    truth, predicted = _paired(y_true, y_pred)
    is_seen = _among(truth, seen_classes)
    _check_both_kinds(is_seen)
    seen, unseen = (
        per_class_accuracy(truth[rows], predicted[rows]) for rows in (is_seen, ~is_seen)
    )
    return GeneralizedScores(seen, unseen, float(harmonic_mean(seen, unseen)))


def seen_unseen_curve(
    y_true: Any, scores: Any, classes: Any, seen_classes: Iterable[Any]
) -> SeenUnseenCurve:
    """Trace Chao et al.'s curve exactly, from each item's score for each of `classes`."""
    classes = np.asarray(classes)
    if np.ndim(scores) == 1 and len(classes) == 2:
        scores = np.column_stack([np.zeros(len(scores)), scores])
    scores = as_matrix(scores, "scores", width=len(classes))
    codes = _positions(as_labels(y_true, len(scores)), classes, "y_true")
    seen = _among(classes, seen_classes)
    _check_both_kinds(seen[codes])
    tradeoff = Tradeoff.of(-scores, codes, seen)
    return SeenUnseenCurve(tradeoff.seen, tradeoff.unseen, tradeoff.area())


def hubness(y_pred: Any, classes: Any) -> float:
    """Return the skewness of how often each of `classes` was predicted: high if a few take all."""
    classes = np.asarray(classes)
    codes = _positions(as_labels(y_pred, len(y_pred)), classes, "y_pred")
    counts = np.bincount(codes, minlength=len(classes))
    return float(((counts - counts.mean()) ** 3).mean() / (counts.std() ** 3 or 1.0))


def _paired(y_true: Any, y_pred: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    if len(y_true) != len(y_pred) or len(y_true) == 0:
        raise ValueError(
            f"y_true and y_pred need the same, positive length, not {len(y_true)} and {len(y_pred)}"
        )
    return as_labels(y_true, len(y_true)), as_labels(y_pred, len(y_pred))


def _among(labels: NDArray[Any], chosen: Iterable[Any]) -> NDArray[np.bool_]:
    names = set(chosen)
    if any(isinstance(name, (bool, np.bool_)) for name in names) and labels.dtype != bool:
        raise ValueError("seen_classes must list labels, not a mask: model.classes_[model.seen_]")
    return np.array([label in names for label in labels.tolist()], dtype=bool)


def _positions(labels: NDArray[Any], classes: NDArray[Any], name: str) -> Ints:
    position = {label: code for code, label in enumerate(classes.tolist())}
    if unknown := [label for label in dict.fromkeys(labels.tolist()) if label not in position]:
        raise ValueError(f"{name} has labels that are not among classes: {some_of(unknown)}")
    return np.array([position[label] for label in labels.tolist()], dtype=np.int64)


def _check_both_kinds(is_seen: NDArray[np.bool_]) -> None:
    if is_seen.all() or not is_seen.any():
        lacking = "unseen" if is_seen.any() else "seen"
        raise ValueError(f"y_true has no item of any {lacking} class, and this score needs both")
