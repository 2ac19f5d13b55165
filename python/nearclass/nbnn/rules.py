"""Which rules adapt `DANBNN` to a batch, and how sure it may be afterwards."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from nearclass._checks import Floats, Ints
from nearclass.engine.accuracy import estimate_accuracy
from nearclass.engine.batch import Batch, log_posteriors
from nearclass.engine.graph import TOO_FEW_ITEMS
from nearclass.nbnn.adaptation import Round, Settings, run_rounds
from nearclass.nbnn.classifier import scores_of
from nearclass.nbnn.consensus import MOST_IMAGES, Consensus, Ensemble
from nearclass.nbnn.matches import Matches
from nearclass.nbnn.selection import Change, by_confidence, by_margin
from nearclass.trust.temperature import matching_temperature

_LARGE_CLASS = 10


class Verdict(NamedTuple):
    probabilities: Floats
    temperature: float
    accuracy: float
    consensus: Consensus | None
    batch: Batch | None


class Rules:
    """The rules for the images of a pool that follow its `n_source` source images.

    `ensemble_of` is given NBNN's first logits for them, if there is to be a consensus.

    Attributes:
        fitted: Their probabilities before adapting.
        stays_put: Whether the unlabelled ones move nothing, being too few or not needed.
    """

    def __init__(
        self,
        matches: Matches,
        n_source: int,
        temperature: float,
        settings: Settings,
        ensemble_of: Callable[[Floats], Ensemble],
    ) -> None:
        self._matches, self._n_source, self._settings = matches, n_source, settings
        self._unlabelled = matches.codes[n_source:] < 0
        held_out, distances = np.split(matches.image_distances(), [n_source])
        self._source_accuracy = _held_out_accuracy(held_out, matches.codes[:n_source])
        logits = scores_of(distances) / temperature
        self.fitted = softmax(logits, axis=1)
        n_labelled, n_unlabelled = np.bincount(self._unlabelled, minlength=2).tolist()
        is_useful = settings.as_published or (
            n_unlabelled > TOO_FEW_ITEMS and n_labelled <= MOST_IMAGES
        )
        self.stays_put = not is_useful or settings.n_rounds == 0 or logits.shape[1] == 1
        self._ensemble = None if settings.as_published or self.stays_put else ensemble_of(logits)

        self._is_source = np.arange(len(matches.codes)) < n_source
        if settings.as_published and not settings.as_first_released:
            # The paper adds labelled target images to the source.
            self._is_source = matches.codes >= 0

    def rounds(self) -> Iterator[Round]:
        is_idle = self.stays_put and self._unlabelled.all()
        settings = replace(self._settings, max_iter=0) if is_idle else self._settings
        return run_rounds(self._matches, self._is_source, self._select, settings)

    def verdict(self, distances: Floats) -> Verdict:
        """Judge the batch, given its distances to the classes after the last round."""
        scores, free = scores_of(distances), self._unlabelled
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

    def _select(self, distances: Floats, codes: Ints) -> Change:
        per_class = 0 if self.stays_put else self._settings.per_class
        if self._ensemble is None:
            is_exchange = self._settings.as_first_released
            return by_margin(distances, codes, self._is_source, per_class, is_exchange)
        scores = scores_of(distances[self._n_source :])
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
