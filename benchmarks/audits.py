"""Whether `certify` and `count` keep their promises, and what they gain over the sample alone.

python -m benchmarks.audits DATA
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binomtest

import nearclass as nc
from nearclass.trust.audits import Predictions, RandomSample
from nearclass.trust.calibration import likely_range

from .embeddings import Array, print_table
from .jobs import BUDGETS, learning_curve, read_jobs
from .shift_data import read_domain

DRAWS = 200
ACCURACY = LEVEL = 0.95


def promises(model: Any, X: Array, y: Array, size: int) -> Array:
    """Return the columns of the table, over samples of this size."""
    predictions, draws = Predictions.of(model, X), []
    is_right = model.classes_[predictions.codes] == y
    true_counts = (y == model.classes_[:, None]).sum(axis=1)
    alone = [len(y) * np.ptp(binomtest(k, size).proportion_ci(LEVEL)) for k in range(size + 1)]
    for seed in range(DRAWS):
        drawn = np.random.default_rng(seed).choice(
            np.flatnonzero(~predictions.is_taught), size, False
        )
        labels = np.full(len(y), None)
        labels[drawn] = y[drawn]
        sample = RandomSample.checked(model.classes_, predictions, labels)
        is_other = ~(sample.is_sampled | sample.is_known)
        accepted = nc.trust.Certificate.of(sample, ACCURACY, LEVEL).accepted & is_other
        counts = nc.trust.Counts.of(sample, LEVEL)
        widths = np.take(alone, (y[drawn] == model.classes_[:, None]).sum(axis=1))
        draws.append(
            [
                100 * accepted.sum() / is_other.sum(),
                100 * (is_right[accepted].sum() < ACCURACY * accepted.sum()),
                100 * np.mean((counts.low <= true_counts) & (true_counts <= counts.high)),
                100 * (counts.high - counts.low).sum() / widths.sum(),
            ]
        )
    return np.array([100 * is_right.mean(), *np.mean(draws, axis=0)])


def office(root: Path) -> Iterator[tuple[str, Array]]:
    folder = root / "shifts" / "office31-siglip"
    (source, labels), (X, y) = (read_domain(folder / f"{d}.npz") for d in ("webcam", "amazon"))
    model = nc.PrototypeClassifier().fit(source, labels).adapt(X)
    for size in (100, 300):
        yield f"Office-31, a sample of {size}", promises(model, X, y, size)
    # Four classes in five get the next one's name, so the model is sure and wrong.
    classes, codes = np.unique(labels, return_inverse=True)
    wrong = classes[(codes + (codes % 5 > 0)) % len(classes)]
    model = nc.PrototypeClassifier().fit(source, wrong).adapt(X)
    yield "The same with a mislabelled source", promises(model, X, y, 300)


def jobs(root: Path) -> Iterator[tuple[str, Array]]:
    models = [(job, job.model().adapt(job.X)) for job in read_jobs(root)]
    for job, model in models:
        learning_curve(model, job.X, job.y, job.y, 40)
    for size in (60, 100):
        rows = [promises(model, job.X, job.y, size) for job, model in models]
        yield f"The jobs after 40 labels, a sample of {size}", np.mean(rows, axis=0)


def header_range(root: Path) -> list[Any]:
    """Say how often the review page's range holds the accuracy, from 10 to 80 labels."""
    found = []
    for job in read_jobs(root):
        curve = learning_curve(job.model().adapt(job.X), job.X, job.y, job.y)[1:] / 100
        for n_labels, (accuracy, estimate) in zip(BUDGETS[1:], curve, strict=True):
            low, high = likely_range(estimate, n_labels)
            found.append([np.floor(100 * low) <= 100 * accuracy <= np.ceil(100 * high), high - low])
    return list(100 * np.mean(found, axis=0))


if __name__ == "__main__":
    data = Path(sys.argv[1])
    columns = ["Accuracy", "Accepted", "Broken", "Covered", "Width"]
    print_table(
        ["Model and sample", *columns], [[n, *row] for n, row in (*office(data), *jobs(data))]
    )
    print_table(["The header's range holds", "Its width"], [header_range(data)])
