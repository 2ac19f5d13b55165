"""Scores, and the papers' protocols for any estimator with fit, adapt and predict."""

from nearclass.evaluation.office.methods import office_methods
from nearclass.evaluation.office.protocol import reproduce_office
from nearclass.evaluation.scores import (
    GeneralizedScores,
    SeenUnseenCurve,
    generalized_scores,
    hubness,
    per_class_accuracy,
    seen_unseen_curve,
)
from nearclass.evaluation.zero_shot.protocol import reproduce_zero_shot

__all__ = [
    "GeneralizedScores",
    "SeenUnseenCurve",
    "generalized_scores",
    "hubness",
    "office_methods",
    "per_class_accuracy",
    "reproduce_office",
    "reproduce_zero_shot",
    "seen_unseen_curve",
]
