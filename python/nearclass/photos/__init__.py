"""The steps on a folder of photographs, as the commands of the same names take them."""

from nearclass.photos.embedding import embed
from nearclass.photos.fitting import fit
from nearclass.photos.predicting import predict
from nearclass.photos.reviewing import review, update
from nearclass.photos.sorting import sort

__all__ = ["embed", "fit", "predict", "review", "sort", "update"]
