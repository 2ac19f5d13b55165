"""Step 1: a two-layer network from attributes to features, trained by relational matching."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nearclass._checks import Floats, as_matrix, check_integer, check_number
from nearclass.core.statistics import root_mean_square

_LEARNING_RATE = 0.3  # about the length of a whole layer's first steps
_SLOWDOWN = 0.7
_EPOCHS_PER_CHECK = 20


@dataclass(frozen=True)
class Embedding:
    """The network f. Call it on (classes, attributes) to place those classes in feature space.

    Attributes:
        layers: The hidden weights and bias, then the output's, in the data's own units.
        losses: Equation 4 at each epoch of training.
    """

    layers: list[Floats]
    losses: Floats

    def __call__(self, attributes: Any) -> Floats:
        attributes = as_matrix(attributes, "attributes", width=len(self.layers[0]))
        return _forward(self.layers, attributes)[1]


def fit_embedding(
    attributes: Any,
    means: Any,
    counts: Any = None,
    *,
    rho: float = 0.1,
    weight_decay: float = 2e-3,
    n_hidden: int = 1200,
    max_epochs: int = 2000,
    tol: float = 1e-2,
    random_state: Any = 0,
    callback: Callable[[Embedding], object] | None = None,
) -> Embedding:
    """Train f on the seen classes, by Adam on Das and Lee's equation 4.

    Equation 1 depends on the images only through each class's mean and count, so one epoch costs
    the same however many images there are. Attributes and means are each centred and scaled to a
    root-mean-square length of 1, which frees `rho` and `weight_decay` of their units.

    Args:
        attributes: One row per seen class.
        means: Each class's mean feature vector (equation 2).
        counts: Each class's number of images; equal by default.
        rho: ρ, the weight of the structural loss. 0 gives the DEM baseline.
        weight_decay: λ_r, on half the squared weights.
        n_hidden: The width of the hidden layer.
        max_epochs: Stop here with a warning.
        tol: Stop once the loss has changed by less than this share over sixty epochs.
        random_state: Seeds the first weights.
        callback: Given the network so far, every twenty epochs.
    """
    attributes, means = as_matrix(attributes, "attributes"), as_matrix(means, "means")
    counts = np.ones(len(means)) if counts is None else np.asarray(counts, dtype=np.float64)
    if not 0 < len(attributes) == len(means) or counts.shape != (len(means),):
        raise ValueError("attributes, means and counts must each have one entry per class")
    if not (np.isfinite(counts) & (counts > 0)).all():
        raise ValueError("counts must be positive")
    rho, weight_decay = check_number(rho, "rho"), check_number(weight_decay, "weight_decay")
    max_epochs, tol = check_integer(max_epochs, "max_epochs"), check_number(tol, "tol")
    n_hidden = check_integer(n_hidden, "n_hidden")
    inputs, outputs = _Span.of(attributes), _Span.of(means)
    data = inputs.points, outputs.points, (counts / counts.sum()).astype(np.float32)
    layers = _first_layers(len(inputs.axes), n_hidden, len(outputs.axes), random_state)
    losses: list[float] = []
    for loss in _adam(layers, lambda: relational_loss(layers, *data, rho, weight_decay)):
        losses.append(loss)
        if callback is not None and len(losses) % _EPOCHS_PER_CHECK == 0:
            callback(Embedding(_in_data_units(layers, inputs, outputs), np.array(losses)))
        if _has_settled(losses, tol):
            break
        if len(losses) == max_epochs:
            message = f"the network did not converge in {max_epochs} epochs: raise max_epochs"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
            break
    return Embedding(_in_data_units(layers, inputs, outputs), np.array(losses))


def relational_loss(
    layers: list[Floats],
    attributes: Floats,
    means: Floats,
    priors: Floats,
    rho: float,
    weight_decay: float,
) -> tuple[float, list[Floats]]:
    """Return equation 4 and its gradient for each of `layers`.

    The images' spread about their class means is left out, being constant. Equation 3 is averaged
    over its pairs: as a plain sum it would dwarf equation 1.
    """
    hidden_weights, _, output_weights, _ = layers
    hidden, mapped = _forward(layers, attributes)
    errors = mapped - means
    loss = float(priors @ (errors**2).sum(axis=1))
    pull = 2 * priors[:, None] * errors
    if rho:
        mismatch = _relations(mapped) - _relations(means)
        loss += rho * float((mismatch**2).mean())
        spread = mismatch.sum(axis=1)[:, None] * mapped - mismatch @ mapped
        pull += 8 * rho / mismatch.size * spread
    loss += weight_decay / 2 * sum(float(np.vdot(w, w)) for w in (hidden_weights, output_weights))
    hidden_pull = (pull @ output_weights.T) * (hidden > 0)
    return loss, [
        attributes.T @ hidden_pull + weight_decay * hidden_weights,
        hidden_pull.sum(axis=0),
        hidden.T @ pull + weight_decay * output_weights,
        pull.sum(axis=0),
    ]


def _forward(layers: list[Floats], attributes: Floats) -> tuple[Floats, Floats]:
    """The output is linear: a ReLU there could not reach signed features."""
    hidden_weights, hidden_bias, output_weights, output_bias = layers
    hidden = np.maximum(attributes @ hidden_weights + hidden_bias, 0)
    return hidden, hidden @ output_weights + output_bias


def _relations(points: Floats) -> Floats:
    """Return the relational matrix D: squared distances between all pairs."""
    products = points @ points.T
    return products.diagonal()[:, None] + products.diagonal() - 2 * products


@dataclass(frozen=True)
class _Span:
    """Rows as `centre + scale * points @ axes`, in no more coordinates than there are rows.

    The seen classes say nothing about directions outside their span, so the network is trained
    inside it, at a fraction of the cost.
    """

    centre: Floats
    scale: float
    axes: Floats
    points: Floats

    @classmethod
    def of(cls, rows: Floats) -> "_Span":
        centre = rows.mean(axis=0, dtype=np.float64)
        scale = root_mean_square(rows - centre)
        left, lengths, axes = np.linalg.svd((rows - centre) / scale, full_matrices=False)
        rank = max(int((lengths > 1e-5 * lengths[0]).sum()), 1)
        # An SVD's signs are arbitrary; fixing them lets rescaled data train the same network.
        signs = np.sign(left[np.abs(left).argmax(axis=0), np.arange(len(lengths))])[:rank]
        points = left[:, :rank] * lengths[:rank] * signs
        return cls(centre, scale, axes[:rank] * signs[:, None], points.astype(np.float32))


def _first_layers(n_in: int, n_hidden: int, n_out: int, random_state: Any) -> list[Floats]:
    rng = np.random.default_rng(random_state)
    hidden = rng.standard_normal((n_in + 1, n_hidden)) / np.sqrt(n_hidden * n_in)
    layers = [hidden[1:], hidden[0], np.zeros((n_hidden, n_out)), np.zeros(n_out)]
    return [layer.astype(np.float32) for layer in layers]


def _in_data_units(layers: list[Floats], inputs: _Span, outputs: _Span) -> list[Floats]:
    hidden_weights = inputs.axes.T @ layers[0] / inputs.scale
    return [
        hidden_weights,
        layers[1] - inputs.centre @ hidden_weights,
        layers[2] @ outputs.axes * outputs.scale,
        layers[3] @ outputs.axes * outputs.scale + outputs.centre,
    ]


def _adam(
    layers: list[Floats], loss_and_gradients: Callable[[], tuple[float, list[Floats]]]
) -> Iterator[float]:
    """Update `layers` in place and yield the loss, epoch after epoch.

    The second moment is kept per layer, not per weight: that makes training independent of the
    axes in which the data happens to be given, and an epoch cheaper.
    """
    velocities = [np.zeros_like(layer) for layer in layers]
    energies = np.zeros(len(layers))
    full_rate, stretch, last_stretch = _LEARNING_RATE, 0.0, np.inf
    for epoch in count(1):
        loss, gradients = loss_and_gradients()
        yield loss
        stretch += loss
        if epoch % _EPOCHS_PER_CHECK == 0:
            if stretch > last_stretch:  # the steps overshoot
                full_rate *= _SLOWDOWN
            stretch, last_stretch = 0.0, stretch
        energies += 0.01 * (np.array([np.vdot(g, g) for g in gradients]) - energies)
        rate = full_rate * (1 - 0.99**epoch) ** 0.5 / (1 - 0.9**epoch)
        for n, gradient in enumerate(gradients):
            velocities[n] += 0.1 * (gradient - velocities[n])
            layers[n] -= float(rate / (np.sqrt(energies[n]) + 1e-12)) * velocities[n]


def _has_settled(losses: list[float], tol: float) -> bool:
    """Compare three stretches of epochs, so that a passing spike is not taken for the end."""
    if len(losses) < 3 * _EPOCHS_PER_CHECK or len(losses) % _EPOCHS_PER_CHECK:
        return False
    means = np.reshape(losses[-3 * _EPOCHS_PER_CHECK :], (3, -1)).mean(axis=1)
    return bool(np.ptp(means) <= tol * means[-1])
