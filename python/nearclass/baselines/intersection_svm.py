"""A support vector machine on the histogram-intersection kernel."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from nearclass._base import Classifier
from nearclass._checks import Floats, Ints, check_number
from nearclass.baselines.neighbours import with_labelled


class IntersectionSVM(Classifier):
    """One class against the rest. `adapt` trains again with the labelled target images added."""

    def __init__(self, *, C: float = 100.0) -> None:
        self.C = C

    def _fit(self, X: Floats, codes: Ints) -> None:
        self.source_, self.source_codes_ = X.astype(np.float64), codes
        self._train(self.source_, codes)

    def _adapt(self, X: Floats, codes: Ints) -> None:
        self._train(*with_labelled(self.source_, self.source_codes_, X, codes))

    def _train(self, histograms: Floats, codes: Ints) -> None:
        machine = SVC(C=check_number(self.C, "C"), kernel="precomputed")
        kernel = intersection_kernel(histograms, histograms)
        n_classes = len(self.classes_)
        weights, intercepts = np.zeros((len(codes), n_classes)), np.zeros(n_classes)
        for code in range(n_classes) if n_classes > 1 else ():
            machine.fit(kernel, codes == code)
            weights[machine.support_, code] = machine.dual_coef_[0]
            intercepts[code] = machine.intercept_[0]
        support = weights.any(axis=1)
        self.support_vectors_, self.dual_coef_ = histograms[support], weights[support]
        self.intercept_ = intercepts

    def _scores(self, X: Floats) -> Floats:
        return intersection_kernel(X, self.support_vectors_) @ self.dual_coef_ + self.intercept_


def intersection_kernel(a: Floats, b: Floats) -> Floats:
    """Return Σ min(aᵢ, bᵢ) for every pair of rows, from min(x, y) = (x + y − |x − y|) / 2."""
    totals = a.sum(axis=1, dtype=np.float64)[:, None] + b.sum(axis=1, dtype=np.float64)
    return (totals - cdist(a, b, "cityblock")) / 2
