"""The DA-NBNN loop: change the training set, relearn the metrics, and judge the batch."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from nearclass._checks import Floats, Ints
from nearclass.engine.batch import Batch, log_posteriors
from nearclass.engine.graph import TOO_FEW_ITEMS
from nearclass.nbnn.classifier import scores_of
from nearclass.nbnn.consensus import MOST_IMAGES, Consensus, Ensemble
from nearclass.nbnn.matches import Matches
from nearclass.nbnn.metric import Solution, halfway_to_identity, learn_metrics
from nearclass.nbnn.records import MetricFit
from nearclass.nbnn.selection import Change, by_confidence, by_margin
from nearclass.trust.calibration import estimate_accuracy, matching_temperature

_LARGE_CLASS = 10


@dataclass(frozen=True)
class RoundSettings:
    n_rounds: int
    per_class: int
    lambda_s: float
    lambda_t: float
    gamma_step: float
    max_iter: int
    as_published: bool
    n_jobs: int | None


class Verdict(NamedTuple):
    probabilities: Floats
    temperature: float
    accuracy: float
    consensus: Consensus | None
    batch: Batch | None


class Rounds:
    """Adapts to the images of a pool that follow its `n_source` source images.

    `ensemble_of` is given NBNN's first logits for them, if there is to be a consensus.

    Attributes:
        distances: From every image of the pool to every class, under the latest `metrics`.
        fitted: The target's probabilities before adapting.
        stays_put: Whether its unlabelled images move nothing, being too few or not needed.
    """

    def __init__(
        self,
        matches: Matches,
        fit: MetricFit,
        settings: RoundSettings,
        ensemble_of: Callable[[Floats], Ensemble],
    ) -> None:
        n_source, codes = len(fit.gallery), matches.codes
        self._matches, self._n_source, self._settings = matches, n_source, settings
        self.metrics, self.distances = fit.metrics, matches.image_distances()
        self._source_accuracy = _held_out_accuracy(self.distances[:n_source], codes[:n_source])
        logits = scores_of(self.distances[n_source:]) / fit.temperature
        self.fitted, self._unlabelled = softmax(logits, axis=1), codes[n_source:] < 0
        n_labelled, n_unlabelled = np.bincount(self._unlabelled, minlength=2).tolist()
        is_useful = settings.as_published or (
            n_unlabelled > TOO_FEW_ITEMS and n_labelled <= MOST_IMAGES
        )
        self.stays_put = not is_useful or settings.n_rounds == 0 or logits.shape[1] == 1
        self._ensemble = None if settings.as_published or self.stays_put else ensemble_of(logits)
        # The paper adds labelled target images to the source.
        self._is_source = codes >= 0 if settings.as_published else np.arange(len(codes)) < n_source
        self._is_labelled_target = ~self._is_source & (codes >= 0)

    def run(self, k: int) -> tuple[Change, float, Solution]:
        """Run round k, and return its Γ_t too. Labelled images weigh as the weightier domain."""
        settings, matches = self._settings, self._matches
        matches.update(*(change := self._select()))
        gamma_t = min(settings.gamma_step * k, 1.0)
        weights = np.where(self._is_source, 1 - gamma_t, gamma_t)
        weights[self._is_labelled_target] = max(gamma_t, 1 - gamma_t)
        trade_offs = np.where(self._is_source, settings.lambda_s, settings.lambda_t)
        anchors = matches.anchors()
        solution = learn_metrics(
            matches.scatters(anchors),
            matches.codes[anchors],
            weights[anchors],
            trade_offs[anchors],
            0 if self.stays_put and self._unlabelled.all() else settings.max_iter,
            settings.n_jobs,
        )
        learnt = solution.metrics
        self.metrics = learnt if settings.as_published else halfway_to_identity(learnt)
        self.distances = matches.image_distances(self.metrics)
        return change, gamma_t, solution

    def verdict(self) -> Verdict:
        """Judge the batch after the last round."""
        scores, free = scores_of(self.distances[self._n_source :]), self._unlabelled
        temperature = self._temperature(scores)
        if (ensemble := self._ensemble) is None:
            return Verdict(softmax(scores / temperature, axis=1), temperature, math.nan, None, None)
        consensus = Consensus(ensemble.weights, ensemble.bias, temperature)
        batch = ensemble.items.batch(ensemble.posteriors(scores / temperature), ensemble.smoothing)
        scores, opinions = log_posteriors(batch.posteriors), [o[free] for o in ensemble.opinions]
        accuracy = estimate_accuracy(scores[free].argmax(axis=1), opinions)
        accuracy = max(min(accuracy, self._source_accuracy), 1 / scores.shape[1])
        temperature = matching_temperature(scores[free], accuracy)
        probabilities = softmax(scores / temperature, axis=1)
        return Verdict(probabilities, temperature, accuracy, consensus, batch)

    def _select(self) -> Change:
        codes, per_class = self._matches.codes, 0 if self.stays_put else self._settings.per_class
        if self._ensemble is None:
            return by_margin(self.distances, codes, self._is_source, per_class)
        scores = scores_of(self.distances[self._n_source :])
        posteriors = self._ensemble.posteriors(scores / self._temperature(scores))
        return by_confidence(posteriors, codes, per_class)

    def _temperature(self, scores: Floats) -> float:
        """Keep the fitted confidence: metrics widen the scores' gaps more than they help."""
        return matching_temperature(scores, float(self.fitted.max(axis=1).mean()))


def _held_out_accuracy(distances: Floats, codes: Ints) -> float:
    """Return the source's leave-one-out accuracy, which a target seldom exceeds.

    Small classes do not count: NBNN punishes them too much for the image that they lose.
    """
    hits = (distances.argmin(axis=1) == codes)[np.bincount(codes)[codes] >= _LARGE_CLASS]
    return float(hits.mean()) if len(hits) else 1.0
