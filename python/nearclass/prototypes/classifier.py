"""Domain adaptation on one embedding per image."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, Mask, check_number
from nearclass.core.estimator import Records, declare, from_fit
from nearclass.core.layout import Layout
from nearclass.core.statistics import (
    balanced_accuracy,
    class_means,
    first_not_clearly_worse,
    root_mean_square,
    shrunk_means,
    unit_length,
    within_spread,
)
from nearclass.engine.batch import Sphere
from nearclass.engine.graph import SMOOTHING, Graph
from nearclass.engine.labelled import Labelled
from nearclass.engine.open_set import OpenSet
from nearclass.engine.rows import Move, RowLearner
from nearclass.engine.self_trainer import Head, SelfTrained, SelfTrainer
from nearclass.engine.self_training import Problem, TrainingSettings, self_train
from nearclass.prototypes.points import Prototypes
from nearclass.prototypes.source import DomainFit, Source, grown_source
from nearclass.prototypes.whitening import (
    EMBEDDING_WIDTH,
    Scaling,
    Whitening,
    WhiteningParameters,
    candidate_whitenings,
    choose_whitening,
    fit_whitening,
    held_out_rows,
)
from nearclass.search import knn
from nearclass.trust.calibration import fit_temperature
from nearclass.trust.predictions import OPEN_SET_THRESHOLD
from nearclass.trust.strays import InlierBounds, set_aside, source_strays

# `python -m benchmarks.ablation DATA` lowers and raises these.
SHRINKAGE = 2.0  # of the source's covariance, in mean eigenvalues
REQUIRED_GAIN = 0.5  # of held-out errors, to leave a default: the source is not the target
SETTINGS = TrainingSettings(temperature=0.05, anchor=0.3, smoothing=SMOOTHING, balance=0.3)
ENOUGH_CLUSTERING = 0.45  # neighbours' skill over the classifier's, below which it stays put


@declare("prototypes", fitted=DomainFit, adapted=SelfTrained, method="prototypes")
@dataclass(eq=False, repr=False, kw_only=True)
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

    shrinkage: float | str = "auto"
    normalize: bool | str = "auto"
    step: float = 1.0
    random_state: Any = 0

    prototypes_ = from_fit("prototypes")

    def _fit(self, X: Floats, codes: Ints, layout: Layout) -> DomainFit:
        is_stray, bounds = source_strays(X, codes)
        X, codes = set_aside(is_stray, X, codes)
        return self._learn(Source(X, codes, np.zeros(len(X), dtype=bool)), layout, bounds)

    def _learn(self, source: Source, layout: Layout, bounds: InlierBounds) -> DomainFit:
        """Choose the scaling and the whitening, place the prototypes, and calibrate them."""
        step = check_number(self.step, "step", high=1.0)
        rng = np.random.default_rng(self.random_state)
        usual = WhiteningParameters(False, SHRINKAGE, True)
        candidates = candidate_whitenings(source.rows.shape, usual, self.shrinkage, self.normalize)
        kept = source.sample(layout.n_classes, rng)
        is_linear = not self.normalize or layout.n_features < EMBEDDING_WIDTH
        scaling = Scaling() if is_linear else Scaling.of(kept.rows)
        X, codes = scaling(source.rows), source.codes
        parameters = choose_whitening(X, codes, candidates, rng, REQUIRED_GAIN)
        whitening, prototypes = _fit_prototypes(X, codes, parameters)
        means = whitening.linear(class_means(X, codes, layout.n_classes))
        between = root_mean_square(prototypes.points - prototypes.points.mean(axis=0)) ** 2
        # With one row a class, nothing can be held out: classes are as wide as they are far apart.
        guessed = DomainFit(
            layout=layout,
            whitening=whitening,
            prototypes=prototypes,
            temperature=between / 4,
            spread=between,
            held_out_distance=float("nan"),
            step=step,
            bounds=bounds,
            scaling=scaling,
            source=kept,
            linear_means=means,
            linear_spread=root_mean_square(means) ** 2,
            held_out_accuracy=float("nan"),
        )
        return _measured_on_held_out_rows(guessed, X, codes, rng)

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
        return source.select(source.added).holds(labelled.rows)

    def _is_source(self, X: Floats) -> Mask:
        return self._fitted.source.holds(X)

    def _embed(self, X: Floats) -> Floats:
        return self._fitted.weigh(X)

    def _fitted_scores(self, X: Floats) -> Floats:
        return self.prototypes_.scores(self._fitted.whiten(X))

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
            move = self._stay_put(logits, priors, why)
        else:
            move = self._follow(head, outcome, logits, priors, fitted.step)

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


def _measured_on_held_out_rows(
    fitted: DomainFit, X: Floats, codes: Ints, rng: np.random.Generator
) -> DomainFit:
    """Set the temperature and the classes' width, which fitted rows would understate."""
    folds = []
    for test in held_out_rows(codes, rng):
        whitening, prototypes = _fit_prototypes(X[~test], codes[~test], fitted.whitening.parameters)
        means = class_means(X[~test], codes[~test], fitted.layout.n_classes)
        residuals = whitening.linear(X[test]) - whitening.linear(means)[codes[test]]
        scores = prototypes.scores(whitening(X[test]))
        folds.append((scores, codes[test], (residuals**2).sum(axis=1)))
    if not folds:
        return fitted
    scores, truth, linear_squares = map(np.concatenate, zip(*folds, strict=True))
    squares = np.maximum(-2 * scores, 1e-12 * fitted.spread)
    return replace(
        fitted,
        temperature=fit_temperature(scores, truth),
        spread=float(squares[np.arange(len(truth)), truth].mean()),
        held_out_distance=float(np.sqrt(squares.min(axis=1)).mean()),
        linear_spread=float(linear_squares.mean()),
        held_out_accuracy=balanced_accuracy(scores.argmax(axis=1), truth),
    )


def _fit_prototypes(
    X: Floats, codes: Ints, parameters: WhiteningParameters
) -> tuple[Whitening, Prototypes]:
    whitening, counts = fit_whitening(X, codes, parameters), np.bincount(codes)
    rows = whitening.compact(X)
    means = class_means(rows, codes, len(counts))
    points = shrunk_means(means, counts, within_spread(rows, codes, means))
    plain = Prototypes.of(points, counts)
    if not parameters.normalize:
        return whitening, plain
    # A shift lowers all cosines, which favours short means. Prototypes of one length are safe from
    # that, but cannot place a class that lies amid the others.
    candidates = replace(plain, points=unit_length(points) * root_mean_square(points)), plain
    hits = np.array([prototypes.scores(rows).argmax(axis=1) == codes for prototypes in candidates])
    return whitening, candidates[first_not_clearly_worse(hits, REQUIRED_GAIN)]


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
    where = "source" if in_source < in_batch else "batch"
    return f"the classes form no clear clusters in the {where}"
