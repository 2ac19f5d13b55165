"""The items that a person has labelled, and recognising them when they come again."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nearclass._checks import Floats, Ints, Labels, Mask
from nearclass.bags import Bags, offsets_of
from nearclass.core.estimator import Input
from nearclass.core.labels import UNLABELLED, as_labels, encode_labels
from nearclass.core.layout import Layout
from nearclass.core.statistics import class_means, one_hot, squared_lengths
from nearclass.engine.batch import HEIGHT, ROUNDING, Batch
from nearclass.engine.graph import BURST, COPY
from nearclass.search import knn

DROPPED = -1

_USUAL_VARIANCE = 0.2  # of one collection's embeddings, on the low side


@dataclass(frozen=True, eq=False)
class Labelled:
    """Items as they were given, oldest first, so that any later state can learn from them.

    Attributes:
        classes: The model's classes as a person knows them: renamed, merged, dropped or added.
        homes: The position among those of each fitted class, or DROPPED.
        rows, offsets: The items' rows or descriptors, and where each item starts.
        with_batch: Whether each label came through `adapt`.
    """

    classes: Labels
    homes: Ints
    rows: Floats
    offsets: Ints
    codes: Ints
    with_batch: Mask

    @classmethod
    def none(cls, layout: Layout) -> "Labelled":
        classes, homes = np.unique(layout.classes, return_inverse=True)
        rows, codes = np.empty((0, layout.n_features), np.float32), np.arange(0)
        return cls(classes, homes, rows, np.arange(1), codes, np.empty(0, bool))

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def labels(self) -> Labels:
        return self.classes[self.codes]

    @property
    def fitted_names(self) -> list[Any]:
        """What each fitted class is now called, or None if it was dropped."""
        names = [*self.classes.tolist(), None]
        return [names[home] for home in self.homes]

    @property
    def has_new_classes(self) -> bool:
        return not np.isin(self.codes, self.homes).all()

    def changes(self, fitted_classes: Labels) -> bool:
        """Say whether a model with these is any different from the fitted one."""
        names = fitted_classes.tolist()
        return len(self) > 0 or not self.classes.tolist() == self.fitted_names == names

    def items(self, takes: Input) -> Any:
        if takes == "bags":
            return Bags(np.split(self.rows, self.offsets[1:])[:-1], self.rows.shape[1])
        return self.rows

    def summed(self, values: Floats) -> Floats:
        """Turn columns for the fitted classes into columns for `classes`."""
        return values @ one_hot(self.homes % (len(self.classes) + 1), len(self.classes) + 1)[:, :-1]

    def followed_by(self, X: Floats | Bags, y: Labels, with_batch: bool) -> "Labelled":
        """Add items, and any classes that are new among their labels."""
        spelling = {name: name for name in self.classes.tolist()}  # so that 1.0 is the class 1
        names = [spelling.get(name, name) for name in y.tolist()]
        earlier = self.renamed(list(spelling), names)
        rows, offsets = X.stacked() if isinstance(X, Bags) else (X, np.arange(len(X) + 1))
        return replace(
            earlier,
            rows=np.concatenate([self.rows, rows]),
            offsets=np.append(self.offsets[:-1], self.offsets[-1] + offsets),
            codes=np.append(earlier.codes, np.searchsorted(earlier.classes, names)),
            with_batch=np.append(self.with_batch, np.full(len(X), with_batch)),
        )

    def select(self, kept: Mask) -> "Labelled":
        """A class that only labels brought goes with the last of them."""
        gone = np.setdiff1d(self.codes, np.append(self.codes[kept], self.homes))
        return self._only(kept).renamed(self._names_but(gone))

    def renamed(self, names: list[Any], added: Iterable[Any] = ()) -> "Labelled":
        """Give each class a name, or None to drop it with its labels. One name merges several."""
        stays = np.array([name is not None for name in names])
        kept = [name for name in names if name is not None]
        classes, codes = encode_labels(as_labels(both := [*kept, *added], len(both)))
        moves = np.full(len(names) + 1, DROPPED)
        moves[:-1][stays] = codes[: len(kept)]
        rest = self._only(stays[self.codes])
        return replace(rest, classes=classes, homes=moves[self.homes], codes=moves[rest.codes])

    def among(self, fitted_classes: Labels) -> "Labelled":
        """Follow a model that was fitted again, on classes that have today's names."""
        gone = np.setdiff1d(self.homes, self.codes)
        labelled = self.renamed(self._names_but(gone), fitted_classes.tolist())
        return replace(labelled, homes=np.searchsorted(labelled.classes, fitted_classes))

    def _names_but(self, gone: Ints) -> list[Any]:
        return [None if code in gone else name for code, name in enumerate(self.classes.tolist())]

    def _only(self, kept: Mask) -> "Labelled":
        sizes = np.diff(self.offsets)
        rows, offsets = self.rows[np.repeat(kept, sizes)], offsets_of(sizes[kept])
        codes, with_batch = self.codes[kept], self.with_batch[kept]
        return replace(self, rows=rows, offsets=offsets, codes=codes, with_batch=with_batch)


def variance_of(points: Floats, codes: Ints) -> float:
    """Estimate a collection's variance from a few of its points, whose classes are `codes`.

    Classmates lie about two thirds as far apart as other items do, in squares.
    """
    if len(points) == 0:
        return _USUAL_VARIANCE
    classes, codes, counts = np.unique(codes, return_inverse=True, return_counts=True)
    residuals = points - class_means(points, codes, len(classes))[codes]
    within = counts[codes] @ squared_lengths(residuals)
    scatter = squared_lengths(points - points.mean(axis=0)).sum() + within / len(points) / 2
    return float(scatter + _USUAL_VARIANCE) / len(points)


def copy_radii(points: Floats, batch: Batch | None, variance: float) -> Floats:
    """Return the squared distance within which a row shows the same picture as each point.

    Another processor or file type moves an embedding a little, but not as far as the next item.
    The fewer the dimensions, the likelier that another item lies as near by chance.
    """
    part = min(0.5, 1e-3 ** (2 / points.shape[1]))
    # Without a batch, the labelled items alone tell what lies near, and they miss most of it.
    limit = np.full(len(points), 4 * variance * (BURST if batch else BURST / 3))
    if batch is None or batch.sphere.height:  # the sphere squeezes the rows that lie far out
        limit *= np.minimum(1.25 * points[:, -1] / HEIGHT, 1) ** 2
    if batch:  # the nearest may be the point itself
        limit = np.minimum(limit, batch.nearest(points, 2)[0][:, -1])
    if len(points) > 2:  # and the next an earlier label of the same picture
        limit = np.minimum(limit, knn(points, points, 3)[0][:, -1])
    return np.maximum(part * limit, ROUNDING)


def superseded(
    points: Floats, labelled: Labelled, radii: Floats, variance: float, n_new: int
) -> Mask:
    """Mark the earlier labels that one of the last `n_new` repeats exactly, or corrects."""
    old, new = np.split(np.arange(len(points)), [len(points) - n_new])
    is_superseded = np.zeros(len(points), dtype=bool)
    contents = [labelled.rows[slice(*labelled.offsets[n : n + 2])].tobytes() for n in new]
    last_word = dict(zip(contents, labelled.codes[new], strict=True))
    is_superseded[new] = labelled.codes[new] != [last_word[content] for content in contents]
    if len(old) and len(new):
        squares, nearest = _nearest(points[old], points[new])
        # The frames of a burst may get different labels, so only a closer copy corrects one.
        is_copy = squares <= radii[old].clip(max=2 * variance * COPY)
        is_corrected = is_copy & (labelled.codes[old] != labelled.codes[new][nearest])
        # A label from `partial_fit` must outlast one that goes when adapting is undone.
        may_go = labelled.with_batch[old] >= labelled.with_batch[-1]
        is_superseded[old] = is_corrected | (may_go & (squares <= ROUNDING**2))
    return is_superseded


def recognise(queries: Floats, points: Floats, radii: Floats) -> Ints:
    """Return the position of the point that each query is a copy of, or UNLABELLED."""
    if len(points) == 0:
        return np.full(len(queries), UNLABELLED)
    squares, from_last = _nearest(queries, points[::-1])  # so that the latest wins a tie
    nearest = len(points) - 1 - from_last
    return np.where(squares <= radii[nearest], nearest, UNLABELLED)


def digest(item: Floats) -> str:
    """Tell a row or a bag by its exact values, whatever their type."""
    return hashlib.sha256(item.astype(np.float64, copy=False).tobytes()).hexdigest()


def _nearest(queries: Floats, points: Floats) -> tuple[Floats, Ints]:
    squares, rows = knn(queries, points)
    return squares[:, 0], rows[:, 0]
