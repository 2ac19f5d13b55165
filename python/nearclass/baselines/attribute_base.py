"""What the zero-shot baselines share: inputs freed of their units."""

import numpy as np

from nearclass._checks import Floats, Ints
from nearclass.prototypes.statistics import root_mean_square
from nearclass.zeroshot.base import AttributeClassifier


class AttributeBaseline(AttributeClassifier):
    """Centres the features, and scales them and the attributes to a typical length of 1.

    One grid of hyperparameters then serves every data set. A subclass writes `_learn`.
    """

    def _fit_seen(self, X: Floats, codes: Ints) -> None:
        self.centre_ = X.mean(axis=0, dtype=np.float64)
        centred = X - self.centre_
        self.feature_scale_ = root_mean_square(centred)
        self.attribute_scale_ = root_mean_square(self.attributes_[self.seen_])
        centred /= self.feature_scale_
        self._learn(centred, self._signatures()[self.seen_], (self.seen_.cumsum() - 1)[codes])

    def _learn(self, X: Floats, signatures: Floats, codes: Ints) -> None:
        """`signatures` are the seen classes' attributes, and `codes` are positions among them."""
        raise NotImplementedError

    def _features(self, X: Floats) -> Floats:
        return (X - self.centre_) / self.feature_scale_

    def _signatures(self) -> Floats:
        return self.attributes_ / self.attribute_scale_


def principal_axes(rows: Floats) -> tuple[Floats, Floats]:
    """Return the eigenvalues and eigenvectors (as columns) of the rows' second moments."""
    values, vectors = np.linalg.eigh(rows.T @ rows / len(rows))
    kept = values >= 1e-12 * values[-1]
    return values[kept], vectors[:, kept]
