"""A small job for each of the four models that learn from labels."""

import copy
from functools import cache

import numpy as np

import nearclass as nc
from nbnn_reference import shifted_bags
from toy_classes import zero_shot_problem
from toy_names import TEXTS, toy_embeddings
from toy_shifts import domains

KINDS = ["names", "prototypes", "zero-shot", "danbnn"]


@cache
def problem(kind):
    """Return a fitted model, the same adapted, its batch, and the classes that it should find."""
    if kind == "names":
        model, (X, y) = nc.NameClassifier(TEXTS).fit(), toy_embeddings()
    elif kind == "prototypes":
        *source, X, y = domains(6, apart=7.0, shift=3.0, drift=2.0)
        model = nc.PrototypeClassifier().fit(*source)
    elif kind == "zero-shot":
        p = zero_shot_problem(noise=0.5, quirk=0.2)
        model, X, y = nc.ZeroShotClassifier(p.attributes).fit(p.X, p.y), p.X_test, p.y_test
        X, y = X[y >= 19], y[y >= 19]
    else:
        *source, X, y = shifted_bags(0, 4, 60, 120, width=8, size=40, shift=0.3)
        model, X = nc.DANBNN(1, max_iter=3).fit(*source), np.array([bag[:20] for bag in X])
    return model, copy.copy(model).adapt(X), X, y
