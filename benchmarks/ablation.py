"""What each constant of adaptation is worth, and whether choosing on these sets carries over.

python -m benchmarks.ablation DATA
"""

import copy
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

import nearclass as nc
from nearclass.engine import graph, self_training
from nearclass.prototypes import classifier, source, whitening

from .embeddings import print_table
from .shift_data import CLASSIC, DEEP, UNEVEN, Task, hard_sets, real_sets, uneven_batch
from .shifts import Figures, measured

ROWS = 700  # of each domain, and only the first and last task of a set, for speed

IN_FIT = {
    "ROOT_OFFSET": (0.01, 1e6),
    "UNEVEN_LENGTHS": (0.0, 1e6),
    "COLUMN_CAP": (1.0, 1e6),
    "SHRINKAGE": (1.0, 4.0),
    "REQUIRED_GAIN": (0.0, 1.0),
}
IN_ADAPT = {
    "NEIGHBOURS": (4, 16),
    "AXES": (64, 256),
    "ROUNDS": (4, 16),
    "GAP_SHRINKAGE": (0.03, 0.5),
    "REACH": (0.0, 1.0),
    "temperature": (0.025, 0.1),
    "anchor": (0.0, 1.0),
    "smoothing": (0.0, 0.9),
    "balance": (0.0, 0.7),
    "ENOUGH_CLUSTERING": (0.0, 0.7),
}
SETTINGS = [(name, value) for name, values in (IN_FIT | IN_ADAPT).items() for value in values]


def home_of(name: str) -> Any:
    homes = whitening, source, classifier, graph, self_training, classifier.SETTINGS
    return next(home for home in homes if hasattr(home, name))


def changed(name: str, value: Any) -> Any:
    if (home := home_of(name)) is classifier.SETTINGS:
        return patch.object(classifier, "SETTINGS", replace(home, **{name: value}))
    return patch.object(home, name, value)


def gains(_: str, task: Task, rng: np.random.Generator) -> Figures:
    """Return each setting's accuracy on the whole target, and on two batches of few classes."""
    some, whole = (rng.permutation(len(labels))[:ROWS] for labels in (task.y, task.truth))
    X, y = task.X[some], task.y[some]
    batches = [whole, *(uneven_batch(kind, task.truth, rng)[:ROWS] for kind in UNEVEN[:2])]
    fitted = nc.PrototypeClassifier().fit(X, y)

    def accuracies(title: str, model: nc.PrototypeClassifier) -> Figures:
        parts = ((task.target[rows], task.truth[rows]) for rows in batches)
        first, *rest = (copy.copy(model).adapt(part).score(part, truth) for part, truth in parts)
        return {title: first, f"{title}, few": float(np.mean(rest))}

    figures = accuracies("defaults", fitted)
    for name, value in SETTINGS:
        with changed(name, value):
            model = nc.PrototypeClassifier().fit(X, y) if name in IN_FIT else fitted
            figures |= accuracies(f"{name}={value}", model)
    return figures


def main(root: Path) -> None:
    sets = real_sets(root) | hard_sets(root)
    results = measured(gains, {n: [t[0], t[-1]] for n, t in sets.items()})

    def by_set(key: str) -> dict[str, float]:
        return {n: 100 * float(np.mean([t[key] for t in tasks])) for n, tasks in results.items()}

    def summary(title: str) -> np.ndarray:
        whole, hard = by_set(title), [name for name in sets if name not in DEEP + CLASSIC]
        means = [np.mean([whole[name] for name in group]) for group in (DEEP, CLASSIC, hard)]
        return np.array([*means, np.mean(list(by_set(f"{title}, few").values()))])

    rows = []
    for name, values in (IN_FIT | IN_ADAPT).items():
        changes = (summary(f"{name}={value}") - summary("defaults") for value in values)
        cells = (
            f"{v:g}: " + " ".join(f"{c:+.1f}" for c in cs)
            for v, cs in zip(values, changes, strict=True)
        )
        rows.append([f"`{name}`", f"{getattr(home_of(name), name):g}", *cells])
    print("Defaults on deep, classic and hard sets, and few classes:", summary("defaults").round(1))
    print_table(["Constant", "Value", "Lower", "Higher"], rows)

    titles = ["defaults", *(f"{name}={value}" for name, value in SETTINGS)]
    both = np.array([[list(by_set(t + kind).values()) for kind in ("", ", few")] for t in titles])
    scores = both.mean(axis=1)
    best_elsewhere = (scores.sum(axis=1, keepdims=True) - scores).argmax(axis=0)
    left_out = scores[best_elsewhere, np.arange(len(sets))]
    print(f"Defaults: {scores[0].mean():.1f}; best on the other sets: {left_out.mean():.1f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
