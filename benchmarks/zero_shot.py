"""Zero-shot speed and memory for asv. Run as a module, it prints the do-no-harm table."""

import copy
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import nearclass as nc
from nearclass.evaluation.protocols.output import markdown_table
from nearclass.io import ZeroShotData, read_xlsa

DATA = Path(os.environ.get("NEARCLASS_DATA", ""))
CUB = "cub" if "NEARCLASS_DATA" in os.environ and (DATA / "cub").is_dir() else "synthetic cub"
DRAWS = 8

# Seen classes, unseen classes, images a class, attributes and features.
_SIZES = {"synthetic cub": (150, 50, 59, 312, 1000), "synthetic SUN": (645, 72, 20, 102, 2048)}


def load(name: str) -> ZeroShotData:
    if name not in _SIZES:
        return read_xlsa(DATA / name)
    n_seen, n_unseen, per_class, n_attributes, width = _SIZES[name]
    rng = np.random.default_rng(0)
    table = rng.random((n_seen + n_unseen, n_attributes)) * 0.97 ** np.arange(n_attributes)
    means = np.tanh((table - table.mean(axis=0)) @ rng.standard_normal((n_attributes, width)))
    means += 0.4 * rng.standard_normal(means.shape)
    labels = np.repeat(np.arange(len(table)), per_class)
    features = 6 * rng.standard_normal((len(labels), width), np.float32)
    features += means.astype(np.float32)[labels]
    rows, attributes = np.arange(len(labels)), dict(enumerate(table))
    seen, test = labels < n_seen, rows % 5 == 0
    trainval = rows[seen & ~test]
    val = labels[trainval] % 4 == 0
    splits = trainval, trainval[~val], trainval[val], rows[seen & test], rows[~seen]
    return ZeroShotData(features, labels, attributes, attributes, *splits)


class FitAndAdapt:
    """Model selection included: `ZeroShotClassifier` on the mixed batch, the paper's as it did."""

    params = (["ZeroShotClassifier", "RelationalZSL"], [CUB, "synthetic SUN"])
    param_names = ["model", "data"]
    number, repeat, rounds, warmup_time, timeout = 1, 1, 1, 0, 600

    def setup(self, model: str, name: str) -> None:
        data = load(name)
        self.X, self.y = data.features[data.trainval], data.labels[data.trainval]
        if model == "RelationalZSL":
            self.model, batch = nc.RelationalZSL(data.attributes, "auto"), data.test_unseen
        else:
            self.model = nc.ZeroShotClassifier(data.attributes)
            batch = np.append(data.test_seen, data.test_unseen)
        self.batch = data.features[batch]

    def time_fit_and_adapt(self, model: str, name: str) -> None:
        self.model.fit(self.X, self.y).adapt(self.batch)

    def peakmem_fit_and_adapt(self, model: str, name: str) -> None:
        self.model.fit(self.X, self.y).adapt(self.batch)


def awkward_batches(data: ZeroShotData, draw: int) -> Iterator[tuple[str, NDArray[np.integer]]]:
    """Yield the kinds of test batch on which adapting could do harm."""
    rng, unseen = np.random.default_rng(draw), data.test_unseen
    classes = rng.permutation(np.unique(data.labels[unseen]))
    by_class = [rng.permutation(unseen[data.labels[unseen] == name]) for name in classes]
    kept = np.geomspace(1, 0.02, len(classes))
    tail = [rows[: max(round(k * len(rows)), 1)] for rows, k in zip(by_class, kept, strict=True)]
    yield "All unseen test images", unseen
    yield "A fifth of the unseen classes", np.concatenate(by_class[: len(classes) // 5])
    yield "A long tail of class sizes", np.concatenate(tail)
    yield "64 unseen images", rng.choice(unseen, 64, replace=False)
    yield "64 mixed images", rng.choice(np.append(data.test_seen, unseen), 64, replace=False)
    yield "Seen classes only", data.test_seen


def harm_table(name: str) -> str:
    """Return each batch's accuracy before and after adapting to it, averaged over the draws."""
    data = load(name)
    fitted = nc.ZeroShotClassifier(data.attributes)
    fitted.fit(data.features[data.trainval], data.labels[data.trainval])
    adapted = copy.deepcopy(fitted)
    scores: dict[str, dict[str, list[list[float]]]] = {}
    for draw in range(DRAWS):
        for kind, rows in awkward_batches(data, draw):
            X, y = data.features[rows], data.labels[rows]
            adapted.adapt(X)
            for among in ("all", "unseen") if np.isin(rows, data.test_unseen).all() else ("all",):
                pair = [100 * np.mean(m.predict(X, among=among) == y) for m in (fitted, adapted)]
                scores.setdefault(kind, {}).setdefault(among, []).append(pair)

    def cell(pairs: list[list[float]] | None) -> str:
        return "{:.1f} → {:.1f}".format(*np.mean(pairs, axis=0)) if pairs else "–"

    lines = ([kind, cell(by["all"]), cell(by.get("unseen"))] for kind, by in scores.items())
    return markdown_table([f"Batch ({name})", "Among all classes", "Among the unseen"], lines)


if __name__ == "__main__":
    for data_set in ("cub", "awa1") if CUB == "cub" else (CUB,):
        print(harm_table(data_set))
