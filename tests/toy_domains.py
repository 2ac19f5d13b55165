"""Small domains of bags, with three classes that overlap enough for methods to differ."""

import numpy as np

CLASSES = np.array(["bike", "mouse", "mug"])


def toy_domain(seed, per_class, width=6):
    """Return bags of unit descriptors and labels; each seed shifts the classes its own way."""
    rng = np.random.default_rng(seed)
    parts = np.random.default_rng(100).normal(size=(3, 4, width)) + rng.normal(0, 0.5, width)
    codes = np.arange(3 * per_class) % 3
    bags = []
    for code in codes:
        size = rng.integers(5, 12)
        bag = parts[code, rng.integers(4, size=size)] + rng.normal(0, 1.0, (size, width))
        bags.append((bag / np.linalg.norm(bag, axis=1, keepdims=True)).astype(np.float32))
    return bags, CLASSES[codes]
