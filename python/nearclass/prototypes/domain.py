"""Carrying a source's classes over to a batch from another domain."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from nearclass._checks import Floats, Ints
from nearclass.core.labels import UNLABELLED
from nearclass.core.statistics import class_means, root_mean_square, unit_length
from nearclass.prototypes.evidence import reason_to_stay_put, second_opinions
from nearclass.prototypes.labelled import choose_inertia, moves_to_labels
from nearclass.prototypes.points import Prototypes
from nearclass.prototypes.self_training import Problem, train
from nearclass.prototypes.source import DomainFit
from nearclass.prototypes.transduction import (
    Outcome,
    Transduction,
    judge_familiarity,
    principal_axes,
    settle,
)
from nearclass.trust.strangers import LEAST_FAMILIARITY


def transduce(
    fitted: DomainFit, X: Floats, codes: Ints, known_shares: Floats | None, rng: np.random.Generator
) -> tuple[Outcome, Prototypes]:
    """Adapt to the rows `X`. Also return the fitted prototypes, moved by any labels."""
    whitened, labelled, n_classes = fitted.whiten(X), codes != UNLABELLED, fitted.layout.n_classes
    familiarity, typical = judge_familiarity(
        *fitted.margins(X), unit_length(whitened), codes, n_classes
    )
    given, points = codes[labelled], fitted.prototypes.points
    inertia = choose_inertia(fitted.prototypes, whitened[labelled], given)
    points = points + moves_to_labels(points, whitened[labelled], given, inertia)
    start = replace(fitted.prototypes, points=points)

    source, batch = fitted.weigh(fitted.source.rows), fitted.weigh(X)
    axes = principal_axes(np.vstack([source, batch]), n_classes, rng)
    source, batch, source_codes = source @ axes, batch @ axes, fitted.source.codes
    means = class_means(source, source_codes, n_classes)
    by_labels = moves_to_labels(means, batch[labelled], given, inertia)
    problem = Problem(
        source=source + by_labels[source_codes],
        source_codes=source_codes,
        batch=batch,
        codes=codes,
        fitted=softmax(start.scores(whitened) / fitted.temperature, axis=1),
        adoptable=np.flatnonzero(familiarity >= min(LEAST_FAMILIARITY, familiarity.max())),
    )

    classifier, pseudo, prior_of = train(problem, known_shares)
    doubt = reason_to_stay_put(problem, pseudo.argmax(axis=1), fitted.held_out_accuracy)
    weight = 0.0 if doubt else fitted.step
    transduction = Transduction(
        rows=X,
        axes=axes,
        typical_margins=typical,
        familiarity=familiarity,
        **settle(problem, classifier, prior_of, weight, known_shares),
    )
    moved = by_labels + weight * (classifier.means - means - by_labels)
    moves = np.linalg.norm(moved, axis=1) / root_mean_square(source - means[source_codes])
    labels = transduction.posteriors.argmax(axis=1)
    backing = second_opinions(problem, classifier) == labels[:, None]
    return Outcome(transduction, moves, backing.mean(axis=1), doubt), start
