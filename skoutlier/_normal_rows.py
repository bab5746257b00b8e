"""Comparing rows with the nearest of the rows that are known to be normal."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from skoutlier._fingerprints import RowLookup
from skoutlier._neighbors import Space, exact_search
from skoutlier._parallel import map_chunks, serial_blas
from skoutlier._types import TIE, Array, Rows
from skoutlier._validation import select_rows

Summary = TypeVar("Summary")

# A row's copy lies within this many roundings of it, and within this share of the
# distance to its last neighbour: transformers round differently in each batch.
_COPY_ROUNDINGS, _COPY_GAP = 100, 1e-4
# A batch's neighbour lists, and a chunk's neighbours, hold about this many numbers.
_BATCH_ENTRIES, _CHUNK_VALUES = 1_000_000, 100_000


class Surroundings(NamedTuple):
    """Some rows beside their q neighbours, in the columns where any is not zero."""

    #: The positions of those columns.
    columns: Array
    #: Each row less its neighbours' mean, of shape (rows, columns).
    deviations: Array
    #: The neighbours less their mean, of shape (rows, q, columns), scaled so that
    #: ``spread.mT @ spread`` is their sample covariance.
    spread: Array
    #: The diagonal of that covariance.
    local_variances: Array
    #: The variances over all the normal rows, with the row itself among them. So a new
    #: row that differs in a constant column is treated as a normal row that did.
    overall_variances: Array


class NormalRows:
    """Rows known to be normal, each distinct one stored once, ready to search.

    A row is never its own neighbour. Since a training row cannot be told from a new
    row that equals it, one copy is left out for both.
    """

    def __init__(self, rows: Rows, n_neighbors: int, n_jobs: int | None) -> None:
        self.n_rows, self.n_columns = rows.shape
        lookup, places = RowLookup.of(rows, n_jobs)
        self._space = Space(rows, "euclidean", {})
        points = self._space.points(select_rows(rows, lookup.rows))
        counts = np.bincount(places)
        # A held-out row that has a copy loses that as well.
        self.n_neighbors = min(n_neighbors, self.n_rows - min(2, int(counts.max())))
        self._length = min(self.n_neighbors + 2, self.n_rows)

        assert self._space.norm is not None
        k = min(self._length, len(counts))
        self._search = exact_search(points, self._space.norm, k, n_jobs=n_jobs)
        order = self._search.order
        #: The rows' places in an order that their values alone set.
        self._ranks = np.arange(len(counts)) if order is None else order
        self._counts = counts[self._ranks]
        self._means, self._squares = _moments(points, counts)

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
        points = self._space.points(rows)
        ids, is_normal = self._neighbors(points, held_out, n_jobs)

        def compare_chunk(start: int, stop: int) -> Summary:
            chunk = slice(start, stop)
            return summarise(
                self._surroundings(points[chunk], ids[chunk], is_normal[chunk])
            )

        # Each sparse row brings columns of its own into a chunk.
        size = _CHUNK_VALUES / self.n_neighbors / self.n_columns
        size = np.clip(size, 4, 64) if sparse.issparse(points) else size
        with serial_blas():
            return map_chunks(compare_chunk, len(ids), size, n_jobs)

    def _neighbors(
        self, points: Rows, held_out: Array | None, n_jobs: int | None
    ) -> tuple[Array, Array]:
        """Return each point's q nearest other rows, and whether it is a normal row."""
        ids, distances = self._nearest(points, n_jobs)
        rounding = _COPY_ROUNDINGS * self._space.rounding(points)
        tolerance = np.minimum(rounding, _COPY_GAP * distances[:, -1])
        is_copy = distances[:, :2] <= tolerance[:, None]
        skipped = is_copy[:, 0].astype(int)
        if held_out is not None:
            skipped += held_out & is_copy[:, 1]
        skipped = np.minimum(skipped, self._length - self.n_neighbors)
        places = skipped[:, None] + np.arange(self.n_neighbors)
        return np.take_along_axis(ids, places, axis=1), is_copy[:, 0]

    def _nearest(self, points: Rows, n_jobs: int | None) -> tuple[Array, Array]:
        """Return tables of the nearest rows, copies counted, and their distances."""
        nobody = np.full(points.shape[0], -1)
        k = min(self._length, len(self._counts))
        lists = self._search.query(points, nobody, k, n_jobs)
        distances = self._space.to_distances(lists.distances)

        starts_a_tie = np.append(True, distances[1:] > distances[:-1] * (1 + TIE))
        starts_a_tie[lists.starts[:-1]] = True
        by_value = starts_a_tie.cumsum() * len(self._ranks) + self._ranks[lists.ids]
        ids = lists.ids[by_value.argsort(kind="stable")]

        counts = self._counts[ids]
        before = counts.cumsum() - counts
        before -= np.repeat(before[lists.starts[:-1]], np.diff(lists.starts))
        taken = np.clip(self._length - before, 0, counts)
        shape = -1, self._length
        return ids.repeat(taken).reshape(shape), distances.repeat(taken).reshape(shape)

    def _surroundings(self, points: Rows, ids: Array, is_normal: Array) -> Surroundings:
        neighbors = self._search.rows[ids.ravel()]
        columns = np.arange(self.n_columns)
        if sparse.issparse(points):
            columns = np.union1d(np.append(points.indices, 0), neighbors.indices)
            points, neighbors = (A[:, columns].toarray() for A in (points, neighbors))
        points = points.astype(float, copy=False)
        # Offsets from the row come first: they are exactly zero in a constant column.
        spread = neighbors.reshape(*ids.shape, -1) - points[:, None]
        deviations = -np.einsum("rqc->rc", spread) / self.n_neighbors
        spread += deviations[:, None]
        spread /= np.sqrt(self.n_neighbors - 1)

        added = ~is_normal[:, None]
        n_rows = self.n_rows + added
        own_square = (points - self._means[columns]) ** 2 * added * self.n_rows / n_rows
        return Surroundings(
            columns,
            deviations,
            spread,
            np.einsum("rqc,rqc->rc", spread, spread),
            (self._squares[columns] + own_square) / n_rows,
        )


def _moments(points: Rows, counts: Array) -> tuple[Array, Array]:
    """Return each column's mean, and its sum of squared deviations from that."""
    weights = counts.astype(float)
    if not sparse.issparse(points):  # BLAS would round by its number of threads.
        means = np.einsum("r,rc->c", weights, points) / weights.sum()
        centred = points - means
        return means, np.einsum("r,rc,rc->c", weights, centred, centred)
    means = weights @ points / weights.sum()
    columns, n_columns = points.indices, points.shape[1]
    of_entry = weights.repeat(np.diff(points.indptr))
    squares = of_entry * (points.data - means[columns]) ** 2
    n_zeros = weights.sum() - np.bincount(columns, of_entry, n_columns)
    return means, np.bincount(columns, squares, n_columns) + n_zeros * means**2
