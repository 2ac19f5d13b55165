"""Carrying a source's classes over to a batch from another domain."""

import numpy as np

from nearclass._checks import Floats, Ints
from nearclass.engine.batch import Sphere
from nearclass.engine.graph import SMOOTHING, Graph
from nearclass.engine.head import Head, follow, stay_put
from nearclass.engine.open_set import OpenSet
from nearclass.engine.rows import Move
from nearclass.engine.self_training import Problem, Settings, self_train
from nearclass.prototypes import constants
from nearclass.prototypes.source import DomainFit
from nearclass.search import knn
from nearclass.trust.strangers import LEAST_FAMILIARITY

SETTINGS = Settings(temperature=0.05, anchor=0.3, smoothing=SMOOTHING, balance=0.3)


def carry_over(
    fitted: DomainFit,
    X: Floats,
    logits: Floats,
    graph: Graph,
    shares: Floats | None,
    rng: np.random.Generator,
) -> Move:
    """Self-train on the rows `X`, and follow the result unless there is a reason not to."""
    classes, codes = fitted.layout.classes, fitted.source.codes
    source, batch = fitted.weigh(fitted.source.rows), fitted.weigh(X)
    # Judged first, since adapting would make an unknown class look like a known one.
    open_set = OpenSet.of(fitted.class_distances(X), graph)
    known = np.flatnonzero(open_set.scores >= min(LEAST_FAMILIARITY, open_set.scores.max()))
    head = Head.plain(len(classes), shares)
    problem = Problem(batch, graph, head.start(logits), known, source, codes)
    outcome = self_train(problem, SETTINGS, shares, rng)
    if why := reason_to_stay_put(problem, outcome.posteriors.argmax(axis=1), fitted):
        move = stay_put(logits, classes, shares, why)
    else:
        move = follow(head, outcome, logits, classes, shares, fitted.step)

    # The nearest source row does not use the class means, and so errs differently from the model.
    embed = outcome.discriminant.embed
    nearest = knn(batch, source)[1], knn(embed(batch), embed(source))[1]
    opinions = (np.eye(len(classes))[codes[rows[:, 0]]] for rows in nearest)
    return move._replace(opinions=tuple(opinions), open_set=open_set)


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
    if min(in_source, in_batch) >= constants.ENOUGH_CLUSTERING * (accuracy - chance) / (1 - chance):
        return None
    return (
        f"the classes form no clear clusters in the {'source' if in_source < in_batch else 'batch'}"
    )
