"""Accuracy from names with the default networks: in float32, and in this machine's fastest way.

python -m benchmarks.precision DATA

Float32 runs on OpenVINO, which agrees with torch to four digits and takes less time. Its
features are cached apart.
"""

import math
import os
import sys
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import nearclass as nc
from nearclass.core.statistics import unit_length
from nearclass.features import fastest
from nearclass.features.cache import cache_folder

from .embeddings import Array, print_table


def embed(folders: list[nc.io.ImageFolder], is_float32: bool) -> list[Array]:
    if is_float32:
        os.environ["NEARCLASS_CACHE"] = f"{cache_folder()}-float32"
        fastest._LEAST_WEIGHTS = math.inf  # type: ignore[assignment]
    networks = nc.features.JoinedFeatures().fit()
    return [networks.transform(folder.paths) for folder in folders]


def main(root: Path) -> None:
    paths = [*sorted((root / "jobs/photos").iterdir()), *sorted((root / "office31").iterdir())]
    folders = [nc.io.list_images(path) for path in paths]
    with get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        ways = [pool.apply(embed, (folders, is_float32)) for is_float32 in (True, False)]
    networks = nc.features.JoinedFeatures().fit()
    extra, table, cosines = networks.extra_columns_, [], []
    for path, folder, *both in zip(paths, folders, *ways, strict=True):
        names = networks.encode_names(np.unique(folder.labels))
        models = [(nc.NameClassifier(names, extra_columns=extra).fit(), rows) for rows in both]
        before = [100 * model.score(rows, folder.labels) for model, rows in models]
        after = [100 * model.adapt(rows).score(rows, folder.labels) for model, rows in models]
        table.append([path.name, *before, *after])
        parts = zip(*(np.hsplit(rows, [-extra]) for rows in both), strict=True)
        cosines.append([np.sum(unit_length(a) * unit_length(b), axis=1) for a, b in parts])
    table.append(["Mean", *np.mean([row[1:] for row in table], axis=0)])
    print_table(["Set", "Float32", "Fastest", "Adapted: float32", "Fastest"], table)
    for name, found in zip((networks.first, networks.second), np.hstack(cosines), strict=True):
        print(f"Cosine to float32, {name}: mean {found.mean():.4f}, lowest {found.min():.4f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
