"""How each setting of SURF affects NBNN, on 24 photographs a class of Office-Caltech's domains.

Run as `python -m benchmarks.surf_settings DATA`. Each half of a domain's sample is trained on in
turn, and the other half of every domain is tested.
"""

import sys
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import nearclass as nc
from nearclass.evaluation.protocols.output import markdown_table

from .embeddings import DOMAINS, Array, draw_rows

Sample = tuple[list[Path], Array]

PER_CLASS = 24
PLAIN: dict[str, Any] = {"max_points": 600, "margin": 0, "upright": False}
UPRIGHT: dict[str, Any] = {"upright": True}
VARIANTS: dict[str, dict[str, Any]] = {
    "Plain": PLAIN,
    "Plain, threshold 2": PLAIN | {"threshold": 2},
    "Plain, upright": PLAIN | {"upright": True},
    "Upright": UPRIGHT,
    "Oriented, the default": {},
    "Upright, no margin": UPRIGHT | {"margin": 0},
    "Upright, 450 pixels wide": UPRIGHT | {"width": 450},
    "Upright, threshold 2, 600 points": UPRIGHT | {"threshold": 2, "max_points": 600},
    "The same, 200 pixels wide": UPRIGHT | {"threshold": 2, "max_points": 600, "width": 200},
}


def sample(root: Path, domain: str) -> Sample:
    """Return paths and labels, class after class."""
    folder = next(path for path in root.iterdir() if path.name.lower().startswith(domain))
    images = nc.io.list_images(folder)
    labels = np.array(images.labels)
    chosen = draw_rows(labels, [PER_CLASS] * 10, np.random.default_rng(0))
    return [images.paths[position] for position in chosen], labels[chosen]


def measure(extractor: nc.features.SURF, samples: list[Sample]) -> list[str]:
    bags = [extractor.transform(paths) for paths, _ in samples]
    labels = [names for _, names in samples]
    accuracy = np.zeros((3, 3))  # by source and target
    for half, source in product(range(2), range(3)):
        model = nc.NBNN().fit(bags[source][half::2], labels[source][half::2])
        for target in range(3):
            test = slice(1 - half, None, 2)
            accuracy[source, target] += 50 * model.score(bags[target][test], labels[target][test])
    within = np.eye(3, dtype=bool)
    means = accuracy[within].mean(), accuracy[~within].mean(), accuracy[:2, 2].mean()
    return [f"{mean:.1f}" for mean in means]


if __name__ == "__main__":
    samples = [sample(Path(sys.argv[1]), domain) for domain in DOMAINS]
    rows = [
        [name, *measure(nc.features.SURF(**settings), samples)]
        for name, settings in VARIANTS.items()
    ]
    print(markdown_table(["Descriptors", "In-domain", "Cross-domain", "To Webcam"], rows))
