"""An array that is still in its file."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Stored:
    """`load` gives a NumPy array, of objects for a MATLAB cell. It checks the size first.

    `load_on_disk`, if the container has it, gives the same array in a temporary file.
    """

    shape: tuple[int, ...]
    is_numeric: bool
    load: Callable[[], Any]
    is_cell: bool = False
    load_on_disk: Callable[[], Any] | None = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_vector(self) -> bool:
        return bool(self.shape) and self.size == max(self.shape)
