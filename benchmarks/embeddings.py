"""Accuracy on DINOv2 embeddings of Office-Caltech, beside logistic regression and skada.

python -m benchmarks.embeddings DATA/office_caltech
"""

import sys
from collections.abc import Iterator, Sequence
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression

import nearclass as nc

Array = NDArray[Any]
Domains = dict[str, tuple[Any, Array]]  # embeddings or bags, and labels

DOMAINS = ("amazon", "caltech", "webcam")
SOURCE_PER_CLASS = 20
N_DRAWS = 10


def read_domains(root: Path, extractor: nc.features.Extractor) -> Domains:
    """Return each domain's features and labels."""
    folders = {path.name.lower(): path for path in root.iterdir()}
    domains = {}
    for name in DOMAINS:
        images = nc.io.list_images(folders[name])
        domains[name] = extractor.transform(images.paths), np.array(images.labels)
    return domains


def draw_rows(labels: Array, sizes: Sequence[int] | Array, rng: np.random.Generator) -> Array:
    """Return up to `sizes[i]` random rows of the i-th class."""
    pools = (rng.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels))
    return np.concatenate([pool[:size] for pool, size in zip(pools, sizes, strict=True)])


def target_sizes(batch: str, labels: Array, rng: np.random.Generator) -> Array:
    counts = np.unique(labels, return_counts=True)[1]
    shares: dict[str, Array] = {
        "whole": np.ones(10),
        "3 of 10 classes": np.arange(10) < 3,
        "long tail": np.geomspace(1, 1 / 50, 10),
    }
    return np.ceil(counts * rng.permutation(shares[batch])).astype(int)


def predictions(X: Array, y: Array, target: Array) -> Iterator[tuple[str, Array]]:
    """Yield each method's name and its labels for `target`. All keep their default settings."""
    model = nc.PrototypeClassifier().fit(X, y)
    yield "`PrototypeClassifier`, not adapted", model.predict(target)
    yield "`PrototypeClassifier`, adapted", model.adapt(target).predict(target)
    yield "Logistic regression", LogisticRegression(max_iter=1000).fit(X, y).predict(target)
    yield from skada_predictions(X, y, target)


def skada_predictions(X: Array, y: Array, target: Array) -> Iterator[tuple[str, Array]]:
    """Yield the labels from logistic regression after each of two of skada's adapters."""
    import skada

    classes, codes = np.unique(y, return_inverse=True)
    domain = np.repeat([1, -1], [len(X), len(target)])
    for name, adapter in [
        ("CORAL", skada.CORALAdapter),
        ("optimal transport", skada.OTMappingAdapter),
    ]:
        pipeline = skada.make_da_pipeline(adapter(), LogisticRegression(max_iter=1000))
        masked = np.r_[codes, np.full(len(target), -1)]
        pipeline.fit(np.vstack([X, target]), masked, sample_domain=domain)
        yield f"skada's {name}", classes[pipeline.predict(target)]


def accuracies(domains: Domains, batch: str) -> dict[str, Array]:
    """Return each method's accuracy in percent, as (pairs, draws)."""
    scores: dict[str, list[float]] = {}
    for (X, y), (target, truth) in permutations(domains.values(), 2):
        for seed in range(N_DRAWS):
            rng = np.random.default_rng(seed)
            source = draw_rows(y, [SOURCE_PER_CLASS] * 10, rng)
            rows = draw_rows(truth, target_sizes(batch, truth, rng), rng)
            for name, labels in predictions(X[source], y[source], target[rows]):
                scores.setdefault(name, []).append(100 * np.mean(labels == truth[rows]))
    return {name: np.reshape(values, (-1, N_DRAWS)) for name, values in scores.items()}


def print_table(header: list[str], rows: list[list[Any]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in row), "|")
    print(flush=True)


def main(root: Path) -> None:
    domains = read_domains(root, nc.features.DeepFeatures(precision="float32"))
    whole = accuracies(domains, "whole")
    pairs = [f"{a[0]}→{b[0]}".upper() for a, b in permutations(DOMAINS, 2)]
    rows = [[name, *scores.mean(axis=1), scores.mean()] for name, scores in whole.items()]
    print_table(["Method", *pairs, "Mean"], rows)
    skewed = {batch: accuracies(domains, batch) for batch in ("3 of 10 classes", "long tail")}
    rows = [[name, *(scores[name].mean() for scores in skewed.values())] for name in whole]
    print_table(["Method", *skewed], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
