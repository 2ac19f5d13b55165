"""The demo's data: scikit-learn's handwritten digits, and digits drawn on the spot."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.datasets import load_digits

from nearclass._checks import Floats, Ints

# Each digit as one pen stroke through points "xy" of a grid 5 wide and 9 high.
_STROKES = (
    "10 30 42 46 38 18 06 02 10",
    "12 20 28",
    "01 10 30 41 43 08 48",
    "00 40 23 45 47 38 08",
    "38 30 05 45",
    "40 00 03 33 45 47 38 08",
    "30 11 04 07 18 38 47 45 34 04",
    "00 40 18",
    "10 30 41 42 06 07 18 38 47 46 02 01 10",
    "44 14 03 01 10 30 41 44 37 18",
)
_SEGMENTS = (
    "abcdef",
    "bc",
    "abdeg",
    "abcdg",
    "bcfg",
    "acdfg",
    "acdefg",
    "abc",
    "abcdefg",
    "abcdfg",
)


@dataclass(frozen=True)
class ZeroShotData:
    attributes: dict[int, list[bool]]
    train: Floats
    train_labels: Ints
    test: Floats
    test_labels: Ints


def handwritten_digits() -> tuple[Floats, Ints]:
    digits = load_digits()
    return digits.images / 16, digits.target


def drawn_digits(per_class: int = 10) -> tuple[Floats, Ints]:
    """Return 8 x 8 digits of varied slant, width and weight."""
    rng = np.random.default_rng(0)
    labels = np.tile(np.arange(10), per_class)
    return np.array([_draw(_STROKES[label], rng) for label in labels]), labels


def patches(images: Floats) -> Floats:
    """Describe each image by its 5 x 5 patches, each of unit length and followed by its place."""
    windows = sliding_window_view(np.pad(images, ((0, 0), (1, 1), (0, 0))), (5, 5), axis=(1, 2))
    pixels = windows.reshape(len(images), -1, 25)
    pixels = pixels / np.linalg.norm(pixels, axis=2, keepdims=True).clip(1e-6)
    places = np.indices(windows.shape[1:3]).reshape(2, -1).T / 4
    return np.concatenate([pixels, np.broadcast_to(places, (len(images), *places.shape))], axis=2)


def two_digit_numbers(per_class: int = 20) -> ZeroShotData:
    """Training and test numbers are made from separate halves of the handwritten digits."""
    rng = np.random.default_rng(0)
    images, digits = handwritten_digits()

    def write(numbers: Ints, half: int) -> Floats:
        pools = [np.flatnonzero(digits == digit)[half::2] for digit in range(10)]
        pairs = [[rng.choice(pools[digit]) for digit in divmod(number, 10)] for number in numbers]
        return images[pairs].reshape(len(numbers), -1)

    lit = [[segment in segments for segment in "abcdefg"] for segments in _SEGMENTS]
    attributes = {number: lit[number // 10] + lit[number % 10] for number in range(100)}
    train = np.repeat(rng.permutation(100)[:70], per_class)
    test = np.repeat(np.arange(100), per_class)
    return ZeroShotData(attributes, write(train, 0), train, write(test, 1), test)


def sketch(drawn: Floats, written: Floats) -> str:
    """Show both kinds of digit side by side, as text."""
    picture = np.hstack([*drawn, np.zeros((8, 4)), *written])
    shades = np.array(list(" .+#"))[(picture * 3).round().astype(int)]
    return "\n".join(f"      {''.join(row)}".rstrip() for row in shades)


def _draw(stroke: str, rng: np.random.Generator) -> Floats:
    x, y = np.array([[int(digit) for digit in point] for point in stroke.split()]).T
    slant, width, radius = rng.uniform((-0.15, 0.7, 0.55), (0.15, 1.1, 0.9))
    corners = np.column_stack([4 + (x - 2) * width + (4 - y) * slant, 0.6 + y * 0.85])
    path = np.concatenate([np.linspace(start, end, 20) for start, end in pairwise(corners)])
    rows, columns = (np.indices((32, 32))[..., None] + 0.5) / 4
    ink = np.hypot(columns - path[:, 0], rows - path[:, 1]).min(axis=2) < radius
    return ink.reshape(8, 4, 8, 4).mean(axis=(1, 3))
