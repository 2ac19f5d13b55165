"""The DA-NBNN loop: adopt target images, drop source images, relearn the metrics."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearclass._checks import Floats
from nearclass.nbnn.matches import Matches
from nearclass.nbnn.metric import learn_metrics
from nearclass.nbnn.selection import choose_sources, choose_targets


@dataclass(frozen=True)
class Settings:
    n_rounds: int
    per_class: int
    lambda_s: float
    lambda_t: float
    gamma_step: float
    max_iter: int
    n_jobs: int | None


@dataclass(frozen=True)
class Round:
    metrics: Floats
    distances: Floats  # from every image of the pool to every class, after the round
    summary: dict[str, Any]


def run_rounds(matches: Matches, n_source: int, settings: Settings) -> Iterator[Round]:
    """Adapt a pool of `n_source` source images followed by the target's, updating `matches`.

    Target images that start with a class are the labelled ones. They never leave, and weigh as
    much as the weightier domain.
    """
    codes, n_classes = matches.codes, matches.pool.n_classes
    is_source = np.arange(len(codes)) < n_source
    is_labelled_target = ~is_source & (codes >= 0)
    distances = matches.image_distances()

    for k in range(1, settings.n_rounds + 1):
        unlabelled = np.flatnonzero(~is_source & (codes < 0))
        chosen, added_codes = choose_targets(distances[unlabelled], settings.per_class)
        added = unlabelled[chosen]

        # A class gives up no more images than it adopts, so none is ever emptied.
        quotas = np.bincount(added_codes, minlength=n_classes)
        sources = np.flatnonzero(is_source & (codes >= 0))
        removed = sources[choose_sources(distances[sources], codes[sources], quotas)]
        matches.update(added, added_codes, removed)

        gamma_t = min(settings.gamma_step * k, 1.0)
        weights = np.where(is_source, 1 - gamma_t, gamma_t)
        weights[is_labelled_target] = max(gamma_t, 1 - gamma_t)
        trade_offs = np.where(is_source, settings.lambda_s, settings.lambda_t)
        anchors = matches.anchors()
        solution = learn_metrics(
            matches.scatters(anchors),
            codes[anchors],
            weights[anchors],
            trade_offs[anchors],
            settings.max_iter,
            settings.n_jobs,
        )
        distances = matches.image_distances(solution.metrics)
        summary = {
            "round": k,
            "gamma_t": gamma_t,
            "objective": solution.objective,
            "active_triplets": solution.n_active,
            "added": (added - n_source).tolist(),
            "removed": removed.tolist(),
        }
        yield Round(solution.metrics, distances, summary)
