"""SSE: images and classes alike as mixtures of the seen classes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import nnls

from nearclass._checks import Floats, Ints, check_integer, check_number
from nearclass.baselines.attribute_base import AttributeBaseline, ScaledFit, standardised
from nearclass.baselines.descent import adam, class_batches
from nearclass.baselines.ranking import ranking_loss
from nearclass.core.estimator import Can, Records, declare
from nearclass.core.statistics import chunks, class_means, unit_length

_BATCH = (32, 2)  # classes, and images of each
_LEARNING_RATES = (1.0, 0.1)  # for w and the references, in units of a feature's typical size
_BLOCK = 1 << 17  # how many of the images × classes × features values are in the cache at once


@dataclass(frozen=True, eq=False)
class SimilarityFit(ScaledFit):
    weights: Floats  # one for each feature
    references: Floats  # (seen classes, features)
    mixtures: Floats  # (classes, seen classes)
    smoothing: float


@declare("sse", fitted=SimilarityFit, can=Can.ZERO_SHOT)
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

    def __init__(
        self,
        class_attributes: Any,
        *,
        smoothing: float = 1.0,
        penalty: float = 1e-4,
        n_batches: int = 500,
        random_state: Any = 0,
    ) -> None:
        self.class_attributes = class_attributes
        self.smoothing = smoothing
        self.penalty = penalty
        self.n_batches = n_batches
        self.random_state = random_state

    def _learn(
        self, X: Floats, signatures: Floats, codes: Ints, scaled: ScaledFit
    ) -> SimilarityFit:
        smoothing = check_number(self.smoothing, "smoothing", 1e-9)
        penalty, table = check_number(self.penalty, "penalty"), scaled.table
        n_batches = check_integer(self.n_batches, "n_batches")
        mixtures = class_mixtures(table.attributes, table.attributes[table.seen], smoothing)
        directions = unit_length(standardised(signatures, signatures))
        X, seen_mixtures, margins = (
            array.astype(np.float32)
            for array in (X, mixtures[table.seen], 1 - directions @ directions.T)
        )

        def gradients_on(arrays: list[Floats], batch: Ints) -> list[Floats]:
            classes = codes[batch[:, 0]]
            return similarity_loss(arrays, X[batch], classes, seen_mixtures, margins, penalty)[1]

        weights, references = adam(
            [np.zeros(X.shape[1]), class_means(X, codes, len(signatures))],
            gradients_on,
            class_batches(codes, *_BATCH, np.random.default_rng(self.random_state)),
            n_batches,
            [rate / np.sqrt(X.shape[1]) for rate in _LEARNING_RATES],
        )
        return SimilarityFit(
            **vars(scaled),
            weights=weights,
            references=references,
            mixtures=mixtures,
            smoothing=smoothing,
        )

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


def similarity_loss(
    arrays: list[Floats],
    images: Floats,
    classes: Ints,
    mixtures: Floats,
    margins: Floats,
    penalty: float,
) -> tuple[float, list[Floats]]:
    """Return SSE's loss, and its gradient for w and the references, which are the `arrays`.

    `images` is (classes, images of each, features).
    """
    (weights, references), (n_classes, per_class, width) = arrays, images.shape
    X, codes = images.reshape(-1, width), classes.repeat(per_class)
    scores = _similarities(X, weights, references) @ mixtures.T
    mean_scores = scores.reshape(n_classes, per_class, -1).mean(axis=1)
    image_loss, image_slopes = ranking_loss(scores, codes, "devise", margins[codes])
    class_loss, class_slopes = ranking_loss(mean_scores, classes, "devise", margins[classes])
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
    squares = sum(float(np.vdot(array, array)) for array in arrays)
    loss = (image_loss + class_loss) / len(mixtures) + penalty / 2 * squares
    return loss, [g + penalty * array for g, array in zip(gradients, arrays, strict=True)]


def _similarities(X: Floats, weights: Floats, references: Floats) -> Floats:
    """Return π for each row, using max(0, x − v) = max(x, v) − v."""
    sums = np.empty((len(X), len(references)), X.dtype)
    for rows in chunks(len(X), most=max(_BLOCK // references.size, 1)):
        sums[rows] = np.maximum(X[rows, None], references) @ weights
    return sums - references @ weights
