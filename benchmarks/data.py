"""Real descriptors and embeddings where NEARCLASS_DATA holds them, and else synthetic ones."""

import importlib.util
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.io import loadmat

import nearclass as nc

Array = NDArray[np.float32]

ROOT = Path(os.environ.get("NEARCLASS_DATA", ""))
PHOTOS = ROOT / "office_caltech"
N_REFERENCE, N_QUERIES = 6400, 28_800

# Each kind's width, the modules that extract it, and the spectral decay of its stand-in.
_KINDS = {
    "SURF": (64, ["mahotas"], 0.88),
    "RootSIFT": (128, ["cv2"], 0.94),
    "patch tokens": (384, ["torch", "transformers"], 0.99),
}
# The rows, queries included, and the width.
EMBEDDINGS = {
    "SigLIP": (6350, 768),
    "DINOv2": (6350, 384),
    "4,096-d features": (11_788, 4096),
    "RootSIFT": (252_000, 128),
}


def named(kind: str) -> str:
    """Return the name under which `kind` is reported, which says if it is only a stand-in."""
    is_real = "NEARCLASS_DATA" in os.environ and PHOTOS.is_dir()
    is_real = is_real and all(map(importlib.util.find_spec, _KINDS[kind][1]))
    return kind if is_real else f"synthetic {kind}"


def bags(name: str, domain: str, count: int, spread: bool = True) -> list[Array]:
    """Return `count` images' descriptors, class after class: from all classes, or the first.

    Where a domain has too few photographs they repeat, with a little noise.
    """
    rng = np.random.default_rng(len(domain))
    if name.startswith("synthetic"):
        width, _, decay = _KINDS[name.removeprefix("synthetic ")]
        points = rng.standard_normal((count, 300, width), np.float32)
        points *= decay ** np.arange(width)
        points[..., :4] += np.arange(count)[:, None, None] * 10 // count * 0.1
        return list(points / np.linalg.norm(points, axis=2, keepdims=True))

    extractor = {
        "SURF": nc.features.SURF(upright=True),
        "RootSIFT": nc.features.RootSIFT(),
        "patch tokens": nc.features.DeepFeatures(output="patches", crop=True),
    }[name]
    photos = nc.io.list_images(PHOTOS / domain)
    labels = np.array(photos.labels)
    classes = np.unique(labels)[: 10 if spread else 1]
    each = math.ceil(count / len(classes))
    paths = [photos.paths[i] for c in classes for i in np.flatnonzero(labels == c)[:each]]
    found = extractor.extract(paths).features[:count]
    repeats = (found[i % len(found)] for i in range(len(found), count))
    return found + [bag + 0.01 * rng.standard_normal(bag.shape, np.float32) for bag in repeats]


def search_problem(name: str) -> tuple[Array, Array]:
    """Return queries and a reference: for descriptors, webcam photos against one Amazon class."""
    rng = np.random.default_rng(0)
    if name == "64-d noise":
        points = rng.standard_normal((N_QUERIES + N_REFERENCE, 64), np.float32)
        return points[:N_QUERIES], points[N_QUERIES:]
    if name.endswith("-d points"):
        width = int(name.partition("-")[0])
        queries, reference = rng.random((2, 200_000 if width == 2 else 100_000, width), np.float32)
        return queries, reference
    queries = np.concatenate(bags(name, "webcam", 120))[:N_QUERIES]
    reference = np.concatenate(bags(name, "amazon", 30, spread=False))[:N_REFERENCE]
    assert (len(queries), len(reference)) == (N_QUERIES, N_REFERENCE)
    return queries, reference


def embedding_problem(name: str) -> tuple[Array, Array]:
    """Return 2,000 queries, drawn at random, and the other rows in their own order."""
    rng = np.random.default_rng(0)
    rows = embeddings(name, rng)
    order = rng.permutation(len(rows))
    return rows[order[:2000]], rows[np.sort(order[2000:])]


def embeddings(name: str, rng: np.random.Generator) -> Array:
    rows: Any
    if name.startswith("synthetic"):
        count, width = EMBEDDINGS[name.removeprefix("synthetic ")]
        rows = rng.standard_normal((count, 128), np.float32) / np.arange(1, 129, dtype="f4") ** 0.5
        rows = rows @ rng.standard_normal((128, width), np.float32)
    elif name == "RootSIFT":
        photos = bags(name, "amazon", 950) + bags(name, "webcam", 120)
        rows = np.concatenate(photos)[: EMBEDDINGS[name][0]]
    elif name == "4,096-d features":
        outputs = loadmat(ROOT / "cub" / "features.mat")["features"].T.astype(np.float32)
        layer = rng.standard_normal((outputs.shape[1], 4096), np.float32)
        rows = np.maximum((outputs - outputs.mean(axis=0)) @ layer, 0)
    else:
        files = sorted(ROOT.glob(f"shifts/*-{name.lower()}/*.npz"))
        rows = np.concatenate([np.load(file)["X"] for file in files], dtype=np.float32)
    return rows


def embeddings_named(kind: str) -> str:
    if kind in _KINDS:
        return named(kind)
    is_real = all((ROOT / folder).is_dir() for folder in ("shifts", "cub"))
    return kind if is_real else f"synthetic {kind}"


def adaptation_problem(
    name: str, n_classes: int = 10, n_target: int = 250
) -> tuple[list[Array], NDArray[np.int64], list[Array]]:
    """Return 20 source images a class, their labels, and the target images."""
    source = bags(name, "amazon", 20 * n_classes)
    return source, np.arange(len(source)) // 20, bags(name, "webcam", n_target)
