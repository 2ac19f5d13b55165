"""`PrototypeClassifier` on real and made shifts: accuracy beside its peers, and its safeguards.

python -m benchmarks.shifts DATA [accuracy | uneven | unknown | labels | update ...]
"""

import copy
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler, normalize

import nearclass as nc

from .embeddings import print_table, skada_predictions
from .jobs import learning_curve
from .shift_data import (
    CLASSIC,
    DEEP,
    UNEVEN,
    Array,
    Task,
    hard_sets,
    read_domain,
    real_sets,
    uneven_batch,
)

Sets = dict[str, list[Task]]
Figures = dict[str, float]
Measure = Callable[[str, Task, np.random.Generator], Figures]

UNEVEN_DRAWS = 3


def measured(measure: Measure, sets: Sets) -> dict[str, list[Figures]]:
    """Return each task's figures, by set."""
    jobs = [(name, n, task) for name, tasks in sets.items() for n, task in enumerate(tasks)]
    found = iter(Parallel(-1)(delayed(_quietly)(measure, *job) for job in jobs))
    return {name: [next(found) for _ in tasks] for name, tasks in sets.items()}


def _quietly(measure: Measure, name: str, number: int, task: Task) -> Figures:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", nc.trust.StrayRowsWarning)
        return measure(name, task, np.random.default_rng(number))


def print_means(results: dict[str, list[Figures]], columns: Iterable[str] | None = None) -> None:
    """Print each set's mean in percent, and the means of the deep, classic and hard sets."""
    keys = list(columns or next(iter(results.values()))[0])
    means = {n: 100 * np.mean([[t[k] for k in keys] for t in ts], 0) for n, ts in results.items()}
    hard = [name for name in means if name not in DEEP + CLASSIC]
    rows = []
    for title, names in (("Deep", DEEP), ("Classic", CLASSIC), ("Hard", hard)):
        if group := {name: means[name] for name in names if name in means}:
            rows += [[name, *figures] for name, figures in group.items()]
            rows.append([f"**{title}**", *np.mean(list(group.values()), axis=0)])
    print_table(["Set", *keys], rows)


def accuracy(name: str, task: Task, rng: np.random.Generator) -> Figures:
    X, y, target, truth = task
    model = nc.PrototypeClassifier().fit(X, y)
    figures = {"Not adapted": model.score(target, truth)}
    confidence = model.adapt(target).predict_proba(target).max(axis=1).mean()
    figures["Adapted"] = model.score(target, truth)
    check = model.check_

    # The peers do best on rows of one length, and on gas only once its columns have one unit.
    scale = StandardScaler().fit(X).transform if name == "gas" else np.asarray
    rows, batch = (3 * normalize(scale(part)) for part in (X, target))
    figures["Logistic regression"] = (
        LogisticRegression(max_iter=1000).fit(rows, y).score(batch, truth)
    )
    figures["Nearest neighbour"] = KNeighborsClassifier(1).fit(rows, y).score(batch, truth)
    figures |= {peer: np.mean(p == truth) for peer, p in skada_predictions(rows, y, batch)}

    return figures | {
        "Confidence": confidence,
        "Gap": abs(confidence - figures["Adapted"]),
        "Stayed put": check.stayed_put,
        "Lost over 2": figures["Adapted"] < figures["Not adapted"] - 0.02,
    }


def uneven(name: str, task: Task, rng: np.random.Generator) -> Figures:
    """Return the gain on each kind of batch, and the cost of adapting to the wrong things."""
    X, y, target, truth = task
    fitted = nc.PrototypeClassifier().fit(X, y)

    def gain(batch: Array, scored: Array) -> float:
        adapted = copy.copy(fitted).adapt(batch)
        before, after = (model.score(target[scored], truth[scored]) for model in (fitted, adapted))
        return after - before

    batches = [[uneven_batch(kind, truth, rng) for _ in range(UNEVEN_DRAWS)] for kind in UNEVEN]
    gains = np.array([[gain(target[rows], rows) for rows in draws] for draws in batches])
    fifth, few = batches[0][0], batches[2][0]
    strays = np.full_like(target[0], -9999), 1000 * target[0], np.zeros_like(target[0])
    with_strays = min(gain(np.vstack([target[few], stray]), few) for stray in strays)
    return dict(zip(UNEVEN, gains.mean(axis=1), strict=True)) | {
        "Lost over 10": float(np.mean(gains < -0.1)),
        "Absent classes": gain(target[fifth], np.setdiff1d(np.arange(len(truth)), fifth)),
        "A stray row": with_strays - gains[2, 0],
    }


def unknown(name: str, task: Task, rng: np.random.Generator) -> Figures:
    """Take a third of the classes out of the source."""
    X, y, target, truth = task
    missing = rng.permutation(np.unique(y))[: round(len(np.unique(y)) / 3)]
    kept, known = ~np.isin(y, missing), ~np.isin(truth, missing)
    model = nc.PrototypeClassifier().fit(X[kept], y[kept]).adapt(target)
    flagged, right = nc.trust.is_unknown(model, target), model.predict(target) == truth
    kept_and_right, caught = np.mean((right & ~flagged)[known]), np.mean(flagged[~known])
    area = roc_auc_score(known, model.score_samples(target))
    whole = nc.PrototypeClassifier().fit(X, y)
    unadapted = nc.trust.is_unknown(whole, target).mean()
    return {
        "AUROC": area,
        "H": 2 * kept_and_right * caught / (kept_and_right + caught),
        "Effect on the known": right[known].mean()
        - model.adapt(target[known]).score(target[known], truth[known]),
        "Flagged with none unknown": nc.trust.is_unknown(whole.adapt(target), target).mean(),
        "The same, not adapted": unadapted,
    }


def labels(name: str, task: Task, rng: np.random.Generator) -> Figures:
    """Label the rows that the model asks for, ten at a time, and score the whole target."""
    X, y, target, truth = task
    model = nc.PrototypeClassifier().fit(X, y).adapt(target)
    drawn = rng.permutation(len(truth))[:40]
    at_random = copy.copy(model).partial_fit(target[drawn], truth[drawn]).score(target, truth)
    curve = learning_curve(model, target, truth, truth, 40) / 100
    return {
        "No labels": curve[0, 0],
        "40 at random": at_random,
        "40 suggested": curve[-1, 0],
        "Gap to the confidence": float(np.ptp(curve[-1])),
    }


def print_new_class(root: Path) -> None:
    """Fit on amazon without a class, add it from three dslr rows, save, load and adapt."""
    source, target = (read_domain(root / f"shifts/{DEEP[0]}/{d}.npz") for d in ("amazon", "dslr"))
    right = {}
    with tempfile.TemporaryDirectory() as folder:
        for name in np.unique(source[1]):
            model = nc.PrototypeClassifier().fit(*(part[source[1] != name] for part in source))
            X, y = (part[target[1] == name] for part in target)
            nc.save(model.partial_fit(X[:3], y[:3]), path := Path(folder, "model.npz"))
            right[name] = 100 * nc.load(path).adapt(target[0]).score(X[3:], y[3:])
    worst = min(right, key=right.__getitem__)
    print(f"A new class: {np.mean([*right.values()]):.1f}; the worst, {worst}: {right[worst]:.1f}")


def main(root: Path, parts: list[str]) -> None:
    real = real_sets(root)
    if "accuracy" in parts:
        results = measured(accuracy, real | hard_sets(root))
        columns = list(results["gas"][0])
        print_means(results, columns[:6])
        print_means(results, [columns[1], *columns[6:]])
    for measure in (uneven, unknown, labels):
        if measure.__name__ in parts:
            print_means(measured(measure, real))
    if "update" in parts:
        print_new_class(root)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["accuracy", "uneven", "unknown", "labels", "update"])
