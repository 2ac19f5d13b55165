"""The classifiers under the domain-adaptation baselines: 1-NN, and an SVM on histograms."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.svm import SVC

from nearclass._checks import Floats, Ints, check_number
from nearclass.core.classifier import Classifier, Fit
from nearclass.core.estimator import declare
from nearclass.core.labels import UNLABELLED
from nearclass.core.layout import Layout
from nearclass.core.statistics import chunks


@dataclass(frozen=True, eq=False)
class SourceRows(Fit):
    rows: Floats
    codes: Ints

    def with_labelled(self, target: Floats, codes: Ints) -> tuple[Floats, Ints]:
        """Return these rows followed by the target's that have a label, and all their codes."""
        labelled = codes != UNLABELLED
        return np.vstack([self.rows, target[labelled]]), np.append(self.codes, codes[labelled])


@dataclass(frozen=True, eq=False)
class References:
    rows: Floats
    codes: Ints


@declare("nearest-neighbour", fitted=SourceRows, adapted=References)
class NearestNeighbour(Classifier[SourceRows, References]):
    """1-NN on one vector per image. `adapt` adds the labelled target images to the references."""

    def _fit(self, X: Floats, codes: Ints, layout: Layout) -> SourceRows:
        return SourceRows(layout, X.astype(np.float64), codes)

    def _adapt(self, X: Floats, codes: Ints) -> References | None:
        has_labels = (codes != UNLABELLED).any()
        return References(*self._fitted.with_labelled(X, codes)) if has_labels else None

    def _scores(self, X: Floats) -> Floats:
        references = self._adapted or self._fitted
        scores = np.empty((len(X), len(self.classes_)))
        for rows in chunks(len(X), len(references.rows)):
            distances = self._distances(X[rows], references.rows)
            scores[rows] = -nearest_of_each_class(distances, references.codes)
        return scores

    def _distances(self, X: Floats, references: Floats) -> Floats:
        return cdist(X, references, "sqeuclidean")


def nearest_of_each_class(distances: Floats, codes: Ints) -> Floats:
    """Reduce (items, references) distances to (items, classes)."""
    nearest = [distances[:, codes == code].min(axis=1) for code in range(codes.max() + 1)]
    return np.column_stack(nearest)


@dataclass(frozen=True, eq=False)
class Machine:
    support_vectors: Floats
    dual_coef: Floats
    intercept: Floats


@dataclass(frozen=True, eq=False)
class MachineFit(SourceRows):
    machine: Machine


@declare("intersection-svm", fitted=MachineFit, adapted=Machine)
class IntersectionSVM(Classifier[MachineFit, Machine]):
    """An SVM on the histogram-intersection kernel, with one class against the rest.

    `adapt` trains again with the labelled target images added. `C`, `support_vectors_`,
    `dual_coef_` and `intercept_` are as in scikit-learn, but the last two have a class a column.
    """

    support_vectors_ = property(lambda self: self._machine().support_vectors)
    dual_coef_ = property(lambda self: self._machine().dual_coef)
    intercept_ = property(lambda self: self._machine().intercept)

    def __init__(self, *, C: float = 100.0) -> None:
        self.C = C

    def _fit(self, X: Floats, codes: Ints, layout: Layout) -> MachineFit:
        rows = X.astype(np.float64)
        return MachineFit(layout, rows, codes, self._train(rows, codes))

    def _adapt(self, X: Floats, codes: Ints) -> Machine | None:
        has_labels = (codes != UNLABELLED).any()
        return self._train(*self._fitted.with_labelled(X, codes)) if has_labels else None

    def _machine(self) -> Machine:
        return self._adapted or self._fitted.machine

    def _train(self, histograms: Floats, codes: Ints) -> Machine:
        svm = SVC(C=check_number(self.C, "C"), kernel="precomputed")
        kernel = _intersection_kernel(histograms, histograms)
        n_classes = int(codes.max()) + 1
        weights, intercepts = np.zeros((len(codes), n_classes)), np.zeros(n_classes)
        for code in range(n_classes) if n_classes > 1 else ():
            svm.fit(kernel, codes == code)
            weights[svm.support_, code] = svm.dual_coef_[0]
            intercepts[code] = svm.intercept_[0]
        support = weights.any(axis=1)
        return Machine(histograms[support], weights[support], intercepts)

    def _scores(self, X: Floats) -> Floats:
        return _intersection_kernel(X, self.support_vectors_) @ self.dual_coef_ + self.intercept_


def _intersection_kernel(a: Floats, b: Floats) -> Floats:
    """Return Σ min(aᵢ, bᵢ) for every pair of rows, from min(x, y) = (x + y − |x − y|) / 2."""
    totals = a.sum(axis=1, dtype=np.float64)[:, None] + b.sum(axis=1, dtype=np.float64)
    return (totals - cdist(a, b, "cityblock")) / 2
