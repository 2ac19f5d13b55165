"""Moving classes from their names into a batch of images."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from nearclass._checks import Floats, Labels
from nearclass.engine.graph import Graph
from nearclass.engine.head import Head, follow, stay_put
from nearclass.engine.rows import Move
from nearclass.engine.self_training import Problem, Settings, self_train

# The means come from pseudo-labels alone, so the names count in full. The features are strong.
SETTINGS = Settings(temperature=0.1, anchor=1.0, smoothing=0.8, balance=0.7)
KAPPA_TOLERANCE = 0.05  # a difference that settles whether the batch is centred
ONE_CLASS_SPREAD = 0.8  # the variance of its logits, over that of their means
ONE_CLASS_NOISE = 0.17  # the part of that variance that an image and its neighbour do not share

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
    within, between = centred.var(), means.var()
    noise = (centred - centred[graph.neighbours[:, 0]]).var() / 2
    if within < ONE_CLASS_SPREAD * between and noise > ONE_CLASS_NOISE * within:
        move = stay_put(logits, classes, shares, _ONE_CLASS)
    else:
        head = replace(Head.plain(len(classes), shares), offsets=centring(logits, graph) * means)
        # A small margin between names is too weak a reason to leave an image out.
        everything, nothing = np.arange(len(rows)), np.arange(0)
        problem = Problem(rows, graph, head.start(logits), everything, rows[nothing], nothing)
        move = follow(head, self_train(problem, SETTINGS, shares, rng), logits, classes, shares)
    # Names that the network knows vary from image to image. Others give all images one answer.
    rough = (centred - centred[graph.neighbours[:, :4][:, -1]]).var() / 2
    trust = within / (within + between + 1e-30) * max(within / (rough + 1e-30) - 1, 0) / 2
    opinion = softmax(trust * graph.propagate(centred), axis=1)
    return move._replace(opinions=(opinion,))


def centring(logits: Floats, graph: Graph) -> float:
    """Return the part of the batch's mean logits to take off: a half in case of a tie.

    Photographs from the air or through a microscope all resemble some names more than others.
    Centring undoes that, but ruins a batch that really holds few classes. The right choice is the
    one under which neighbouring images get the same label more often.
    """
    as_given, centred = (graph.kappa(s.argmax(axis=1)) for s in (logits, logits - logits.mean(0)))
    return float(np.clip(0.5 + (centred - as_given) / (2 * KAPPA_TOLERANCE), 0, 1))
