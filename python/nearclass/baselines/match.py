"""Nearest neighbours under the match kernel, which compares all pairs of descriptors."""

import numpy as np

from nearclass._bag_base import BagClassifier
from nearclass._checks import Floats, Ints, check_integer
from nearclass._labels import UNLABELLED
from nearclass._parallel import parallel_map
from nearclass.bags import Bags
from nearclass.baselines.neighbours import nearest_of_each_class
from nearclass.kernels import match_kernel
from nearclass.nbnn.classifier import scores_of

_ROWS_PER_CHUNK = 1 << 14


class MATCH(BagClassifier):
    """1-NN under the distance that the DA-NBNN paper's equation 1 induces, with a = `power`.

    `adapt` adds the labelled target images to the references.
    """

    def __init__(self, *, power: int = 10) -> None:
        self.power = power

    def _fit(self, X: Bags, codes: Ints) -> None:
        check_integer(self.power, "power")
        self.n_source_ = len(X)
        self._refer_to(list(X), codes)

    def _adapt(self, X: Bags, codes: Ints) -> None:
        labelled = codes != UNLABELLED
        self._refer_to(
            [*self._references()[: self.n_source_], *X[labelled]],
            np.append(self.reference_codes_[: self.n_source_], codes[labelled]),
        )

    def _refer_to(self, bags: list[Floats], codes: Ints) -> None:
        self.reference_norms_ = _self_kernels(bags, self.power)
        self.references_, self.offsets_ = Bags(bags, self.n_features_in_).stacked()
        self.reference_codes_ = codes

    def _references(self) -> list[Floats]:
        return np.split(self.references_, self.offsets_[1:-1])

    def _scores(self, X: Bags) -> Floats:
        chunks = parallel_map(MATCH._chunk_scores, self, X.chunks(_ROWS_PER_CHUNK))
        return np.vstack([np.empty((0, len(self.classes_))), *chunks])

    def _chunk_scores(self, chunk: Bags) -> Floats:
        # Each image is scaled on its own, so that its rounding does not depend on the others.
        lengths = np.array([np.linalg.norm(bag.astype(float), axis=1).max() or 1 for bag in chunk])
        scaled = [bag.astype(float) / length for bag, length in zip(chunk, lengths, strict=True)]
        kernel = match_kernel(scaled, self._references(), self.power)
        kernel *= lengths[:, None] ** self.power
        norms = _self_kernels(list(chunk), self.power)
        distances = match_distances(kernel, norms, self.reference_norms_)
        return scores_of(nearest_of_each_class(distances, self.reference_codes_))


def match_distances(kernel: Floats, row_norms: Floats, column_norms: Floats) -> Floats:
    """Return K(Fᵢ, Fᵢ) + K(Fⱼ, Fⱼ) − 2 K(Fᵢ, Fⱼ), which the paper misprints."""
    return row_norms[:, None] + column_norms - 2 * kernel


def _self_kernels(bags: list[Floats], power: int) -> Floats:
    return np.array([match_kernel([bag], power=power)[0, 0] for bag in bags], dtype=np.float64)
