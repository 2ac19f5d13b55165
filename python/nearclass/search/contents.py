"""What an index holds. Adding or removing points gives new contents, and leaves these alone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, some_of


@dataclass(frozen=True, eq=False)
class Contents:
    """The points in the order of their rows, with any groups.

    Attributes:
        rows: Each point's row, which it keeps when others are removed.
        next_row: The row of the next point to be added.
    """

    points: Floats
    groups: Ints | None
    rows: Ints
    next_row: int

    @classmethod
    def of(cls, points: Floats, groups: Ints | None, first_row: int = 0) -> "Contents":
        next_row = first_row + len(points)
        return cls(points, groups, np.arange(first_row, next_row, dtype=np.int64), next_row)

    @classmethod
    def joined(cls, parts: Sequence["Contents"]) -> "Contents":
        """An empty part has no say in the points' precision."""
        filled = [part for part in parts if len(part.rows)] or [parts[0]]
        groups = [part.groups for part in filled if part.groups is not None]
        return cls(
            np.concatenate([part.points for part in filled]),
            np.concatenate(groups) if groups else None,
            np.concatenate([part.rows for part in filled]),
            parts[-1].next_row,
        )

    def without(self, rows: Any) -> "Contents":
        rows = np.asarray(rows)
        if rows.size and rows.dtype.kind not in "iu":
            raise ValueError(f"rows must be integers, as search gives them, not {rows.dtype}")
        if len(absent := np.setdiff1d(rows, self.rows)):
            raise ValueError(f"the index has no row {some_of(absent)}, so nothing was removed")
        kept = ~np.isin(self.rows, rows)
        groups = None if self.groups is None else self.groups[kept]
        return Contents(self.points[kept], groups, self.rows[kept], self.next_row)

    def rows_at(self, places: Ints) -> Any:
        """Turn places in `points` into rows. -1, for "not found", stays."""
        if len(self.rows) == self.next_row:
            return places
        return np.where(places < 0, places, self.rows[places])
