"""Domain adaptation on one embedding per image."""

import numpy as np
from scipy.special import softmax

from nearclass._base import Classifier, fit_temperature
from nearclass._checks import Floats, Ints
from nearclass._labels import UNLABELLED
from nearclass.prototypes._statistics import class_means, squared_distances
from nearclass.trust import check_adaptation


class PrototypeClassifier(Classifier):
    """Assigns each embedding to the nearest class mean; `adapt` moves the means to the target."""

    def _fit(self, X: Floats, codes: Ints) -> None:
        self.prototypes_ = self.fitted_prototypes_ = class_means(X, codes, len(self.classes_))
        scores = self._scores(X)
        self.temperature_ = fit_temperature(scores, codes)
        self.source_distance_ = float(np.sqrt(-scores.max(axis=1)).mean()) or 1.0

    def _adapt(self, X: Floats, codes: Ints) -> None:
        self.prototypes_ = self.fitted_prototypes_
        before = self._scores(X)
        for _ in range(10):
            guess = np.where(codes == UNLABELLED, self._scores(X).argmax(axis=1), codes)
            counts = np.bincount(guess, minlength=len(self.classes_))[:, None]
            move = class_means(X, guess, len(counts)) - self.fitted_prototypes_
            self.prototypes_ = self.fitted_prototypes_ + counts / (counts + 20) * move
        self.check_ = check_adaptation(
            softmax(before / self.temperature_, axis=1),
            softmax(self._scores(X) / self.temperature_, axis=1),
            self.classes_,
            np.sqrt(-before.max(axis=1)).mean() / self.source_distance_,
        )

    def _scores(self, X: Floats) -> Floats:
        return -squared_distances(X, self.prototypes_)
