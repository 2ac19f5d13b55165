"""Domain adaptation on one embedding per image."""

from dataclasses import replace
from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, Mask, check_number
from nearclass.core.estimator import Records, declare, from_fit
from nearclass.core.layout import Layout
from nearclass.engine.batch import Sphere
from nearclass.engine.graph import SMOOTHING, Graph
from nearclass.engine.labelled import Labelled
from nearclass.engine.open_set import OpenSet
from nearclass.engine.rows import Move, RowLearner
from nearclass.engine.self_trainer import Head, SelfTrained, SelfTrainer, follow, stay_put
from nearclass.engine.self_training import Problem, TrainingSettings, self_train
from nearclass.prototypes.examples import grown_source
from nearclass.prototypes.source import DomainFit, Source, fit_source
from nearclass.search import knn
from nearclass.trust.predictions import OPEN_SET_THRESHOLD
from nearclass.trust.strays import InlierBounds, set_aside, source_strays

SETTINGS = TrainingSettings(temperature=0.05, anchor=0.3, smoothing=SMOOTHING, balance=0.3)
ENOUGH_CLUSTERING = 0.45  # neighbours' skill over the classifier's, below which it stays put


@declare("prototypes", fitted=DomainFit, adapted=SelfTrained, method="prototypes")
class PrototypeClassifier(SelfTrainer[DomainFit]):
    """The nearest class mean in whitened space, which `adapt` carries over to a new domain.

    `adapt` propagates labels over the batch's neighbour graph, pseudo-labels the surest rows, and
    damps the directions of the shift. Where the classes form no clusters, it stays put.

    Args:
        shrinkage: How far whitening is held back, as a multiple of the within-class covariance's
            mean eigenvalue: near 0 is linear discriminant analysis, and large is none.
        normalize: Whether whitened rows are scaled to length 1. False also keeps the features
            linear. With "auto", this and `shrinkage` are chosen on held-out source rows.
        step: From 0 to 1: how much of what it learns from unlabelled rows `adapt` may use.
        random_state: Seeds the choice of held-out rows, and of the sample of a large batch.

    Attributes:
        prototypes_: Its `points` are the fitted classes in whitened space. What the model learns
            from a batch and from labels lies on top of them.
    """

    prototypes_ = from_fit("prototypes")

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
        is_stray, bounds = source_strays(X, codes)
        X, codes = set_aside(is_stray, X, codes)
        return self._learn(Source(X, codes, np.zeros(len(X), dtype=bool)), layout, bounds)

    def _learn(self, source: Source, layout: Layout, bounds: InlierBounds) -> DomainFit:
        return fit_source(
            source,
            layout,
            bounds,
            shrinkage=self.shrinkage,
            normalize=self.normalize,
            step=check_number(self.step, "step", high=1.0),
            rng=np.random.default_rng(self.random_state),
        )

    def _after_labels(self, labelled: Labelled, n_new: int) -> Records:
        records = self._teach(labelled, n_new)
        labelled = self._holding(*records)._labelled
        batch = self._adapted.rows if self._adapted else None
        # An adaptation whose rows were not kept could not be made again.
        is_fixed = batch is not None and len(batch) == 0
        if is_fixed or (draft := self._with_examples(labelled, batch)) is self:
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
        is_stray, bounds = source_strays(source.rows, source.codes)
        layout = replace(self._fitted.layout, classes=classes)
        return self._holding(self._learn(source.select(~is_stray), layout, bounds))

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

    def _self_train(
        self, X: Floats, graph: Graph, priors: Floats | None, rng: np.random.Generator
    ) -> Move:
        """Self-train beside the source, and follow the result unless there is a reason not to."""
        fitted, logits = self._fitted, self._logits(X)
        classes, codes = fitted.layout.classes, fitted.source.codes
        source, batch = fitted.weigh(fitted.source.rows), fitted.weigh(X)
        # Judged first, since adapting would make an unknown class look like a known one.
        open_set = OpenSet.of(fitted.class_distances(X), graph)
        known = np.flatnonzero(open_set.scores >= min(OPEN_SET_THRESHOLD, open_set.scores.max()))
        head = Head.plain(len(classes), priors)
        problem = Problem(batch, graph, head.start(logits), known, source, codes)
        outcome = self_train(problem, SETTINGS, priors, rng)
        if why := reason_to_stay_put(problem, outcome.posteriors.argmax(axis=1), fitted):
            move = stay_put(logits, classes, priors, why)
        else:
            move = follow(head, outcome, logits, classes, priors, fitted.step)

        # The nearest source row does not use the class means, and so errs differently.
        embed = outcome.discriminant.embed
        nearest = knn(batch, source)[1], knn(embed(batch), embed(source))[1]
        opinions = (np.eye(len(classes))[codes[rows[:, 0]]] for rows in nearest)
        return move._replace(opinions=tuple(opinions), open_set=open_set)

    def _class_distances(self, X: Floats) -> Floats:
        return self._fitted.class_distances(X)

    def _typical_margins(self) -> Floats:
        return self._fitted.typical_margins

    def _domain_gap(self, X: Floats) -> float:
        return self._fitted.domain_gap(X)


def reason_to_stay_put(problem: Problem, labels: Ints, fitted: DomainFit) -> str | None:
    """Say why the batch's pseudo-`labels` should not be believed, if they should not.

    Self-training rests on the cluster assumption (Chapelle et al. 2006): neighbours share a class.
    Where they share one far less often than the fitted model is right, as in reviews that cluster
    by topic and not by verdict, it would follow the wrong clusters. The source's labels test that
    directly, and the pseudo-labels show whether the batch has such clusters at all.
    """
    chance = 1 / fitted.layout.n_classes
    if (accuracy := np.nan_to_num(fitted.held_out_accuracy, nan=1.0)) <= chance:
        return "the features do not tell the source's classes apart"
    in_source = 1.0
    if (np.bincount(problem.source_codes) > 1).sum() > 1:
        points = Sphere.around(problem.source)(problem.source)
        in_source = Graph.of(points).kappa(problem.source_codes)
    # Any batch can be called one class that has moved, so that is no evidence.
    in_batch = problem.graph.kappa(labels)
    if min(in_source, in_batch) >= ENOUGH_CLUSTERING * (accuracy - chance) / (1 - chance):
        return None
    return (
        f"the classes form no clear clusters in the {'source' if in_source < in_batch else 'batch'}"
    )
