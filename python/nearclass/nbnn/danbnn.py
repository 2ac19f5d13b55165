"""Domain-adaptive NBNN."""

import hashlib
from typing import Any

import numpy as np
from scipy.special import softmax
from tqdm.auto import tqdm

from nearclass._checks import Floats, Ints, check_integer, check_number
from nearclass._gallery import NO_IMAGE, Gallery
from nearclass.bags import Bags
from nearclass.nbnn.adaptation import Settings, run_rounds
from nearclass.nbnn.classifier import nearest_class_distance, scores_of
from nearclass.nbnn.i2cdml import MetricClassifier
from nearclass.nbnn.matches import Matches
from nearclass.nbnn.metric import identity_metrics
from nearclass.trust import check_adaptation, matching_temperature


class DANBNN(MetricClassifier):
    """DA-NBNN (Tommasi and Caputo, 2013). Until it is adapted, it is plain NBNN.

    Each round adopts some target images with their predicted classes, removes the source images
    farthest beyond the margin, and relearns a metric per class. The defaults are the paper's.

    Args:
        n_rounds: Rounds of adaptation.
        per_class: The most images of each class that a round adopts, and that it removes.
        lambda_s: The weight of the source's margin violations against its own-class distances.
        lambda_t: The same for the target.
        gamma_step: Round k weighs the target by Γ_t = min(k * gamma_step, 1), and Γ_s = 1 − Γ_t.
        max_iter: Steps of the metric solver in each round.
        n_components: Wider descriptors are projected onto this many principal axes; None keeps all.
        max_memory_gb: A job that would need more is refused before it starts.
        progress: Show a progress bar on standard error.
        n_jobs: Threads. None follows OMP_NUM_THREADS and threadpoolctl, and -1 is every core.

    Attributes:
        history_: A dict for each round: `round`, `gamma_t`, `objective`, `active_triplets`, `added`
            (positions among the target images), `added_labels`, and `removed` (among the source's).
        check_: After `adapt`, a `nearclass.trust.AdaptationCheck`.
    """

    history_: list[dict[str, Any]]
    adopted_: dict[str, int]  # each adopted image's place in the gallery, by its digest

    def __init__(
        self,
        n_rounds: int = 5,
        *,
        per_class: int = 2,
        lambda_s: float = 0.5,
        lambda_t: float = 0.5,
        gamma_step: float = 0.1,
        max_iter: int = 40,
        n_components: int | None = 64,
        max_memory_gb: float = 4.0,
        progress: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.n_rounds = n_rounds
        self.per_class = per_class
        self.lambda_s = lambda_s
        self.lambda_t = lambda_t
        self.gamma_step = gamma_step
        self.max_iter = max_iter
        self.n_components = n_components
        self.max_memory_gb = max_memory_gb
        self.progress = progress
        self.n_jobs = n_jobs

    def _fit(self, X: Bags, codes: Ints) -> None:
        self._settings()
        width = self._metric_width(X)
        self._require_memory(int(X.sizes.sum()), len(X), width)
        self._store_source(X, codes, width)
        self.n_iter_ = self.max_iter
        self.metrics_ = identity_metrics(len(self.classes_), width)
        self.history_, self.adopted_ = [], {}
        self._calibrate()
        self.source_temperature_ = self.temperature_

    def _forget_adaptation(self) -> None:
        super()._forget_adaptation()
        self.metrics_ = identity_metrics(len(self.classes_), self.frame_.width)
        self.history_, self.adopted_, self.temperature_ = [], {}, self.source_temperature_

    def _adapt(self, X: Bags, codes: Ints) -> None:
        settings, n_source = self._settings(), len(self.source_codes_)
        most_adopted = settings.n_rounds * settings.per_class * len(self.classes_)
        self._require_memory(
            int(self.gallery_.offsets[n_source] + X.sizes.sum()),
            n_source + min(len(X), int((codes >= 0).sum()) + most_adopted),
            self.frame_.width,
        )
        metrics, history = identity_metrics(len(self.classes_), self.frame_.width), []
        with tqdm(desc="Adapting", total=settings.n_rounds + 1, disable=not self.progress) as bar:
            matches = Matches(self._pool_with(X, codes), self.n_jobs)
            before = after = matches.image_distances()[n_source:]
            bar.update()
            for result in run_rounds(matches, n_source, settings):
                metrics, after = result.metrics, result.distances[n_source:]
                labels = self.classes_[matches.codes[n_source:][result.summary["added"]]]
                history.append({**result.summary, "added_labels": labels.tolist()})
                bar.update()

        # Nothing above changed the model, so an interrupted call leaves it as it was.
        targets = np.flatnonzero(matches.codes[n_source:] >= 0)
        pool = matches.pool
        adapted = Gallery(pool.descriptors, pool.offsets, matches.codes, pool.n_classes)
        self.gallery_ = adapted.subset(np.r_[np.arange(n_source), n_source + targets])
        self.metrics_, self.history_ = metrics, history
        self.adopted_ = {
            _digest(X.arrays[image]): n_source + place
            for place, image in enumerate(targets.tolist())
            if codes[image] < 0
        }
        gap = nearest_class_distance(before, X.sizes) / (self.source_distance_ or np.nan)
        self._judge(scores_of(before), scores_of(after), gap)

    def _judge(self, before: Floats, after: Floats, gap: float) -> None:
        """Recalibrate and check the adapted model from the target's scores."""
        fitted = softmax(before / self.source_temperature_, axis=1)
        # Learned metrics widen the scores' gaps by more than they raise the accuracy.
        self.temperature_ = matching_temperature(after, float(fitted.max(axis=1).mean()))
        adapted = softmax(after / self.temperature_, axis=1)
        self.check_ = check_adaptation(fitted, adapted, self.classes_, gap)

    def _own_images(self, bags: Bags) -> Ints | None:
        # An adopted image's label is only a guess, which its own descriptors would make certain.
        if not self.adopted_:
            return None
        return np.repeat([self.adopted_.get(_digest(bag), NO_IMAGE) for bag in bags], bags.sizes)

    def _settings(self) -> Settings:
        return Settings(
            n_rounds=check_integer(self.n_rounds, "n_rounds", 0),
            per_class=check_integer(self.per_class, "per_class"),
            lambda_s=check_number(self.lambda_s, "lambda_s", 0, 1),
            lambda_t=check_number(self.lambda_t, "lambda_t", 0, 1),
            gamma_step=check_number(self.gamma_step, "gamma_step", 0, 1),
            max_iter=check_integer(self.max_iter, "max_iter", 0),
            n_jobs=self.n_jobs,
        )


def _digest(bag: Floats) -> str:
    return hashlib.sha256(bag.astype(np.float64, copy=False).tobytes()).hexdigest()
