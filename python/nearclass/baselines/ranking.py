"""Zero-shot methods that minimise a ranking loss by AdaGrad: ALE, DeViSE, SJE, LATEM and SYNC."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.random import Generator, default_rng
from scipy.special import softmax

from nearclass._checks import Floats, Ints, check_choice, check_integer, check_number
from nearclass.baselines.scaled import (
    AttributeBaseline,
    BilinearFit,
    Fitted,
    ScaledFit,
    principal_axes,
    standardised,
)
from nearclass.core.estimator import declare
from nearclass.core.statistics import squared_distances, unit_length

_BATCH, _RATE = 128, 0.5


def ranking_slopes(scores: Floats, codes: Ints, loss: str, margins: Floats | float = 1.0) -> Floats:
    """Return the slope of the rows' mean hinge loss along each score. See `BilinearRanking`."""
    rows = np.arange(len(codes))
    violations = np.maximum(margins + scores - scores[rows, codes][:, None], 0)
    violations[rows, codes] = 0
    slopes = (violations > 0).astype(scores.dtype)
    if loss == "sje":
        slopes *= np.arange(scores.shape[1]) == violations.argmax(axis=1)[:, None]
    elif loss == "ale":
        ranks = np.arange(1, scores.shape[1] + 1)
        weights = np.append(0, np.cumsum(1 / ranks) / ranks)
        slopes *= weights[np.count_nonzero(slopes, axis=1)][:, None]
    slopes[rows, codes] = -slopes.sum(axis=1)
    return slopes / len(codes)


class _Descending(AttributeBaseline[Fitted]):
    """Minimises a mean loss plus `penalty` / 2 ‖weights‖², on the inputs' principal axes.

    There, AdaGrad's step for each weight undoes the correlations that would slow it down.
    """

    penalty: float
    n_epochs: int

    @abstractmethod
    def _gradient(self, weights: Floats, X: Floats, by_class: Floats, codes: Ints, /) -> Floats:
        """Return the gradient of these rows' mean loss. `by_class` has a row for each class."""

    def _adagrad(
        self, start: Floats, X: Floats, by_class: Floats, codes: Ints, rng: Generator
    ) -> Floats:
        """Return the mean of the weights over the last half of the epochs."""
        penalty = check_number(self.penalty, "penalty")
        n_epochs = check_integer(self.n_epochs, "n_epochs")
        weights, X, by_class = (array.astype(np.float32) for array in (start, X, by_class))
        energy, total = np.full_like(weights, 1e-16), np.zeros(weights.shape)
        for epoch in range(n_epochs):
            for rows in np.array_split(rng.permutation(len(X)), len(X) // _BATCH + 1):
                slope = self._gradient(weights, X[rows], by_class, codes[rows]) + penalty * weights
                energy += slope**2
                # The penalty's curvature caps the step, which would otherwise overshoot zero.
                weights -= slope / (np.sqrt(energy) / _RATE + penalty)
            if epoch >= n_epochs // 2:
                total += weights
        return total / (n_epochs - n_epochs // 2)

    def _bilinear(
        self, start: Floats, X: Floats, signatures: Floats, codes: Ints, rng: Generator
    ) -> Floats:
        x_axes, s_axes = principal_axes(X)[1], principal_axes(signatures)[1]
        start, X, signatures = x_axes.T @ start @ s_axes, X @ x_axes, signatures @ s_axes
        return x_axes @ self._adagrad(start, X, signatures, codes, rng) @ s_axes.T


@declare("bilinear-ranking", fitted=BilinearFit)
@dataclass(eq=False, repr=False, kw_only=True)
class BilinearRanking(_Descending[BilinearFit]):
    """Scores a class by xᵀWa, with `weights_` trained to rank the true class first by a margin.

    Args:
        loss: How the classes that violate the margin count: "devise" sums them (Frome et al.
            2013), "sje" takes the worst (Akata et al. 2015), and "ale" weighs their mean by the
            harmonic number of how many there are (Akata et al. 2016).
        penalty: On half the squared weights, beside the mean loss.
        n_epochs: Passes of stochastic gradient descent (AdaGrad, averaged over the last half).
    """

    loss: str = "ale"
    penalty: float = 1e-4
    n_epochs: int = 20
    random_state: Any = 0

    def _learn(self, X: Floats, signatures: Floats, codes: Ints, scaled: ScaledFit) -> BilinearFit:
        check_choice(self.loss, "loss", ("ale", "devise", "sje"))
        signatures = signatures - signatures.mean(axis=0)  # ranks ignore what all classes share
        start = np.zeros((X.shape[1], signatures.shape[1]))
        weights = self._bilinear(start, X, signatures, codes, default_rng(self.random_state))
        return scaled.extended(BilinearFit, weights)

    def _gradient(self, weights: Floats, X: Floats, signatures: Floats, codes: Ints) -> Floats:
        return X.T @ (ranking_slopes(X @ weights @ signatures.T, codes, self.loss) @ signatures)

    def _scores(self, X: Floats) -> Floats:
        return self._features(X) @ (self.weights_ @ self._signatures().T)


@declare("latem", fitted=BilinearFit)
@dataclass(eq=False, repr=False, kw_only=True)
class LATEM(_Descending[BilinearFit]):
    """Xian et al.'s latent embeddings (2016).

    A class scores the largest xᵀWᵢa of `n_maps` maps, which `weights_` stacks. They minimise the
    sum over the wrong classes of [1 + its score − the true class's score]₊. `penalty` and
    `n_epochs` are as in `BilinearRanking`.
    """

    n_maps: int = 2
    penalty: float = 1e-4
    n_epochs: int = 20
    random_state: Any = 0

    def _learn(self, X: Floats, signatures: Floats, codes: Ints, scaled: ScaledFit) -> BilinearFit:
        shape = check_integer(self.n_maps, "n_maps"), X.shape[1], signatures.shape[1]
        signatures = unit_length(standardised(signatures, signatures))
        rng = default_rng(self.random_state)
        start = rng.standard_normal(shape) / np.sqrt(X.shape[1])  # maps that start alike stay alike
        return scaled.extended(BilinearFit, self._bilinear(start, X, signatures, codes, rng))

    def _gradient(self, maps: Floats, X: Floats, signatures: Floats, codes: Ints) -> Floats:
        scores = X @ maps @ signatures.T
        # Each score moves only the map that gave it.
        chosen = scores.argmax(axis=0) == np.arange(len(maps))[:, None, None]
        return X.T @ (chosen * ranking_slopes(scores.max(axis=0), codes, "devise") @ signatures)

    def _scores(self, X: Floats) -> Floats:
        X, signatures = self._features(X), unit_length(self._standard_signatures())
        return reduce(np.maximum, (X @ (weights @ signatures.T) for weights in self.weights_))


@dataclass(frozen=True, eq=False)
class PhantomFit(ScaledFit):
    weights: Floats  # (features, phantom classes)
    width: float


@declare("sync", fitted=PhantomFit)
@dataclass(eq=False, repr=False, kw_only=True)
class SYNC(_Descending[PhantomFit]):
    """Changpinyo et al.'s synthesized classifiers (2016), with their structured loss.

    A phantom class r has the attributes bᵣ of a seen class, and a classifier vᵣ in `weights_`. A
    class's classifier is w = Σ sᵣvᵣ, where s is the softmax of −‖a − bᵣ‖² / σ². The seen classes'
    minimise Crammer and Singer's loss, with the distance between attributes as the margin.

    Args:
        width: σ, in units of the seen attributes' typical distance from their mean. Lower it
            where seen classes far outnumber attributes: a wide blend then magnifies their noise.
        penalty: On half the seen classifiers' squared weights, beside the mean loss.
        n_epochs: As in `BilinearRanking`.
    """

    width: float = 1.0
    penalty: float = 1e-4
    n_epochs: int = 20
    random_state: Any = 0

    def _learn(self, X: Floats, signatures: Floats, codes: Ints, scaled: ScaledFit) -> PhantomFit:
        width = check_number(self.width, "width", 1e-9)
        signatures, axes = standardised(signatures, signatures), principal_axes(X)[1]
        margins = np.sqrt(squared_distances(signatures, signatures))
        # The objective depends on the phantoms only through the seen classifiers, and with a
        # phantom for each class any classifiers can be blended. So those are learnt first.
        start, rng = np.zeros((axes.shape[1], len(signatures))), default_rng(self.random_state)
        classifiers = axes @ self._adagrad(start, X @ axes, margins, codes, rng)
        unblend = np.linalg.pinv(_blends(signatures, signatures, width), 1e-10)
        return scaled.extended(PhantomFit, classifiers @ unblend.T, width)

    def _gradient(self, classifiers: Floats, X: Floats, margins: Floats, codes: Ints) -> Floats:
        return X.T @ ranking_slopes(X @ classifiers, codes, "sje", margins[codes])

    def _scores(self, X: Floats) -> Floats:
        signatures = self._standard_signatures()
        blends = _blends(signatures, signatures[self.seen_], self._fitted.width)
        return self._features(X) @ (self.weights_ @ blends.T)


def _blends(signatures: Floats, phantoms: Floats, width: float) -> Floats:
    return softmax(-squared_distances(signatures, phantoms) / width**2, axis=1)
