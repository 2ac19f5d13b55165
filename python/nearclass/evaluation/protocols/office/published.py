"""The mean accuracies in Tables 1 and 2 of the DA-NBNN paper."""

import numpy as np

from nearclass.evaluation.protocols.office.data import OFFICE31, OFFICE_CALTECH, Protocol
from nearclass.evaluation.protocols.office.results import SEMI_SUPERVISED, UNSUPERVISED, Pair

# Columns are in the order of each protocol's pairs.
_TABLES: dict[tuple[str, str], dict[str, tuple[float | None, ...]]] = {
    (OFFICE_CALTECH.name, UNSUPERVISED): {
        "BOW": (41.1, 20.9, 16.1, 25.7, 20.3, 16.8, 65.1, 21.0, 18.4),
        "MATCH": (43.5, 26.5, 23.8, 29.8, 24.2, 21.6, 67.3, 22.9, 18.2),
        "NBNN": (64.6, 41.0, 37.4, 39.3, 31.3, 26.8, 85.9, 31.8, 28.4),
        "GFK": (None, 37.3, 31.7, None, 34.2, 27.1, None, 37.0, 32.5),
    },
    (OFFICE_CALTECH.name, SEMI_SUPERVISED): {
        "BOW": (42.3, 24.1, 24.6, 26.5, 24.0, 22.6, 67.9, 26.0, 24.6),
        "MATCH": (44.5, 24.8, 20.0, 30.4, 21.6, 18.9, 69.9, 18.5, 14.2),
        "NBNN": (66.3, 50.2, 43.5, 41.0, 34.0, 31.6, 88.5, 56.9, 57.7),
        "GFK": (None, 43.5, 42.2, None, 35.9, 32.1, None, 56.8, 54.6),
    },
    (OFFICE31.name, UNSUPERVISED): {
        "BOW": (10.8, 27.6, 29.0),
        "PCA_T": (13.8, 46.9, 47.2),
        "GFK": (15.0, 44.6, 49.7),
        "NBNN": (20.0, 61.9, 60.8),
        "I2CDML": (18.1, 59.7, 61.1),
        "DA-NBNN": (23.3, 67.2, 67.4),
    },
    (OFFICE31.name, SEMI_SUPERVISED): {
        "BOW": (34.9, 38.4, 48.9),
        "PCA_T": (44.4, 62.9, 63.4),
        "Metric": (34.5, 36.9, 48.1),
        "SGF": (45.1, 61.4, 63.4),
        "GFK": (46.4, 61.3, 66.3),
        "NBNN": (40.0, 70.7, 67.2),
        "I2CDML": (47.9, 73.8, 72.8),
    },
}


def published(protocol: Protocol, method: str, setting: str, *pairs: Pair) -> float | None:
    """Return the paper's mean over these pairs, or None unless it gives every one of them."""
    row = _TABLES[protocol.name, setting].get(method.removesuffix("-paper"), ())
    given = dict(zip(protocol.per_class, row, strict=False))
    values = [value for pair in pairs if (value := given.get(pair)) is not None]
    return float(np.mean(values)) if pairs and len(values) == len(pairs) else None
