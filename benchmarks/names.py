"""`NameClassifier` on aerial images, Office-31 and PACS, and on made shifts of them.

python -m benchmarks.names DATA [accuracy | uneven | examples | strangers | constants | photos ...]
"""

import sys
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from nearclass.zeroshot.names import constants
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import normalize

import nearclass as nc
from nearclass.features.deep import DEFAULT_TEXT_MODEL

from .embeddings import draw_rows, print_table
from .shift_data import UNEVEN, Array, Task, read_domain, uneven_batch
from .shifts import Figures, Measure, Sets, measured

DRAWS = 10
VARIED = {
    "TEMPERATURE": (0.05, 0.2),
    "SMOOTHING": (0.6, 0.9),
    "HEIGHT": (0.25, 1.0),
    "BALANCE": (0.0, 1.0),
    "KAPPA_PRIOR": (0.05, 0.5),
    "TRUST": (0.5, 1.2),
    "KAPPA_TOLERANCE": (0.01, 0.2),
    "ENOUGH_CLUSTERING": (0.0, 0.4),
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
        texts = nc.features.DeepFeatures(DEFAULT_TEXT_MODEL).encode_names(names)
        sets[title] = [Task(np.array([*texts.values()]), names, *domain) for domain in domains]
    some = [*sets["WHU-RS19"][::2], sets["Office-31"][1], sets["PACS"][0]]
    return sets | {
        "Leaning": [leaning(task, 1.0, rng) for task in some],
        "Leaning far": [leaning(task, 2.5, rng) for task in some],
        "Vague names": [vague(task, rng) for task in some],
    }


def leaning(task: Task, size: float, rng: np.random.Generator) -> Task:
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
        "Warned": model.check_.probably_hurt,
        "Other half": model.adapt(X[half]).score(X[~half], truth[~half]),
    }


def uneven(_: str, task: Task, rng: np.random.Generator) -> Figures:
    batches = ([uneven_batch(kind, task.truth, rng) for _ in range(DRAWS)] for kind in UNEVEN)
    gains = np.array([[gain(task, rows) for rows in draws] for draws in batches])
    figures = dict(zip(UNEVEN, gains.mean(axis=1), strict=True))
    return figures | {"Lost over 10": float(np.mean(gains < -0.1))}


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


def strangers(_: str, task: Task, rng: np.random.Generator) -> Figures:
    """Leave out a third of the names."""
    kept = rng.permutation(len(task.y))[round(len(task.y) / 3) :]
    model = model_of(task._replace(X=task.X[kept], y=task.y[kept])).adapt(task.target)
    known, flagged = np.isin(task.truth, task.y[kept]), nc.trust.is_unknown(model, task.target)
    whole = model_of(task).adapt(task.target)
    return {
        "AUROC": roc_auc_score(known, model.score_samples(task.target)),
        "Strangers caught": flagged[~known].mean(),
        "Known flagged": flagged[known].mean(),
        "Flagged without strangers": nc.trust.is_unknown(whole, task.target).mean(),
    }


def varied(name: str, _: str, task: Task, rng: np.random.Generator) -> Figures:
    """Return what other values of a constant add, on a whole batch and on those of few classes."""
    whole = rng.permutation(len(task.truth))[:700]
    few = [uneven_batch(kind, task.truth, rng)[:700] for kind in UNEVEN[:2] * 2]

    def gains() -> Array:
        return np.array([gain(task, whole), np.mean([gain(task, rows) for rows in few])])

    figures, usual = {}, gains()
    for value in VARIED[name]:
        with patch.object(constants, name, value):
            figures[f"{value:g}"], figures[f"{value:g}, few"] = gains() - usual
    return figures


def print_means(measure: Measure, sets: Sets) -> None:
    results = measured(measure, sets)
    keys = list(next(iter(results.values()))[0])
    means = (
        [n, *100 * np.mean([[t[k] for k in keys] for t in ts], 0)] for n, ts in results.items()
    )
    print_table(["Set", *keys], list(means))


def print_photos(root: Path) -> None:
    """Go from Office-31's photographs and folder names, as the command line does."""
    network, rows = nc.features.DeepFeatures(DEFAULT_TEXT_MODEL, precision="float32"), []
    texts = network.encode_names(root / "office31/amazon")
    for domain in ("amazon", "dslr", "webcam"):
        photos = nc.io.list_images(root / "office31" / domain)
        X, model = network.transform(photos.paths), nc.NameClassifier(texts).fit()
        rows.append([model.score(X, photos.labels), model.adapt(X).score(X, photos.labels)])
    table = zip(("amazon", "dslr", "webcam", "Mean"), [*rows, np.mean(rows, axis=0)], strict=True)
    print_table(
        ["Domain", "Names alone", "Adapted"], [[n, 100 * a, 100 * b] for n, (a, b) in table]
    )


def main(root: Path, parts: list[str]) -> None:
    sets = name_sets(root)
    real = dict(list(sets.items())[:3])
    for measure in (accuracy, uneven, examples, strangers):
        if measure.__name__ in parts:
            print_means(measure, sets if measure is accuracy else real)
    for name in VARIED if "constants" in parts else ():
        print_means(partial(varied, name), {name: [t for ts in sets.values() for t in ts[::2]]})
    if "photos" in parts:
        print_photos(root)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:] or ["accuracy", "uneven", "examples", "strangers"])
