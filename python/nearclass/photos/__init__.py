"""The steps on a folder of photographs, as the commands of the same names take them."""

from nearclass.photos.counting import count
from nearclass.photos.embedding import embed
from nearclass.photos.fitting import fit
from nearclass.photos.predicting import predict
from nearclass.photos.reviewing import review
from nearclass.photos.sorting import sort
from nearclass.photos.updating import update

__all__ = ["count", "embed", "fit", "predict", "review", "sort", "update"]
