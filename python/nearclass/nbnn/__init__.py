"""Naive Bayes nearest neighbour and its adaptive forms (Tommasi and Caputo, 2013)."""

from nearclass.nbnn.classifier import NBNN
from nearclass.nbnn.danbnn import DANBNN
from nearclass.nbnn.i2cdml import I2CDML

__all__ = ["DANBNN", "I2CDML", "NBNN"]
