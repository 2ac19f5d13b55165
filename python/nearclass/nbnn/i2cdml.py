"""NBNN with a learned metric for each class."""

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from nearclass._checks import Floats, Ints, check_integer, check_number
from nearclass.bags import Bags
from nearclass.core.estimator import declare, from_fit, from_latest
from nearclass.core.layout import Layout
from nearclass.nbnn.classifier import GalleryChange, GalleryClassifier, GalleryFit
from nearclass.nbnn.matches import Matches
from nearclass.nbnn.metric import identity_metrics
from nearclass.search.gallery import Gallery


@dataclass(frozen=True, eq=False)
class MetricFit(GalleryFit):
    metrics: Floats  # in the coordinates of `frame`
    n_iter: int


@dataclass(frozen=True, eq=False)
class MetricChange(GalleryChange):
    metrics: Floats


Fitted = TypeVar("Fitted", bound=MetricFit)
Adapted = TypeVar("Adapted", bound=MetricChange)


class MetricClassifier(GalleryClassifier[Fitted, Adapted]):
    """A gallery whose residuals are weighed by a metric for each class.

    Attributes:
        metrics_: Those metrics, on descriptors that are centred, scaled and projected.
        n_iter_: The solver's steps.
    """

    max_iter: int
    max_memory_gb: float

    metrics_ = from_latest("metrics")
    n_iter_ = from_fit("n_iter")

    @property
    def components_(self) -> Floats:
        """Each class's linear map L, with W = LᵀL: (classes, components, features)."""
        frame = self._fitted.frame
        values, vectors = np.linalg.eigh(self.metrics_.astype(np.float64))
        components = np.sqrt(values.clip(min=0))[:, :, None] * vectors.swapaxes(1, 2) * frame.scale
        return components if frame.axes is None else components @ frame.axes.T

    def get_mahalanobis_matrix(self) -> Floats:
        """Return each class's metric W on the descriptors as given: (classes, d, d)."""
        components = self.components_
        return components.swapaxes(1, 2) @ components

    def _fit_euclidean(self, bags: Bags, codes: Ints, layout: Layout) -> MetricFit:
        """Fit plain NBNN, which is where metric learning starts."""
        check_integer(self.max_iter, "max_iter", 0)
        check_number(self.max_memory_gb, "max_memory_gb")
        width = self._frame_width(bags)
        self._require_memory(int(bags.sizes.sum()), len(bags), layout.n_classes, width)
        metrics = identity_metrics(layout.n_classes, width)
        plain = self._fit_gallery(bags, codes, layout, metrics)
        return MetricFit(**vars(plain), metrics=metrics, n_iter=self.max_iter)

    def _require_memory(
        self, n_rows: int, n_training: int, n_classes: int, width: int, n_cells: int = 0
    ) -> None:
        """Refuse, before any work, to learn from `n_training` images in a pool of `n_rows`.

        `n_cells` counts the words of all VLAD vectors.
        """
        limit = 1e9 * self.max_memory_gb

        def needed(d: int) -> int:
            descriptors, matches = (12 * n_rows + 8 * n_cells) * d, 8 * n_rows * (n_classes + 8)
            return descriptors + matches + 2 * (n_training + 64) * n_classes * d * (d + 1)

        if needed(width) > limit:
            fitting = [d for d in range(1, width) if needed(d) <= limit]
            remedy = f"set n_components to {fitting[-1]} or less" if fitting else "use fewer images"
            raise MemoryError(
                f"{type(self).__name__} needs {needed(width) / 1e9:.3g} GB for this job, past "
                f"max_memory_gb={self.max_memory_gb:g}: raise that, or {remedy}"
            )

    def _metrics(self) -> Floats:
        return self.metrics_


@declare("i2cdml", takes="bags", fitted=MetricFit, adapted=MetricChange, method="i2cdml")
@dataclass(eq=False, repr=False, kw_only=True)
class I2CDML(MetricClassifier[MetricFit, MetricChange]):
    """Image-to-class distance metric learning (Wang, Hu and Chia, 2010).

    Learns a Mahalanobis metric per class, under which each training image is nearer to its own
    class than to any other by a margin. `adapt` only adds labelled target images, and relearns.

    Args:
        trade_off: λ, the weight of margin violations against own-class distances.
        max_iter: Steps of the solver.
        n_components: Wider descriptors are projected onto this many principal axes; None keeps all.
        max_memory_gb: A job that would need more is refused before it starts.
        n_jobs: Threads. None follows OMP_NUM_THREADS and threadpoolctl, and -1 is every core.
    """

    trade_off: float = 0.5
    max_iter: int = 40
    n_components: int | None = 64
    max_memory_gb: float = 4.0
    n_jobs: int | None = None

    def _fit(self, X: Bags, codes: Ints, layout: Layout) -> MetricFit:
        check_number(self.trade_off, "trade_off", 0, 1)
        # The metrics see every source image, so only the plain distances can be calibrated.
        plain = self._fit_euclidean(X, codes, layout)
        return replace(plain, metrics=self._learn(plain.gallery))

    def _adapt(self, X: Bags, codes: Ints) -> MetricChange | None:
        if len(added := self._as_gallery(X[codes >= 0], codes[codes >= 0])) == 0:
            return None
        pool, width = self._fitted.gallery.followed_by(added), self._fitted.frame.width
        self._require_memory(len(pool.descriptors), len(pool), pool.n_classes, width)
        return MetricChange(added, np.arange(0), self._learn(pool))

    def _learn(self, gallery: Gallery) -> Floats:
        matches, weights = Matches(gallery, self.n_jobs), np.ones(len(gallery))
        return matches.learn(weights, weights * self.trade_off, self.max_iter).metrics
