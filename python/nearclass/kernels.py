"""The C++ kernels behind the NBNN family, for those who want just the backend.

They compute in float32. A symmetric matrix is *packed* as its upper triangle, in the order of
`numpy.triu_indices`. `n_jobs` is as for `nearclass.Index`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nearclass import _core
from nearclass._checks import (
    Floats,
    Ints,
    as_matrix,
    as_real_array,
    check_finite,
    check_integer,
    check_number,
)
from nearclass._config import core_jobs, require_memory
from nearclass.bags import Bags, as_bags
from nearclass.search.gallery import ROWS_PER_CHUNK, Gallery, sum_by_image

__all__ = [
    "TripletLoss",
    "image_to_class_distances",
    "mahalanobis_distances",
    "match_kernel",
    "project_psd",
    "residual_scatters",
    "triplet_loss",
]


class TripletLoss(NamedTuple):
    """The loss, its gradient in the metrics, and how many triplets violate the margin."""

    value: float
    gradient: NDArray[np.float32]
    n_active: int


def image_to_class_distances(
    bags: Any, reference_bags: Any, y: Any, metrics: Any = None, *, n_jobs: int | None = None
) -> Floats:
    """Sum, for each bag and class, its descriptors' squared distances to their nearest neighbours.

    `y` labels `reference_bags`, and the columns follow `numpy.unique(y)`. Neighbours are always
    Euclidean; `metrics`, of shape (classes, d, d), then weigh the residuals (DA-NBNN, equation 3).
    """
    reference = as_bags(reference_bags, "reference_bags")
    if len(reference) == 0 or np.shape(y) != (len(reference),):
        raise ValueError(f"y must label each of reference_bags, but has shape {np.shape(y)}")
    queries = as_bags(bags, width=reference.width, name="bags")
    classes, codes = np.unique(y, return_inverse=True)
    if metrics is not None:
        metrics = _as_metrics(metrics, len(classes), reference.width)
    descriptors, offsets = reference.stacked()
    origin = descriptors[0]
    gallery = Gallery(_shifted(descriptors, origin, "reference_bags"), offsets, codes, len(classes))
    distances: list[Floats] = [np.empty((0, len(classes)))]
    for chunk in queries.chunks(ROWS_PER_CHUNK):
        descriptors, offsets = chunk.stacked()
        local = gallery.distances(_shifted(descriptors, origin, "bags"), metrics, n_jobs=n_jobs)
        distances.append(sum_by_image(local, offsets))
    return np.concatenate(distances)


def mahalanobis_distances(
    X: Any, Y: Any, metrics: Any, rows: Any = None, *, n_jobs: int | None = None
) -> NDArray[np.float32]:
    """Return the (n, classes) squared distances rᵀ `metrics[c]` r, for r = `X[i] - Y[rows[i, c]]`.

    Without `rows`, `Y` holds one centre per class. A row of -1 gives infinity.
    """
    X, Y = _in_float32(as_matrix(X, "X"), Y, "Y")
    if rows is None:
        rows = np.broadcast_to(np.arange(len(Y)), (len(X), len(Y)))
    rows = _as_rows(rows, len(X), len(Y))
    metrics = _as_metrics(metrics, len(rows), X.shape[1])
    return _core.mahalanobis_distances(X, Y, rows, metrics, core_jobs(n_jobs))


def residual_scatters(
    bags: Any, reference: Any, rows: Any, *, n_jobs: int | None = None
) -> NDArray[np.float32]:
    """Return each bag's packed scatter Σ r rᵀ towards each class: (bags, classes, d(d + 1)/2).

    `rows[i, c]` is the row of `reference` that the i-th descriptor, counting through all bags,
    matches in class c. A row of -1 adds nothing.
    """
    descriptors, offsets = as_bags(bags, "bags").stacked()
    width = descriptors.shape[1]
    descriptors, reference = _in_float32(descriptors, reference, "reference")
    rows = _as_rows(rows, len(descriptors), len(reference))
    size = 2 * (len(offsets) - 1) * len(rows) * width * (width + 1)
    require_memory(size, "the scatters", "project the descriptors to fewer dimensions")
    return _core.residual_scatters(descriptors, offsets, reference, rows, core_jobs(n_jobs))


def triplet_loss(
    scatters: Any,
    y: Any,
    metrics: Any,
    *,
    trade_off: float = 0.5,
    sample_weight: Any = None,
    n_jobs: int | None = None,
) -> TripletLoss:
    """Return the large-margin loss, its gradient in `metrics`, and the number of active triplets.

    With D(i, c) = trace(`metrics[c]` `scatters[i, c]`) and λ = `trade_off`, image i of class
    p = `y[i]` costs (1 − λ) D(i, p) + λ Σₙ max(0, 1 + D(i, p) − D(i, n)): one domain's term of
    DA-NBNN's equation 4. `scatters` are packed, and `y` holds class numbers from 0.
    """
    metrics = _as_metrics(metrics)
    n_classes, width, _ = metrics.shape
    scatters, codes = as_real_array(scatters, "scatters"), np.asarray(y)
    are_integers = codes.ndim == 1 and codes.dtype.kind in "iu"
    if not are_integers or ((codes < 0) | (codes >= n_classes)).any():
        raise ValueError(f"y must hold one class number from 0 to {n_classes - 1} per image")
    if scatters.shape != (shape := (len(codes), n_classes, width * (width + 1) // 2)):
        raise ValueError(f"scatters must be packed, with shape {shape}, not {scatters.shape}")
    weights = np.ones(len(codes)) if sample_weight is None else np.asarray(sample_weight, float)
    if weights.shape != codes.shape or not (np.isfinite(weights) & (weights >= 0)).all():
        raise ValueError("sample_weight must hold one finite, non-negative number per image")
    pushes = weights * check_number(trade_off, "trade_off", 0, 1)
    value, gradient, n_active, distances = _core.triplet_loss(
        scatters, codes, weights - pushes, pushes, metrics, core_jobs(n_jobs)
    )
    check_finite(distances, "scatters")  # bad scatters show here, at no cost
    return TripletLoss(value, gradient, n_active)


def project_psd(metrics: Any, *, n_jobs: int | None = None) -> NDArray[np.float32]:
    """Return the nearest positive semidefinite matrix to each of (classes, d, d) `metrics`."""
    return _core.project_psd(_as_metrics(metrics), core_jobs(n_jobs))


def match_kernel(
    bags_a: Any, bags_b: Any = None, power: int = 10, *, n_jobs: int | None = None
) -> NDArray[np.float64]:
    """Return the mean of (f · g)^`power` over each pair of bags' descriptors (DA-NBNN, equation 1).

    Without `bags_b`, compares `bags_a` with itself at half the cost.
    """
    power = check_integer(power, "power")
    left = as_bags(bags_a, "bags_a")
    right = left if bags_b is None else as_bags(bags_b, "bags_b", width=left.width or None)
    if len(left) == 0 or len(right) == 0:
        return np.empty((len(left), len(right)))
    require_memory(8 * len(left) * len(right), "the kernel", "pass fewer bags at once")
    a, a_offsets, a_length = _within_unit_ball(left)
    b, b_offsets, b_length = (a, a_offsets, a_length) if right is left else _within_unit_ball(right)
    kernel = _core.match_kernel(a, a_offsets, b, b_offsets, power, core_jobs(n_jobs))
    return kernel * (a_length * b_length) ** power


def _within_unit_ball(bags: Bags) -> tuple[Floats, Ints, float]:
    """Shrink descriptors, so that high powers of their products stay within float32."""
    descriptors, offsets = bags.stacked()
    longest = np.sqrt(np.einsum("ij,ij->i", descriptors, descriptors, dtype=np.float64).max()) or 1
    descriptors /= longest
    return descriptors.astype(np.float32, copy=False), offsets, float(longest)


def _in_float32(points: Floats, reference: Any, name: str) -> tuple[Floats, Floats]:
    if len(reference := as_matrix(reference, name, width=points.shape[1])) == 0:
        raise ValueError(f"{name} is empty")
    if points.dtype == reference.dtype == np.float32:
        return points, reference
    origin = reference[0].astype(np.float64)
    return _shifted(points, origin, "the descriptors"), _shifted(reference, origin, "the reference")


def _shifted(points: Floats, origin: Floats, name: str) -> Floats:
    """Round to float32 about `origin`, so that a float64 offset costs no digits."""
    with np.errstate(over="ignore"):
        shifted = (points - origin).astype(np.float32, copy=False)
    check_finite(shifted, f"{name}, in float32,")
    return shifted


def _as_rows(rows: Any, n_descriptors: int, n_reference: int) -> Ints:
    rows = np.asarray(rows)
    if rows.ndim != 2 or len(rows) != n_descriptors or rows.dtype.kind not in "iu":
        raise ValueError(f"rows must be integers of shape ({n_descriptors}, classes)")
    if rows.size and not (rows.min() >= -1 and rows.max() < n_reference):
        raise ValueError(f"rows must lie from 0 to {n_reference - 1}, or be -1 for no match")
    return rows.T


def _as_metrics(values: Any, n_classes: int | None = None, width: int | None = None) -> Floats:
    metrics = as_real_array(values, "metrics").astype(np.float32, copy=False)
    given = metrics.shape or (0,)
    shape = n_classes or given[0], width or given[-1], width or given[-1]
    if metrics.shape != shape or metrics.size == 0:
        wanted = f"one square matrix per class, of shape {shape}"
        raise ValueError(f"metrics must be {wanted}, not {metrics.shape}")
    check_finite(metrics, "metrics")
    return metrics
