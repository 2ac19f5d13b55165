"""`DANBNN` and the zero-shot models: uneven batches, calibration, and what labels add.

python -m benchmarks.trust DATA [danbnn | zero-shot ...]
"""

import sys
from collections.abc import Iterator
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np

import nearclass as nc

from .embeddings import Array, Domains, draw_rows, print_table, read_domains
from .jobs import learning_curve
from .shift_data import UNEVEN, uneven_batch

Outcome = tuple[Array, Array, Array]
Problem = tuple[Any, Array, Any, Array]

BATCHES = ("All classes", *UNEVEN)
DRAWS = 1


def office_problems(domains: Domains, kinds: tuple[str, ...], most: int) -> Iterator[Problem]:
    """Yield 15 source images a class and their labels, and then those of a target batch."""
    for pair, ((X, y), (target, truth)) in enumerate(permutations(domains.values(), 2)):
        for draw in range(DRAWS):
            rng = np.random.default_rng([pair, draw])
            source = draw_rows(y, [15] * 10, rng)
            for kind in kinds:
                rows = uneven_batch(kind, truth, rng) if kind in UNEVEN else np.arange(len(truth))
                rows = rng.permutation(rows)[:most]
                yield [X[n] for n in source], y[source], [target[n] for n in rows], truth[rows]


def outcome(model: Any, target: Any, truth: Array) -> Outcome:
    """Return the probabilities before and after adapting, and the true classes' positions."""
    before = model.predict_proba(target)
    after = model.adapt(target).predict_proba(target)
    return before, after, np.searchsorted(model.classes_, truth)


def zero_shot_outcomes(folder: Path, estimator: type) -> Iterator[Outcome]:
    """Batches of all test rows, the unseen, the seen, and a fifth of the unseen classes."""
    data = nc.io.read_xlsa(folder)
    X, y, seen, unseen = data.features, data.labels, data.test_seen, data.test_unseen
    model = estimator(data.attributes).fit(X[data.trainval], y[data.trainval])
    fifth = unseen[np.isin(y[unseen], np.unique(y[unseen])[::5])]
    for rows in (np.r_[seen, unseen], unseen, seen, fifth):
        yield outcome(nc.trust.unadapted(model), X[rows], y[rows])


def calibration(probabilities: Array, codes: Array) -> Array:
    """Return accuracy, mean confidence, and the calibration error over ten bins, in percent."""
    right, confidence = probabilities.argmax(axis=1) == codes, probabilities.max(axis=1)
    gaps = np.bincount((confidence * 10).astype(int).clip(max=9), right - confidence)
    return 100 * np.array([right.mean(), confidence.mean(), np.abs(gaps).sum() / len(codes)])


def print_calibration(runs: dict[str, list[Outcome]]) -> None:
    rows = []
    for name, outcomes in runs.items():
        before, after = (np.mean([calibration(o[i], o[2]) for o in outcomes], 0) for i in (0, 1))
        rows.append([name, len(outcomes), *before, *after])
    columns = ["Accuracy", "Confidence", "Error"]
    print_table(["Model", "Batches", *columns, *(f"{c}, adapted" for c in columns)], rows)


def print_harm(runs: dict[str, list[Outcome]]) -> None:
    """Print the accuracy before and after adapting. Outcomes cycle through the kinds of batch."""
    rows = []
    for name, outcomes in runs.items():
        accuracies = np.array([[calibration(o[i], o[2])[0] for i in (0, 1)] for o in outcomes])
        by_kind = accuracies.reshape(-1, len(BATCHES), 2).mean(axis=0)
        rows.append([name, *(f"{a:.1f} → {b:.1f}" for a, b in by_kind), np.diff(accuracies).min()])
    print_table(["Model", *BATCHES, "Worst change"], rows)


def print_labels(curves: dict[str, Array]) -> None:
    rows = [
        [name, *(f"{a:.1f} ({c:.1f})" for a, c in curve[::2])] for name, curve in curves.items()
    ]
    print_table(["Model", "No labels", "20", "40"], rows)


def danbnn(root: Path) -> None:
    surf = read_domains(root / "office_caltech", nc.features.SURF(upright=False))
    problems = office_problems(surf, BATCHES, 120)
    runs = {"`DANBNN`": [outcome(nc.DANBNN().fit(X, y), *batch) for X, y, *batch in problems]}
    print_harm(runs)
    print_calibration(runs)
    curves = [
        learning_curve(nc.DANBNN().fit(X, y).adapt(target), target, truth, truth, 40)
        for X, y, target, truth in list(office_problems(surf, BATCHES[:1], 295))[::DRAWS]
    ]
    print_labels({"`DANBNN`": np.mean(curves, axis=0)})


def zero_shot(root: Path) -> None:
    models = nc.ZeroShotClassifier, nc.RelationalZSL
    print_calibration({f"`{m.__name__}`": [*zero_shot_outcomes(root / "cub", m)] for m in models})
    curves = {}
    for name in ("cub", "awa1"):
        data = nc.io.read_xlsa(root / name)
        X, y, both = data.features, data.labels, np.r_[data.test_seen, data.test_unseen]
        fitted = nc.ZeroShotClassifier(data.attributes).fit(X[data.trainval], y[data.trainval])
        for rows in (both, np.random.default_rng(0).permutation(both)[:500]):
            model = nc.trust.unadapted(fitted).adapt(X[rows])
            curves[f"{name}, {len(rows):,}"] = learning_curve(model, X[rows], y[rows], y[rows], 40)
    print_labels(curves)


if __name__ == "__main__":
    for part in sys.argv[2:] or ("danbnn", "zero-shot"):
        {"danbnn": danbnn, "zero-shot": zero_shot}[part](Path(sys.argv[1]))
