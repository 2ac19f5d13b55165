"""Bags of descriptors as histograms of visual words."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.cluster import KMeans
from sklearn.utils import check_random_state

from nearclass._bag_base import BagClassifier, check_bags
from nearclass._base import Classifier
from nearclass._checks import Floats, Ints, check_integer
from nearclass.bags import Bags
from nearclass.baselines.neighbours import NearestNeighbour
from nearclass.search import Index

_SAMPLES_PER_WORD = 50
_KMEANS_STEPS = 25
_ROWS_PER_CHUNK = 1 << 16


class VisualWords(TransformerMixin, BaseEstimator):
    """Turns each bag into its shares of `n_words` k-means centres, kept as `words_`.

    The centres come from a random 50 descriptors a word. With fewer distinct descriptors than
    `n_words`, each is a word.
    """

    def __init__(self, *, n_words: int = 800, random_state: Any = 0) -> None:
        self.n_words = n_words
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> "VisualWords":
        n_words = check_integer(self.n_words, "n_words")
        random = check_random_state(self.random_state)
        bags = check_bags(self, X, reset=True)
        if len(bags) == 0:
            raise ValueError("X has no images to learn a vocabulary from")
        words = np.unique(_sample(bags, _SAMPLES_PER_WORD * n_words, random), axis=0)
        if len(words) > n_words:
            kmeans = KMeans(
                n_words, init="random", n_init=1, max_iter=_KMEANS_STEPS, random_state=random
            )
            words = kmeans.fit(words).cluster_centers_
        self.words_ = words
        return self

    def transform(self, X: Any) -> Floats:
        bags, index = check_bags(self, X, reset=False), Index(self.words_)
        histograms = []
        for chunk in bags.chunks(_ROWS_PER_CHUNK):
            descriptors, offsets = chunk.stacked()
            for words in np.split(index.search(descriptors)[1][:, 0], offsets[1:-1]):
                histograms.append(np.bincount(words, minlength=len(self.words_)) / len(words))
        return np.reshape(histograms, (len(bags), len(self.words_)))


class BOW(BagClassifier):
    """A classifier on histograms of visual words: 1-NN, or any of those in this package.

    As in the DA-NBNN paper the vocabulary is the target's: `adapt` learns it anew, counts the
    source's words again, and then fits and adapts the classifier.
    """

    def __init__(
        self, classifier: Classifier | None = None, *, n_words: int = 800, random_state: Any = 0
    ) -> None:
        self.classifier = classifier
        self.n_words = n_words
        self.random_state = random_state

    def _parts(self) -> tuple[VisualWords, Classifier]:
        """Return an unfitted vocabulary and classifier."""
        if not isinstance(self.classifier, Classifier | None):
            raise TypeError(
                f"classifier must be one of nearclass's, not {type(self.classifier).__name__}: "
                "put any other after VisualWords in a Pipeline"
            )
        classifier = NearestNeighbour() if self.classifier is None else clone(self.classifier)
        return VisualWords(n_words=self.n_words, random_state=self.random_state), classifier

    def _fit(self, X: Bags, codes: Ints) -> None:
        (self.source_, self.source_offsets_), self.source_codes_ = X.stacked(), codes
        vocabulary, classifier = self._parts()
        self.classifier_ = classifier.fit(vocabulary.fit_transform(X), codes)
        self.vocabulary_ = vocabulary

    def _adapt(self, X: Bags, codes: Ints) -> None:
        vocabulary, classifier = self._parts()
        target = vocabulary.fit_transform(X)
        source = vocabulary.transform(np.split(self.source_, self.source_offsets_[1:-1]))
        classifier.fit(source, self.source_codes_)._adapt(target, codes)
        self.vocabulary_, self.classifier_ = vocabulary, classifier

    def _scores(self, X: Bags) -> Floats:
        return self.classifier_._scores(self.vocabulary_.transform(X))


def _sample(bags: Bags, n_rows: int, random: np.random.RandomState) -> Floats:
    """Return about `n_rows` descriptors, without stacking all of them."""
    share = n_rows / bags.sizes.sum()
    return np.concatenate([bag[random.random(len(bag)) < share] for bag in bags], dtype=np.float64)
