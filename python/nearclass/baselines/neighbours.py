"""1-NN on one vector per image: as it is, or under the map of PCA_T, SGF, GFK or a metric."""

import warnings
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from sklearn.cross_decomposition import PLSSVD
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from nearclass._checks import Floats, Ints, Mask, check_integer, check_number
from nearclass.core.classifier import Classifier, Fit
from nearclass.core.estimator import declare, from_latest
from nearclass.core.labels import UNLABELLED
from nearclass.core.layout import Layout
from nearclass.core.statistics import chunks

_NEGLIGIBLE = 1e-9


@dataclass(frozen=True, eq=False)
class SourceRows(Fit):
    rows: Floats
    codes: Ints

    def with_labelled(self, target: Floats, codes: Ints) -> tuple[Floats, Ints]:
        """Return these rows followed by the target's that have a label, and all their codes."""
        labelled = codes != UNLABELLED
        return np.vstack([self.rows, target[labelled]]), np.append(self.codes, codes[labelled])


@dataclass(frozen=True, eq=False)
class References:
    rows: Floats
    codes: Ints


@declare("nearest-neighbour", fitted=SourceRows, adapted=References)
class NearestNeighbour(Classifier[SourceRows, References]):
    """1-NN on one vector per image. `adapt` adds the labelled target images to the references."""

    def _fit(self, X: Floats, codes: Ints, layout: Layout) -> SourceRows:
        return SourceRows(layout, X.astype(np.float64), codes)

    def _adapt(self, X: Floats, codes: Ints) -> References | None:
        has_labels = (codes != UNLABELLED).any()
        return References(*self._fitted.with_labelled(X, codes)) if has_labels else None

    def _scores(self, X: Floats) -> Floats:
        references = self._adapted or self._fitted
        scores = np.empty((len(X), len(self.classes_)))
        for rows in chunks(len(X), len(references.rows)):
            distances = self._distances(X[rows], references.rows)
            scores[rows] = -nearest_of_each_class(distances, references.codes)
        return scores

    def _distances(self, X: Floats, references: Floats) -> Floats:
        return cdist(X, references, "sqeuclidean")


def nearest_of_each_class(distances: Floats, codes: Ints) -> Floats:
    """Reduce (items, references) distances to (items, classes)."""
    nearest = [distances[:, codes == code].min(axis=1) for code in range(codes.max() + 1)]
    return np.column_stack(nearest)


@dataclass(frozen=True, eq=False)
class StandardisedSource(SourceRows):
    mean: Floats
    scale: Floats
    warning: str | None = None  # for whoever undoes the adapting, if these moments are stand-ins


@dataclass(frozen=True, eq=False)
class ProjectedReferences(References):
    mean: Floats
    scale: Floats
    projection: Floats


class ProjectedNeighbour(NearestNeighbour):
    """1-NN after standardising each domain on its own, and a linear map that `adapt` learns.

    Attributes:
        projection_: The (features, components) map, or None before `adapt`. It applies to items
            less `mean_` over `scale_`.
    """

    _fitted: StandardisedSource
    _adapted: ProjectedReferences | None

    mean_ = from_latest("mean")
    scale_ = from_latest("scale")

    @property
    def projection_(self) -> Floats | None:
        check_is_fitted(self)
        return self._adapted.projection if self._adapted else None

    def _fit(self, X: Floats, codes: Ints, layout: Layout) -> StandardisedSource:
        mean, scale = _moments(X)
        return StandardisedSource(layout, (X - mean) / scale, codes, mean, scale)

    def _adapt(self, X: Floats, codes: Ints) -> ProjectedReferences:
        mean, scale = _moments(X)
        target = (X - mean) / scale
        if not (target.any() and self._fitted.rows.any()):
            name = type(self).__name__
            raise ValueError(f"{name} needs at least two different items in each domain")
        labelled, all_codes = self._fitted.with_labelled(target, codes)
        projection = self._projection(target, labelled, all_codes)
        return ProjectedReferences(labelled @ projection, all_codes, mean, scale, projection)

    def _unadapted(self) -> "ProjectedNeighbour":
        if self._fitted.warning:
            warnings.warn(self._fitted.warning, stacklevel=3)
        return super()._unadapted()

    def _scores(self, X: Floats) -> Floats:
        items = (X - self.mean_) / self.scale_
        return super()._scores(items if self.projection_ is None else items @ self.projection_)

    @abstractmethod
    def _projection(self, target: Floats, labelled: Floats, codes: Ints) -> Floats:
        """Return the map. `labelled` holds the source, and then the labelled target rows."""


@declare("pca-t", fitted=StandardisedSource, adapted=ProjectedReferences)
class PCAT(ProjectedNeighbour):
    """PCA_T: both domains projected on the target's `n_components` principal axes."""

    def __init__(self, *, n_components: int = 20) -> None:
        self.n_components = n_components

    def _projection(self, target: Floats, labelled: Floats, codes: Ints) -> Floats:
        return _pca_basis(target, self.n_components)


@declare("sgf", fitted=StandardisedSource, adapted=ProjectedReferences)
class SGF(ProjectedNeighbour):
    """Sampling Geodesic Flow (Gopalan, Li and Chellappa, 2011).

    Projections on `n_subspaces` points of the geodesic between the domains' `n_components`
    principal axes are joined, and reduced by partial least squares to the directions that covary
    with the labels.
    """

    def __init__(self, *, n_components: int = 20, n_subspaces: int = 10) -> None:
        self.n_components = n_components
        self.n_subspaces = n_subspaces

    def _projection(self, target: Floats, labelled: Floats, codes: Ints) -> Floats:
        steps = np.linspace(0, 1, check_integer(self.n_subspaces, "n_subspaces", 2))
        start, heading, angles = geodesic(self._fitted.rows, target, self.n_components)
        turns = np.outer(steps, angles)
        joined = np.hstack([start * np.cos(turn) + heading * np.sin(turn) for turn in turns])
        features = labelled @ joined
        n_directions = max(1, min(len(self.classes_) - 1, orth(features).shape[1]))
        one_hot = np.eye(len(self.classes_))[codes]
        return joined @ PLSSVD(n_directions, scale=False).fit(features, one_hot).x_weights_


@declare("gfk", fitted=StandardisedSource, adapted=ProjectedReferences)
class GFK(ProjectedNeighbour):
    """The Geodesic Flow Kernel (Gong, Shi, Sha and Grauman, 2012) on `n_components` PCA axes."""

    def __init__(self, *, n_components: int = 20) -> None:
        self.n_components = n_components

    def _projection(self, target: Floats, labelled: Floats, codes: Ints) -> Floats:
        """Return R such that R Rᵀ = ∫ Φ(t) Φ(t)ᵀ dt over [0, 1], in closed form."""
        start, heading, angles = geodesic(self._fitted.rows, target, self.n_components)
        cos_cos = (1 + np.sinc(2 * angles / np.pi)) / 2
        cos_sin = np.sin(angles) * np.sinc(angles / np.pi) / 2
        # The Cholesky factor of each axis's [[∫cos², ∫cos sin], [∫cos sin, ∫sin²]].
        along = (start * cos_cos + heading * cos_sin) / np.sqrt(cos_cos)
        across = heading * np.sqrt(np.maximum(1 - cos_cos - cos_sin**2 / cos_cos, 0))
        return np.hstack([along, across])


def geodesic(source: Floats, target: Floats, n_components: int) -> tuple[Floats, Floats, Floats]:
    """Return the shortest path between two centred samples' principal subspaces.

    Its orthonormal basis Φ(t) = start cos(t angles) + heading sin(t angles) spans the source's
    at 0, and the target's at 1.
    """
    first, last = _pca_basis(source, n_components), _pca_basis(target, n_components)
    shared = min(first.shape[1], last.shape[1])
    first, last = first[:, :shared], last[:, :shared]
    left, cosines, right = np.linalg.svd(first.T @ last)
    start = first @ left
    heading = last @ right.T - start * cosines
    sines = np.linalg.norm(heading, axis=0)
    return start, heading / np.maximum(sines, _NEGLIGIBLE), np.arctan2(sines, cosines)


@declare("cross-domain-metric", fitted=StandardisedSource, adapted=ProjectedReferences)
class CrossDomainMetric(ProjectedNeighbour):
    """1-NN under the Mahalanobis metric of Saenko, Kulis, Fritz and Darrell (2010).

    It is learnt from pairs of a source and a labelled target image, in up to `max_steps` steps.
    Pairs of one class should come as close as the nearest 5% of all pairs were, and the others
    part as far as the farthest 5%. `gamma` weighs that against staying near the Euclidean metric,
    which is kept when no target image has a label.
    """

    def __init__(self, *, gamma: float = 1.0, max_steps: int = 1000) -> None:
        self.gamma = gamma
        self.max_steps = max_steps

    def _projection(self, target: Floats, labelled: Floats, codes: Ints) -> Floats:
        gamma = check_number(self.gamma, "gamma")
        max_steps = check_integer(self.max_steps, "max_steps")
        identity, n_source = np.eye(labelled.shape[1]), len(self._fitted.rows)
        if len(labelled) == n_source:
            return identity
        # The metric can differ from the Euclidean one only within the span of the data.
        span = orth(labelled.T)
        points = labelled @ span
        same = codes[:n_source, None] == codes[n_source:]
        root = learn_metric(points[:n_source], points[n_source:], same, gamma, max_steps)
        return identity + span @ (root - np.eye(len(root))) @ span.T


def learn_metric(
    source: Floats, target: Floats, same: Mask, gamma: float, max_steps: int
) -> Floats:
    """Return R such that W = R Rᵀ solves information-theoretic metric learning with slack.

    With each slack at its optimum the problem is smooth and unconstrained: minimise
    tr W − log det W + γ Σ (r − log r − 1) over the pairs that break their bound, r being a pair's
    squared distance over its bound.
    """
    width = source.shape[1]
    euclidean = cdist(source, target, "sqeuclidean")
    apart = euclidean > 1e-12 * euclidean.max()  # no metric moves a pair that coincides
    bounds = np.where(same, *np.percentile(euclidean[apart], [5, 95]))

    def objective(flat: Floats) -> tuple[float, Floats]:
        root = flat.reshape(width, width)
        a, b = source @ root, target @ root
        ratios = ((a**2).sum(axis=1)[:, None] + (b**2).sum(axis=1) - 2 * a @ b.T) / bounds
        ratios = np.where(apart & ((ratios > 1) == same), np.maximum(ratios, 1e-12), 1.0)
        loss = (root**2).sum() - 2 * np.linalg.slogdet(root)[1]
        loss += gamma * (ratios - np.log(ratios) - 1).sum()
        pulls = gamma * (1 - 1 / ratios) / bounds
        gradient = root - np.linalg.inv(root).T
        gradient += source.T @ (pulls.sum(axis=1)[:, None] * a - pulls @ b)
        gradient += target.T @ (pulls.sum(axis=0)[:, None] * b - pulls.T @ a)
        return float(loss), 2 * gradient.ravel()

    start = np.eye(width).ravel()
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": max_steps})
    if found.nit >= max_steps:
        message = f"the metric did not converge in {max_steps} steps: raise max_steps"
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    return found.x.reshape(width, width)


def _pca_basis(centred: Floats, n_components: int) -> Floats:
    """Return the leading axes as columns: fewer than asked for if the sample spans fewer."""
    _, spreads, axes = np.linalg.svd(centred, full_matrices=False)
    return axes[spreads > _NEGLIGIBLE * spreads[0]][: check_integer(n_components, "n_components")].T


def _moments(X: Floats) -> tuple[Floats, Floats]:
    """Return each column's mean and standard deviation, which centre a constant one exactly."""
    constant = np.ptp(X, axis=0) == 0
    mean, spread = X.mean(axis=0, dtype=np.float64), X.std(axis=0, dtype=np.float64)
    return np.where(constant, X[0], mean), np.where(constant, 1.0, spread)
