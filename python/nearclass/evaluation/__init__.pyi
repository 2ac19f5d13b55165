from .protocols.office.methods import office_methods
from .protocols.office.protocol import reproduce_office
from .protocols.zero_shot.protocol import reproduce_zero_shot
from .scores import (
    GeneralizedScores,
    SeenUnseenCurve,
    generalized_scores,
    hubness,
    per_class_accuracy,
    seen_unseen_curve,
)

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
