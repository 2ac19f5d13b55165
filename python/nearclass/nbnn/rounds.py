"""The DA-NBNN loop: change the training set, relearn the metrics, and judge the batch."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import softmax

from nearclass._checks import Floats, Ints
from nearclass.bags import Bags
from nearclass.engine.batch import Batch, log_posteriors
from nearclass.engine.graph import TOO_FEW_ITEMS
from nearclass.engine.labelled import digest
from nearclass.nbnn.classifier import nearest_class_distance, scores_of
from nearclass.nbnn.consensus import MOST_IMAGES, Consensus, Ensemble
from nearclass.nbnn.i2cdml import MetricChange, MetricFit
from nearclass.nbnn.matches import Matches
from nearclass.nbnn.metric import halfway_to_identity
from nearclass.nbnn.selection import Change, by_confidence, by_margin
from nearclass.search.gallery import Gallery
from nearclass.trust.calibration import estimate_accuracy, matching_temperature
from nearclass.trust.check import AdaptationCheck, check_adaptation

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


@dataclass(frozen=True)
class RoundSummary:
    round: int
    gamma_t: float
    objective: float
    active_triplets: int
    added: list[int]
    removed: list[int]
    added_labels: list[Any]


@dataclass(frozen=True, eq=False)
class PseudoLabelling(MetricChange):
    """The outcome of DA-NBNN's rounds."""

    temperature: float
    pseudo_labelled: dict[str, int]  # each added image's place in the gallery, by its digest
    history: list[RoundSummary]
    check: AdaptationCheck
    consensus: Consensus | None  # both are None if the distances alone decide
    batch: Batch | None


class Rounds:
    """Adapts a `fit` to a `target`, in a pool where its images follow the source's.

    `ensemble_of` is given NBNN's first logits for them, if there is to be a consensus.
    """

    def __init__(
        self,
        fit: MetricFit,
        target: Gallery,
        settings: RoundSettings,
        ensemble_of: Callable[[Floats], Ensemble],
    ) -> None:
        self._fit, self._settings, self._n_source = fit, settings, len(fit.gallery)
        self._matches = Matches(fit.gallery.followed_by(target), settings.n_jobs)
        self._metrics, self._history = fit.metrics, list[RoundSummary]()
        # From every image of the pool to every class: at first, and under the latest metrics.
        self._first_distances = self._distances = self._matches.image_distances()
        logits = self._scores() / fit.temperature
        self._before, self._unlabelled = softmax(logits, axis=1), target.codes < 0
        n_labelled, n_unlabelled = np.bincount(self._unlabelled, minlength=2).tolist()
        are_needed = n_unlabelled > TOO_FEW_ITEMS and n_labelled <= MOST_IMAGES
        can_move = settings.n_rounds > 0 and target.n_classes > 1
        self._stays_put = not (can_move and (are_needed or settings.as_published))
        self._ensemble = None if settings.as_published or self._stays_put else ensemble_of(logits)
        # The paper adds labelled target images to the source.
        is_given, places = self._matches.codes >= 0, np.arange(len(self._matches.codes))
        self._is_source = is_given if settings.as_published else places < self._n_source
        self._is_labelled_target = is_given & ~self._is_source

    def run(self, positions: Ints) -> None:
        """Run the next round. `positions` are the target's places in the user's batch."""
        settings, k = self._settings, len(self._history) + 1
        added, added_codes, removed = self._select()
        self._matches.update(added, added_codes, removed)
        gamma_t = min(settings.gamma_step * k, 1.0)
        weights = np.where(self._is_source, 1 - gamma_t, gamma_t)
        weights[self._is_labelled_target] = max(gamma_t, 1 - gamma_t)  # as the weightier domain
        trade_offs = np.where(self._is_source, settings.lambda_s, settings.lambda_t)
        is_idle = self._stays_put and self._unlabelled.all()
        solution = self._matches.learn(weights, trade_offs, 0 if is_idle else settings.max_iter)
        learnt, figures = solution.metrics, (k, gamma_t, solution.objective, solution.n_active)
        self._metrics = learnt if settings.as_published else halfway_to_identity(learnt)
        self._distances = self._matches.image_distances(self._metrics)
        changes = positions[added - self._n_source], removed, self._fit.layout.classes[added_codes]
        self._history.append(RoundSummary(*figures, *(part.tolist() for part in changes)))

    def outcome(self, X: Bags) -> PseudoLabelling:
        """Judge the target after the last round. `X` is its images as they were given."""
        fit, n_source, codes = self._fit, self._n_source, self._matches.codes
        held_out, first = np.split(self._first_distances, [n_source])
        scores, accuracy, consensus, batch = self._scores(), math.nan, None, None
        temperature = self._temperature(scores)
        if ensemble := self._ensemble:
            consensus = Consensus(ensemble.weights, ensemble.bias, temperature)
            posteriors, free = ensemble.posteriors(scores / temperature), self._unlabelled
            batch = ensemble.items.batch(posteriors, ensemble.smoothing)
            scores, opinions = log_posteriors(posteriors), [o[free] for o in ensemble.opinions]
            accuracy = estimate_accuracy(scores[free].argmax(axis=1), opinions)
            accuracy = min(accuracy, _held_out_accuracy(held_out, fit.gallery.codes))
            accuracy = max(accuracy, 1 / scores.shape[1])
            temperature = matching_temperature(scores[free], accuracy)
        after = softmax(scores / temperature, axis=1)
        gap = nearest_class_distance(first, X.sizes) / (fit.source_distance or np.nan)
        check = check_adaptation(self._before, after, fit.layout.classes, gap)
        joined = np.flatnonzero(codes[n_source:] >= 0)
        return PseudoLabelling(
            added=replace(self._matches.pool, codes=codes).subset(n_source + joined),
            removed=np.flatnonzero(codes[:n_source] < 0),
            metrics=self._metrics,
            temperature=temperature,
            pseudo_labelled={
                digest(X.arrays[image]): place
                for place, image in enumerate(joined.tolist(), n_source)
                if not self._is_source[n_source + image]
            },
            history=self._history,
            check=replace(check, estimated_accuracy=accuracy, stayed_put=self._stays_put),
            consensus=consensus,
            batch=batch,
        )

    def _select(self) -> Change:
        codes, per_class = self._matches.codes, 0 if self._stays_put else self._settings.per_class
        if self._ensemble is None:
            return by_margin(self._distances, codes, self._is_source, per_class)
        scores = self._scores()
        posteriors = self._ensemble.posteriors(scores / self._temperature(scores))
        return by_confidence(posteriors, codes, per_class)

    def _scores(self) -> Floats:
        return scores_of(self._distances[self._n_source :])

    def _temperature(self, scores: Floats) -> float:
        """Keep the fitted confidence: metrics widen the scores' gaps more than they help."""
        return matching_temperature(scores, float(self._before.max(axis=1).mean()))


def _held_out_accuracy(distances: Floats, codes: Ints) -> float:
    """Return the source's leave-one-out accuracy, which a target seldom exceeds.

    Small classes do not count: NBNN punishes them too much for the image that they lose.
    """
    hits = (distances.argmin(axis=1) == codes)[np.bincount(codes)[codes] >= _LARGE_CLASS]
    return float(hits.mean()) if len(hits) else 1.0
