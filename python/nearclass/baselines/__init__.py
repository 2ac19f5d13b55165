"""The methods that the two papers compare themselves with.

They are estimators like the others, but their probabilities are not calibrated.
"""

from nearclass.baselines.local_features import BOW, MATCH, IntersectionSVM, VisualWords
from nearclass.baselines.neighbours import GFK, PCAT, SGF, CrossDomainMetric, NearestNeighbour
from nearclass.baselines.networks import CMT, SR, SSE
from nearclass.baselines.ranking import LATEM, SYNC, BilinearRanking
from nearclass.baselines.regressions import DAP, ESZSL, GFZSL, IAP, SAE, ConSE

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
