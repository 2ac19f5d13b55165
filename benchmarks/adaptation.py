"""What adapting and learning from labels cost on large batches, for asv."""

import copy
from typing import Any

import numpy as np

import nearclass as nc

from .measure import best_seconds, in_unit, resident_megabytes


class LargeBatch:
    """100,000 synthetic embeddings of 31 classes in 384 dimensions, and 3,000 source rows."""

    timeout = 600

    def setup(self) -> None:
        rng = np.random.default_rng(0)
        means, shift = 0.4 * rng.standard_normal((31, 384)), 0.3 * rng.standard_normal(384)

        def rows(count: int, centres: Any) -> Any:
            points = rng.standard_normal((count, 384), np.float32)
            points += centres.astype(np.float32)[np.arange(count) % 31]
            return points

        self.model = nc.PrototypeClassifier().fit(rows(3000, means), np.arange(3000) % 31)
        self.batch = rows(100_000, means + shift)

    @in_unit("x the time of 10,000 rows")
    def track_time(self) -> float:
        adapt, batch = self.model.adapt, self.batch
        few, many = best_seconds(lambda: adapt(batch[:10_000]), lambda: adapt(batch), turns=1)
        return many / few

    @in_unit("MB, the whole process")
    def track_peak(self) -> float:
        return resident_megabytes(lambda: self.model.adapt(self.batch))[1]

    @in_unit("x the speed of adapting")
    def track_round_of_labels(self) -> float:
        """On 10,000 rows with 100 labels: learn 10 more, and choose the next 10."""
        batch, truth = self.batch[:10_000], np.arange(10_000) % 31
        model = copy.copy(self.model).adapt(batch).partial_fit(batch[:100], truth[:100])

        def one_round() -> None:
            taught = copy.copy(model).partial_fit(batch[100:110], truth[100:110])
            nc.trust.worth_labelling(taught, batch, 10)

        adapting, labelling = best_seconds(lambda: self.model.adapt(batch), one_round, turns=1)
        return adapting / labelling

    @in_unit("MB, the whole process")
    def track_peak_with_labels(self) -> float:
        """Adapt, learn 1,000 labels, choose the next 10, and predict every row."""

        def job() -> None:
            model = self.model.adapt(self.batch)
            model.partial_fit(self.batch[:1000], np.arange(1000) % 31)
            nc.trust.worth_labelling(model, self.batch, 10)
            model.predict_proba(self.batch)

        return resident_megabytes(job)[1]
