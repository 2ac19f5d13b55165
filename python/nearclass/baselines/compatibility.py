"""Zero-shot methods that learn a bilinear compatibility: ESZSL, SAE, ALE, DeViSE, SJE and LATEM."""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from scipy.linalg import solve
from sklearn.metrics.pairwise import cosine_similarity

from nearclass._checks import Floats, Ints, check_choice, check_integer, check_number
from nearclass.baselines.attribute_base import (
    AttributeBaseline,
    ScaledFit,
    adagrad,
    principal_axes,
    ranking_slopes,
    standardised,
)
from nearclass.core.estimator import Can, declare
from nearclass.core.statistics import class_means, unit_length


@dataclass(frozen=True, eq=False)
class BilinearFit(ScaledFit):
    weights: Floats  # (features, attributes), or LATEM's stack of them


@declare("eszsl", fitted=BilinearFit, can=Can.ZERO_SHOT)
@dataclass(eq=False, repr=False, kw_only=True)
class ESZSL(AttributeBaseline[BilinearFit]):
    """Romera-Paredes and Torr's "embarrassingly simple" method (2015).

    With one-hot labels Y and attributes S, `weights_` is the V that minimises
    ‖XVSᵀ − Y‖² + γ‖VSᵀ‖² + λ‖XV‖² + γλ‖V‖².

    Args:
        class_attributes: Maps every class, seen or not, to a vector.
        feature_penalty: γ.
        attribute_penalty: λ.
    """

    feature_penalty: float = 1.0
    attribute_penalty: float = 1.0

    def _learn(self, X: Floats, signatures: Floats, codes: Ints, scaled: ScaledFit) -> BilinearFit:
        gamma = check_number(self.feature_penalty, "feature_penalty", 1e-9)
        lam = check_number(self.attribute_penalty, "attribute_penalty", 1e-9)
        left = _ridge_solve(X, gamma, _cross_products(X, signatures, codes))
        return scaled.extended(BilinearFit, _ridge_solve(signatures, lam, left.T).T)

    def _scores(self, X: Floats) -> Floats:
        return self._features(X) @ (self.weights_ @ self._signatures().T)


@declare("sae", fitted=BilinearFit, can=Can.ZERO_SHOT)
@dataclass(eq=False, repr=False, kw_only=True)
class SAE(AttributeBaseline[BilinearFit]):
    """Kodirov et al.'s semantic autoencoder (2017).

    With each image's attributes in S, `weights_` is the W that minimises
    ‖X − SWᵀ‖² + λ‖XW − S‖².

    Args:
        class_attributes: Maps every class, seen or not, to a vector.
        encoder_weight: λ.
        space: Compare an image with a class by their cosine among the "attributes" (using the
            encoder) or the "features" (the decoder).
    """

    encoder_weight: float = 10.0
    space: str = "features"

    def _learn(self, X: Floats, signatures: Floats, codes: Ints, scaled: ScaledFit) -> BilinearFit:
        lam = check_number(self.encoder_weight, "encoder_weight", 1e-9)
        check_choice(self.space, "space", ("attributes", "features"))
        # Sylvester's equation, λXᵀX W + W SᵀS = (1 + λ) XᵀS, is diagonal on both sides' axes.
        (x_values, x_axes), (s_values, s_axes) = map(principal_axes, (X, signatures[codes]))
        target = (1 + lam) * x_axes.T @ _cross_products(X, signatures, codes) @ s_axes / len(X)
        weights = x_axes @ (target / (lam * x_values[:, None] + s_values + 1e-300)) @ s_axes.T
        return scaled.extended(BilinearFit, weights)

    def _scores(self, X: Floats) -> Floats:
        if self.space == "attributes":
            return cosine_similarity(self._features(X) @ self.weights_, self._signatures())
        return cosine_similarity(self._features(X), self._signatures() @ self.weights_.T)


def _cross_products(X: Floats, signatures: Floats, codes: Ints) -> Floats:
    """Return XᵀYS from class sums."""
    return class_means(X, codes, len(signatures)).T * np.bincount(codes) @ signatures


def _ridge_solve(rows: Floats, penalty: float, right: Floats) -> Floats:
    return solve(rows.T @ rows + penalty * np.eye(rows.shape[1]), right, assume_a="pos")


@declare("bilinear-ranking", fitted=BilinearFit, can=Can.ZERO_SHOT)
@dataclass(eq=False, repr=False, kw_only=True)
class BilinearRanking(AttributeBaseline[BilinearFit]):
    """Scores a class by xᵀWa, with `weights_` trained to rank the true class first by a margin.

    Args:
        class_attributes: Maps every class, seen or not, to a vector.
        loss: How the classes that violate the margin count: "devise" sums them (Frome et al.
            2013), "sje" takes the worst (Akata et al. 2015), and "ale" weighs their mean by the
            harmonic number of how many there are (Akata et al. 2016).
        penalty: On half the squared weights, beside the mean loss.
        n_epochs: Passes of stochastic gradient descent (AdaGrad, averaged over the last half).
        random_state: Seeds the order of the rows.
    """

    loss: str = "ale"
    penalty: float = 1e-4
    n_epochs: int = 20
    random_state: Any = 0

    def _learn(self, X: Floats, signatures: Floats, codes: Ints, scaled: ScaledFit) -> BilinearFit:
        check_choice(self.loss, "loss", ("ale", "devise", "sje"))
        signatures = signatures - signatures.mean(axis=0)  # ranks ignore what all classes share
        start = np.zeros((X.shape[1], signatures.shape[1]))
        rng = np.random.default_rng(self.random_state)
        return scaled.extended(BilinearFit, _descend(self, start, X, signatures, codes, rng))

    def _gradient(self, weights: Floats, X: Floats, signatures: Floats, codes: Ints) -> Floats:
        return X.T @ (ranking_slopes(X @ weights @ signatures.T, codes, self.loss) @ signatures)

    def _scores(self, X: Floats) -> Floats:
        return self._features(X) @ (self.weights_ @ self._signatures().T)


@declare("latem", fitted=BilinearFit, can=Can.ZERO_SHOT)
@dataclass(eq=False, repr=False, kw_only=True)
class LATEM(AttributeBaseline[BilinearFit]):
    """Xian et al.'s latent embeddings (2016).

    A class scores the largest xᵀWᵢa of several maps, which `weights_` stacks. They minimise the
    sum over the wrong classes of [1 + its score − the true class's score]₊.

    Args:
        class_attributes: Maps every class, seen or not, to a vector.
        n_maps: K, the number of maps.
        penalty: On half the squared weights, beside the mean loss.
        n_epochs: Passes of stochastic gradient descent (AdaGrad, averaged over the last half).
        random_state: Seeds the first weights and the order of the rows.
    """

    n_maps: int = 2
    penalty: float = 1e-4
    n_epochs: int = 20
    random_state: Any = 0

    def _learn(self, X: Floats, signatures: Floats, codes: Ints, scaled: ScaledFit) -> BilinearFit:
        shape = check_integer(self.n_maps, "n_maps"), X.shape[1], signatures.shape[1]
        signatures = unit_length(standardised(signatures, signatures))
        rng = np.random.default_rng(self.random_state)
        start = rng.standard_normal(shape) / np.sqrt(X.shape[1])  # maps that start alike stay alike
        return scaled.extended(BilinearFit, _descend(self, start, X, signatures, codes, rng))

    def _gradient(self, maps: Floats, X: Floats, signatures: Floats, codes: Ints) -> Floats:
        scores = X @ maps @ signatures.T
        # Each score moves only the map that gave it.
        chosen = scores.argmax(axis=0) == np.arange(len(maps))[:, None, None]
        return X.T @ (chosen * ranking_slopes(scores.max(axis=0), codes, "devise") @ signatures)

    def _scores(self, X: Floats) -> Floats:
        X, signatures = self._features(X), unit_length(self._standard_signatures())
        return reduce(np.maximum, (X @ (weights @ signatures.T) for weights in self.weights_))


def _descend(
    model: BilinearRanking | LATEM,
    start: Floats,
    X: Floats,
    signatures: Floats,
    codes: Ints,
    rng: np.random.Generator,
) -> Floats:
    # On principal axes, AdaGrad's step for each weight undoes the correlations that slow it down.
    x_axes, s_axes = principal_axes(X)[1], principal_axes(signatures)[1]
    X, signatures = (X @ x_axes).astype(np.float32), (signatures @ s_axes).astype(np.float32)

    def gradient_on(weights: Floats, rows: Ints) -> Floats:
        return model._gradient(weights, X[rows], signatures, codes[rows])

    start = x_axes.T @ start @ s_axes
    weights = adagrad(start, gradient_on, len(X), model.penalty, model.n_epochs, rng)
    return x_axes @ weights @ s_axes.T
