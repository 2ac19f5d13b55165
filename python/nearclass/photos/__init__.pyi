from .counting import count
from .embedding import embed
from .fitting import fit
from .predicting import predict
from .reviewing import review
from .sorting import sort
from .updating import update

__all__ = ["count", "embed", "fit", "predict", "review", "sort", "update"]
