"""What NBNN, ridge regression and an image's neighbours in its batch agree on.

NBNN's errors after a shift are systematic, so its own pseudo-labels entrench them. Ridge
regression on VLAD vectors (Jégou et al. 2010) errs differently, and the same vectors show which
images look alike.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import log_softmax

from nearclass._checks import Floats, Ints
from nearclass.core.statistics import chunks, class_means, evenly_spaced, unit_length
from nearclass.engine.batch import Items
from nearclass.engine.graph import SMOOTHING, Graph
from nearclass.engine.priors import predicted_priors, shrinkage
from nearclass.search import knn
from nearclass.search.gallery import ROWS_PER_CHUNK, Gallery
from nearclass.trust.calibration import fit_temperature

MOST_IMAGES = 3000  # of each domain: the cost grows with their square

_RIDGE_SHARE = 1 / 3  # one vector blurs the close matches that make NBNN far better at times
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


@dataclass(frozen=True, eq=False)
class Consensus:
    """What it takes to judge a later image as the batch's were judged.

    Attributes:
        weights, bias: Ridge regression's logits, as a linear function of a VLAD vector.
        temperature: Turns NBNN's scores into logits.
    """

    weights: Floats
    bias: Floats
    temperature: float

    def logits(self, scores: Floats, vectors: Floats) -> Floats:
        return _pooled(scores / self.temperature, vectors @ self.weights + self.bias)


class Ensemble:
    """Ridge regression's view of a batch, and the batch's graph, which serve every round.

    Args:
        known, known_codes: The source's VLAD vectors and classes.
        vectors, codes: The batch's, with -1 for an image without a label.
        first: NBNN's logits for the batch before adapting.
    """

    def __init__(
        self,
        known: Floats,
        known_codes: Ints,
        vectors: Floats,
        codes: Ints,
        first: Floats,
        items: Items,
    ) -> None:
        origin, given, classes = known.mean(axis=0), codes >= 0, np.eye(first.shape[1])
        known = np.concatenate([known, vectors[given]]) - origin
        known_codes = np.concatenate([known_codes, codes[given]])
        self.weights, held_out = ridge(known, known_codes, len(classes))
        logits = vectors @ self.weights - origin @ self.weights
        # A labelled image is judged as if it had no label, or the labels could not test the result.
        logits[given] = held_out[len(known) - given.sum() :]

        # In an even batch, a class's mean logit is the shift's doing. In an uneven one it is news.
        shift = shrinkage(predicted_priors(first + logits), len(logits)) * logits.mean(axis=0)
        self.bias, self._logits = -origin @ self.weights - shift, logits - shift
        self._given, self._labels = given[:, None], classes[codes]
        self.items, self.smoothing = items, SMOOTHING * clustering(first, self._logits, items.graph)
        # The class of the nearest labelled vector; and the one, if any, on which both views agree.
        self.opinions = (
            classes[known_codes[(vectors @ known.T).argmax(axis=1)]],
            classes[first.argmax(axis=1)] * classes[self._logits.argmax(axis=1)],
        )

    def posteriors(self, logits: Floats) -> Floats:
        """Join NBNN's `logits` with ridge regression's, and smooth them over the graph.

        A labelled image lends its label to its neighbours, but is itself judged without it.
        """
        own, propagate = np.exp(_pooled(logits, self._logits)), self.items.graph.propagate
        with_labels = propagate(np.where(self._given, self._labels, own), self.smoothing)
        return np.where(self._given, propagate(own, self.smoothing), with_labels)


def ridge(vectors: Floats, codes: Ints, n_classes: int) -> tuple[Floats, Floats]:
    """Regress the classes on centred vectors. Return the weights, and the leave-one-out logits."""
    targets = np.eye(n_classes)[codes] - 1 / n_classes
    inverse = np.linalg.inv(vectors @ vectors.T + np.eye(len(vectors)))
    duals = inverse @ targets
    held_out = targets - duals / inverse.diagonal()[:, None]
    temperature = fit_temperature(held_out, codes)
    return vectors.T @ (duals / temperature).astype(np.float32), held_out / temperature


def clustering(first: Floats, second: Floats, graph: Graph) -> float:
    """Estimate, from 0 to 1, how far neighbours share a class, given two classifiers' logits.

    Classmates' labels would agree about as often as those two do on one image.
    """
    chance = 1 / first.shape[1]
    within = (np.mean(first.argmax(axis=1) == second.argmax(axis=1)) - chance) / (1 - chance)
    across = graph.kappa((first + second).argmax(axis=1), by_affinity=True)
    return float(np.clip(across / max(within, 1e-9), 0, 1))


def _pooled(first: Floats, second: Floats) -> Floats:
    """Take a geometric mean: both saw the same descriptors, so a product overcounts."""
    return log_softmax((1 - _RIDGE_SHARE) * first + _RIDGE_SHARE * second, axis=1)
