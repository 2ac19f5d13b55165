"""Baselines on bags of descriptors: visual words, an SVM on their histograms, and MATCH."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.base import TransformerMixin, clone
from sklearn.cluster import KMeans
from sklearn.svm import SVC
from sklearn.utils import check_random_state

from nearclass._checks import Floats, Ints, check_integer, check_number
from nearclass.bags import Bags, as_bags
from nearclass.baselines.neighbours import NearestNeighbour, SourceRows, nearest_of_each_class
from nearclass.core.classifier import Classifier, Fit
from nearclass.core.estimator import Estimator, Records, declare, from_fit
from nearclass.core.labels import UNLABELLED
from nearclass.core.layout import Layout, check_features
from nearclass.core.parallel import parallel_map
from nearclass.kernels import match_kernel
from nearclass.nbnn.classifier import scores_of
from nearclass.search import Index

_SAMPLES_PER_WORD = 50
_KMEANS = {"init": "random", "n_init": 1, "max_iter": 25}
_ROWS_PER_CHUNK = 1 << 14


@dataclass(frozen=True, eq=False)
class Words:
    centres: Floats


@declare("visual-words", takes="bags", fitted=Words)
class VisualWords(TransformerMixin, Estimator[Words, None]):
    """Turns each bag into its shares of `n_words` k-means centres, kept as `words_`.

    The centres come from a random 50 descriptors a word. With fewer distinct descriptors than
    `n_words`, each is a word.
    """

    words_ = from_fit("centres")
    n_features_in_ = property(lambda self: self.words_.shape[1])

    def __init__(self, *, n_words: int = 800, random_state: Any = 0) -> None:
        self.n_words = n_words
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> "VisualWords":
        n_words = check_integer(self.n_words, "n_words")
        random = check_random_state(self.random_state)
        bags = as_bags(X)
        if len(bags) == 0:
            raise ValueError("X has no images to learn a vocabulary from")
        share = _SAMPLES_PER_WORD * n_words / bags.sizes.sum()
        sample = [bag[random.random(len(bag)) < share] for bag in bags]  # so as not to stack all
        words = np.unique(np.concatenate(sample, dtype=np.float64), axis=0)
        if len(words) > n_words:
            words = KMeans(n_words, **_KMEANS, random_state=random).fit(words).cluster_centers_
        self._records = Records(Words(words))
        return self

    def transform(self, X: Any) -> Floats:
        words, bags = self.words_, as_bags(X)
        check_features(self, bags, bags.width)
        return word_shares(bags, words)


def word_shares(bags: Bags, words: Floats) -> Floats:
    """Return, for each bag, the share of its descriptors that lie nearest to each word."""
    index = Index(words)
    counts = [np.bincount(index.search(bag)[1][:, 0], minlength=len(words)) for bag in bags]
    return np.reshape(counts, (len(bags), len(words))) / bags.sizes[:, None]


@dataclass(frozen=True, eq=False)
class WordClassifier:
    vocabulary: VisualWords
    classifier: Classifier[Any, Any]


@dataclass(frozen=True, eq=False)
class SourceBags(Fit):
    descriptors: Floats
    offsets: Ints
    codes: Ints
    parts: WordClassifier


@declare("bow", takes="bags", fitted=SourceBags, adapted=WordClassifier)
class BOW(Classifier[SourceBags, WordClassifier]):
    """A `classifier` on histograms of `n_words` visual words: 1-NN, or any in this package.

    As in the DA-NBNN paper the vocabulary is the target's: `adapt` learns it anew, counts the
    source's words again, and then fits and adapts the classifier.

    Attributes:
        vocabulary_: The `VisualWords` in use.
        classifier_: The fitted classifier of its histograms.
    """

    vocabulary_ = property(lambda self: self._in_use().vocabulary)
    classifier_ = property(lambda self: self._in_use().classifier)

    def __init__(
        self,
        classifier: Classifier[Any, Any] | None = None,
        *,
        n_words: int = 800,
        random_state: Any = 0,
    ) -> None:
        self.classifier = classifier
        self.n_words = n_words
        self.random_state = random_state

    def _parts(self) -> tuple[VisualWords, Classifier[Any, Any]]:
        """Return an unfitted vocabulary and classifier."""
        if not isinstance(self.classifier, Classifier | None):
            raise TypeError(
                f"classifier must be one of nearclass's, not {type(self.classifier).__name__}: "
                "put any other after VisualWords in a Pipeline"
            )
        classifier = NearestNeighbour() if self.classifier is None else clone(self.classifier)
        return VisualWords(n_words=self.n_words, random_state=self.random_state), classifier

    def _fit(self, X: Bags, codes: Ints, layout: Layout) -> SourceBags:
        vocabulary, classifier = self._parts()
        classifier.fit(vocabulary.fit_transform(X), codes)
        return SourceBags(layout, *X.stacked(), codes, WordClassifier(vocabulary, classifier))

    def _adapt(self, X: Bags, codes: Ints) -> WordClassifier:
        vocabulary, classifier = self._parts()
        target = vocabulary.fit_transform(X)
        classifier.fit(vocabulary.transform(_bags_of(self._fitted)), self._fitted.codes)
        classifier.adapt(target, np.where(codes == UNLABELLED, np.nan, codes))
        return WordClassifier(vocabulary, classifier)

    def _in_use(self) -> WordClassifier:
        return self._adapted or self._fitted.parts

    def _scores(self, X: Bags) -> Floats:
        return self.classifier_._scores(self.vocabulary_.transform(X))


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


@dataclass(frozen=True, eq=False)
class ReferenceBags:
    descriptors: Floats
    offsets: Ints
    codes: Ints
    norms: Floats  # each bag's kernel with itself


@dataclass(frozen=True, eq=False)
class MatchFit(Fit):
    references: ReferenceBags


@dataclass(frozen=True, eq=False)
class MoreBags:
    references: ReferenceBags  # the source's, followed by the labelled ones of the target


@declare("match", takes="bags", fitted=MatchFit, adapted=MoreBags)
class MATCH(Classifier[MatchFit, MoreBags]):
    """1-NN under the distance that the DA-NBNN paper's equation 1 induces, with a = `power`.

    `adapt` adds the labelled target images to the references.
    """

    def __init__(self, *, power: int = 10) -> None:
        self.power = power

    def _fit(self, X: Bags, codes: Ints, layout: Layout) -> MatchFit:
        check_integer(self.power, "power")
        return MatchFit(layout, self._references(X, codes))

    def _adapt(self, X: Bags, codes: Ints) -> MoreBags | None:
        labelled, source = codes != UNLABELLED, self._fitted.references
        if not labelled.any():
            return None
        bags = Bags([*_bags_of(source), *X[labelled]], X.width)
        return MoreBags(self._references(bags, np.append(source.codes, codes[labelled])))

    def _references(self, bags: Bags, codes: Ints) -> ReferenceBags:
        return ReferenceBags(*bags.stacked(), codes, _self_kernels(bags, self.power))

    def _scores(self, X: Bags) -> Floats:
        chunks = parallel_map(MATCH._chunk_scores, self, X.chunks(_ROWS_PER_CHUNK))
        return np.vstack([np.empty((0, len(self.classes_))), *chunks])

    def _chunk_scores(self, chunk: Bags) -> Floats:
        # Each image is scaled on its own, so that its rounding does not depend on the others.
        lengths = np.array([np.linalg.norm(bag.astype(float), axis=1).max() or 1 for bag in chunk])
        scaled = [bag.astype(float) / length for bag, length in zip(chunk, lengths, strict=True)]
        known = (self._adapted or self._fitted).references
        kernel = match_kernel(scaled, _bags_of(known), self.power) * lengths[:, None] ** self.power
        distances = match_distances(kernel, _self_kernels(chunk, self.power), known.norms)
        return scores_of(nearest_of_each_class(distances, known.codes))


def match_distances(kernel: Floats, row_norms: Floats, column_norms: Floats) -> Floats:
    """Return K(Fᵢ, Fᵢ) + K(Fⱼ, Fⱼ) − 2 K(Fᵢ, Fⱼ), which the paper misprints."""
    return row_norms[:, None] + column_norms - 2 * kernel


def _self_kernels(bags: Bags, power: int) -> Floats:
    return np.array([match_kernel([bag], power=power)[0, 0] for bag in bags], dtype=np.float64)


def _bags_of(stored: SourceBags | ReferenceBags) -> list[Floats]:
    return np.split(stored.descriptors, stored.offsets[1:-1])
