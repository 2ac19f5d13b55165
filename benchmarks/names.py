"""`NameClassifier` on aerial images, Office-31 and PACS, and on made shifts of them.

python -m benchmarks.names DATA [accuracy | uneven | batches | examples | unknown | constants ...]
"""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

import nearclass as nc
from nearclass.engine import self_trainer

from .embeddings import draw_rows, print_table
from .shift_data import UNEVEN, Array, Task, read_domain, uneven_batch
from .shifts import Figures, Measure, Sets, measured
from .text_networks import SIGLIP

DRAWS = 5
VARIED = {
    "temperature": (0.05, 0.2),
    "anchor": (0.5, 2.0),
    "smoothing": (0.6, 0.9),
    "balance": (0.3, 1.0),
}


def aerial_tasks(root: Path) -> list[Task]:
    """A task's source is its classes' text embeddings."""
    tasks = []
    for path in sorted((root / "whurs19").glob("*.npz")):
        with np.load(path) as file:
            tasks.append(Task(file["text"].astype(np.float32), file["classes"], *read_domain(path)))
    return tasks


def name_sets(root: Path) -> Sets:
    sets, rng = {"WHU-RS19": aerial_tasks(root)}, np.random.default_rng(0)
    for title, name in (("Office-31", "office31"), ("PACS", "pacs")):
        domains = [read_domain(p) for p in sorted((root / f"shifts/{name}-siglip").glob("*.npz"))]
        names = np.unique(domains[0][1])
        texts = nc.features.DeepFeatures(SIGLIP).encode_names(names)
        sets[title] = [Task(np.array([*texts.values()]), names, *domain) for domain in domains]
    some = [*sets["WHU-RS19"][::2], sets["Office-31"][1], sets["PACS"][0]]
    return sets | {
        "Biased": [biased(task, 1.0, rng) for task in some],
        "Biased far": [biased(task, 2.5, rng) for task in some],
        "Vague names": [vague(task, rng) for task in some],
    }


def biased(task: Task, size: float, rng: np.random.Generator) -> Task:
    """Move every image towards some names, by `size` times the spread of its cosines."""
    rows, texts = normalize(task.target), normalize(task.X) - normalize(task.X).mean(axis=0)
    spread, shift = (
        ((rows - rows.mean(axis=0)) @ texts.T).std(),
        rng.normal(size=len(texts)) @ texts,
    )
    return task._replace(target=rows + shift * size * spread / (texts @ shift).std())


def vague(task: Task, rng: np.random.Generator) -> Task:
    """Add to each name a random look of the images, as strong as the name itself."""
    rows, texts = normalize(task.target) - normalize(task.target).mean(axis=0), normalize(task.X)
    noise = rng.normal(size=(len(texts), len(rows))) @ rows
    noise *= (rows @ (texts - texts.mean(axis=0)).T).std() / (rows @ noise.T).std()
    return task._replace(X=texts + noise)


def model_of(task: Task) -> nc.NameClassifier:
    return nc.NameClassifier(dict(zip(task.y, task.X, strict=True))).fit()


def gain(task: Task, rows: Array) -> float:
    model, X, truth = model_of(task), task.target[rows], task.truth[rows]
    return -model.score(X, truth) + model.adapt(X).score(X, truth)


def accuracy(_: str, task: Task, rng: np.random.Generator) -> Figures:
    model, X, truth = model_of(task), task.target, task.truth
    half = rng.random(len(X)) < 0.5
    return {
        "Names alone": model.score(X, truth),
        "Adapted": model.adapt(X).score(X, truth),
        "Estimated": model.check_.estimated_accuracy,
        "Other half": model.adapt(X[half]).score(X[~half], truth[~half]),
    }


def uneven(_: str, task: Task, rng: np.random.Generator) -> Figures:
    batches = ([uneven_batch(kind, task.truth, rng) for _ in range(DRAWS)] for kind in UNEVEN)
    gains = np.array([[gain(task, rows) for rows in draws] for draws in batches])
    figures = dict(zip(UNEVEN, gains.mean(axis=1), strict=True))
    return figures | {"Lost over 10": float(np.mean(gains < -0.1))}


def batches(_: str, task: Task, rng: np.random.Generator) -> Figures:
    """Return the points lost on batches as they really come."""
    X, truth = task.target, task.truth
    some = rng.permutation(len(X))[:400]
    alone = model_of(task).adapt(X[some]).score(X[some], truth[some])
    copies = model_of(task).adapt(X[np.append(some, [some[0]] * 400)])
    noise = rng.normal(0, 0.1 / X.shape[1] ** 0.5, (10 * len(some), X.shape[1]))
    frames = normalize(X[some]).repeat(10, axis=0) + noise
    bursts = model_of(task).adapt(frames).score(frames, truth[some].repeat(10))
    one_class = (
        np.append(np.flatnonzero(truth == name), rng.choice(np.flatnonzero(truth != name), 3))
        for name in task.y
    )
    others = [~np.isin(truth, rng.permutation(task.y)[: len(task.y) // 3]) for _ in range(DRAWS)]
    harms = (
        model_of(task).score(X[rest], truth[rest])
        - model_of(task).adapt(X[~rest]).score(X[rest], truth[rest])
        for rest in others
    )
    return {
        "400 copies": alone - copies.score(X[some], truth[some]),
        "Bursts of ten": alone - bursts,
        "The worst single class": -min(gain(task, rows) for rows in one_class),
        "The classes that it lacks": float(np.mean(list(harms))),
    }


def examples(_: str, task: Task, rng: np.random.Generator) -> Figures:
    """Set four images a class aside, give some of them to `fit`, and score on the rest."""
    spare = draw_rows(task.truth, [4] * len(task.y), rng)
    spare = spare[np.argsort(task.truth[spare], kind="stable")]
    X, truth = np.delete(task.target, spare, axis=0), np.delete(task.truth, spare)
    some = spare[np.isin(task.truth[spare], rng.permutation(task.y)[: len(task.y) // 2])]
    choices = {"None": spare[:0], "1": spare[::4], "4": spare, "4 for half": some}
    figures = {}
    for title, given in choices.items():
        model = model_of(task).fit(task.target[given], task.truth[given])
        figures[title] = model.score(X, truth)
        figures[f"{title}, adapted"] = model.adapt(X).score(X, truth)
    return figures


def unknown(_: str, task: Task, rng: np.random.Generator) -> Figures:
    """Leave out a third of the names."""
    kept = rng.permutation(len(task.y))[round(len(task.y) / 3) :]
    model = model_of(task._replace(X=task.X[kept], y=task.y[kept])).adapt(task.target)
    known, flagged = np.isin(task.truth, task.y[kept]), nc.trust.is_unknown(model, task.target)
    whole = model_of(task).adapt(task.target)
    return {
        "AUROC": roc_auc_score(known, model.score_samples(task.target)),
        "Unknown caught": flagged[~known].mean(),
        "Known flagged": flagged[known].mean(),
        "Flagged with none unknown": nc.trust.is_unknown(whole, task.target).mean(),
    }


def varied(name: str, _: str, task: Task, rng: np.random.Generator) -> Figures:
    """Return what other values of a constant add, on a whole batch and on those of few classes."""
    whole = rng.permutation(len(task.truth))[:700]
    few = [uneven_batch(kind, task.truth, rng)[:700] for kind in UNEVEN[:2] * 2]

    def gains() -> Array:
        return np.array([gain(task, whole), np.mean([gain(task, rows) for rows in few])])

    figures, usual = {}, gains()
    for value in VARIED[name]:
        with patch.object(
            self_trainer, "SETTINGS", replace(self_trainer.SETTINGS, **{name: value})
        ):
            figures[f"{value:g}"], figures[f"{value:g}, few"] = gains() - usual
    return figures


def print_means(measure: Measure, sets: Sets) -> None:
    results = measured(measure, sets)
    keys = list(next(iter(results.values()))[0])
    means = (
        [n, *100 * np.mean([[t[k] for k in keys] for t in ts], 0)] for n, ts in results.items()
    )
    print_table(["Set", *keys], list(means))


def main(root: Path, parts: list[str]) -> None:
    sets = name_sets(root)
    real = dict(list(sets.items())[:3])
    for measure in (accuracy, uneven, batches, examples, unknown):
        if measure.__name__ in parts:
            print_means(measure, sets if measure is accuracy else real)
    for name in VARIED if "constants" in parts else ():
        print_means(partial(varied, name), {name: [t for ts in sets.values() for t in ts[::2]]})


if __name__ == "__main__":
    main(
        Path(sys.argv[1]),
        sys.argv[2:] or ["accuracy", "uneven", "batches", "examples", "unknown"],
    )
