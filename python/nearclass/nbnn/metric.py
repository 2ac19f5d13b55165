"""Learning one Mahalanobis metric per class (equations 4 and 5)."""

import math
from dataclasses import dataclass

import numpy as np

from nearclass import _core
from nearclass._checks import Floats, Ints
from nearclass._config import core_jobs

_MOMENTUM = 0.7
_FIRST_STEP = 0.25  # its length for each class, whatever the size of the bags


@dataclass(frozen=True)
class Solution:
    metrics: Floats
    objective: float
    n_active: int


def identity_metrics(n_classes: int, width: int) -> Floats:
    return np.tile(np.eye(width, dtype=np.float32), (n_classes, 1, 1))


def learn_metrics(
    scatters: Floats,
    codes: Ints,
    weights: Floats,
    trade_offs: Floats,
    n_steps: int,
    n_jobs: int | None = None,
) -> Solution:
    """Minimise equation 4 from the identity, by projected subgradient steps with momentum.

    Each image has a weight, its domain's Γ, and a trade-off, its domain's λ. Steps shrink as
    1/√t. The objective need not fall at each, so the best iterate is kept, and then rescaled.
    """
    jobs = core_jobs(n_jobs)
    _, n_classes, packed_size = scatters.shape
    pushes = weights * trade_offs
    pulls = weights - pushes

    def loss(metrics: Floats) -> tuple[float, Floats, int, Floats]:
        return _core.triplet_loss(scatters, codes, pulls, pushes, metrics, jobs)

    metrics = best = identity_metrics(n_classes, math.isqrt(2 * packed_size))
    velocity = np.zeros_like(metrics)
    lowest, gradient, _, best_distances = loss(metrics)
    for step in range(1, n_steps + 1):
        length = math.sqrt(np.square(gradient, dtype=np.float64).sum() / n_classes)
        if length < 1e-30:
            break
        velocity = _MOMENTUM * velocity + _FIRST_STEP / math.sqrt(step) / length * gradient
        metrics = _core.project_psd(metrics - velocity, jobs)
        value, gradient, _, distances = loss(metrics)
        if value < lowest:
            best, lowest, best_distances = metrics, value, distances

    if n_steps:
        best = best * best_scale(best_distances, codes, pulls, pushes)
    value, _, n_active, _ = loss(best)
    return Solution(best, value, n_active)


def best_scale(distances: Floats, codes: Ints, pulls: Floats, pushes: Floats) -> float:
    """Return the factor on all metrics that minimises the objective.

    Descent is slowest along this direction, where the objective is simple: convex, with a kink
    wherever one triplet's margin reaches 1.
    """
    own = distances[np.arange(len(codes)), codes].astype(np.float64)
    gaps = distances - own[:, None]
    forces = pushes[:, None] * gaps
    slope_at_zero = pulls @ own - forces.sum()
    kinked = (gaps > 1e-6) & (forces > 0)
    if not kinked.any():
        return 1.0
    order = np.argsort(-gaps[kinked])
    kinks = 1 / gaps[kinked][order]
    if slope_at_zero >= 0:  # the minimum is the zero metric, which ranks no class
        return min(float(kinks[0]), 1.0)
    slopes = slope_at_zero + np.cumsum(forces[kinked][order])
    return float(kinks[min(int(np.searchsorted(slopes, 0)), len(kinks) - 1)])


def halfway_to_identity(metrics: Floats) -> Floats:
    """Average the metrics with a Euclidean one of their size: few images a class overfit them."""
    width = metrics.shape[1]
    size = float(np.trace(metrics, axis1=1, axis2=2).mean()) / width
    return (metrics + size * np.eye(width, dtype=np.float32)) / 2
