"""One vector for a bag: its residuals from a codebook's words (VLAD, Jégou et al. 2010)."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from nearclass._checks import Floats
from nearclass.core.statistics import chunks, class_means, evenly_spaced, unit_length
from nearclass.search import knn
from nearclass.search.gallery import ROWS_PER_CHUNK, Gallery

_MOST_WORDS = 512  # the more words, the likelier that two similar vectors show one class
_SAMPLES_PER_WORD = 50
_LLOYD_STEPS = 5
_SHRINKAGE = 0.1  # of the descriptors' covariance, in mean eigenvalues
_COUNT_WEIGHT = 0.3  # a shift can turn every residual and leave each descriptor its word


@dataclass(frozen=True, eq=False)
class Codebook:
    """Visual words, among descriptors that `whitening` has transformed."""

    whitening: Floats
    words: Floats

    def encode(self, images: Gallery, n_jobs: int | None = None) -> Floats:
        """Return each image's unit vector: for each word, its unit residuals' sum and count."""
        vectors = np.empty((len(images), self.words.size + len(self.words)), np.float32)
        for some in chunks(len(images), most=max(ROWS_PER_CHUNK // images.sizes.max(initial=1), 1)):
            vectors[some] = self._encode(images.subset(np.arange(len(images))[some]), n_jobs)
        return vectors

    def _encode(self, images: Gallery, n_jobs: int | None) -> Floats:
        rows, sizes, n_words = images.descriptors @ self.whitening, images.sizes, len(self.words)
        nearest = knn(rows, self.words, 1, n_jobs=n_jobs)[1][:, 0]
        cells = np.repeat(np.arange(len(sizes)), sizes) * n_words + nearest
        ones, shape = np.ones(len(rows), np.float32), (len(sizes) * n_words, len(rows))
        gather = csr_array((ones, (cells, np.arange(len(rows)))), shape)
        residuals = unit_length(rows - self.words[nearest])
        sums = gather @ np.column_stack([residuals, _COUNT_WEIGHT * ones])
        # A repeated texture would otherwise fill one word and decide the whole vector.
        sums /= np.sqrt(np.linalg.norm(sums, axis=1, keepdims=True) + 1e-9)
        return unit_length(sums.reshape(len(sizes), -1))


def count_words(source: Gallery) -> int:
    """Choose the codebook's size, so that a vector is at most about twice the size of a bag."""
    n_rows = len(source.descriptors)
    return max(min(_MOST_WORDS, 2 * n_rows // len(source), n_rows // _SAMPLES_PER_WORD), 1)


def fit_codebook(source: Gallery, n_jobs: int | None = None) -> Codebook:
    """Run k-means on the source alone: a word between two domains gives them opposite residuals."""
    n_words = count_words(source)
    sample = source.descriptors[evenly_spaced(len(source.descriptors), _SAMPLES_PER_WORD * n_words)]
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(sample.T, bias=True)))
    floor = _SHRINKAGE * variances.mean() + 1e-12
    whitening = (axes / np.sqrt(variances + floor)).astype(np.float32)
    rows = sample @ whitening
    words = rows[evenly_spaced(len(rows), n_words)]
    for _ in range(_LLOYD_STEPS):
        used, nearest = np.unique(knn(rows, words, 1, n_jobs=n_jobs)[1][:, 0], return_inverse=True)
        words = class_means(rows, nearest, len(used)).astype(np.float32)
    return Codebook(whitening, words)
