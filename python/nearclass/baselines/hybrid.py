"""Zero-shot methods that see every class as a mixture of the seen ones: SSE and SYNC."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import nnls
from scipy.special import softmax

from nearclass._checks import Floats, Ints, check_number
from nearclass.baselines.attribute_base import (
    AttributeBaseline,
    ScaledFit,
    adagrad,
    adam,
    class_batches,
    principal_axes,
    ranking_slopes,
    standardised,
)
from nearclass.core.estimator import Can, Records, declare
from nearclass.core.statistics import chunks, class_means, squared_distances, unit_length

_CLASSES_PER_BATCH = 32
_LEARNING_RATES = (1.0, 0.1)  # for w and the references, in units of a feature's typical size
_BLOCK = 1 << 17  # how many of the images × classes × features values are in the cache at once


@dataclass(frozen=True, eq=False)
class SimilarityFit(ScaledFit):
    weights: Floats  # one for each feature
    references: Floats  # (seen classes, features)
    mixtures: Floats  # (classes, seen classes)
    smoothing: float


@declare("sse", fitted=SimilarityFit, can=Can.ZERO_SHOT)
@dataclass(eq=False, repr=False, kw_only=True)
class SSE(AttributeBaseline[SimilarityFit]):
    """Zhang and Saligrama's semantic similarity embedding (2015), in its ReLU form.

    A class is the mixture z of the seen classes' attributes S that minimises ‖a − Sᵀz‖² + γ‖z‖².
    An image's similarity to seen class s is πₛ = wᵀ max(0, x − vₛ), and a class scores πᵀz.
    `weights_` w and the references v are trained so that the true class beats each other by 1 less
    the cosine of their attributes, both for each image and on average over a class's images.

    Args:
        class_attributes: Maps every class, seen or not, to a vector.
        smoothing: γ. A larger one spreads each mixture over more classes.
        penalty: On half the squares of w and v, beside the two losses, each a mean over classes.
        n_batches: Steps of Adam, each on up to 64 images.
        random_state: Seeds the batches.
    """

    smoothing: float = 1.0
    penalty: float = 1e-4
    n_batches: int = 500
    random_state: Any = 0

    def _learn(
        self, X: Floats, signatures: Floats, codes: Ints, scaled: ScaledFit
    ) -> SimilarityFit:
        smoothing = check_number(self.smoothing, "smoothing", 1e-9)
        penalty, table = check_number(self.penalty, "penalty"), scaled.table
        rng = np.random.default_rng(self.random_state)
        batches = class_batches(codes, _CLASSES_PER_BATCH, self.n_batches, rng)
        mixtures = class_mixtures(table.attributes, table.attributes[table.seen], smoothing)
        directions = unit_length(standardised(signatures, signatures))
        margins = (1 - directions @ directions.T).astype(np.float32)
        X, seen_mixtures = X.astype(np.float32), mixtures[table.seen].astype(np.float32)

        def gradients_on(arrays: list[Floats], batch: Ints) -> list[Floats]:
            return sse_gradients(arrays, X[batch], codes[batch], seen_mixtures, margins, penalty)

        start = [np.zeros(X.shape[1]), class_means(X, codes, len(signatures))]
        rates = [rate / np.sqrt(X.shape[1]) for rate in _LEARNING_RATES]
        weights, references = adam(start, gradients_on, batches, rates)
        return scaled.extended(SimilarityFit, weights, references, mixtures, smoothing)

    def _with_classes(self, fitted: SimilarityFit, descriptors: Floats, order: Ints) -> Records:
        added = class_mixtures(descriptors, self.attributes_[self.seen_], fitted.smoothing)
        return Records(replace(fitted, mixtures=np.concatenate([fitted.mixtures, added])[order]))

    def _scores(self, X: Floats) -> Floats:
        fitted = self._fitted
        similarities = _similarities(self._features(X), fitted.weights, fitted.references)
        return similarities @ fitted.mixtures.T


def class_mixtures(attributes: Floats, seen: Floats, smoothing: float) -> Floats:
    """Return each class's shares of the seen classes, which are not negative and sum to 1.

    For such shares the objective is ‖Bz‖², where B stacks the differences from the seen attributes
    on √γ I. The non-negative u that minimises ‖Bu‖² + (Σu − 1)² is a multiple of its minimiser.
    """
    attributes, seen = standardised(attributes, seen), standardised(seen, seen)
    below = np.vstack([np.sqrt(smoothing) * np.eye(len(seen)), np.ones(len(seen))])
    target = np.append(np.zeros(sum(seen.shape)), 1)
    shares = np.array([nnls(np.vstack([(seen - a).T, below]), target)[0] for a in attributes])
    return shares / shares.sum(axis=1, keepdims=True)


def sse_gradients(
    arrays: list[Floats], X: Floats, codes: Ints, mixtures: Floats, margins: Floats, penalty: float
) -> list[Floats]:
    """Return the gradient of SSE's loss for w and the references, which are the `arrays`.

    `X` is (classes, images of each, features), and `codes` is (classes, images of each).
    """
    (weights, references), (n_classes, per_class, width) = arrays, X.shape
    X, classes, codes = X.reshape(-1, width), codes[:, 0], codes.ravel()
    scores = _similarities(X, weights, references) @ mixtures.T
    mean_scores = scores.reshape(n_classes, per_class, -1).mean(axis=1)
    image_slopes = ranking_slopes(scores, codes, "devise", margins[codes])
    class_slopes = ranking_slopes(mean_scores, classes, "devise", margins[classes])
    slopes = (image_slopes + class_slopes.repeat(per_class, axis=0) / per_class) @ mixtures
    slopes = slopes.T / len(mixtures)
    # Over the images whose feature exceeds the reference: Σ slope, and Σ slope × feature.
    totals, moments = np.empty_like(references), np.zeros_like(weights)
    for block in chunks(len(references), most=max(_BLOCK // X.size, 1)):
        exceeds = (references[block, None] < X).astype(X.dtype)
        totals[block] = (slopes[block, None] @ exceeds)[:, 0]
        exceeds *= X
        moments += slopes[block].ravel() @ exceeds.reshape(-1, width)
    gradients = [moments - (totals * references).sum(axis=0), -totals * weights]
    return [g + penalty * array for g, array in zip(gradients, arrays, strict=True)]


def _similarities(X: Floats, weights: Floats, references: Floats) -> Floats:
    """Return π for each row, using max(0, x − v) = max(x, v) − v."""
    sums = np.empty((len(X), len(references)), X.dtype)
    for rows in chunks(len(X), most=max(_BLOCK // references.size, 1)):
        sums[rows] = np.maximum(X[rows, None], references) @ weights
    return sums - references @ weights


@dataclass(frozen=True, eq=False)
class PhantomFit(ScaledFit):
    weights: Floats  # (features, phantom classes)
    width: float


@declare("sync", fitted=PhantomFit, can=Can.ZERO_SHOT)
@dataclass(eq=False, repr=False, kw_only=True)
class SYNC(AttributeBaseline[PhantomFit]):
    """Changpinyo et al.'s synthesized classifiers (2016), with their structured loss.

    A phantom class r has the attributes bᵣ of a seen class, and a classifier vᵣ in `weights_`. A
    class's classifier is w = Σ sᵣvᵣ, where s is the softmax of −‖a − bᵣ‖² / σ². The seen classes'
    minimise Crammer and Singer's loss, with the distance between attributes as the margin.

    Args:
        class_attributes: Maps every class, seen or not, to a vector.
        width: σ, in units of the seen attributes' typical distance from their mean. Lower it
            where seen classes far outnumber attributes: a wide blend then magnifies their noise.
        penalty: On half the seen classifiers' squared weights, beside the mean loss.
        n_epochs: Passes of stochastic gradient descent (AdaGrad, averaged over the last half).
        random_state: Seeds the order of the rows.
    """

    width: float = 1.0
    penalty: float = 1e-4
    n_epochs: int = 20
    random_state: Any = 0

    def _learn(self, X: Floats, signatures: Floats, codes: Ints, scaled: ScaledFit) -> PhantomFit:
        width = check_number(self.width, "width", 1e-9)
        signatures, axes = standardised(signatures, signatures), principal_axes(X)[1]
        margins = np.sqrt(squared_distances(signatures, signatures)).astype(np.float32)
        X = (X @ axes).astype(np.float32)

        def gradient_on(weights: Floats, rows: Ints) -> Floats:
            slopes = ranking_slopes(X[rows] @ weights, codes[rows], "sje", margins[codes[rows]])
            return X[rows].T @ slopes

        # The objective depends on the phantoms only through the seen classifiers, and with a
        # phantom for each class any classifiers can be blended. So those are learnt first.
        start = np.zeros((X.shape[1], len(signatures)))
        rng = np.random.default_rng(self.random_state)
        classifiers = axes @ adagrad(start, gradient_on, len(X), self.penalty, self.n_epochs, rng)
        unblend = np.linalg.pinv(_blends(signatures, signatures, width), 1e-10)
        return scaled.extended(PhantomFit, classifiers @ unblend.T, width)

    def _scores(self, X: Floats) -> Floats:
        signatures = self._standard_signatures()
        blends = _blends(signatures, signatures[self.seen_], self._fitted.width)
        return self._features(X) @ (self.weights_ @ blends.T)


def _blends(signatures: Floats, phantoms: Floats, width: float) -> Floats:
    return softmax(-squared_distances(signatures, phantoms) / width**2, axis=1)
