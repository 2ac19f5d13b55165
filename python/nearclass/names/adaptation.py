"""Moving classes from their names into a batch of images."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from nearclass._checks import Floats, Ints, Labels
from nearclass.engine.graph import Graph
from nearclass.engine.head import Head, follow, stay_put
from nearclass.engine.rows import Move
from nearclass.engine.self_training import Problem, Settings, self_train

# The means come from pseudo-labels alone, so the names count in full. The features are strong.
SETTINGS = Settings(temperature=0.1, anchor=1.0, smoothing=0.8, balance=0.7)
KAPPA_TOLERANCE = 0.05  # a difference that settles whether the batch is centred

# A batch that falls short of all three looks like one class, which self-training would split.
LEAST_VARYING = 0.5
LEAST_SIGNAL = 6.0
LEAST_KAPPA = 0.7

_ONE_CLASS = "the batch holds one class, or none that the names tell apart"


def move_names(
    logits: Floats,
    rows: Floats,
    graph: Graph,
    classes: Labels,
    shares: Floats | None,
    rng: np.random.Generator,
) -> Move:
    """Self-train on the embeddings `rows`, from the names' `logits` for them."""
    logits = logits - logits.mean(axis=1, keepdims=True)
    means = logits.mean(axis=0)
    centred = logits - means
    # Names that the network knows vary from image to image. Others give all images one answer.
    varying = centred.var() / (logits.var() + 1e-30)
    if (
        varying < LEAST_VARYING
        and signal_to_noise(centred, graph.neighbours[:, 0]) < LEAST_SIGNAL
        and graph.kappa(centred.argmax(axis=1)) < LEAST_KAPPA
    ):
        move = stay_put(logits, classes, shares, _ONE_CLASS)
    else:
        head = replace(Head.plain(len(classes), shares), offsets=centring(logits, graph) * means)
        # A small margin between names is too weak a reason to leave an image out.
        everything, nothing = np.arange(len(rows)), np.arange(0)
        problem = Problem(rows, graph, head.start(logits), everything, rows[nothing], nothing)
        move = follow(head, self_train(problem, SETTINGS, shares, rng), logits, classes, shares)
    # The fourth neighbour is no copy: a burst of five would have been one item.
    trust = varying * signal_to_noise(centred, graph.neighbours[:, :4][:, -1]) / 2
    return move._replace(opinions=(softmax(trust * graph.propagate(centred), axis=1),))


def signal_to_noise(logits: Floats, neighbours: Ints) -> float:
    """Return the variance that images share with a neighbour, over the variance that they don't."""
    noise = (logits - logits[neighbours]).var() / 2
    return float(max(logits.var() / (noise + 1e-30) - 1, 0))


def centring(logits: Floats, graph: Graph) -> float:
    """Return the part of the batch's mean logits to take off: a half in case of a tie.

    Photographs from the air or through a microscope all resemble some names more than others.
    Centring undoes that, but ruins a batch that really holds few classes. The right choice is the
    one under which neighbouring images get the same label more often.
    """
    as_given, centred = (graph.kappa(s.argmax(axis=1)) for s in (logits, logits - logits.mean(0)))
    return float(np.clip(0.5 + (centred - as_given) / (2 * KAPPA_TOLERANCE), 0, 1))
