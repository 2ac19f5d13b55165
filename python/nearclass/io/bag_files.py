"""Collections of descriptors too large for memory, kept in one file and mapped from it."""

import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from nearclass._checks import Floats, as_matrix
from nearclass.io.outputs import AnyPath, atomic_write

# The file is the mark, the float32 rows, the int64 offsets of the images, and the footer. The
# counts come last, so that bags can be written as they arrive.
_MARK = b"nearclass bags 1"
_FOOTER = struct.Struct("<QQQ")  # images, rows, width


def write_bags(path: AnyPath, bags: Iterable[Any]) -> None:
    """Write (m, d) arrays as float32, one at a time: `bags` may be a generator of any length."""
    offsets, width = [0], None
    with atomic_write(path) as file:
        file.write(_MARK)
        for image, values in enumerate(bags):
            bag = as_matrix(values, f"bags[{image}]", width=width)
            if np.abs(bag).max(initial=0) > np.finfo(np.float32).max:
                raise ValueError(f"bags[{image}] has values too large for float32")
            file.write(bag.astype("<f4", copy=False).tobytes())
            offsets.append(offsets[-1] + len(bag))
            width = bag.shape[1]
        file.write(np.array(offsets, "<i8").tobytes())
        file.write(_FOOTER.pack(len(offsets) - 1, offsets[-1], width or 0))


def open_bags(path: AnyPath) -> list[Floats]:
    """Return the bags of a file from `write_bags`, as read-only views that stay on disk."""
    damaged = ValueError(f"{path} is not a whole file of bags, as write_bags makes them")
    if Path(path).stat().st_size < len(_MARK) + _FOOTER.size:
        raise damaged
    content = np.asarray(np.memmap(path, np.uint8, "r"))
    mark, body, footer = np.split(content, [len(_MARK), len(content) - _FOOTER.size])
    n_images, n_rows, width = _FOOTER.unpack(footer.tobytes())
    row_bytes = 4 * n_rows * width
    if mark.tobytes() != _MARK or len(body) != row_bytes + 8 * (n_images + 1):
        raise damaged
    offsets = body[row_bytes:].view("<i8")
    if offsets[0] != 0 or int(offsets[-1]) != n_rows or (np.diff(offsets) < 0).any():
        raise damaged
    rows = body[:row_bytes].view("<f4").reshape(n_rows, width)
    return np.split(rows, offsets[1:-1]) if n_images else []
