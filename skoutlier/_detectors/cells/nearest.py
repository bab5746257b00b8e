"""The scoring pass: some rows' distances to their nearest rows in the source."""

from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.cells.source import Chunk
from skoutlier._detectors.cells.table import CellTable
from skoutlier._neighbors import Metric, NeighborIndex, SearchOptions
from skoutlier._neighbors.kdtree.within import Balls, query_blocks

#: The test whether a row, or a cell, is near some query gives up after visiting this
#: many nodes of the tree. The row or cell is then taken to be near.
MAX_VISITS_PER_ROW, _MAX_VISITS_PER_CELL = 12, 256


def _build_index(
    chunks: list[Array], queries: Array, k: int, n_jobs: int | None
) -> NeighborIndex:
    """Index the rows of some chunks, at a scale that suits the queries too."""
    both = np.concatenate([queries, *chunks])
    metric = Metric(both, "euclidean", {})
    return NeighborIndex(both[len(queries) :], k, metric, SearchOptions(n_jobs=n_jobs))


def distances_to(
    index: NeighborIndex, rows: Array, k: int, n_jobs: int | None
) -> Array:
    """Return each row's k least distances, rising; infinity if the index runs out."""
    return index.k_nearest(index.transform(rows), k, n_jobs).distances


class Queries:
    """Unique rows whose ``k`` nearest rows are wanted, themselves included.

    All accumulators of a pass share this, read-only. Each query has an upper bound on its
    k-th distance, and rows or whole red cells outside all of these balls are skipped.
    With ``skip_red``, every red cell is skipped.
    """

    def __init__(
        self,
        rows: Array,
        bounds: Array | float,
        k: int,
        red_cells: CellTable,
        n_jobs: int | None,
        skip_red: bool = False,
    ) -> None:
        self.table = CellTable(0, rows.shape[1])
        inverse = self.table.add(rows, n_jobs)
        self.rows, self.k, self.red_cells = self.table.coordinates, k, red_cells
        self.balls = Balls(self.rows, n_jobs)
        self.bounds = np.empty(len(self.rows))
        self.bounds[inverse] = bounds
        #: Whether each red cell is searched. The last entry is for all other rows.
        self.is_near = np.append(np.zeros(red_cells.n_cells, bool), True)
        if red_cells.n_cells and not skip_red:
            # A red cell holds k rows or more, so the nearest one gives a bound too.
            centres, margin = red_cells.centres, red_cells.half_diagonal
            index = _build_index([centres], self.rows, 1, n_jobs)
            to_centre = distances_to(index, self.rows, 1, n_jobs)[:, 0]
            self.bounds = np.minimum(self.bounds, to_centre + margin)
            limits = self.balls.limits(self.bounds + margin)
            self.is_near[:-1] = self.balls.cover(
                centres, limits, _MAX_VISITS_PER_CELL, n_jobs
            )


class Matches(NamedTuple):
    """The rows of one chunk that equal a query."""

    ids: Array
    queries: Array
    frame: Any


class NearestPass:
    """Pools the rows within some query's bound, and searches the pool when it fills.

    After each search a bound shrinks to the k-th distance so far, so ever fewer rows
    qualify. The result is a table of k distances for each query, and the matches. Those
    distances that exceed a query's initial bound may be too high, or infinite.
    """

    def __init__(self, queries: Queries, capacity: int, n_jobs: int | None) -> None:
        self._queries, self._n_jobs = queries, n_jobs
        # Each doubling of the rows seen brings about k rows for each query.
        self._capacity = min(capacity, max(2**15, len(queries.rows) * queries.k))
        self._distances = np.full((len(queries.rows), queries.k), np.inf)
        self._matches: list[Matches] = []
        self._pool: list[Array] = []
        self._limits = queries.balls.limits(queries.bounds)

    def add(self, chunk: Chunk) -> None:
        queries = self._queries
        cells = queries.red_cells.find(chunk.rows, self._n_jobs)
        near = np.flatnonzero(queries.is_near.take(cells))
        rows = chunk.rows.take(near, axis=0)
        # Testing a row costs as much as searching it, so that is done only where a
        # sample shows that the test drops two thirds of them.
        sample = rows[:: 16 + len(rows) // 256].copy()
        if 3 * self._in_balls(sample).sum() < len(sample):
            inside = self._in_balls(rows)
            near, rows = near[inside], rows.compress(inside, axis=0)

        equal = queries.table.find(rows, self._n_jobs)
        if len(seen := near[equal >= 0]):
            frame = None if chunk.frame is None else chunk.frame.take(seen)
            self._matches.append(
                Matches(chunk.first_id + seen, equal[equal >= 0], frame)
            )
        if len(rows):
            self._pool.append(rows)
        if sum(map(len, self._pool)) > self._capacity:
            self._search_pool()
            bounds = np.minimum(queries.bounds, self._distances[:, -1])
            self._limits = queries.balls.limits(bounds)

    def merge(self, result: tuple[Array, list[Matches]]) -> None:
        distances, matches = result
        for block in query_blocks(*distances.shape):
            self._keep_least(block, distances[block])
        self._matches += matches

    def finish(self) -> tuple[Array, list[Matches]]:
        self._search_pool()
        return self._distances, self._matches

    def _in_balls(self, rows: Array) -> Array:
        return self._queries.balls.cover(
            rows, self._limits, MAX_VISITS_PER_ROW, self._n_jobs
        )

    def _search_pool(self) -> None:
        if self._pool:
            rows, k = self._queries.rows, self._queries.k
            index = _build_index(self._pool, rows, k, self._n_jobs)
            self._pool = []
            for block in query_blocks(len(rows), k):
                self._keep_least(
                    block, distances_to(index, rows[block], k, self._n_jobs)
                )

    def _keep_least(self, block: slice, distances: Array) -> None:
        both = np.concatenate([self._distances[block], distances], axis=1)
        both.sort(axis=1)
        self._distances[block] = both[:, : self._queries.k]
