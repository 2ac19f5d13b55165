"""Self-training: pseudo-label a batch's surest rows, and damp the directions of the shift.

It joins the two papers' ideas. As in DA-NBNN, target items are labelled a few at a time under a
metric that is learnt again each round. As in Das and Lee, classes move towards their items.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy.special import softmax
from sklearn.utils.extmath import randomized_svd

from nearclass._checks import Floats, Ints
from nearclass.core.statistics import class_means, root_mean_square
from nearclass.engine.batch import Sphere
from nearclass.engine.graph import Graph
from nearclass.engine.priors import (
    learnt_prior,
    predicted_priors,
    shrinkage,
    sinkhorn_scaling,
    with_prior,
)

AXES = 128  # principal axes kept, or twice the classes if that is more; for speed
ROUNDS = 8
GAP_SHRINKAGE = 0.125  # of the covariance, in mean eigenvalues
REACH = 0.5  # a class of the source goes at most half way, so that it serves both domains

_LEAST_PROBABILITY = 1e-6  # a shift can make the fitted model sure and wrong

PriorRule = Callable[[Floats], Floats]  # from a batch's posteriors under an even prior


@dataclass(frozen=True)
class TrainingSettings:
    """How much each kind of evidence counts.

    Attributes:
        temperature: Of the cosines with the learnt class means.
        anchor: The weight of the model's own log posteriors beside those.
        smoothing: α of label propagation.
        balance: From 0 to 1: how hard the first pass pushes against the popular classes.
    """

    temperature: float
    anchor: float
    smoothing: float
    balance: float


@dataclass(frozen=True, eq=False)
class Discriminant:
    """A linear classifier on directions in a learnt metric, which `transform` makes Euclidean."""

    transform: Floats
    sphere: Sphere
    weights: Floats
    anchor: float

    def embed(self, rows: Floats) -> Floats:
        return self.sphere(rows @ self.transform)

    def posteriors(self, embedded: Floats, start: Floats) -> Floats:
        """Weigh in the posteriors from which it started, so that pseudo-labels cannot drift."""
        anchored = self.anchor * np.log(start + _LEAST_PROBABILITY)
        return softmax(embedded @ self.weights.T + anchored, axis=1)


@dataclass(frozen=True, eq=False)
class Problem:
    """A batch, and what a model knows of it.

    Attributes:
        batch, graph: The items' embeddings, and their neighbours there.
        start: The model's posteriors for them.
        candidates: The positions of those that may be given pseudo-labels.
        source, source_codes: Labelled rows of every class, or none at all.
    """

    batch: Floats
    graph: Graph
    start: Floats
    candidates: Ints
    source: Floats
    source_codes: Ints

    @cached_property
    def source_moments(self) -> tuple[Floats, Floats]:
        means = class_means(self.source, self.source_codes, self.start.shape[1])
        residuals = self.source - means[self.source_codes]
        return means, residuals.T @ residuals


@dataclass(frozen=True, eq=False)
class Outcome:
    """`moves` is how far each class went, in units of an item's distance from its own."""

    discriminant: Discriminant
    posteriors: Floats
    moves: Floats
    smoothing: float


def self_train(
    problem: Problem, settings: TrainingSettings, priors: Floats | None, rng: np.random.Generator
) -> Outcome:
    """Self-train on the principal axes, under the known `priors` or a prior that suits the batch.

    A shift and a few classes both skew the first predictions. Training under an even prior undoes
    the shift, so only a batch that still looks uneven is trained again, with its prior learnt.
    """
    n_items, n_classes = problem.start.shape
    axes = principal_axes(np.vstack([problem.source, problem.batch]), n_classes, rng)
    problem = replace(problem, batch=problem.batch @ axes, source=problem.source @ axes)
    wanted, strength = (np.ones(n_classes), settings.balance) if priors is None else (priors, 1.0)
    matching = partial(sinkhorn_scaling, priors=wanted, strength=strength)
    discriminant, means, posteriors = _rounds(problem, settings, matching)
    if priors is None and (evenness := shrinkage(predicted_priors(posteriors), n_items)) < 1:
        learnt = partial(learnt_prior, evenness=evenness)
        discriminant, means, posteriors = _rounds(problem, settings, learnt)

    rows, codes = problem.source, problem.source_codes
    if len(rows) == 0:  # the classes then start at the items that they first won
        rows, codes = problem.batch, problem.start.argmax(axis=1)
    first = _means(rows, codes, n_classes)
    moves = np.linalg.norm(means - first, axis=1) / root_mean_square(rows - first[codes])
    discriminant = replace(discriminant, transform=axes @ discriminant.transform)
    return Outcome(discriminant, posteriors, moves, settings.smoothing)


def _rounds(
    problem: Problem, settings: TrainingSettings, prior_of: PriorRule
) -> tuple[Discriminant, Floats, Floats]:
    def smoothed(graph: Graph, posteriors: Floats) -> Floats:
        return graph.propagate(with_prior(posteriors, prior_of(posteriors)), settings.smoothing)

    posteriors = smoothed(problem.graph, problem.start)
    for number in range(1, ROUNDS + 1):
        chosen = surest_of_each_class(posteriors, problem.candidates, number / ROUNDS)
        means, transform = align(problem, chosen, posteriors[chosen].argmax(axis=1))
        discriminant = _cosine_classifier(problem, means, transform, settings)
        embedded = discriminant.embed(problem.batch)
        posteriors = smoothed(Graph.of(embedded), discriminant.posteriors(embedded, problem.start))
    return discriminant, means, posteriors


def surest_of_each_class(posteriors: Floats, candidates: Ints, share: float) -> Ints:
    """Select a `share` of each predicted class's candidates (Wang and Breckon 2020)."""
    ranked = candidates[np.argsort(-posteriors[candidates].max(axis=1), kind="stable")]
    labels = posteriors[ranked].argmax(axis=1)
    by_class = (ranked[labels == label] for label in np.unique(labels))
    return np.concatenate([rows[: int(np.ceil(share * len(rows)))] for rows in by_class])


def align(problem: Problem, chosen: Ints, codes: Ints) -> tuple[Floats, Floats]:
    """Return the means and whitening of linear discriminant analysis, with the `chosen` rows.

    With a source, the scatter of the gaps between each class's two means is added to the
    covariance. Directions in which the domains differ then count for little, as in nuisance
    attribute projection (Solomonoff et al. 2005), whichever classes the batch holds.
    """
    rows, counts = problem.batch[chosen], np.bincount(codes, minlength=problem.start.shape[1])
    means = _means(rows, codes, len(counts))
    residuals = rows - means[codes]
    if len(problem.source):
        source_means, scatter = problem.source_moments
        gaps = np.where(counts[:, None] > 0, means - source_means, 0)
        covariance = (scatter + residuals.T @ residuals) / (len(problem.source) + len(rows))
        covariance += gaps.T @ gaps / np.count_nonzero(counts)
        means = source_means + REACH * (counts / (counts + 3))[:, None] * gaps
    else:  # the batch's own covariance counts as one row, for when each class has only one
        whole = np.atleast_2d(np.cov(problem.batch.T, bias=True))
        covariance = (residuals.T @ residuals + whole) / len(rows)
    variances, axes = np.linalg.eigh(covariance)
    return means, axes / np.sqrt(variances + GAP_SHRINKAGE * variances.mean() + 1e-12)


def _cosine_classifier(
    problem: Problem, means: Floats, transform: Floats, settings: TrainingSettings
) -> Discriminant:
    """Without a source, the height follows the items' spread and not the means'. Means that lie
    close together then get alike cosines, and cannot split one class.
    """
    spread = means if len(problem.source) else problem.batch
    height = root_mean_square((spread - spread.mean(axis=0)) @ transform) / 2
    sphere = Sphere(means.mean(axis=0) @ transform, height)
    weights = sphere(means @ transform) / settings.temperature
    return Discriminant(transform, sphere, weights, settings.anchor)


def _means(rows: Floats, codes: Ints, n_classes: int) -> Floats:
    """A class without rows lies amid the others."""
    centre = rows.mean(axis=0)
    return centre + class_means(rows - centre, codes, n_classes)


def principal_axes(rows: Floats, n_classes: int, rng: np.random.Generator) -> Floats:
    if rows.shape[1] <= (n_axes := max(AXES, 2 * n_classes)):
        return np.eye(rows.shape[1])
    centred = (rows - rows.mean(axis=0)).astype(np.float32)
    axes = randomized_svd(centred, n_axes, n_iter=4, random_state=rng.integers(2**31))[2]
    return np.ascontiguousarray(axes.T, np.float64)
