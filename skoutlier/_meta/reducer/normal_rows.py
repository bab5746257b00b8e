"""Comparing rows with the nearest of the rows that are known to be normal."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np
from scipy import sparse

from skoutlier._core.lookup import RowLookup, fingerprints
from skoutlier._core.types import Array, Rows
from skoutlier._meta.reducer.surroundings import Moments, Surroundings, surround
from skoutlier._neighbors import Neighbors, Space, as_queries, exact_search, first_k
from skoutlier._numba.compiling import kernel
from skoutlier._numba.threads import map_chunks, serial_blas, take_rows

Summary = TypeVar("Summary")

# A row's copy lies within this many roundings of it, and within this share of the
# distance to its last neighbour: transformers round differently in each batch.
_COPY_ROUNDINGS, _COPY_GAP = 100, 1e-4
# A batch's neighbour lists, and a chunk's neighbours, hold about this many numbers.
_BATCH_ENTRIES, _CHUNK_VALUES = 1_000_000, 100_000


class NormalRows:
    """Rows known to be normal, each distinct one stored once, ready to search.

    A row is never its own neighbour. Since a training row cannot be told from a new
    row that equals it, one copy is left out for both.
    """

    def __init__(self, rows: Rows, n_neighbors: int, n_jobs: int | None) -> None:
        n_rows = rows.shape[0]
        lookup, places = RowLookup.of(fingerprints(rows, n_jobs))
        self._space = Space(rows, "euclidean", {})
        points = self._space.points(take_rows(rows, lookup.rows, n_jobs), in_range=True)
        counts = np.bincount(places)
        # A held-out row that has a copy loses that as well.
        self.n_neighbors = min(n_neighbors, n_rows - min(2, int(counts.max())))
        self._length = min(self.n_neighbors + 2, n_rows)

        assert self._space.norm is not None
        k = min(self._length, len(counts))
        self._search = exact_search(points, self._space.norm, k, n_jobs=n_jobs)
        order, self._search.order = self._search.order, None
        #: The rows' places in an order that their values alone set.
        self._ranks = (np.arange(len(counts)) if order is None else order).astype(
            np.int32
        )
        self._counts = counts[self._ranks].astype(np.int32)
        self._moments = Moments.of(points, counts)

    def compare(
        self,
        rows: Rows,
        summarise: Callable[[Surroundings], Summary],
        n_jobs: int | None,
        held_out: Array | None = None,
    ) -> list[Summary]:
        """Summarise the rows' surroundings, chunk by chunk.

        ``held_out`` marks normal rows that are treated exactly as if they were new.
        """
        step = _BATCH_ENTRIES // self._length + 1
        summaries = []
        for start in range(0, rows.shape[0], step):
            batch = slice(start, start + step)
            held = None if held_out is None else held_out[batch]
            summaries += self._compare_batch(rows[batch], summarise, n_jobs, held)
        return summaries

    def _compare_batch(
        self,
        rows: Rows,
        summarise: Callable[[Surroundings], Summary],
        n_jobs: int | None,
        held_out: Array | None,
    ) -> list[Summary]:
        points = self._space.points(as_queries(rows))
        ids, is_normal = self._neighbors(points, held_out, n_jobs)

        def compare_chunk(a: int, b: int) -> Summary:
            given = self._search.rows, ids[a:b], is_normal[a:b], self._moments
            return summarise(surround(points[a:b], *given))

        n_columns = points.shape[1]
        if sparse.issparse(points):
            n_columns = 1 + self._search.rows.nnz / len(self._counts) * 4
        size = _CHUNK_VALUES / self.n_neighbors / n_columns
        with serial_blas():
            return map_chunks(compare_chunk, len(ids), size, n_jobs)

    def _neighbors(
        self, points: Rows, held_out: Array | None, n_jobs: int | None
    ) -> tuple[Array, Array]:
        """Return each point's q nearest other rows, and whether it is a normal row."""
        n_points, k = points.shape[0], min(self._length, len(self._counts))
        lists = self._search.query(points, np.full(n_points, -1), k, n_jobs)
        self._space.to_distances(lists.distances)
        ids, distances = (
            np.empty((n_points, self._length), np.int32),
            np.empty((n_points, self._length)),
        )
        nearest = first_k(lists, self._ranks[:, None], k, n_jobs)
        _with_copies(lists, nearest, self._counts, ids, distances)

        is_copy = distances[:, :2] <= _COPY_GAP * distances[:, -1:]
        doubtful = np.flatnonzero((is_copy & (distances[:, :2] > 0)).any(axis=1))
        if len(doubtful):
            rounding = _COPY_ROUNDINGS * self._space.rounding(points[doubtful])
            is_copy[doubtful] &= distances[doubtful, :2] <= rounding[:, None]
        skipped = is_copy[:, 0].astype(int)
        if held_out is not None:
            skipped += held_out & is_copy[:, 1]
        skipped = np.minimum(skipped, self._length - self.n_neighbors)
        places = skipped[:, None] + np.arange(self.n_neighbors)
        return np.take_along_axis(ids, places, axis=1), is_copy[:, 0].copy()


@kernel
def _with_copies(
    lists: Neighbors, nearest: Array, counts: Array, ids: Array, distances: Array
) -> None:
    """Fill the tables with each of the nearest distinct rows as often as it occurs."""
    for point in range(len(ids)):
        place = n_taken = 0
        for at in range(ids.shape[1]):
            if n_taken == counts[nearest[point, place]]:
                place, n_taken = place + 1, 0
            ids[point, at] = nearest[point, place]
            distances[point, at] = lists.distances[lists.starts[point] + place]
            n_taken += 1
