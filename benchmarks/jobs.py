"""Real sorting jobs, from names alone to 80 labels, beside logistic regression.

python -m benchmarks.jobs DATA [curves | variants | constants | new-classes ...] [--plot FILE]
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np
from joblib import Parallel, delayed
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

import nearclass as nc
from nearclass.engine import gaussian_process, graph

from .embeddings import Array, print_table

STEP = 10
BUDGETS = np.arange(0, 81, STEP)
SHOWN = [0, 2, 4, 8]  # the budgets of the tables
DRAWS = 3  # of anything random
VARIED = {
    (gaussian_process, "NOISE"): (0.03, 0.3),
    (gaussian_process, "DECAY"): (0.2, 0.8),
    (gaussian_process, "SURPRISE"): (0.0, 2.0),
    (gaussian_process, "FADING"): (4, 1000),
    (gaussian_process, "HORIZON"): (1.0, 1000),
    (gaussian_process, "FLOOR"): (0.03, 1.0),
    (gaussian_process, "SHARPNESS"): (1.2, 2.0),
    (gaussian_process, "SHARPNESS_SPREAD"): (0.01, 2.0),
    (graph, "DIFFUSION"): (0.7, 0.97),
    (graph, "MODES"): (32, 512),
}


class Job(NamedTuple):
    name: str
    X: Array  # SigLIP's columns, and then DINOv2's
    y: Array
    texts: dict[str, Array]
    logit_scale: float

    def model(self) -> nc.NameClassifier:
        extra = self.X.shape[1] - len(next(iter(self.texts.values())))
        model = nc.NameClassifier(self.texts, logit_scale=self.logit_scale, extra_columns=extra)
        return model.fit()

    def one_network(self) -> "Job":
        return self._replace(X=self.X[:, : len(next(iter(self.texts.values())))])


def read_jobs(root: Path) -> Iterator[Job]:
    for path in sorted((root / "jobs").glob("*.npz")):
        with np.load(path) as file:
            X = np.hstack([file["siglip"], file["dinov2"]], dtype=np.float32)
            texts = dict(zip(file["classes"].tolist(), file["text"], strict=True))
            yield Job(path.stem, X, file["y"], texts, float(file["logit_scale"]))


def learning_curve(model: Any, X: Any, y: Array, answers: Array, most: int = 80) -> Array:
    """Return the accuracy and the mean confidence on all items, before each round and after."""
    curve = []
    for n_labels in range(0, most + 1, STEP):
        if n_labels:
            rows = nc.trust.worth_labelling(model, X, STEP)
            model.partial_fit([X[row] for row in rows], answers[rows])
        labels, confidences = nc.trust.top_k(model, X, 1)
        curve.append([np.mean(labels[:, 0] == y), confidences.mean()])
    return 100 * np.array(curve)


def ours(job: Job, seed: int = 0, wrong: float = 0.0) -> Array:
    """A `wrong` share of the answers are of another class, drawn at random."""
    rng, (classes, codes) = np.random.default_rng(seed), np.unique(job.y, return_inverse=True)
    slips = (rng.random(len(codes)) < wrong) * rng.integers(1, len(classes), len(codes))
    answers = classes[(codes + slips) % len(classes)]
    return learning_curve(job.model().adapt(job.X), job.X, job.y, answers)


def logistic(job: Job, seed: int, closest: bool) -> Array:
    """It has both networks' rows, starts from random labels, and keeps the labels it is given."""
    parts = np.hsplit(job.X, [job.one_network().X.shape[1]])
    X = 10 * np.hstack([normalize(normalize(p) - normalize(p).mean(axis=0)) for p in parts])
    order, curve = np.random.default_rng(seed).permutation(len(X)), [[np.nan, np.nan]]
    for n_labels in BUDGETS[1:]:
        given, rest = order[:n_labels], order[n_labels:]
        model = LogisticRegression() if len(set(job.y[given])) > 1 else DummyClassifier()
        with warnings.catch_warnings():  # of more classes than labels
            warnings.simplefilter("ignore", UserWarning)
            probabilities = model.fit(X[given], job.y[given]).predict_proba(X[rest])
        n_right = np.sum(model.classes_[probabilities.argmax(axis=1)] == job.y[rest])
        curve.append([n_labels + n_right, n_labels + probabilities.max(axis=1).sum()])
        if closest:
            margins = np.ptp(np.sort(probabilities)[:, -2:], axis=1)
            order = np.append(given, rest[np.argsort(margins, kind="stable")])
    return 100 * np.array(curve) / len(X)


def curves(method: Callable[[Job, int], Array], jobs: list[Job], draws: int = 1) -> Array:
    """Return (jobs, budgets, 2), as the mean of some draws."""
    found = Parallel(-1)(delayed(method)(job, seed) for job in jobs for seed in range(draws))
    return np.reshape(found, (len(jobs), draws, len(BUDGETS), 2)).mean(axis=1)


def summary(found: Array) -> list[float]:
    """Return the mean accuracy at each budget shown, and then the mean gap to the confidence."""
    shown = found[:, SHOWN]
    return [*shown[..., 0].mean(axis=0), *np.ptp(shown, axis=2).mean(axis=0)]


def print_curves(jobs: list[Job], plot: Path | None) -> None:
    found = {
        "nearclass": curves(ours, jobs),
        "Logistic regression, closest calls": curves(partial(logistic, closest=True), jobs, DRAWS),
        "Logistic regression, at random": curves(partial(logistic, closest=False), jobs, DRAWS),
    }
    rows = [
        [job.name, f"{100 * job.model().score(job.X, job.y):.0f}"]
        + [f"{accuracy:.0f} ({claim:.0f})" for accuracy, claim in curve[SHOWN]]
        for job, curve in zip(jobs, found["nearclass"], strict=True)
    ]
    print_table(["Job", "Names alone", *map(str, BUDGETS[SHOWN])], rows)
    print_summaries(found)
    change = found["nearclass"][:, 1:, 0] - found["nearclass"][:, :1, 0]
    print(f"The worst change from a job's figure without labels: {change.min():+.1f}")
    if plot:
        draw(jobs, found, plot)


def print_summaries(found: dict[str, Array]) -> None:
    columns = [*map(str, BUDGETS[SHOWN]), *(f"Gap at {n}" for n in BUDGETS[SHOWN])]
    print_table(["Method", *columns], [[name, *summary(each)] for name, each in found.items()])


def draw(jobs: list[Job], found: dict[str, Array], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure((11, 7.5), layout="constrained")
    panels = figure.subplots(3, 4, sharex=True, sharey=True).ravel()
    for number, (panel, title) in enumerate(zip(panels, [None, *jobs], strict=True)):
        lines = {name: c[number - 1] if title else c.mean(axis=0) for name, c in found.items()}
        for (name, line), colour in zip(lines.items(), ("C0", "C1", "C7"), strict=True):
            panel.plot(BUDGETS, line[:, 0], color=colour, label=name)
        panel.plot(BUDGETS, lines["nearclass"][:, 1], "C0:", label="nearclass's mean confidence")
        panel.set_title(title.name if title else "Mean", weight="normal" if title else "bold")
        panel.grid(alpha=0.3)
    figure.supxlabel("Labels given")
    figure.supylabel("Accuracy (%)")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    figure.savefig(path, dpi=90)


def patched(module: str, name: str, value: float, job: Job, seed: int) -> Array:
    with patch(f"{module}.{name}", value):
        return ours(job, seed)


def print_constants(jobs: list[Job]) -> None:
    """Also give each job the setting that does best on the others, which it took no part in."""
    found, rows = [curves(ours, jobs)], []
    for (module, name), values in VARIED.items():
        found += [curves(partial(patched, module.__name__, name, v), jobs) for v in values]
        changes = (np.subtract(summary(each), summary(found[0])) for each in found[-2:])
        cells = [
            f"{value:g}: {change[1:4].mean():+.1f} {change[5:].mean():+.1f}"
            for value, change in zip(values, changes, strict=True)
        ]
        rows.append([f"`{name}`", f"{getattr(module, name):g}", *cells])
    print_table(["Constant", "Value", "Lower", "Higher"], rows)
    scores = np.array(found)[:, :, SHOWN, 0].mean(axis=2)
    best_elsewhere = (scores.sum(axis=1, keepdims=True) - scores).argmax(axis=0)
    print_summaries({"Left out": np.array(found)[best_elsewhere, np.arange(len(jobs))]})


def new_classes(job: Job, adapts: bool, seed: int) -> list[float]:
    """Leave a third of the names out, and give three labels for each of those classes."""
    rng = np.random.default_rng(seed)
    missing = rng.permutation(list(job.texts))[: len(job.texts) // 3]
    model = job._replace(texts={n: t for n, t in job.texts.items() if n not in missing}).model()
    rows = np.concatenate([rng.permutation(np.flatnonzero(job.y == n))[:3] for n in missing])
    is_old = ~np.isin(job.y, missing)
    before = (model.adapt(job.X) if adapts else model).predict(job.X) == job.y
    after = model.partial_fit(job.X[rows], job.y[rows]).predict(job.X) == job.y
    parts = before[is_old], after[is_old], after[~is_old], before, after
    return [100 * part.mean() for part in parts]


def print_new_classes(jobs: list[Job]) -> None:
    rows = []
    for title, adapts in (("Not adapted", False), ("Adapted", True)):
        runs = (delayed(new_classes)(job, adapts, seed) for job in jobs for seed in range(DRAWS))
        rows.append([title, *np.mean(Parallel(-1)(runs), axis=0)])
    columns = ["Old classes, before", "After", "New classes", "All items, before", "After"]
    print_table(["Model", *columns], rows)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=["curves", "variants", "new-classes"])
    parser.add_argument("--plot", type=Path)
    args = parser.parse_args()
    jobs = list(read_jobs(args.data))
    if "curves" in args.parts:
        print_curves(jobs, args.plot)
    if "variants" in args.parts:
        one, slips = [job.one_network() for job in jobs], partial(ours, wrong=0.1)
        print_summaries(
            {"SigLIP alone": curves(ours, one), "A tenth wrong": curves(slips, jobs, DRAWS)}
        )
    if "new-classes" in args.parts:
        print_new_classes(jobs)
    if "constants" in args.parts:
        print_constants(jobs)


if __name__ == "__main__":
    main()
