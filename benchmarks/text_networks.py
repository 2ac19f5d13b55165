"""Accuracy from English names alone, with SigLIP and with SigLIP 2.

python -m benchmarks.text_networks DATA

SigLIP's embeddings are read from DATA, and SigLIP 2's are extracted from the same photographs.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

import nearclass as nc

from .embeddings import Array, print_table

SIGLIP = "google/siglip-base-patch16-224"
SIGLIP_2 = "google/siglip2-base-patch16-224"
OFFICE_STEPS = {"amazon": 4, "dslr": 1, "webcam": 1}  # every n-th photograph is used


class Photos(NamedTuple):
    title: str
    paths: list[Path]
    labels: Array
    siglip_rows: Array


def photo_sets(root: Path) -> Iterator[Photos]:
    for folder in sorted((root / "jobs/photos").iterdir()):
        by_row = sorted(nc.io.list_images(folder).paths, key=lambda path: int(path.stem))
        with np.load(root / f"jobs/{folder.name}.npz") as file:
            yield Photos(folder.name, by_row, file["y"], file["siglip"])
    for domain, step in OFFICE_STEPS.items():
        with np.load(root / f"shifts/office31-siglip/{domain}.npz") as file:
            paths = [root / "office31" / domain / item for item in file["items"][::step]]
            yield Photos(f"Office-31 {domain}", paths, file["y"][::step], file["X"][::step])


def accuracy(network: nc.features.DeepFeatures, rows: Array, labels: Array) -> float:
    model = nc.NameClassifier(network.encode_names(np.unique(labels))).fit()
    return 100 * model.score(rows, labels)


def main(root: Path) -> None:
    old, new = nc.features.DeepFeatures(SIGLIP), nc.features.DeepFeatures(SIGLIP_2)
    table, scores = [], []
    for title, paths, labels, siglip_rows in photo_sets(root):
        both = accuracy(old, siglip_rows, labels), accuracy(new, new.transform(paths), labels)
        table.append([title, len(paths), *both])
        scores.append(both)
    table.append(["Mean", "", *np.mean(scores, axis=0)])
    print_table(["Set", "Photographs", "SigLIP", "SigLIP 2"], table)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
