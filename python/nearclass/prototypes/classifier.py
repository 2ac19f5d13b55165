"""Domain adaptation on one embedding per image."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, Mask, check_number
from nearclass.core.classifier import Classifier
from nearclass.core.estimator import Can, Records, declare, from_fit
from nearclass.core.layout import Layout
from nearclass.engine.batch import Items
from nearclass.engine.head import TOO_SMALL, SelfTrained, stay_put
from nearclass.engine.labelled import Labelled
from nearclass.engine.rows import Move, RowLearner
from nearclass.prototypes.domain import carry_over
from nearclass.prototypes.examples import grown_source
from nearclass.prototypes.source import DomainFit, Source, fit_source
from nearclass.trust.strays import Extent, set_aside, source_strays


@declare(
    "prototypes",
    fitted=DomainFit,
    adapted=SelfTrained,
    method="prototypes",
    can=Can.CHECK | Can.REPORT | Can.FLAG_UNKNOWN | Can.UPDATE | Can.HOLD_LABELS,
)
class PrototypeClassifier(RowLearner, Classifier[DomainFit, SelfTrained]):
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

    whitening_ = from_fit("whitening")
    prototypes_ = fitted_prototypes_ = from_fit("prototypes")
    fitted_temperature_ = from_fit("temperature")
    spread_ = from_fit("spread")
    held_out_distance_ = from_fit("held_out_distance")
    step_ = from_fit("step")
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
        return self._learn(Source(X, codes, np.zeros(len(X), dtype=bool)), layout, extent)

    def _learn(self, source: Source, layout: Layout, extent: Extent) -> DomainFit:
        return fit_source(
            source,
            layout,
            extent,
            shrinkage=self.shrinkage,
            normalize=self.normalize,
            step=check_number(self.step, "step", high=1.0),
            rng=np.random.default_rng(self.random_state),
        )

    def _after_labels(self, labelled: Labelled, n_new: int) -> Records:
        records = self._teach(labelled, n_new)
        labelled = self._holding(*records)._labelled
        batch = self._adapted.rows if self._adapted else None
        if not self._can_adapt_again or (draft := self._with_examples(labelled, batch)) is self:
            return records
        return self._adapted_again(draft, labelled, labelled.among(draft.classes_))

    def _adapted_with(self, X: Floats, labelled: Labelled, n_new: int, **options: Any) -> Records:
        draft = self
        if len(labelled):
            labelled = self._teach(labelled, n_new).taught.labelled
            if (draft := self._with_examples(labelled, X)) is not self:
                labelled = labelled.among(draft.classes_)
        return RowLearner._adapted_with(draft, X, labelled, 0, **options)

    def _with_examples(self, labelled: Labelled, batch: Floats | None) -> "PrototypeClassifier":
        """Return a copy that is fitted again if the labels change its source, or else itself."""
        if (grown := grown_source(self._fitted, labelled, batch)) is None:
            return self
        source, classes = grown
        is_stray, extent = source_strays(source.rows, source.codes)
        layout = replace(self._fitted.layout, classes=classes)
        return self._holding(self._learn(source.select(~is_stray), layout, extent))

    def _in_source(self, labelled: Labelled) -> Mask:
        source = self._fitted.source
        added = {row.tobytes() for row in source.rows[source.added].astype(np.float64)}
        return np.array([row.astype(np.float64).tobytes() in added for row in labelled.rows], bool)

    def _is_source(self, X: Floats) -> Mask:
        return self._fitted.source.holds(X)

    def _embed(self, X: Floats) -> Floats:
        return self._fitted.weigh(X)

    def _fitted_scores(self, X: Floats) -> Floats:
        return self._fitted.scores(X)

    def _adapted_scores(self, X: Floats) -> Floats:
        logits = self._fitted_scores(X) / self._fitted.temperature
        return self._records.adapted.head.scores(logits, self._embed(X))

    def _move(
        self, X: Floats, items: Items | None, shares: Floats | None, rng: np.random.Generator
    ) -> Move:
        logits = self._fitted_scores(X) / self._fitted.temperature
        if items is None:
            return stay_put(logits, self.classes_, shares, TOO_SMALL)
        return carry_over(self._fitted, X, logits, items.graph, shares, rng)

    def _class_distances(self, X: Floats) -> Floats:
        return self._fitted.class_distances(X)

    def _typical_margins(self) -> Floats:
        return self._fitted.typical_margins

    def _domain_gap(self, X: Floats) -> float:
        return self._fitted.domain_gap(X)
