"""Every descriptor's nearest neighbour in every class, kept current as the training set changes."""

from collections.abc import Iterator

import numpy as np

from nearclass import _core
from nearclass._checks import Floats, Ints
from nearclass._config import core_jobs
from nearclass._gallery import ROWS_PER_CHUNK, Gallery, ImageIndex, sum_by_image
from nearclass._parallel import parallel_map
from nearclass.bags import offsets_of


class Matches:
    """The neighbours of all of a pool's images among those that are in training, their own aside.

    `codes` is each image's class while it is in training, and negative otherwise.
    """

    def __init__(self, pool: Gallery, n_jobs: int | None = None) -> None:
        self.pool, self.codes, self._n_jobs = pool, pool.codes.copy(), n_jobs
        self._owners = np.repeat(np.arange(len(pool)), pool.sizes)
        self._retired = np.zeros(len(pool), dtype=bool)
        shape = (pool.n_classes, len(pool.descriptors))
        self.distances = np.empty(shape, np.float32)
        self.rows = np.empty(shape, np.int32 if shape[1] < 2**31 else np.int64)

        training = np.flatnonzero(self.codes >= 0)
        searches = parallel_map(_search_class, (pool, n_jobs), self._members(training))
        for code, found in enumerate(searches):
            self.distances[code], self.rows[code] = found

    def update(self, added: Ints, added_codes: Ints, removed: Ints) -> None:
        """Change the training set, searching only what that changes. Removal is for good."""
        self.codes[added], self.codes[removed], self._retired[removed] = added_codes, -1, True
        is_gone = np.append(self._retired[self._owners], False)  # the last answers for row -1
        for code, newcomers in enumerate(self._members(added)):
            distances, rows = self.distances[code], self.rows[code]
            if len(newcomers):
                new_distances, new_rows = _search_class((self.pool, self._n_jobs), newcomers)
                nearer = (new_distances < distances) | (
                    (new_distances == distances) & (new_rows < rows)
                )
                np.copyto(distances, new_distances, where=nearer)
                np.copyto(rows, new_rows, where=nearer, casting="unsafe")
            orphans = np.flatnonzero(is_gone[rows] & ~is_gone[:-1])
            if len(orphans):
                members = np.flatnonzero(self.codes == code)
                index = ImageIndex(self.pool, members, len(orphans), self._n_jobs)
                found = index.search(
                    self.pool.descriptors[orphans], self._owners[orphans], 1, self._n_jobs
                )
                distances[orphans], rows[orphans] = (column[:, 0] for column in found)

    def image_distances(self, metrics: Floats | None = None) -> Floats:
        """Return equation 3 for every image and class. Removed images' rows are stale."""
        offsets = self.pool.offsets
        if metrics is None:
            return np.stack([sum_by_image(column, offsets) for column in self.distances], axis=1)
        parts = []
        for images in self._runs(np.arange(len(self.pool))):
            bounds = offsets[images[0] : images[-1] + 2]
            span = slice(bounds[0], bounds[-1])
            local = _core.mahalanobis_distances(
                self.pool.descriptors[span],
                self.pool.descriptors,
                self.rows[:, span],
                metrics,
                core_jobs(self._n_jobs),
            )
            parts.append(sum_by_image(local, bounds - bounds[0]))
        return np.concatenate(parts)

    def scatters(self, images: Ints) -> Floats:
        """Return the images' packed residual scatters, of shape (images, classes, d(d + 1)/2)."""
        descriptors, rows = self.pool.descriptors, self.pool.rows_of(images)
        offsets = offsets_of(self.pool.sizes[images])
        return _core.residual_scatters(
            descriptors[rows], offsets, descriptors, self.rows[:, rows], core_jobs(self._n_jobs)
        )

    def anchors(self) -> Ints:
        """Return the training images that have a classmate, and so a distance to their class."""
        training = np.flatnonzero(self.codes >= 0)
        return training[np.bincount(self.codes[training])[self.codes[training]] > 1]

    def _members(self, images: Ints) -> list[Ints]:
        return [images[self.codes[images] == code] for code in range(self.pool.n_classes)]

    def _runs(self, images: Ints) -> Iterator[Ints]:
        """Split consecutive images into runs of about one chunk of descriptors."""
        chunks = self.pool.offsets[images] // ROWS_PER_CHUNK
        yield from np.split(images, np.flatnonzero(np.diff(chunks)) + 1)


def _search_class(job: tuple[Gallery, int | None], members: Ints) -> tuple[Floats, Ints]:
    """Match every descriptor of the pool against some images of one class."""
    pool, n_jobs = job
    index = ImageIndex(pool, members, len(pool.descriptors), n_jobs)
    owners = np.repeat(np.arange(len(pool)), pool.sizes)
    distances, rows = index.search(pool.descriptors, owners, 1, n_jobs)
    return distances[:, 0], rows[:, 0]
