"""What `PrototypeClassifier` learns from labelled rows."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, Mask
from nearclass.core.layout import Layout
from nearclass.core.statistics import (
    balanced_accuracy,
    class_means,
    first_not_clearly_worse,
    ranks_in_class,
    root_mean_square,
    shrunk_means,
    squared_distances,
    unit_length,
    within_spread,
)
from nearclass.engine.open_set import typical_margins
from nearclass.engine.rows import CalibratedFit
from nearclass.prototypes.points import Prototypes
from nearclass.prototypes.whitening import (
    EMBEDDING_WIDTH,
    Scaling,
    Whitening,
    WhiteningParameters,
    candidate_whitenings,
    choose_whitening,
    fit_whitening,
    held_out_rows,
)
from nearclass.search import knn
from nearclass.trust.calibration import fit_temperature
from nearclass.trust.strays import InlierBounds

# `python -m benchmarks.ablation DATA` lowers and raises the first two.
SHRINKAGE = 2.0  # of the source's covariance, in mean eigenvalues
REQUIRED_GAIN = 0.5  # of held-out errors, to leave a default: the source is not the target
CLEAR_MARGIN = 0.2  # wider within one domain, but known items from another have about this much

_KEPT_ROWS, _KEPT_PER_CLASS = 10_000, 50  # whichever is more
_ROWS_PER_DISTANCE = 3


@dataclass(frozen=True, eq=False)
class Source:
    """Labelled rows as they were given, which let a model adapt without its data.

    `added` marks those that came as labels after `fit`.
    """

    rows: Floats
    codes: Ints
    added: Mask

    def sample(self, n_classes: int, rng: np.random.Generator) -> "Source":
        """Copy the rows, less some of the large classes'."""
        limit = max(_KEPT_ROWS, _KEPT_PER_CLASS * n_classes)
        ranks = ranks_in_class(self.codes, rng)
        return self.select(np.sort(np.argsort(ranks, kind="stable")[:limit]))

    def select(self, chosen: Any) -> "Source":
        return Source(self.rows[chosen], self.codes[chosen], self.added[chosen])

    def holds(self, X: Floats) -> Mask:
        return np.array([_digest(row) in self._digests for row in X], dtype=bool)

    @cached_property
    def _digests(self) -> set[bytes]:
        return set(map(_digest, self.rows))


def _digest(row: Floats) -> bytes:
    return hashlib.sha256(row.astype(np.float64).tobytes()).digest()


@dataclass(frozen=True, eq=False)
class PrototypeFit(CalibratedFit):
    """The classes as points in whitened space, at the temperature that held-out rows called for.

    Attributes:
        whitening: The map to that space.
        spread: A held-out row's mean squared distance from its own prototype.
        held_out_distance: Its mean distance from the nearest one.
        step: How far `adapt` may move a prototype.
    """

    whitening: Whitening
    prototypes: Prototypes
    spread: float
    held_out_distance: float
    step: float


@dataclass(frozen=True, eq=False)
class DomainFit(PrototypeFit):
    """Adds the `source`, and the `scaling` that comes before whitening.

    Attributes:
        linear_means, linear_spread: The class means, and a held-out row's squared distance from
            its own, before whitened rows are normalised.
        held_out_accuracy: NaN if no class had a row to spare.
    """

    source: Source
    scaling: Scaling
    linear_means: Floats
    linear_spread: float
    held_out_accuracy: float

    def whiten(self, X: Floats) -> Floats:
        return self.whitening(self.scaling(X))

    def weigh(self, X: Floats) -> Floats:
        return self.whitening.weigh(self.scaling(X))

    def scores(self, X: Floats) -> Floats:
        return self.prototypes.scores(self.whiten(X))

    def domain_gap(self, X: Floats) -> float:
        """Measured before rows are normalised, which would hide how far off they lie."""
        if np.isnan(self.held_out_distance):
            return float("nan")
        squares = squared_distances(self.whitening.linear(self.scaling(X)), self.linear_means)
        return float(np.sqrt(squares.min(axis=1).mean() / max(self.linear_spread, 1e-12)))

    def class_distances(self, X: Floats) -> Floats:
        return class_distances(self.whiten(X), self._whitened_source, self.source.codes)

    @cached_property
    def typical_margins(self) -> Floats:
        rows = self._whitened_source
        distances = class_distances(rows, rows, self.source.codes, leave_out=True)
        return np.minimum(typical_margins(distances), CLEAR_MARGIN)

    @cached_property
    def _whitened_source(self) -> Floats:
        return self.whiten(self.source.rows)


def class_distances(
    queries: Floats, rows: Floats, codes: Ints, *, leave_out: bool = False
) -> Floats:
    """Return each query's mean distance to the nearest few `rows` of each class.

    With `leave_out` the queries are the rows, and none is its own neighbour.
    """
    itself = np.arange(len(rows))
    distances = np.empty((len(queries), codes.max() + 1))
    for code in range(distances.shape[1]):
        members = itself[codes == code]
        apart = {"groups": members, "exclude": itself} if leave_out else {}
        k = max(min(_ROWS_PER_DISTANCE, len(members) - leave_out), 1)
        distances[:, code] = np.sqrt(knn(queries, rows[members], k, **apart)[0]).mean(axis=1)
    return distances


def fit_source(
    source: Source,
    layout: Layout,
    bounds: InlierBounds,
    *,
    shrinkage: Any,
    normalize: Any,
    step: float,
    rng: np.random.Generator,
) -> DomainFit:
    """Choose the scaling and the whitening, place the prototypes, and calibrate them."""
    candidates = candidate_whitenings(
        source.rows.shape,
        WhiteningParameters(False, SHRINKAGE, True),
        shrinkage,
        normalize,
    )
    kept = source.sample(layout.n_classes, rng)
    is_linear = (normalize != "auto" and not normalize) or layout.n_features < EMBEDDING_WIDTH
    scaling = Scaling() if is_linear else Scaling.of(kept.rows)
    X, codes = scaling(source.rows), source.codes
    parameters = choose_whitening(X, codes, candidates, rng, REQUIRED_GAIN)
    whitening, prototypes = _fit_prototypes(X, codes, parameters)
    means = whitening.linear(class_means(X, codes, layout.n_classes))
    between = root_mean_square(prototypes.points - prototypes.points.mean(axis=0)) ** 2
    # With one row a class, nothing can be held out: classes are as wide as they are far apart.
    guessed = DomainFit(
        layout=layout,
        whitening=whitening,
        prototypes=prototypes,
        temperature=between / 4,
        spread=between,
        held_out_distance=float("nan"),
        step=step,
        bounds=bounds,
        scaling=scaling,
        source=kept,
        linear_means=means,
        linear_spread=root_mean_square(means) ** 2,
        held_out_accuracy=float("nan"),
    )
    return _measured_on_held_out_rows(guessed, X, codes, rng)


def _measured_on_held_out_rows(
    fitted: DomainFit, X: Floats, codes: Ints, rng: np.random.Generator
) -> DomainFit:
    """Set the temperature and the classes' width, which fitted rows would understate."""
    folds = []
    for test in held_out_rows(codes, rng):
        whitening, prototypes = _fit_prototypes(X[~test], codes[~test], fitted.whitening.parameters)
        means = class_means(X[~test], codes[~test], fitted.layout.n_classes)
        residuals = whitening.linear(X[test]) - whitening.linear(means)[codes[test]]
        scores = prototypes.scores(whitening(X[test]))
        folds.append((scores, codes[test], (residuals**2).sum(axis=1)))
    if not folds:
        return fitted
    scores, truth, linear_squares = map(np.concatenate, zip(*folds, strict=True))
    squares = np.maximum(-2 * scores, 1e-12 * fitted.spread)
    return replace(
        fitted,
        temperature=fit_temperature(scores, truth),
        spread=float(squares[np.arange(len(truth)), truth].mean()),
        held_out_distance=float(np.sqrt(squares.min(axis=1)).mean()),
        linear_spread=float(linear_squares.mean()),
        held_out_accuracy=balanced_accuracy(scores.argmax(axis=1), truth),
    )


def _fit_prototypes(
    X: Floats, codes: Ints, parameters: WhiteningParameters
) -> tuple[Whitening, Prototypes]:
    whitening, counts = fit_whitening(X, codes, parameters), np.bincount(codes)
    rows = whitening.compact(X)
    means = class_means(rows, codes, len(counts))
    points = shrunk_means(means, counts, within_spread(rows, codes, means))
    plain = Prototypes.of(points, counts)
    if not parameters.normalize:
        return whitening, plain
    # A shift lowers all cosines, which favours short means. Prototypes of one length are safe from
    # that, but cannot place a class that lies amid the others.
    candidates = replace(plain, points=unit_length(points) * root_mean_square(points)), plain
    hits = np.array([prototypes.scores(rows).argmax(axis=1) == codes for prototypes in candidates])
    return whitening, candidates[first_not_clearly_worse(hits, REQUIRED_GAIN)]
