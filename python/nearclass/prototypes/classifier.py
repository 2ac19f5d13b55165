"""Domain adaptation on one embedding per image."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, check_number
from nearclass.core.estimator import Can, declare, from_fit
from nearclass.core.layout import Layout
from nearclass.prototypes.domain import transduce
from nearclass.prototypes.kept import LabelledRows
from nearclass.prototypes.source import DomainFit, fit_source
from nearclass.prototypes.transductive import BatchAdaptation, TransductiveModel
from nearclass.prototypes.whitened import MovedPrototypes, PrototypeModel
from nearclass.trust.strays import Extent, set_aside, source_strays


@dataclass(frozen=True, eq=False)
class DomainAdaptation(MovedPrototypes, BatchAdaptation):
    """`prototypes` are the fitted ones, moved only by labels: `batch` holds the rest."""


@declare(
    "prototypes",
    fitted=DomainFit,
    adapted=DomainAdaptation,
    method="prototypes",
    can=Can.CHECK | Can.REPORT | Can.FLAG_UNKNOWN | Can.UPDATE,
)
class PrototypeClassifier(
    TransductiveModel[DomainFit, DomainAdaptation], PrototypeModel[DomainFit, DomainAdaptation]
):
    """The nearest class mean in whitened space, which `adapt` carries over to a new domain.

    `adapt` propagates labels over the batch's neighbour graph, adopts the surest rows, and damps
    the directions in which the domains differ. Where the classes form no clusters, it stays put.

    Args:
        shrinkage: How far whitening is held back, as a multiple of the within-class covariance's
            mean eigenvalue: near 0 is linear discriminant analysis, and large is none.
        normalize: Whether whitened rows are scaled to length 1. False also keeps the features
            linear. With "auto", this and `shrinkage` are chosen on held-out source rows.
        step: From 0 to 1: how much of what it learns from unlabelled rows `adapt` may use.
        random_state: Seeds the choice of held-out rows, and of the sample of a large batch.

    Attributes:
        adaptation_: How far the last `adapt` moved each class, and why.
        check_: What it did to its batch's predictions, and how accurate they probably are.
    """

    linear_means_ = from_fit("linear_means")
    linear_spread_ = from_fit("linear_spread")

    def __init__(
        self,
        *,
        shrinkage: float | str = "auto",
        normalize: bool | str = "auto",
        step: float = 1.0,
        random_state: Any = 0,
    ) -> None:
        self.shrinkage = shrinkage
        self.normalize = normalize
        self.step = step
        self.random_state = random_state

    def _fit(self, X: Floats, codes: Ints, layout: Layout) -> DomainFit:
        is_stray, extent = source_strays(X, codes)
        X, codes = set_aside(is_stray, X, codes)
        return self._learn(LabelledRows(X, codes, np.zeros(len(X), dtype=bool)), layout, extent)

    def _learn(self, source: LabelledRows, layout: Layout, extent: Extent) -> DomainFit:
        return fit_source(
            source,
            layout,
            extent,
            shrinkage=self.shrinkage,
            normalize=self.normalize,
            step=check_number(self.step, "step", high=1.0),
            rng=np.random.default_rng(self.random_state),
        )

    def _transduce(
        self, X: Floats, codes: Ints, shares: Floats | None, rng: np.random.Generator
    ) -> DomainAdaptation:
        outcome, start = transduce(self._fitted, X, codes, shares, rng)
        return DomainAdaptation(prototypes=start, shift=None, **self._judge(outcome))

    def _start_scores(self, X: Floats) -> Floats:
        fitted = self._fitted
        return self.prototypes_.scores(fitted.whitening(fitted.scaling(X), self.shift_))
