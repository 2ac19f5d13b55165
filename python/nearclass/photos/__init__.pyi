from .auditing import count
from .embedding import embed
from .fitting import adapt, fit
from .predicting import predict, suggest
from .reviewing import review
from .scoring import evaluate
from .sorting import sort
from .updating import update

__all__ = [
    "adapt",
    "count",
    "embed",
    "evaluate",
    "fit",
    "predict",
    "review",
    "sort",
    "suggest",
    "update",
]
