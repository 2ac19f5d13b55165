"""The methods of the paper's tables and figures, under its names."""

from typing import Any

from nearclass.baselines import BOW, GFK, MATCH, PCAT, SGF, CrossDomainMetric, IntersectionSVM
from nearclass.nbnn import DANBNN, I2CDML, NBNN

VOCABULARY_SIZES = (100, 200, 400, 800, 1600)
PAPER_VOCABULARY = 800
NEEDS_TARGET_LABELS = "Metric"


def office_methods() -> dict[str, Any]:
    """Return the DA-NBNN paper's methods by name, unfitted, to run or to add one's own to."""
    return {
        "BOW": BOW(),
        "BOW-SVM": BOW(IntersectionSVM()),
        "PCA_T": BOW(PCAT()),
        "SGF": BOW(SGF()),
        "GFK": BOW(GFK()),
        NEEDS_TARGET_LABELS: BOW(CrossDomainMetric()),
        "MATCH": MATCH(),
        "NBNN": NBNN(),
        "I2CDML": I2CDML(),
        "DA-NBNN-paper": DANBNN(as_published=True),
        "DA-NBNN": DANBNN(),
    }


def vocabulary_sweep() -> dict[str, Any]:
    """Return Figure 4's other vocabulary sizes, with names such as BOW-SVM-200."""
    return {
        sweep_name(name, n_words): BOW(classifier, n_words=n_words)
        for name, classifier in (("BOW", None), ("BOW-SVM", IntersectionSVM()))
        for n_words in VOCABULARY_SIZES
        if n_words != PAPER_VOCABULARY
    }


def sweep_name(method: str, n_words: int) -> str:
    return method if n_words == PAPER_VOCABULARY else f"{method}-{n_words}"
