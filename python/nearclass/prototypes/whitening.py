"""The space in which prototypes live: every class about equally wide in every direction."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, Mask, check_number
from nearclass.core.statistics import (
    chunks,
    class_means,
    first_not_clearly_worse,
    ranks_in_class,
    unit_length,
)

# `python -m benchmarks.ablation DATA` lowers and raises the first three.
ROOT_OFFSET = 0.375  # times the median count; Anscombe's 3/8
UNEVEN_LENGTHS = 0.2  # rows are normalised past this spread of length: embeddings stay under 0.1
COLUMN_CAP = 3.0  # times the median column's deviation
EMBEDDING_WIDTH = 32
_SHRINKAGES = (0.01, 0.1, 1.0, 10.0)
_FOLDS = 5
_ENOUGH_HELD_OUT = 1000
_MAX_ROWS_TO_CHOOSE_ON = 10_000


@dataclass(frozen=True, eq=False)
class Scaling:
    """Three optional steps, in this order.

    Attributes:
        offset: Take √(x + offset), which evens out the variance of counts (Anscombe 1948). The
            offset keeps noise in a background of zeros from being blown up.
        weights: Damp the columns that would drown the others, such as those in a smaller unit.
        unit: Scale rows to length 1, which removes a document's length or a sensor's gain.
    """

    offset: float | None = None
    weights: Floats | None = None
    unit: bool = False

    @classmethod
    def of(cls, X: Floats) -> "Scaling":
        """Choose the steps that a sample of embeddings, counts or measurements calls for."""
        largest = float(np.abs(X).max()) or 1.0
        is_counts = X.min() == 0 < X.max()
        offset = ROOT_OFFSET * float(np.median(X[X > 0])) if is_counts else None
        rows = cls(offset)(X) / np.float64(largest)
        lengths, deviations = np.linalg.norm(rows, axis=1), rows.std(axis=0)
        if not deviations.any():
            return cls()
        cap = COLUMN_CAP * np.median(deviations[deviations > 0])
        is_uneven = bool(lengths.std() > UNEVEN_LENGTHS * lengths.mean())
        return cls(offset, cap / np.maximum(deviations, cap), bool(is_counts or is_uneven))

    def __call__(self, X: Floats) -> Floats:
        if self.offset:  # shifted to 0 at 0, and scaled to a slope of 1 there
            X = 2 * X.astype(np.float64) / (1 + np.sqrt(1 + np.abs(X) / np.float64(self.offset)))
        if self.weights is not None:
            X = X * self.weights
        return unit_length(X) if self.unit else X


@dataclass(frozen=True)
class WhiteningParameters:
    """How to whiten.

    Attributes:
        standardize: First put the columns on one scale.
        shrinkage: Add this multiple of its mean eigenvalue to the within-class covariance.
        normalize: Finally scale each row to length 1.
    """

    standardize: bool
    shrinkage: float
    normalize: bool


@dataclass(frozen=True)
class Whitening:
    """Centres rows, weighs their columns, and damps the axes along which classes are wide."""

    parameters: WhiteningParameters
    centre: Floats
    weights: Floats
    axes: Floats
    variances: Floats

    def __call__(self, X: Floats, dtype: Any = np.float64) -> Floats:
        rows = self.linear(X, dtype)
        return unit_length(rows) if self.parameters.normalize else rows

    def compact(self, X: Floats) -> Floats:
        """Whiten rows in float32 where that is safe, as it is for rows of length 1."""
        return self(X, np.float32 if self.parameters.normalize else np.float64)

    def linear(self, X: Floats, dtype: Any = np.float64) -> Floats:
        """Whiten rows without normalising them."""
        axes, gains = self.axes.astype(dtype), self.gains(self.parameters.shrinkage).astype(dtype)
        whitened = np.empty(X.shape, dtype)
        for chunk in chunks(len(X)):
            rows = self.weigh(X[chunk]).astype(dtype, copy=False)
            if len(gains) == len(axes):
                whitened[chunk] = rows @ axes * gains
            else:  # fewer rows than columns: the directions that they never took stay as they are
                whitened[chunk] = rows + rows @ axes * (gains - 1) @ axes.T
        return whitened

    def weigh(self, X: Floats) -> Floats:
        return (X - self.centre) * self.weights

    def gains(self, shrinkage: float) -> Floats:
        floor = shrinkage * self.variances.sum() / len(self.centre) + 1e-20
        return np.sqrt(floor / (self.variances + floor))


def fit_whitening(X: Floats, codes: Ints, parameters: WhiteningParameters) -> Whitening:
    """Estimate the covariance that the classes share."""
    present, codes = np.unique(codes, return_inverse=True)
    means = class_means(X, codes, len(present))
    centre = means.mean(axis=0)
    weights = _column_weights(X, codes, means, parameters.standardize)
    residuals = ((X[rows] - means[codes[rows]]) * weights for rows in chunks(len(X)))
    if len(X) >= X.shape[1]:
        variances, axes = np.linalg.eigh(sum(block.T @ block for block in residuals))
    else:
        stacked = np.concatenate(list(residuals))
        variances, mixtures = np.linalg.eigh(stacked @ stacked.T)
        kept = variances > 1e-10 * variances[-1]
        variances = variances[kept]
        axes = stacked.T @ mixtures[:, kept] / np.sqrt(variances)
    return Whitening(parameters, centre, weights, axes, np.maximum(variances, 0) / len(X))


def cautious_shrinkage(shape: tuple[int, ...], usual: float) -> float:
    """With few rows a column, light shrinkage whitens noise: fitted rows come out too tight."""
    return max(usual, 10 * shape[1] / shape[0])


def candidate_whitenings(
    shape: tuple[int, ...], for_embeddings: WhiteningParameters, shrinkage: Any, normalize: Any
) -> list[WhiteningParameters]:
    """List the candidates that the user's settings allow, the preferred one first.

    That is `for_embeddings` on wide rows. Narrow ones are taken for a table in mixed units.
    """
    n_rows, width = shape
    for_tables = WhiteningParameters(True, cautious_shrinkage(shape, 0.1), False)
    first = for_embeddings if width >= EMBEDDING_WIDTH else for_tables
    if shrinkage == "auto":
        preferred, least = first.shrinkage, 2 * width / n_rows
        allowed = {preferred, *(max(value, least) for value in _SHRINKAGES)}
        shrinkages = sorted(allowed, key=lambda value: (abs(np.log10(value / preferred)), value))
    else:
        shrinkages = [check_number(shrinkage, "shrinkage, unless 'auto',", 1e-6)]
    if normalize not in ("auto", True, False):
        raise ValueError(f"normalize must be True, False or 'auto', not {normalize!r}")
    lengths = [first.normalize, not first.normalize] if normalize == "auto" else [bool(normalize)]
    scalings = [first.standardize, not first.standardize]
    return [
        WhiteningParameters(standardize, amount, on_sphere)
        for standardize, on_sphere, amount in product(scalings, lengths, shrinkages)
    ]


def choose_whitening(
    X: Floats,
    codes: Ints,
    candidates: list[WhiteningParameters],
    rng: np.random.Generator,
    required_gain: float = 0.0,
) -> WhiteningParameters:
    """Return the first candidate whose held-out accuracy is not clearly below the best one's."""
    if len(X) > _MAX_ROWS_TO_CHOOSE_ON:
        kept = np.argsort(ranks_in_class(codes, rng), kind="stable")[:_MAX_ROWS_TO_CHOOSE_ON]
        X, codes = X[kept], codes[kept]
    codes = np.unique(codes, return_inverse=True)[1]
    folds = [_held_out_hits(X, codes, test, candidates) for test in held_out_rows(codes, rng)]
    if not folds:
        return candidates[0]
    return candidates[first_not_clearly_worse(np.concatenate(folds, axis=1), required_gain)]


def held_out_rows(codes: Ints, rng: np.random.Generator) -> Iterator[Mask]:
    """Yield stratified folds until enough rows were held out; none empties a class."""
    folds = np.where(np.bincount(codes)[codes] > 1, ranks_in_class(codes, rng) % _FOLDS, -1)
    for fold in range(folds.max() + 1):
        if ((folds >= 0) & (folds < fold)).sum() < _ENOUGH_HELD_OUT:
            yield folds == fold


def _held_out_hits(
    X: Floats, codes: Ints, test: Mask, candidates: list[WhiteningParameters]
) -> Mask:
    """Return (candidates, test rows): whether the nearest class mean is the right one."""
    hits = {}
    for standardize in {parameters.standardize for parameters in candidates}:
        sharing = [parameters for parameters in candidates if parameters.standardize == standardize]
        whitening = fit_whitening(X[~test], codes[~test], sharing[0])
        # Rotated once, after which these candidates differ only in the scale of each coordinate.
        rotated = _along_and_across(whitening, X)
        for parameters in sharing:
            gains = np.ones(rotated.shape[1], rotated.dtype)
            gains[: len(whitening.variances)] = whitening.gains(parameters.shrinkage)
            rows = unit_length(rotated * gains) if parameters.normalize else rotated * gains
            means = class_means(rows[~test], codes[~test], codes.max() + 1)
            scores = rows[test] @ means.T - (means**2).sum(axis=1) / 2
            hits[parameters] = scores.argmax(axis=1) == codes[test]
    return np.array([hits[parameters] for parameters in candidates])


def _along_and_across(whitening: Whitening, X: Floats) -> Floats:
    """Return the rows' coordinates on the axes, followed by whatever those leave out."""
    rows, axes = whitening.weigh(X).astype(np.float32), whitening.axes.astype(np.float32)
    along = rows @ axes
    return along if along.shape == rows.shape else np.hstack([along, rows - along @ axes.T])


def _column_weights(X: Floats, codes: Ints, means: Floats, standardize: bool) -> Floats:
    """Return weights that give rows a length near 1, whatever their units; 0 where constant."""
    spans = X.max(axis=0).astype(np.float64) - X.min(axis=0)
    varies = spans > 0
    if not varies.any():
        return np.ones(len(spans))
    # Measured in spans, so that squares neither overflow nor vanish.
    units = np.where(varies, spans, 1.0) if standardize else spans.max()
    squares = (((X[rows] - means[codes[rows]]) / units) ** 2 for rows in chunks(len(X)))
    within = sum(block.sum(axis=0) for block in squares) / len(X)
    total = within + (((means - means.mean(axis=0)) / units) ** 2).mean(axis=0)
    weights = varies.astype(np.float64)
    if standardize:
        weights[varies] /= np.sqrt(within + 0.01 * total)[varies]
    return weights / units / np.sqrt(total @ weights**2)
