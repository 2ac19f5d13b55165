"""What the zero-shot baselines share: inputs freed of their units, and stochastic descent."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from nearclass._checks import Floats, Ints, check_integer, check_number
from nearclass.core.estimator import from_fit
from nearclass.core.layout import Layout
from nearclass.core.statistics import root_mean_square
from nearclass.zeroshot.base import AttributeClassifier, AttributeFit, ClassTable

_ADAGRAD_BATCH, _ADAGRAD_RATE = 128, 0.5

Fitted = TypeVar("Fitted", bound="ScaledFit")


@dataclass(frozen=True, eq=False)
class ScaledFit(AttributeFit):
    """The units of the features and of the attributes."""

    centre: Floats
    feature_scale: float
    attribute_scale: float

    def extended(self, record: type[Fitted], *learnt: Any) -> Fitted:
        """Return a baseline's own record: these fields, followed by what it has learnt."""
        return record(*vars(self).values(), *learnt)


@dataclass(eq=False, repr=False)
class AttributeBaseline(AttributeClassifier[Fitted, None]):
    """Centres the features, and scales them and the attributes to a typical length of 1.

    One grid of hyperparameters then serves every data set. A subclass lists its parameters as
    fields, and writes `_learn` and `_scores`.

    Attributes:
        weights_: What is learnt, except by `CMT` and `SR`. It applies to features less `centre_`
            over `feature_scale_`, and to attributes over `attribute_scale_`, which some methods
            centre too.
    """

    class_attributes: Any

    centre_ = from_fit("centre")
    feature_scale_ = from_fit("feature_scale")
    attribute_scale_ = from_fit("attribute_scale")
    weights_ = from_fit("weights")

    def _fit_seen(self, X: Floats, codes: Ints, layout: Layout, table: ClassTable) -> Fitted:
        centre = X.mean(axis=0, dtype=np.float64)
        centred, attributes = X - centre, table.attributes[table.seen]
        scaled = ScaledFit(
            layout, table, centre, root_mean_square(centred), root_mean_square(attributes)
        )
        centred /= scaled.feature_scale
        signatures = attributes / scaled.attribute_scale
        return self._learn(centred, signatures, (table.seen.cumsum() - 1)[codes], scaled)

    @abstractmethod
    def _learn(self, X: Floats, signatures: Floats, codes: Ints, scaled: ScaledFit) -> Fitted:
        """Extend `scaled`. `signatures` describe the seen classes, which `codes` count."""

    def _features(self, X: Floats) -> Floats:
        return (X - self.centre_) / self.feature_scale_

    def _signatures(self) -> Floats:
        return self.attributes_ / self.attribute_scale_

    def _standard_signatures(self) -> Floats:
        signatures = self._signatures()
        return standardised(signatures, signatures[self.seen_])


def standardised(signatures: Floats, seen: Floats) -> Floats:
    """Move and scale `signatures` so that the `seen` ones have mean 0 and a typical length of 1.

    Distances and cosines between classes then have the same range whatever the attributes share.
    """
    centre = seen.mean(axis=0)
    return (signatures - centre) / root_mean_square(seen - centre)


def principal_axes(rows: Floats) -> tuple[Floats, Floats]:
    """Return the eigenvalues and eigenvectors (as columns) of the rows' second moments."""
    values, vectors = np.linalg.eigh(rows.T @ rows / len(rows))
    kept = values >= 1e-12 * values[-1]
    return values[kept], vectors[:, kept]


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


def adagrad(
    start: Floats,
    gradient_on: Callable[[Floats, Ints], Floats],
    n_rows: int,
    penalty: float,
    n_epochs: int,
    rng: np.random.Generator,
) -> Floats:
    """Minimise a mean loss plus `penalty` / 2 ‖weights‖², and average the last half of the epochs.

    `gradient_on(weights, rows)` is the gradient of the loss alone, on those rows.
    """
    penalty, n_epochs = check_number(penalty, "penalty"), check_integer(n_epochs, "n_epochs")
    weights = start.astype(np.float32)
    energy, total = np.full_like(weights, 1e-16), np.zeros(weights.shape)
    for epoch in range(n_epochs):
        for rows in np.array_split(rng.permutation(n_rows), n_rows // _ADAGRAD_BATCH + 1):
            gradient = gradient_on(weights, rows) + penalty * weights
            energy += gradient**2
            # The penalty's curvature caps the step, which would otherwise overshoot zero.
            weights -= gradient / (np.sqrt(energy) / _ADAGRAD_RATE + penalty)
        if epoch >= n_epochs // 2:
            total += weights
    return total / (n_epochs - n_epochs // 2)


def adam(
    start: Sequence[Floats],
    gradients_on: Callable[[list[Floats], Ints], list[Floats]],
    batches: list[Ints],
    rates: Sequence[float],
) -> list[Floats]:
    """Take a step of Adam on each batch. Each array's rate falls linearly to 0, so it settles."""
    arrays = [array.astype(np.float32) for array in start]
    means, squares = ([np.zeros_like(array) for array in arrays] for _ in range(2))
    for step, batch in enumerate(batches, 1):
        share = (1 - (step - 1) / len(batches)) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for n, gradient in enumerate(gradients_on(arrays, batch)):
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
