"""Images as bags of local descriptors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, as_matrix, as_real_array


@dataclass(frozen=True, eq=False)
class Bags:
    """One (m, d) array of descriptors per image, each a view of the caller's data if it can be.

    Nothing is stacked until asked for, so a memory-mapped collection stays on disk.
    """

    arrays: Sequence[Floats]
    width: int

    def __len__(self) -> int:
        return len(self.arrays)

    def __iter__(self) -> Iterator[Floats]:
        return iter(self.arrays)

    def __getitem__(self, images: Any) -> "Bags":
        """Select images by a slice, a mask or positions."""
        if isinstance(images, slice):
            return Bags(self.arrays[images], self.width)
        return Bags([self.arrays[i] for i in np.arange(len(self))[images]], self.width)

    @property
    def sizes(self) -> Ints:
        return np.fromiter(map(len, self.arrays), dtype=np.int64, count=len(self))

    def stacked(self) -> tuple[Floats, Ints]:
        """Return all descriptors in one array, and the n + 1 row offsets that delimit images."""
        rows = np.concatenate(self.arrays) if len(self) else np.empty((0, self.width), np.float32)
        return rows, offsets_of(self.sizes)

    def chunks(self, max_rows: int) -> Iterator["Bags"]:
        """Yield runs of whole images with at most `max_rows` descriptors, or a single image."""
        start, rows = 0, 0
        for stop, bag in enumerate(self.arrays):
            if rows and rows + len(bag) > max_rows:
                yield self[start:stop]
                start, rows = stop, 0
            rows += len(bag)
        if start < len(self):
            yield self[start:]


def offsets_of(sizes: Ints) -> Ints:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


def as_bags(values: Any, name: str = "X", *, width: int | None = None) -> Bags:
    """Accept a list of (m, d) arrays, an (n, m, d) array, or (n, d) for one descriptor each."""
    if isinstance(values, Bags):
        values = values.arrays
    elif not _is_sequence_of_bags(values):
        values = as_real_array(values, name)
        if values.ndim != 3:
            values = as_matrix(values, name, width=width)[:, None, :]
        width = width or values.shape[2]
    arrays = []
    for image, bag in enumerate(values):
        label = f"{name}[{image}]"
        if bag is None or as_real_array(bag, label).shape[:1] == (0,):
            raise ValueError(f"{label} is an empty bag: each image needs at least one descriptor")
        arrays.append(as_matrix(bag, label, width=width))
        width = arrays[-1].shape[1]
    return Bags(arrays, width or 0)


def _is_sequence_of_bags(values: Any) -> bool:
    is_object_column = getattr(values, "dtype", None) == np.dtype(object) and values.ndim == 1
    if not (is_object_column or isinstance(values, (list, tuple))):
        return False
    return len(values) == 0 or any(_is_two_dimensional(item) for item in values)


def _is_two_dimensional(item: Any) -> bool:
    if isinstance(item, (list, tuple)):
        return len(item) > 0 and hasattr(item[0], "__len__")
    return getattr(item, "ndim", 0) >= 2
