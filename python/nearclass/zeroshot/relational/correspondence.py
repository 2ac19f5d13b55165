"""Step 2: match the unseen classes' descriptors to unlabelled images, and move them there."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from nearclass._checks import Floats, Ints, as_matrix, check_integer, check_number
from nearclass.core.statistics import class_means

_MAX_STEPS = 1000
_MAX_SIMPLEX_PIVOTS = 100_000_000


@dataclass(frozen=True)
class Correspondence:
    """A feasible point of Das and Lee's equation 7.

    Attributes:
        matrix: C, (descriptors, images). Rows sum to 1 and columns to descriptors / images.
        objective: Its value of equation 7.
        gap: The duality gap: the optimum is no more than this below `objective`.
        n_steps: The conditional-gradient steps taken.
    """

    matrix: Floats
    objective: float
    gap: float
    n_steps: int


def solve_correspondence(
    descriptors: Any,
    images: Any,
    *,
    groups: Any = None,
    group_weight: float = 0.1,
    n_steps: int | None = None,
    tol: float = 1e-3,
) -> Correspondence:
    """Minimise ‖CU − A‖² + λ_g Σ‖C[class, image]‖ by conditional gradient (Algorithm 1).

    Args:
        descriptors: A, the unseen classes' descriptors mapped to feature space.
        images: U, the features of unlabelled images of those classes.
        groups: Each descriptor's class; by default each is its own. The group term is then
            constant, so `group_weight` acts only where a class has several descriptors.
        group_weight: λ_g.
        n_steps: Stop after this many steps; one is plain optimal transport. With None, run until
            the gap is within `tol`, and warn if a thousand steps do not get there.
        tol: The gap that counts as converged, as a share of the starting objective.
    """
    descriptors = as_matrix(descriptors, "descriptors")
    images = as_matrix(images, "images", width=descriptors.shape[1])
    if not (len(descriptors) and len(images)):
        raise ValueError("descriptors and images each need at least one row")
    groups = np.arange(len(descriptors)) if groups is None else np.asarray(groups)
    if groups.shape != (len(descriptors),):
        raise ValueError(f"groups must name a class for each of the {len(descriptors)} descriptors")
    limit = _MAX_STEPS if n_steps is None else check_integer(n_steps, "n_steps")
    check_number(tol, "tol")
    group_weight = check_number(group_weight, "group_weight")
    steps = conditional_gradient(descriptors, images, groups, group_weight)
    good_enough = tol * next(steps).objective
    result = next(step for step in steps if step.n_steps == limit or step.gap <= good_enough)
    if n_steps is None and result.gap > good_enough:
        warnings.warn(
            f"the correspondence did not converge in {limit} steps: its duality gap is "
            f"{result.gap:.3g}, above {good_enough:.3g}. Raise tol, or give a larger n_steps",
            ConvergenceWarning,
            stacklevel=2,
        )
    return result


def move_descriptors(descriptors: Any, images: Any, matrix: Any) -> Floats:
    """Return A′: each descriptor replaced by the mean of the images that correspond to it most.

    A descriptor that wins no image stays where it was.
    """
    descriptors = as_matrix(descriptors, "descriptors")
    images = as_matrix(images, "images", width=descriptors.shape[1])
    matrix = as_matrix(matrix, "matrix", width=len(images))
    if len(matrix) != len(descriptors):
        raise ValueError(f"matrix has {len(matrix)} rows for {len(descriptors)} descriptors")
    winners = matrix.argmax(axis=0)
    has_images = np.bincount(winners, minlength=len(descriptors)) > 0
    return np.where(has_images[:, None], class_means(images, winners, len(matrix)), descriptors)


def conditional_gradient(
    descriptors: Floats, images: Floats, groups: Ints, group_weight: float
) -> Iterator[Correspondence]:
    """Yield the start and then every iterate of Algorithm 1."""
    groups = np.unique(groups, return_inverse=True)[1]
    # Rows of C sum to 1, so moving the origin changes nothing but the rounding.
    origin = images.mean(axis=0, dtype=np.float64)
    descriptors, images = descriptors - origin, images - origin
    # The paper starts from 1 / (descriptors × images), which breaks its own constraints.
    matrix = np.full((len(descriptors), len(images)), 1 / len(images))
    lower_bound, potentials = -np.inf, None
    for step in count():
        objective, gradient = correspondence_loss(matrix, descriptors, images, groups, group_weight)
        vertex, potentials = _cheapest_vertex(gradient, potentials)
        lower_bound = max(lower_bound, objective + float(np.vdot(gradient, vertex - matrix)))
        yield Correspondence(matrix, objective, max(objective - lower_bound, 0.0), step)
        matrix = matrix + 2 / (step + 3) * (vertex - matrix)


def correspondence_loss(
    matrix: Floats, descriptors: Floats, images: Floats, groups: Ints, group_weight: float
) -> tuple[float, Floats]:
    """Return equation 7's objective and its gradient at a positive `matrix`.

    The iterates are positive: no step is long enough to forget the uniform start.
    """
    residuals = matrix @ images - descriptors
    sizes = np.bincount(groups)
    norms = np.sqrt(class_means(matrix**2, groups, len(sizes)) * sizes[:, None])
    objective = float((residuals**2).sum() + group_weight * norms.sum())
    return objective, 2 * residuals @ images.T + group_weight * matrix / norms[groups]


def _cheapest_vertex(costs: Floats, potentials: Any) -> tuple[Floats, Any]:
    """Solve the linear step by network simplex, warm-started from the last step's potentials."""
    import ot  # slow to import: it loads torch where that is installed

    n_descriptors, n_images = costs.shape
    plan, log = ot.emd(
        np.full(n_descriptors, 1 / n_descriptors),
        np.full(n_images, 1 / n_images),
        (costs - costs.min()) / (np.ptp(costs) or 1.0),
        numItermax=_MAX_SIMPLEX_PIVOTS,
        log=True,
        potentials_init=potentials,
    )
    if log["result_code"] != 1:
        raise RuntimeError(f"the network simplex did not reach an optimal plan: {log['warning']}")
    return plan * n_descriptors, (log["u"], log["v"])
