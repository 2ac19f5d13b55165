"""A Gaussian process that corrects a model's probabilities by the labels that it is given.

The labels are regressed one-hot (Rasmussen and Williams 2006, section 6.5). The prior mean is the
model's own answer, at a weight that the labels decide, so a few of them switch off names that
mislead. It takes one small solve, and leaving a label out has a closed form.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from nearclass._checks import Floats, Ints
from nearclass.core.statistics import squared_lengths

# `python -m benchmarks.jobs DATA constants` lowers and raises each.
NOISE = 0.1  # the variance of a label, where the kernel's is 1
DECAY = 0.4  # of the Gaussian kernel, for each root of the number of classes
VOTE = 0.25  # the part of the prior mean that is the model's best class, however unsure it is
FADING = 6  # the power by which the model's own probabilities give way near labels
TEMPERATURE = 0.15  # of the standardised means, until the labels show another
TEMPERATURE_SPREAD = 0.35  # the deviation of its logarithm


@dataclass(frozen=True, eq=False)
class Inputs:
    """What a model knows of some items without their labels.

    Attributes:
        points: Their embeddings, of length 1.
        coordinates: Their diffusion coordinates in the batch: short for an item unlike it, and
            of no width if there is no batch.
        priors: The model's calibrated probabilities.
    """

    points: Floats
    coordinates: Floats
    priors: Floats

    def __getitem__(self, items: Any) -> "Inputs":
        return Inputs(self.points[items], self.coordinates[items], self.priors[items])

    def kernel(self, other: "Inputs", scale: float) -> Floats:
        cosines = np.minimum(self.points @ other.points.T, 1)
        return self._joined(cosines, self.coordinates @ other.coordinates.T, scale)

    @property
    def variances(self) -> Floats:
        return self._joined(np.ones(len(self.points)), squared_lengths(self.coordinates), 0.0)

    @property
    def means(self) -> Floats:
        votes = self.priors == self.priors.max(axis=1, keepdims=True)
        return _centred(VOTE * votes / votes.sum(axis=1, keepdims=True) + (1 - VOTE) * self.priors)

    def _joined(self, cosines: Floats, diffusion: Floats, scale: float) -> Floats:
        """Average a Gaussian kernel with the diffusion kernel and the cosine.

        Those two need a batch, which gives the points their centre.
        """
        gaussian = np.exp(scale * (cosines - 1))
        return (gaussian + diffusion + cosines) / 3 if self.coordinates.shape[1] else gaussian


def kernel_scale(variance: float, n_classes: int) -> float:
    """The more classes share the points' `variance`, the less far a label should reach.

    Among fewer than ten, a longer reach would let a labelled class take its neighbours' items.
    """
    return DECAY * max(n_classes, 10) ** 0.5 / variance


@dataclass(frozen=True, eq=False)
class Process:
    """Labelled `inputs` with their `codes`, and what was fitted to those.

    Attributes:
        scale: Of the Gaussian kernel.
        weight: From 0 to 1: how far the labels bear the model's own answers out.
    """

    inputs: Inputs
    codes: Ints
    scale: float
    weight: float
    temperature: float

    @classmethod
    def fit(cls, inputs: Inputs, codes: Ints, scale: float) -> "Process":
        """Fit the weight by generalised least squares, and the temperature by leaving one out."""
        inverse, means = _inverse(inputs, scale), inputs.means
        targets = _centred(np.eye(means.shape[1])[codes])
        # A class that the model lacks says nothing about how well it knows its own.
        whitened = inverse @ means * inputs.priors.any(axis=0)[codes, None]
        weight = np.clip((np.vdot(whitened, targets) + 1) / (np.vdot(whitened, means) + 1), 0, 1)
        precisions = inverse.diagonal()
        held_out = targets - inverse @ (targets - weight * means) / precisions[:, None]

        def cost(log_ratio: float) -> float:
            temperature = TEMPERATURE * np.exp(log_ratio)
            found = _probabilities(inputs, held_out, 1 / precisions - NOISE, weight, temperature)
            likelihood = np.log(found[np.arange(len(codes)), codes] + 1e-12).sum()
            return (log_ratio / TEMPERATURE_SPREAD) ** 2 / 2 - likelihood

        temperature = TEMPERATURE * np.exp(minimize_scalar(cost, bounds=(-3, 3)).x)
        return cls(inputs, codes, scale, float(weight), float(temperature))

    def probabilities(self, inputs: Inputs) -> Floats:
        return _probabilities(inputs, *self.posterior(inputs), self.weight, self.temperature)

    def posterior(self, inputs: Inputs) -> tuple[Floats, Floats]:
        """Return the means, (items, classes), and the variance that each item's share."""
        kernel = inputs.kernel(self.inputs, self.scale)
        shares = kernel @ self._inverse
        targets = _centred(np.eye(inputs.priors.shape[1])[self.codes])
        means = self.weight * inputs.means + shares @ (targets - self.weight * self.inputs.means)
        return means, inputs.variances - np.einsum("ij,ij->i", shares, kernel)

    def covariance(self, inputs: Inputs) -> Floats:
        kernel = inputs.kernel(self.inputs, self.scale)
        return inputs.kernel(inputs, self.scale) - kernel @ self._inverse @ kernel.T

    @cached_property
    def _inverse(self) -> Floats:
        return _inverse(self.inputs, self.scale)


def _probabilities(
    inputs: Inputs, means: Floats, variances: Floats, weight: float, temperature: float
) -> Floats:
    """Take a softmax of the standardised means. Far from any label, keep the model's own."""
    variances = variances.clip(0)[:, None]
    learnt = softmax(means / np.sqrt(variances + NOISE) / temperature, axis=1)
    kept = weight * (variances / inputs.variances[:, None]).clip(max=1) ** FADING
    return kept * inputs.priors + (1 - kept) * learnt


def _inverse(inputs: Inputs, scale: float) -> Floats:
    identity = np.eye(len(inputs.points))
    return cho_solve(cho_factor(inputs.kernel(inputs, scale) + NOISE * identity), identity)


def _centred(probabilities: Floats) -> Floats:
    return probabilities - 1 / probabilities.shape[1]
