"""The methods that the two papers compare themselves with.

They are estimators like the others, but their probabilities are not calibrated.
"""

from nearclass.baselines.bag_of_words import BOW, VisualWords
from nearclass.baselines.closed_forms import ESZSL, SAE
from nearclass.baselines.cross_metric import CrossDomainMetric
from nearclass.baselines.intersection_svm import IntersectionSVM
from nearclass.baselines.match import MATCH
from nearclass.baselines.neighbours import NearestNeighbour
from nearclass.baselines.probabilistic import DAP, ConSE
from nearclass.baselines.ranking import BilinearRanking
from nearclass.baselines.subspaces import GFK, PCAT, SGF

__all__ = [
    "BOW",
    "DAP",
    "ESZSL",
    "GFK",
    "MATCH",
    "PCAT",
    "SAE",
    "SGF",
    "BilinearRanking",
    "ConSE",
    "CrossDomainMetric",
    "IntersectionSVM",
    "NearestNeighbour",
    "VisualWords",
]
