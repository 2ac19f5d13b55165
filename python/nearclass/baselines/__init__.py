"""The methods that the two papers compare themselves with.

They are estimators like the others, but their probabilities are not calibrated.
"""

from nearclass.baselines.compatibility import ESZSL, LATEM, SAE, BilinearRanking
from nearclass.baselines.hybrid import SSE, SYNC
from nearclass.baselines.local_features import BOW, MATCH, VisualWords
from nearclass.baselines.neighbours import IntersectionSVM, NearestNeighbour
from nearclass.baselines.networks import CMT, SR
from nearclass.baselines.probabilistic import DAP, GFZSL, IAP, ConSE
from nearclass.baselines.subspaces import GFK, PCAT, SGF, CrossDomainMetric

__all__ = [
    "BOW",
    "CMT",
    "DAP",
    "ESZSL",
    "GFK",
    "GFZSL",
    "IAP",
    "LATEM",
    "MATCH",
    "PCAT",
    "SAE",
    "SGF",
    "SR",
    "SSE",
    "SYNC",
    "BilinearRanking",
    "ConSE",
    "CrossDomainMetric",
    "IntersectionSVM",
    "NearestNeighbour",
    "VisualWords",
]
