"""A Gaussian process that corrects a model's probabilities by the labels that it is given.

The labels are regressed one-hot (Rasmussen and Williams 2006, section 6.5). The prior mean is the
model's own answer, at a weight that the labels decide, so a few of them switch off names that
mislead. It takes one small solve, and leaving a label out has a closed form.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize_scalar
from scipy.special import softmax

from nearclass._checks import Floats, Ints
from nearclass.core.statistics import squared_lengths
from nearclass.engine.labelled import DROPPED, Labelled

DECAY = 0.4  # of the Gaussian kernel, for each root of the number of classes

_LEAST_KEPT = 0.1

# `python -m benchmarks.jobs DATA constants` lowers and raises each.
NOISE = 0.1  # the variance of a label, where the kernel's is 1
SURPRISE = 0.8  # what is added to that where it contradicts a certain answer
HORIZON = 1.3  # times the upper quartile of the labelled items' variances, each left out
FADING = 8  # the power by which the model's own probabilities give way inside that horizon
FLOOR = 0.3  # of an even share: added to each mean, since regression can go below 0
SHARPNESS = 1.6  # the power of the means with few labels a class; with many it is twice that
SHARPNESS_SPREAD = 0.2  # the deviation of its logarithm, before the labels are seen

CANDIDATES = 1000  # a sample of this many stands for a larger collection
LEAST_ERROR = 0.02  # a model can be sure of a whole cluster, and wrong


@dataclass(frozen=True, eq=False)
class Inputs:
    """What a model knows of some items without their labels.

    Attributes:
        points: Their embeddings, of length 1.
        coordinates: Their diffusion coordinates in the batch: short for an item unlike it, and
            of no width if there is no batch.
        priors: The model's calibrated probabilities, with 0 only for a class that it lacks.
        known: From 0 to 1: how surely each item is of a class that the model does not lack.
    """

    points: Floats
    coordinates: Floats
    priors: Floats
    known: Floats

    def __getitem__(self, items: Any) -> "Inputs":
        return Inputs(*(values[items] for values in vars(self).values()))

    def among(self, labelled: Labelled) -> "Inputs":
        """Go from the fitted classes to a person's. What a dropped class had is not known.

        A merged class has the larger of its priors: with their sum it would win all unsure items.
        """
        priors = np.zeros((len(self.priors), len(labelled.classes) + 1))
        np.maximum.at(priors.T, labelled.homes, self.priors.T + 1e-300)
        priors = priors[:, :-1] + 1e-300 * (labelled.homes == DROPPED).all()
        # Never 0, so that such an item's other classes keep their order.
        kept = labelled.summed(self.priors).sum(axis=1).clip(_LEAST_KEPT, 1)
        known = kept * (self.known if labelled.has_new_classes else 1.0)
        return replace(self, priors=priors / priors.sum(axis=1, keepdims=True), known=known)

    def kernel(self, other: "Inputs", scale: float) -> Floats:
        # In float64, or a tight collection's distances would be lost to rounding.
        cosines = np.minimum(self.points.astype(np.float64) @ other.points.T, 1)
        return self._joined(cosines, self.coordinates @ other.coordinates.T, scale)

    @property
    def variances(self) -> Floats:
        return self._joined(np.ones(len(self.points)), squared_lengths(self.coordinates), 0.0)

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
class GaussianProcess:
    """Labelled `inputs` with their `codes`, and what was fitted to those.

    Attributes:
        scale: Of the Gaussian kernel.
        coverage: The part of the classes that have labels. While it is low, the model's own answers
            hold firmly, or the labelled classes would take the others' items.
        weight: From 0 to 1: how far the labels bear those answers out.
        horizon: An item is beyond the labels' reach if they leave this part of its variance.
        sharpness: The power that turns means into probabilities.
    """

    inputs: Inputs
    codes: Ints
    scale: float
    coverage: float
    weight: float = 1.0
    horizon: float = 1.0
    sharpness: float = 1.0

    @classmethod
    def fit(cls, inputs: Inputs, codes: Ints, scale: float, coverage: float) -> "GaussianProcess":
        """Fit the weight by generalised least squares, and the rest by leaving one label out."""
        process = cls(inputs, codes, scale, coverage)
        if len(codes) == 0:
            return process
        inverse, targets, means = process._inverse, process._targets, process._prior_means(inputs)
        # A class that the model lacks says nothing about how well it knows its own.
        whitened = inverse @ means * (inputs.priors[0, codes, None] > 0)
        fit = np.clip((np.vdot(whitened, targets) + 1) / (np.vdot(whitened, means) + 1), 0, 1)
        weight = float(1 - coverage * (1 - fit))

        held_out = targets - inverse @ (targets - weight * means) / inverse.diagonal()[:, None]
        variances = 1 / inverse.diagonal() - process._noise
        # Labels of one kind lie close together, and say little of an item that lies much farther.
        horizon = min(HORIZON * np.quantile(variances / inputs.variances, 0.75), 1)
        horizon += (1 - horizon) * 3 / (len(codes) + 3)  # a few labels may be of one object
        process = replace(process, weight=weight, horizon=float(horizon))
        usual = SHARPNESS * (1 + len(codes) / (len(codes) + targets.shape[1]))

        def cost(log_ratio: float) -> float:
            trial = replace(process, sharpness=usual * np.exp(log_ratio))
            found = trial._probabilities(inputs, held_out, variances)[np.arange(len(codes)), codes]
            return (log_ratio / SHARPNESS_SPREAD) ** 2 / 2 - np.log(found + 1e-12).sum()

        log_ratio = minimize_scalar(cost, bounds=(-3, 3), options={"xatol": 1e-3}).x
        return replace(process, sharpness=float(usual * np.exp(log_ratio)))

    def probabilities(self, inputs: Inputs) -> Floats:
        return self._probabilities(inputs, *self.posterior(inputs))

    def posterior(self, inputs: Inputs) -> tuple[Floats, Floats]:
        """Return the means, (items, classes), and each item's variance, which its classes share."""
        kernel = inputs.kernel(self.inputs, self.scale)
        influence = kernel @ self._inverse
        residuals = self._targets - self._prior_means(self.inputs)
        means = self._prior_means(inputs) + influence @ residuals
        return means, inputs.variances - np.einsum("ij,ij->i", influence, kernel)

    def covariance(self, inputs: Inputs) -> Floats:
        kernel = inputs.kernel(self.inputs, self.scale)
        return inputs.kernel(inputs, self.scale) - kernel @ self._inverse @ kernel.T

    def _prior_means(self, inputs: Inputs) -> Floats:
        priors, coverage = inputs.priors, self.coverage
        best = np.eye(priors.shape[1])[priors.argmax(axis=1)]
        means = coverage * priors + (1 - coverage) * best - 1 / priors.shape[1]
        return self.weight * inputs.known[:, None] * means

    def _probabilities(self, inputs: Inputs, means: Floats, variances: Floats) -> Floats:
        """Sharpen the means, which regression flattens. Far from any label, keep the priors."""
        even = 1 / means.shape[1]
        learnt = softmax(self.sharpness * np.log((means + even).clip(0) + FLOOR * even), axis=1)
        distances = (variances / inputs.variances / self.horizon).clip(0, 1)
        kept = (inputs.known * distances**FADING)[:, None]
        return kept * inputs.priors + (1 - kept) * learnt

    @property
    def _targets(self) -> Floats:
        n_classes = self.inputs.priors.shape[1]
        return np.eye(n_classes)[self.codes] - 1 / n_classes

    @property
    def _noise(self) -> Floats:
        """A label that contradicts a sure answer may be a slip, unless others do so alike."""
        priors, codes = self.inputs.priors, self.codes
        own = priors[np.arange(len(codes)), codes]
        surprises = np.where(own > 0, priors.max(axis=1) - own, 0)
        pairs = priors.argmax(axis=1) * priors.shape[1] + codes
        _, kinds, counts = np.unique(pairs, return_inverse=True, return_counts=True)
        return NOISE + SURPRISE * (surprises / counts[kinds]) ** 2

    @cached_property
    def _inverse(self) -> Floats:
        kernel = self.inputs.kernel(self.inputs, self.scale) + np.diag(self._noise)
        return cho_solve(cho_factor(kernel), np.eye(len(kernel)))


def most_informative(covariance: Floats, errors: Floats, n: int, n_asked: int = 0) -> Ints:
    """Greedily take the item whose label most reduces the others' variance (Cohn 1996).

    Each counts by its chance of being wrong, in `errors`. A choice lowers the variance around it
    whatever the answer will be, which spreads the choices over the collection. The first `n_asked`
    items have been chosen already.
    """
    covariance, weights = covariance.astype(np.float32), (errors + LEAST_ERROR).astype(np.float32)
    reach = weights @ covariance**2
    chosen: list[int] = []
    for turn in range(min(n_asked + n, len(errors))):
        gains = reach / (covariance.diagonal().clip(0) + NOISE)
        gains[chosen] = -np.inf
        chosen.append(best := turn if turn < n_asked else int(gains.argmax()))
        column = covariance[best] / np.sqrt(covariance[best, best] + np.float32(NOISE))
        reach += column * (column * (weights @ column**2) - 2 * (weights * column) @ covariance)
        covariance -= np.outer(column, column)
    return np.array(chosen[n_asked:], dtype=np.int64)
