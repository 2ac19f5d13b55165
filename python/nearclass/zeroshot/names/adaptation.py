"""Moving classes from their names into a batch of images, on the shared engine."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from nearclass._checks import Floats, Ints
from nearclass.core.statistics import class_means, root_mean_square, unit_length
from nearclass.prototypes.graph import neighbour_graph, neighbours_within, propagate
from nearclass.prototypes.kept import SourceFit
from nearclass.prototypes.self_training import CosineClassifier, Problem, train, whitening_of
from nearclass.prototypes.shares import matching_prior
from nearclass.prototypes.transduction import (
    Outcome,
    Transduction,
    judge_familiarity,
    principal_axes,
    settle,
)
from nearclass.zeroshot.names import constants
from nearclass.zeroshot.names.centring import centring, reason_to_stay_put
from nearclass.zeroshot.names.evidence import NameFit, logit_margins


@dataclass(frozen=True, eq=False)
class BatchMeans(CosineClassifier):
    """Class means that come from pseudo-labels, and so count for less against the names.

    The `height` follows the rows' spread and not the means', so that means which lie close together
    get alike cosines, and cannot split a batch of one class.
    """

    height: float

    @property
    def _height(self) -> float:
        return self.height

    @property
    def _weights(self) -> tuple[float, float]:
        return constants.TEMPERATURE, 1.0


class NameProblem(Problem):
    """The source is the examples, of which a class may have none."""

    @property
    def smoothing(self) -> float:
        return constants.SMOOTHING

    @property
    def plain(self) -> Floats:
        return centred_directions(self.batch)

    def learn(self, rows: Floats, codes: Ints) -> BatchMeans:
        """Fit linear discriminant analysis. A class without rows lies amid the batch."""
        rows, codes = np.vstack([self.source, rows]), np.append(self.source_codes, codes)
        centre = self.batch.mean(axis=0)
        means = centre + class_means(rows - centre, codes, self.fitted.shape[1])
        # The batch's own covariance counts as one row, for when each class has only one.
        residuals = np.vstack([rows - means[codes], (self.batch - centre) / len(self.batch) ** 0.5])
        transform = whitening_of(residuals.T @ residuals / len(rows))
        height = constants.HEIGHT * root_mean_square((self.batch - centre) @ transform)
        return BatchMeans(means, transform, height)

    def first_prior(self, posteriors: Floats) -> Floats:
        """Some names draw more images than others, so lean against the popular ones."""
        return matching_prior(posteriors, np.ones(posteriors.shape[1]), constants.BALANCE)


@dataclass(frozen=True, eq=False)
class NameTransduction(Transduction):
    """Self-training started from the fitted scores less `offsets`, times `gain`."""

    classifier: BatchMeans
    offsets: Floats
    gain: float

    @property
    def _smoothing(self) -> float:
        return constants.SMOOTHING

    @property
    def scores(self) -> Floats:
        return self._tempered(super().scores, self.familiarity)

    def scores_of(self, fitted: SourceFit, X: Floats, start: Floats) -> Floats:
        return self._tempered(super().scores_of(fitted, X, start), self.familiarity_of(fitted, X))

    def _tempered(self, scores: Floats, familiarity: Floats) -> Floats:
        """A cluster lends its certainty to every row near it, so take that from the unfamiliar."""
        return scores * np.clip(familiarity, constants.LEAST_SHARPNESS, 1)[:, None] ** self.weight

    def start_scores(self, fitted: NameFit, X: Floats) -> Floats:
        return self.gain * (fitted.scores(X) - self.offsets)


def transduce(
    fitted: NameFit, X: Floats, codes: Ints, known_shares: Floats | None, rng: np.random.Generator
) -> Outcome:
    """Adapt to the rows `X`."""
    logits, n_classes = fitted.scores(X) / fitted.temperature, fitted.layout.n_classes
    source, batch = fitted.weigh(fitted.source.rows), fitted.weigh(X)
    axes = principal_axes(np.vstack([source, batch]), n_classes, rng)
    source, batch = source @ axes, batch @ axes
    plain = centred_directions(batch)
    neighbours = neighbours_within(plain)

    offsets = centring(logits, neighbours) * logits.mean(axis=0)
    if doubt := reason_to_stay_put(logits - offsets, neighbours):
        offsets, gain = np.zeros(n_classes), 1.0
    else:
        spread = (logits - logits.mean(axis=0)).std(axis=1, ddof=1).mean()
        gain = float(constants.LOGIT_SPREAD / max(spread, constants.LOGIT_SPREAD))
    start = gain * (logits - offsets)

    familiarity, typical = judge_familiarity(
        *logit_margins(logits - offsets), plain, codes, n_classes
    )
    problem = NameProblem(
        source,
        fitted.source.codes,
        batch,
        codes,
        softmax(start, axis=1),
        np.arange(len(X)),  # a small margin between names is too weak a reason to leave a row out
    )
    classifier, _, prior_of = train(problem, known_shares)
    weight = 0.0 if doubt else 1.0
    transduction = NameTransduction(
        rows=X,
        axes=axes,
        typical_margins=typical,
        familiarity=familiarity,
        offsets=offsets * fitted.temperature,
        gain=gain,
        **settle(problem, classifier, prior_of, weight, known_shares),
    )
    labels = transduction.posteriors.argmax(axis=1)
    first, last = (class_means(batch, c, n_classes) for c in (logits.argmax(axis=1), labels))
    moves = np.linalg.norm(last - first, axis=1) / root_mean_square(batch - last[labels])
    # Two second opinions: that of the names on the row's neighbourhood, and the nearest row's.
    by_names = propagate(neighbour_graph(plain), problem.fitted, problem.smoothing).argmax(axis=1)
    backing = (by_names == labels) & (labels[neighbours[:, 0]] == labels)
    return Outcome(transduction, moves, backing.astype(float), doubt)


def centred_directions(rows: Floats) -> Floats:
    return unit_length(rows - rows.mean(axis=0))
