"""Zero-shot methods that train a perceptron with one hidden layer: CMT and SR."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from sklearn.metrics.pairwise import cosine_similarity

from nearclass._checks import Floats, Ints, check_integer, check_number
from nearclass.baselines.attribute_base import (
    AttributeBaseline,
    ScaledFit,
    adam,
    class_batches,
    standardised,
)
from nearclass.core.estimator import Can, declare
from nearclass.core.statistics import squared_distances, unit_length

_CLASSES_PER_BATCH = 64
_LEARNING_RATE = 0.01
_SR_PENALTY = 1e-4  # on half the squared weights

Layers = list[Floats]  # the hidden weights and bias, then the output's


@dataclass(frozen=True, eq=False)
class NetworkFit(ScaledFit):
    layers: Layers


@declare("cmt", fitted=NetworkFit, can=Can.ZERO_SHOT)
@dataclass(eq=False, repr=False, kw_only=True)
class CMT(AttributeBaseline[NetworkFit]):
    """Socher et al.'s cross-modal transfer (2013), without its novelty detector.

    The network f(x) = θ₂ tanh(θ₁x) minimises the mean of ‖a − f(x)‖², where a holds the
    attributes of the image's class. An image belongs to the class whose attributes are nearest.

    Args:
        class_attributes: Maps every class, seen or not, to a vector.
        penalty: On half the squared weights, beside the mean loss.
        n_hidden: The width of the hidden layer.
        n_batches: Steps of Adam, each on up to 128 images.
        random_state: Seeds the first weights and the batches.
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


@declare("sr", fitted=NetworkFit, can=Can.ZERO_SHOT)
@dataclass(eq=False, repr=False, kw_only=True)
class SR(AttributeBaseline[NetworkFit]):
    """Annadani and Biswas's "preserving semantic relations" (2018).

    An encoder f maps attributes to features, and a class scores the cosine s of f(a) with the
    image. Another class is similar if the cosine δ of their attributes reaches τ. With an image i
    of the class itself, j of a similar class and k of a dissimilar one, f and a decoder g minimise

        −sᵢ + (τ − δₖ) sₖ + λ₁ ([τ − sⱼ]₊ + [sⱼ − δⱼ]₊) + λ₂ ‖a − g(f(a))‖².

    The images j and k are those of the batch that make it largest.

    Args:
        class_attributes: Maps every class, seen or not, to a vector.
        threshold: τ. The attributes are centred, so 0 is the cosine of unrelated classes.
        relation_weight: λ₁.
        reconstruction_weight: λ₂.
        n_hidden: The width of the encoder's hidden layer, and of the decoder's.
        n_batches: Steps of Adam, each on up to 128 images.
        random_state: Seeds the first weights and the batches.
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


def _train(
    model: CMT | SR,
    widths: list[tuple[int, int]],
    gradients_on: Callable[[Layers, Ints], Layers],
    codes: Ints,
) -> Layers:
    """Train one network for each pair of input and output widths; return all of their layers."""
    n_hidden, layers = check_integer(model.n_hidden, "n_hidden"), []
    rng = np.random.default_rng(model.random_state)
    for n_in, n_out in widths:
        for shape in ((n_in, n_hidden), (n_hidden, n_out)):
            # Weights of this size keep the length of their input.
            layers += [rng.standard_normal(shape) / np.sqrt(shape[1]), np.zeros(shape[1])]
    batches = class_batches(codes, _CLASSES_PER_BATCH, model.n_batches, rng)
    return adam(layers, gradients_on, batches, [_LEARNING_RATE] * len(layers))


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
