"""One nearest neighbour among whole images, the classifier under most of the baselines."""

import numpy as np
from scipy.spatial.distance import cdist

from nearclass._base import Classifier
from nearclass._checks import Floats, Ints
from nearclass._labels import UNLABELLED

_DISTANCES_PER_CHUNK = 1 << 22


class NearestNeighbour(Classifier):
    """1-NN on one vector per image. `adapt` adds the labelled target images to the references."""

    references_: Floats

    def _fit(self, X: Floats, codes: Ints) -> None:
        self.source_, self.source_codes_ = X.astype(np.float64), codes
        self.references_, self.reference_codes_ = self.source_, codes

    def _adapt(self, X: Floats, codes: Ints) -> None:
        self.references_, self.reference_codes_ = with_labelled(
            self.source_, self.source_codes_, X, codes
        )

    def _scores(self, X: Floats) -> Floats:
        step = max(1, _DISTANCES_PER_CHUNK // len(self.references_))
        scores = np.empty((len(X), len(self.classes_)))
        for start in range(0, len(X), step):
            distances = cdist(X[start : start + step], self.references_, "sqeuclidean")
            scores[start : start + step] = -nearest_of_each_class(distances, self.reference_codes_)
        return scores


def with_labelled(
    source: Floats, source_codes: Ints, target: Floats, target_codes: Ints
) -> tuple[Floats, Ints]:
    """Return the source followed by the target rows that have a label, and all their codes."""
    labelled = target_codes != UNLABELLED
    return np.vstack([source, target[labelled]]), np.append(source_codes, target_codes[labelled])


def nearest_of_each_class(distances: Floats, codes: Ints) -> Floats:
    """Reduce (items, references) distances to (items, classes)."""
    nearest = [distances[:, codes == code].min(axis=1) for code in range(codes.max() + 1)]
    return np.column_stack(nearest)
