"""Zero-shot methods that train one hidden layer by Adam: CMT, SR and SSE."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from scipy.optimize import nnls
from sklearn.metrics.pairwise import cosine_similarity

from nearclass._checks import Floats, Ints, check_integer, check_number
from nearclass.baselines.ranking import ranking_slopes
from nearclass.baselines.scaled import AttributeBaseline, ScaledFit, standardised
from nearclass.core.estimator import Records, declare
from nearclass.core.statistics import chunks, class_means, squared_distances, unit_length

_CLASSES_PER_BATCH, _SSE_CLASSES_PER_BATCH = 64, 32
_LEARNING_RATE = 0.01
_SSE_RATES = (1.0, 0.1)  # for w and the references, in units of a feature's typical size
_SR_PENALTY = 1e-4  # on half the squared weights
_BLOCK = 1 << 17  # how many of the images × classes × features values are in the cache at once

Layers = list[Floats]  # a perceptron's are the hidden weights and bias, then the output's
Widths = tuple[int, int]  # of a network's input and output
Gradients = Callable[[Layers, Ints], Layers]  # of the loss on a batch


@dataclass(frozen=True, eq=False)
class NetworkFit(ScaledFit):
    layers: Layers


@declare("cmt", fitted=NetworkFit)
@dataclass(eq=False, repr=False, kw_only=True)
class CMT(AttributeBaseline[NetworkFit]):
    """Socher et al.'s cross-modal transfer (2013), without its novelty detector.

    The network f(x) = θ₂ tanh(θ₁x) minimises the mean of ‖a − f(x)‖², where a holds the
    attributes of the image's class. An image belongs to the class whose attributes are nearest.

    Args:
        penalty: On half the squared weights, beside the mean loss.
        n_hidden: The width of the hidden layer.
        n_batches: Steps of Adam, each on up to 128 images.
    """

    penalty: float = 1e-4
    n_hidden: int = 200
    n_batches: int = 1000
    random_state: Any = 0

    def _learn(self, X: Floats, signatures: Floats, codes: Ints, scaled: ScaledFit) -> NetworkFit:
        penalty = check_number(self.penalty, "penalty")
        # The regression shrinks towards 0, so of unequal lengths the shortest would always be near.
        targets = unit_length(standardised(signatures, signatures)).astype(np.float32)
        X = X.astype(np.float32)

        def gradients_on(layers: Layers, batch: Ints) -> Layers:
            return cmt_gradients(layers, X[batch.ravel()], targets[codes[batch.ravel()]], penalty)

        layers = _train(self, [(X.shape[1], targets.shape[1])], gradients_on, codes)
        return scaled.extended(NetworkFit, layers)

    def _scores(self, X: Floats) -> Floats:
        mapped = _forward(self._fitted.layers, self._features(X), "tanh")[0]
        return -squared_distances(mapped, unit_length(self._standard_signatures()))


def cmt_gradients(layers: Layers, X: Floats, targets: Floats, penalty: float) -> Layers:
    """Return the gradient of CMT's penalised mean squared error."""
    mapped, backward = _forward(layers, X, "tanh")
    return backward(2 / len(X) * (mapped - targets), penalty)[0]


@declare("sr", fitted=NetworkFit)
@dataclass(eq=False, repr=False, kw_only=True)
class SR(AttributeBaseline[NetworkFit]):
    """Annadani and Biswas's "preserving semantic relations" (2018).

    An encoder f maps attributes to features, and a class scores the cosine s of f(a) with the
    image. Another class is similar if the cosine δ of their attributes reaches τ. With an image i
    of the class itself, j of a similar class and k of a dissimilar one, f and a decoder g minimise

        −sᵢ + (τ − δₖ) sₖ + λ₁ ([τ − sⱼ]₊ + [sⱼ − δⱼ]₊) + λ₂ ‖a − g(f(a))‖².

    The images j and k are those of the batch that make it largest.

    Args:
        threshold: τ. The attributes are centred, so 0 is the cosine of unrelated classes.
        relation_weight: λ₁.
        reconstruction_weight: λ₂.
        n_hidden: The width of the encoder's hidden layer, and of the decoder's.
        n_batches: Steps of Adam, each on up to 128 images.
    """

    threshold: float = 0.0
    relation_weight: float = 1.0
    reconstruction_weight: float = 0.1
    n_hidden: int = 256
    n_batches: int = 500
    random_state: Any = 0

    def _learn(self, X: Floats, signatures: Floats, codes: Ints, scaled: ScaledFit) -> NetworkFit:
        check_number(self.threshold, "threshold", -1, 1)
        check_number(self.relation_weight, "relation_weight")
        check_number(self.reconstruction_weight, "reconstruction_weight")
        signatures = standardised(signatures, signatures).astype(np.float32)
        X, widths = unit_length(X).astype(np.float32), (signatures.shape[1], X.shape[1])

        def gradients_on(layers: Layers, batch: Ints) -> Layers:
            return self._gradients(layers, signatures[codes[batch[:, 0]]], X[batch])

        layers = _train(self, [widths, widths[::-1]], gradients_on, codes)
        return scaled.extended(NetworkFit, layers[:4])

    def _scores(self, X: Floats) -> Floats:
        prototypes = _forward(self._fitted.layers, self._standard_signatures(), "relu")[0]
        return cosine_similarity(self._features(X), prototypes)

    def _gradients(self, layers: Layers, signatures: Floats, images: Floats) -> Layers:
        """Return the mean loss's gradient for the encoder's layers, and then the decoder's.

        `images` is (classes, images of each, features), and each image has length 1.
        """
        prototypes, encoder_backward = _forward(layers[:4], signatures, "relu")
        decoded, decoder_backward = _forward(layers[4:], prototypes, "relu")
        lengths = np.maximum(np.linalg.norm(prototypes, axis=1, keepdims=True), 1e-6)
        directions, rows = prototypes / lengths, images.reshape(-1, images.shape[2])
        cosines = directions @ rows.T
        slopes = self._cosine_slopes(cosines, signatures)
        weight = float(self.reconstruction_weight) / len(signatures)
        of_decoder, inner = decoder_backward(2 * weight * (decoded - signatures), _SR_PENALTY)
        turn = slopes @ rows - (slopes * cosines).sum(axis=1, keepdims=True) * directions
        return encoder_backward(turn / lengths + inner @ layers[4].T, _SR_PENALTY)[0] + of_decoder

    def _cosine_slopes(self, cosines: Floats, signatures: Floats) -> Floats:
        """Return the mean loss's slope along each of the (classes, images) `cosines`."""
        n_classes, per_class = len(cosines), cosines.shape[1] // len(cosines)
        classes, directions = np.arange(n_classes), unit_length(signatures)
        own = classes[:, None] == classes.repeat(per_class)
        tau, delta = float(self.threshold), (directions @ directions.T).repeat(per_class, axis=1)
        slopes = own.astype(cosines.dtype) / -per_class
        outside = cosines - np.clip(cosines, tau, delta)
        for related, slope, value in [
            (delta < tau, tau - delta, cosines),
            (delta >= tau, float(self.relation_weight) * np.sign(outside), outside),
        ]:
            candidates = related & ~own
            having = candidates.any(axis=1)
            terms = np.where(candidates, slope * value, -np.inf)
            hardest = classes[having], terms.argmax(axis=1)[having]
            slopes[hardest] += slope[hardest]
        return slopes / n_classes


def _train(model: CMT | SR, widths: list[Widths], gradients_on: Gradients, codes: Ints) -> Layers:
    """Train one perceptron for each pair of widths, and return all of their layers."""
    n_hidden, layers = check_integer(model.n_hidden, "n_hidden"), []
    rng = np.random.default_rng(model.random_state)
    for n_in, n_out in widths:
        for shape in ((n_in, n_hidden), (n_hidden, n_out)):
            # Weights of this size keep the length of their input.
            layers += [rng.standard_normal(shape) / np.sqrt(shape[1]), np.zeros(shape[1])]
    batches = class_batches(codes, _CLASSES_PER_BATCH, model.n_batches, rng)
    return _adam(layers, gradients_on, batches, [_LEARNING_RATE] * len(layers))


def _forward(
    layers: Layers, inputs: Floats, activation: Literal["tanh", "relu"]
) -> tuple[Floats, Callable[[Floats, float], tuple[Layers, Floats]]]:
    """Return the outputs, and the function that propagates a loss's slopes along them back.

    That gives each layer's gradient under a penalty on half the squared weights, and the slopes
    along the hidden units' inputs.
    """
    hidden_weights, hidden_bias, output_weights, output_bias = layers
    sums = inputs @ hidden_weights + hidden_bias
    hidden = np.tanh(sums) if activation == "tanh" else np.maximum(sums, 0)

    def backward(slopes: Floats, penalty: float) -> tuple[Layers, Floats]:
        inner = slopes @ output_weights.T * (1 - hidden**2 if activation == "tanh" else sums > 0)
        first = inputs.T @ inner + penalty * hidden_weights
        second = hidden.T @ slopes + penalty * output_weights
        return [first, inner.sum(axis=0), second, slopes.sum(axis=0)], inner

    return hidden @ output_weights + output_bias, backward


@dataclass(frozen=True, eq=False)
class SimilarityFit(ScaledFit):
    weights: Floats  # one for each feature
    references: Floats  # (seen classes, features)
    mixtures: Floats  # (classes, seen classes)
    smoothing: float


@declare("sse", fitted=SimilarityFit)
@dataclass(eq=False, repr=False, kw_only=True)
class SSE(AttributeBaseline[SimilarityFit]):
    """Zhang and Saligrama's semantic similarity embedding (2015), in its ReLU form.

    A class is the mixture z of the seen classes' attributes S that minimises ‖a − Sᵀz‖² + γ‖z‖².
    An image's similarity to seen class s is πₛ = wᵀ max(0, x − vₛ), and a class scores πᵀz.
    `weights_` w and the references v are trained so that the true class beats each other by 1 less
    the cosine of their attributes, both for each image and on average over a class's images.

    Args:
        smoothing: γ. A larger one spreads each mixture over more classes.
        penalty: On half the squares of w and v, beside the two losses, each a mean over classes.
        n_batches: Steps of Adam, each on up to 64 images.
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
        batches = class_batches(codes, _SSE_CLASSES_PER_BATCH, self.n_batches, rng)
        mixtures = class_mixtures(table.attributes, table.attributes[table.seen], smoothing)
        directions = unit_length(standardised(signatures, signatures))
        margins = (1 - directions @ directions.T).astype(np.float32)
        X, seen_mixtures = X.astype(np.float32), mixtures[table.seen].astype(np.float32)

        def gradients_on(arrays: Layers, batch: Ints) -> Layers:
            return sse_gradients(arrays, X[batch], codes[batch], seen_mixtures, margins, penalty)

        start = [np.zeros(X.shape[1]), class_means(X, codes, len(signatures))]
        rates = [rate / np.sqrt(X.shape[1]) for rate in _SSE_RATES]
        weights, references = _adam(start, gradients_on, batches, rates)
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
    arrays: Layers, X: Floats, codes: Ints, mixtures: Floats, margins: Floats, penalty: float
) -> Layers:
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


def _adam(start: Layers, gradients: Gradients, batches: list[Ints], rates: list[float]) -> Layers:
    """Take a step of Adam on each batch. Each array's rate falls linearly to 0, so it settles."""
    arrays = [array.astype(np.float32) for array in start]
    means, squares = ([np.zeros_like(array) for array in arrays] for _ in range(2))
    for step, batch in enumerate(batches, 1):
        share = (1 - (step - 1) / len(batches)) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for n, gradient in enumerate(gradients(arrays, batch)):
            means[n] += 0.1 * (gradient - means[n])
            squares[n] += 0.01 * (gradient**2 - squares[n])
            arrays[n] -= float(share * rates[n]) * means[n] / (np.sqrt(squares[n]) + 1e-10)
    return [array.astype(np.float64) for array in arrays]


def class_batches(codes: Ints, size: int, n_batches: int, rng: np.random.Generator) -> list[Ints]:
    """Return (classes, 2) arrays: two random rows of each of up to `size` distinct classes."""
    order, counts = np.argsort(codes, kind="stable"), np.bincount(codes)
    starts, batches = counts.cumsum() - counts, []
    for _ in range(check_integer(n_batches, "n_batches")):
        chosen = rng.permutation(len(counts))[:size, None]
        batches.append(order[starts[chosen] + rng.integers(counts[chosen], size=(len(chosen), 2))])
    return batches
