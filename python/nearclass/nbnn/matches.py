"""Every descriptor's nearest neighbour in every class, kept current as the training set changes."""

import numpy as np

from nearclass import _core
from nearclass._checks import Floats, Ints
from nearclass._config import core_jobs
from nearclass.bags import offsets_of
from nearclass.core.parallel import parallel_map
from nearclass.nbnn.metric import Solution, learn_metrics
from nearclass.search.gallery import ROWS_PER_CHUNK, Gallery, ImageIndex, sum_by_image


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

        searches = parallel_map(_search_class, (pool, self._owners, n_jobs), range(pool.n_classes))
        for code, found in enumerate(searches):
            self.distances[code], self.rows[code] = found

    def update(self, added: Ints, added_codes: Ints, removed: Ints) -> None:
        """Change the training set, searching only what that changes. Removal is for good."""
        self.codes[added], self.codes[removed], self._retired[removed] = added_codes, -1, True
        is_gone = np.append(self._retired[self._owners], False)  # the last answers for row -1
        for code in range(self.pool.n_classes):
            if (added_codes == code).any():
                self._meet_newcomers(code, added[added_codes == code])
            orphans = np.flatnonzero(is_gone[self.rows[code]] & ~is_gone[:-1])
            if len(orphans):
                self._rematch(code, orphans)

    def image_distances(self, metrics: Floats | None = None) -> Floats:
        """Return equation 3 for every image and class. Removed images' rows are stale."""
        offsets = self.pool.offsets
        if metrics is None:
            return np.stack([sum_by_image(column, offsets) for column in self.distances], axis=1)
        chunk_starts = np.flatnonzero(np.diff(offsets[:-1] // ROWS_PER_CHUNK)) + 1
        pool, jobs, parts = self.pool.descriptors, core_jobs(self._n_jobs), []
        for images in np.split(np.arange(len(self.pool)), chunk_starts):
            bounds = offsets[images[0] : images[-1] + 2]
            span = slice(bounds[0], bounds[-1])
            local = _core.mahalanobis_distances(pool[span], pool, self.rows[:, span], metrics, jobs)
            parts.append(sum_by_image(local, bounds - bounds[0]))
        return np.concatenate(parts)

    def scatters(self, images: Ints) -> Floats:
        """Return the images' packed residual scatters, of shape (images, classes, d(d + 1)/2)."""
        descriptors, rows = self.pool.descriptors, self.pool.rows_of(images)
        offsets = offsets_of(self.pool.sizes[images])
        return _core.residual_scatters(
            descriptors[rows], offsets, descriptors, self.rows[:, rows], core_jobs(self._n_jobs)
        )

    def learn(self, weights: Floats, trade_offs: Floats, n_steps: int) -> Solution:
        """Learn metrics from the training images that have a classmate to be measured against."""
        training = np.flatnonzero(self.codes >= 0)
        anchors = training[np.bincount(self.codes[training])[self.codes[training]] > 1]
        of_each = self.codes[anchors], weights[anchors], trade_offs[anchors]
        return learn_metrics(self.scatters(anchors), *of_each, n_steps, self._n_jobs)

    def _meet_newcomers(self, code: int, images: Ints) -> None:
        """Compare every descriptor with a class's new images, no farther out than its match."""
        queries, distances, rows = self.pool.descriptors, self.distances[code], self.rows[code]
        index = ImageIndex(self.pool, images, queries, self._n_jobs)
        found = index.search(queries, self._owners, limits=distances, n_jobs=self._n_jobs)
        rivals = np.flatnonzero(found[1] >= 0)
        new_distances, new_rows = (column[rivals, 0] for column in found)
        # Ties go to the lower row, as in a full search.
        wins = (new_distances < distances[rivals]) | (new_rows < rows[rivals])
        distances[rivals[wins]], rows[rivals[wins]] = new_distances[wins], new_rows[wins]

    def _rematch(self, code: int, orphans: Ints) -> None:
        """Search a whole class for the descriptors whose match has left it."""
        queries, members = self.pool.descriptors[orphans], np.flatnonzero(self.codes == code)
        index = ImageIndex(self.pool, members, queries, self._n_jobs)
        distances, rows = index.search(queries, self._owners[orphans], n_jobs=self._n_jobs)
        self.distances[code, orphans], self.rows[code, orphans] = distances[:, 0], rows[:, 0]


def _search_class(job: tuple[Gallery, Ints, int | None], code: int) -> tuple[Floats, Ints]:
    pool, owners, n_jobs = job
    index = ImageIndex(pool, np.flatnonzero(pool.codes == code), pool.descriptors, n_jobs)
    distances, rows = index.search(pool.descriptors, owners, n_jobs=n_jobs)
    return distances[:, 0], rows[:, 0]
