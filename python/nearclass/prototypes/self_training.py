"""Self-training: adopt a batch's surest rows, and damp the directions in which domains differ.

It joins the two papers' ideas. As in DA-NBNN, target items are adopted a few at a time under a
metric that is learnt again each round. As in Das and Lee, classes move towards their items.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.special import softmax

from nearclass._checks import Floats, Ints
from nearclass.core.labels import UNLABELLED
from nearclass.core.statistics import class_means, root_mean_square, unit_length
from nearclass.prototypes import constants
from nearclass.prototypes.graph import neighbour_graph, propagate
from nearclass.prototypes.points import SOURCE_ROW_WEIGHT
from nearclass.prototypes.shares import doubt_of_unevenness, learnt_prior, matching_prior

_LEAST_PROBABILITY = 1e-6  # a shift can make the fitted model sure and wrong

PriorRule = Callable[[Floats], Floats]  # from a batch's posteriors under an even prior


@dataclass(frozen=True, eq=False)
class Problem:
    """Both domains on the same principal axes.

    Attributes:
        source, source_codes: The labelled rows.
        batch, codes: The target's rows, and the few labels there are.
        fitted: The fitted model's posteriors for the batch.
        adoptable: The positions of the batch's rows that are no strangers.
    """

    source: Floats
    source_codes: Ints
    batch: Floats
    codes: Ints
    fitted: Floats
    adoptable: Ints

    @property
    def smoothing(self) -> float:
        return constants.SMOOTHING

    @property
    def plain(self) -> Floats:
        """The batch on the unit sphere, before any metric is learnt."""
        return unit_length(self.batch)

    def learn(self, rows: Floats, codes: Ints) -> "CosineClassifier":
        """Fit a classifier to the source and to the adopted `rows`."""
        return align(*self._source_moments, len(self.source), rows, codes)

    def first_prior(self, posteriors: Floats) -> Floats:
        """The prior for as long as the batch may be even."""
        return learnt_prior(posteriors, doubt=1.0)

    @cached_property
    def _source_moments(self) -> tuple[Floats, Floats]:
        means = class_means(self.source, self.source_codes, self.fitted.shape[1])
        residuals = self.source - means[self.source_codes]
        return means, residuals.T @ residuals


@dataclass(frozen=True, eq=False)
class CosineClassifier:
    """The class `means` under a learnt metric, which `transform` makes Euclidean."""

    means: Floats
    transform: Floats

    def embed(self, rows: Floats) -> Floats:
        """Map rows to the unit sphere.

        A constant last coordinate gives a direction to a class that lies amid the others.
        """
        whitened = (rows - self.means.mean(axis=0)) @ self.transform
        return unit_length(np.column_stack([whitened, np.full(len(rows), self._height)]))

    def posteriors(self, embedded: Floats, fitted: Floats) -> Floats:
        """Weigh the cosines with the `fitted` posteriors, so that pseudo-labels cannot drift."""
        temperature, anchor = self._weights
        cosines = embedded @ self.embed(self.means).T
        return softmax(cosines / temperature + anchor * np.log(fitted + _LEAST_PROBABILITY), axis=1)

    @property
    def _height(self) -> float:
        return root_mean_square((self.means - self.means.mean(axis=0)) @ self.transform) / 2

    @property
    def _weights(self) -> tuple[float, float]:
        return constants.TEMPERATURE, constants.ANCHOR


def train(
    problem: Problem, known_shares: Floats | None
) -> tuple[CosineClassifier, Floats, PriorRule]:
    """Self-train under the prior that suits the batch.

    A shift and a few classes both skew the first predictions. Training under an even prior undoes
    the shift, so only a batch that still looks uneven is trained again, with its prior learnt.
    """
    prior_of: PriorRule = problem.first_prior
    if known_shares is not None:
        prior_of = partial(matching_prior, shares=known_shares)
    classifier, posteriors = self_train(problem, prior_of)
    counts = np.bincount(posteriors.argmax(axis=1), minlength=posteriors.shape[1])
    # The second term is twice the unevenness of a random sample of this size.
    expected = constants.SHARE_NOISE + 2 * len(counts) / len(posteriors)
    if known_shares is None and (doubt := doubt_of_unevenness(counts / counts.sum(), expected)) < 1:
        prior_of = partial(learnt_prior, doubt=doubt)
        classifier, posteriors = self_train(problem, prior_of)
    return classifier, posteriors, prior_of


def self_train(problem: Problem, prior_of: PriorRule) -> tuple[CosineClassifier, Floats]:
    """Return the last round's classifier, and the batch's posteriors under it."""

    def smoothed(embedded: Floats, posteriors: Floats) -> Floats:
        known = clamp(with_prior(posteriors, prior_of(posteriors)), problem.codes)
        spread = propagate(neighbour_graph(embedded), known, problem.smoothing)
        return clamp(spread, problem.codes)

    posteriors = smoothed(problem.plain, problem.fitted)
    for number in range(1, constants.ROUNDS + 1):
        adopted = surest_of_each_class(posteriors, problem.adoptable, number / constants.ROUNDS)
        classifier = problem.learn(problem.batch[adopted], posteriors[adopted].argmax(axis=1))
        embedded = classifier.embed(problem.batch)
        posteriors = smoothed(embedded, classifier.posteriors(embedded, problem.fitted))
    return classifier, posteriors


def surest_of_each_class(posteriors: Floats, candidates: Ints, share: float) -> Ints:
    """Select a `share` of each predicted class's candidates (Wang and Breckon 2020)."""
    ranked = candidates[np.argsort(-posteriors[candidates].max(axis=1), kind="stable")]
    labels = posteriors[ranked].argmax(axis=1)
    by_class = (ranked[labels == label] for label in np.unique(labels))
    return np.concatenate([rows[: int(np.ceil(share * len(rows)))] for rows in by_class])


def align(
    source_means: Floats, source_scatter: Floats, n_source: int, rows: Floats, codes: Ints
) -> CosineClassifier:
    """Fit linear discriminant analysis to the source and to adopted `rows`, as one domain.

    The scatter of the gaps between each class's two means is added to the covariance. Directions
    in which the domains differ then count for little, as in nuisance attribute projection
    (Solomonoff et al. 2005), with no need to know which classes the batch holds.
    """
    counts = np.bincount(codes, minlength=len(source_means))
    target_means = class_means(rows, codes, len(counts))
    residuals = rows - target_means[codes]
    gaps = np.where(counts[:, None] > 0, target_means - source_means, 0)
    covariance = (source_scatter + residuals.T @ residuals) / (n_source + len(rows))
    covariance += gaps.T @ gaps / np.count_nonzero(counts)
    parts = constants.REACH * counts / (counts + SOURCE_ROW_WEIGHT)
    return CosineClassifier(source_means + parts[:, None] * gaps, whitening_of(covariance))


def whitening_of(covariance: Floats) -> Floats:
    variances, axes = np.linalg.eigh(covariance)
    return axes / np.sqrt(variances + constants.GAP_SHRINKAGE * variances.mean() + 1e-12)


def with_prior(posteriors: Floats, prior: Floats) -> Floats:
    """Apply Bayes' rule to posteriors that assumed an even prior."""
    joint = (posteriors + 1e-12) * prior
    return joint / joint.sum(axis=1, keepdims=True)


def clamp(posteriors: Floats, codes: Ints) -> Floats:
    """Make the labelled rows certain."""
    certain = codes[:, None] == np.arange(posteriors.shape[1])
    return np.where(codes[:, None] == UNLABELLED, posteriors, certain)
