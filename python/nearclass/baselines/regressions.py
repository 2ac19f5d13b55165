"""Zero-shot methods that solve regressions: ESZSL, SAE, DAP, IAP, ConSE and GFZSL."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import solve
from scipy.optimize import minimize
from scipy.special import expit, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import cosine_similarity

from nearclass._checks import Floats, Ints, Mask, check_choice, check_integer, check_number
from nearclass.baselines.scaled import (
    AttributeBaseline,
    BilinearFit,
    ScaledFit,
    principal_axes,
    standardised,
)
from nearclass.core.estimator import declare
from nearclass.core.statistics import class_means

_MAX_ITERATIONS = 1000
_LARGEST_LOG_VARIANCE = 100  # attributes far from the seen ones must not overflow the exponential


@declare("eszsl", fitted=BilinearFit)
@dataclass(eq=False, repr=False, kw_only=True)
class ESZSL(AttributeBaseline[BilinearFit]):
    """Romera-Paredes and Torr's "embarrassingly simple" method (2015).

    With one-hot labels Y and attributes S, `weights_` is the V that minimises
    ‖XVSᵀ − Y‖² + γ‖VSᵀ‖² + λ‖XV‖² + γλ‖V‖², for γ = `feature_penalty` and λ = `attribute_penalty`.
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


@declare("sae", fitted=BilinearFit)
@dataclass(eq=False, repr=False, kw_only=True)
class SAE(AttributeBaseline[BilinearFit]):
    """Kodirov et al.'s semantic autoencoder (2017).

    With each image's attributes in S, `weights_` is the W that minimises
    ‖X − SWᵀ‖² + λ‖XW − S‖², for λ = `encoder_weight`. A class scores its cosine with the image
    in the `space` of the "attributes" (using the encoder) or of the "features" (the decoder).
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


@dataclass(frozen=True, eq=False)
class LogisticFit(ScaledFit):
    weights: Floats  # a column for each regression
    intercepts: Floats


@dataclass(frozen=True, eq=False)
class DetectorFit(LogisticFit):
    thresholds: Floats  # above which each attribute is present
    informative: Mask  # the attributes that differ between seen classes, and so are predicted
    priors: Floats


@declare("dap", fitted=DetectorFit)
@dataclass(eq=False, repr=False, kw_only=True)
class DAP(AttributeBaseline[DetectorFit]):
    """Lampert et al.'s direct attribute prediction (2009).

    An attribute is present where it exceeds its mean over the seen classes. One logistic
    regression predicts each, and a class scores Σ log p(its value | image) / p(its value).
    `C` is the inverse strength of the regressions' penalty, as in scikit-learn.
    """

    C: float = 10.0

    def _learn(self, X: Floats, signatures: Floats, codes: Ints, scaled: ScaledFit) -> DetectorFit:
        thresholds = signatures.mean(axis=0)
        present = signatures > thresholds
        informative = present.any(axis=0) & ~present.all(axis=0)
        if not informative.any():
            raise ValueError("no attribute differs between the seen classes")
        present = present[:, informative]
        regressions = self._regress(X, present, codes, check_number(self.C, "C", 1e-9))
        priors = present.mean(axis=0)
        return scaled.extended(DetectorFit, *regressions, thresholds, informative, priors)

    def _scores(self, X: Floats) -> Floats:
        fitted = self._fitted
        present = (self._signatures() > fitted.thresholds)[:, fitted.informative]
        logits = self._features(X) @ self.weights_ + self.intercepts_
        log_present, log_absent = self._log_posteriors(logits, present[self.seen_])
        if_present = log_present - np.log(fitted.priors)
        if_absent = log_absent - np.log1p(-fitted.priors)
        return if_present @ present.T + if_absent @ ~present.T

    def _regress(self, X: Floats, present: Mask, codes: Ints, C: float) -> tuple[Floats, Floats]:
        """Return weights and intercepts. `present` is (seen classes, attributes)."""
        return _logistic_regressions(X, present[codes], C)

    def _log_posteriors(self, logits: Floats, present: Mask) -> tuple[Floats, Floats]:
        """Return the log probabilities that each attribute is present, and that it is absent."""
        return -np.logaddexp(0, -logits), -np.logaddexp(0, logits)


@declare("iap", fitted=DetectorFit)
class IAP(DAP):
    """Lampert et al.'s indirect attribute prediction (2014).

    A logistic regression gives the probability of each seen class, and an attribute's probability
    is the sum over the classes that have it. `C` and the classes' scores are as in `DAP`.
    """

    def _regress(self, X: Floats, present: Mask, codes: Ints, C: float) -> tuple[Floats, Floats]:
        return _class_regression(X, codes, C)

    def _log_posteriors(self, logits: Floats, present: Mask) -> tuple[Floats, Floats]:
        # A probability that underflowed to 0 would make scores infinite.
        chances = np.maximum(softmax(_for_each_class(logits), axis=1), np.finfo(float).tiny)
        return np.log(chances @ present), np.log(chances @ ~present)


@declare("conse", fitted=LogisticFit)
@dataclass(eq=False, repr=False, kw_only=True)
class ConSE(AttributeBaseline[LogisticFit]):
    """Norouzi et al.'s convex combination of semantic embeddings (2014).

    An image's attributes are those of its `n_top` likeliest seen classes, weighted by their
    probabilities under a logistic regression with scikit-learn's `C`. A class scores its cosine
    with them.
    """

    C: float = 10.0
    n_top: int = 10

    def _learn(self, X: Floats, signatures: Floats, codes: Ints, scaled: ScaledFit) -> LogisticFit:
        check_integer(self.n_top, "n_top")
        regression = _class_regression(X, codes, check_number(self.C, "C", 1e-9))
        return scaled.extended(LogisticFit, *regression)

    def _scores(self, X: Floats) -> Floats:
        logits = _for_each_class(self._features(X) @ self.weights_ + self.intercepts_)
        np.put_along_axis(logits, np.argsort(-logits, axis=1)[:, self.n_top :], -np.inf, axis=1)
        signatures = self._signatures()
        return cosine_similarity(softmax(logits, axis=1) @ signatures[self.seen_], signatures)


def _class_regression(X: Floats, codes: Ints, C: float) -> tuple[Floats, Floats]:
    """Fit a multinomial logistic regression; return weights and intercepts."""
    model = LogisticRegression(max_iter=_MAX_ITERATIONS)
    # scikit-learn 1.10 replaces C with its inverse.
    model.set_params(**({"alpha": 1 / C} if hasattr(model, "alpha") else {"C": C}))
    model.fit(X, codes)
    # These may be strided views, which would round differently once saved and loaded.
    return model.coef_.T.copy(), model.intercept_.copy()


def _for_each_class(logits: Floats) -> Floats:
    """Of two classes, scikit-learn scores only the second."""
    return np.hstack([np.zeros_like(logits), logits]) if logits.shape[1] == 1 else logits


def _logistic_regressions(X: Floats, targets: Any, C: float) -> tuple[Floats, Floats]:
    """Fit one regression per column of `targets`, all at once; return weights and intercepts.

    scikit-learn would read `X` once per attribute and iteration, rather than once per iteration.
    Scaling each principal axis by the curvature along it leaves L-BFGS a few dozen iterations.
    """
    variances, axes = principal_axes(X)
    penalty = 1 / (C * len(X))
    scales = 1 / np.sqrt(variances / 5 + penalty)
    design = np.column_stack([X @ (axes * scales), np.full(len(X), 2.0)])
    penalties = np.append(penalty * scales**2, 0)[:, None]

    def objective(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(design.shape[1], -1)
        logits = design @ weights
        loss = (np.logaddexp(0, logits) - targets * logits).sum() / len(X)
        gradient = design.T @ (expit(logits) - targets) / len(X) + penalties * weights
        return loss + (penalties * weights**2).sum() / 2, gradient.ravel()

    start = np.zeros(design.shape[1] * targets.shape[1])
    options = {"maxiter": _MAX_ITERATIONS, "ftol": 1e-7}
    result = minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    if not result.success:
        message = f"DAP's regressions did not converge: {result.message}"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    weights = result.x.reshape(design.shape[1], -1)
    return (axes * scales) @ weights[:-1], 2 * weights[-1]


@dataclass(frozen=True, eq=False)
class GaussianFit(ScaledFit):
    """Two kernel regressions, each with a row for every seen class."""

    weights: Floats  # for the means
    variance_weights: Floats  # for the log variances, less their mean
    mean_log_variances: Floats


@declare("gfzsl", fitted=GaussianFit)
@dataclass(eq=False, repr=False, kw_only=True)
class GFZSL(AttributeBaseline[GaussianFit]):
    """Verma and Rai's generative framework (2017), in its inductive form.

    Each class is a Gaussian with a diagonal covariance, and scores an image's log density. Its
    mean and log variances are ridge regressions on its attributes, with the kernel (1 + aᵀb)².
    Their penalties are `mean_penalty` and `variance_penalty`, which if large makes all classes
    share their variances.
    """

    mean_penalty: float = 1.0
    variance_penalty: float = 100.0

    def _learn(self, X: Floats, signatures: Floats, codes: Ints, scaled: ScaledFit) -> GaussianFit:
        mean_penalty = check_number(self.mean_penalty, "mean_penalty", 1e-9)
        variance_penalty = check_number(self.variance_penalty, "variance_penalty", 1e-9)
        means = class_means(X, codes, len(signatures))
        variances = class_means((X - means[codes]) ** 2, codes, len(signatures))
        # One more observation, of the mean variance of all features, keeps the logarithm finite
        # where a feature is constant within a class.
        logs = np.log(variances + 1 / (X.shape[1] * np.bincount(codes)[:, None]))
        signatures = standardised(signatures, signatures)
        kernel, identity = _quadratic_kernel(signatures, signatures), np.eye(len(signatures))

        def regress(targets: Floats, penalty: float) -> Floats:
            # In column order, the weights would round differently once saved and loaded.
            return solve(kernel + penalty * identity, targets, assume_a="pos").copy()

        mean_logs = logs.mean(axis=0)
        weights = regress(means, mean_penalty), regress(logs - mean_logs, variance_penalty)
        return scaled.extended(GaussianFit, *weights, mean_logs)

    def _scores(self, X: Floats) -> Floats:
        fitted, signatures, X = self._fitted, self._standard_signatures(), self._features(X)
        kernel = _quadratic_kernel(signatures, signatures[self.seen_])
        logs = kernel @ fitted.variance_weights + fitted.mean_log_variances
        logs = logs.clip(-_LARGEST_LOG_VARIANCE, _LARGEST_LOG_VARIANCE)
        means, precisions = kernel @ fitted.weights, np.exp(-logs)
        constants = (means**2 * precisions + logs + np.log(2 * np.pi)).sum(axis=1)
        return X @ (means * precisions).T - (X**2 @ precisions.T + constants) / 2


def _quadratic_kernel(signatures: Floats, seen: Floats) -> Floats:
    return (1 + signatures @ seen.T) ** 2
