"""The scoring pass: some rows' distances to their nearest rows in the source."""

from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.cells.source import Chunk
from skoutlier._detectors.cells.table import CellTable
from skoutlier._neighbors import Metric, NeighborIndex, SearchOptions
from skoutlier._neighbors.kdtree.within import Balls, query_blocks

#: After reading this many of the tree's nodes and blocks, a row or a cell is kept.
ROW_EFFORT, _CELL_EFFORT = 12, 256


def build_index(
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

    All accumulators of a pass share this, read-only. A row further from each query than
    its bound is skipped, and so is a whole red cell. With ``skip_red``, they all are.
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
        self.rows, self.k, self.red_cells = self.table.steps, k, red_cells
        self.balls = Balls(self.rows, n_jobs)
        self.bounds = np.empty(len(self.rows))
        self.bounds[inverse] = bounds
        #: Whether each red cell is searched. The last entry is for all other rows.
        self.is_near = np.append(np.zeros(red_cells.n_cells, bool), True)
        if red_cells.n_cells and not skip_red:  # A red cell holds k rows or more.
            centres, margin = red_cells.centres, red_cells.half_diagonal
            index = build_index([centres], self.rows, 1, n_jobs)
            to_centre = distances_to(index, self.rows, 1, n_jobs)[:, 0]
            self.bounds = np.minimum(self.bounds, to_centre + margin)
            limits = self.balls.limits(self.bounds + margin)
            self.is_near[:-1] = self.balls.cover(centres, limits, _CELL_EFFORT, n_jobs)


class Matches(NamedTuple):
    """The rows of one chunk that equal a query."""

    ids: Array
    queries: Array
    frame: Any


class NearestPass:
    """Pools the rows within some query's bound, and searches the pool when it fills.

    A bound shrinks to the k-th distance so far, so ever fewer rows qualify. The result
    is a table of k distances for each query, and the matches. Distances beyond a query's
    first bound are upper bounds, and infinity stands for a row that does not exist.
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
        if queries.red_cells.n_cells:
            cells = queries.red_cells.find(chunk.rows, self._n_jobs)
            near = np.flatnonzero(queries.is_near.take(cells))
        else:
            near = np.arange(len(chunk.rows))
        rows = chunk.rows.take(near, axis=0)
        # Ruling a row out costs as much as searching it, so it pays only for most rows.
        probe = rows[:: 16 + len(rows) // 256].copy()
        if 3 * self._cover(probe).sum() < len(probe):
            covered = self._cover(rows)
            near, rows = near[covered], rows.compress(covered, axis=0)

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
        for block in query_blocks(*self._distances.shape):
            self._keep_least(block, result[0][block])
        self._matches += result[1]

    def finish(self) -> tuple[Array, list[Matches]]:
        self._search_pool()
        return self._distances, self._matches

    def _cover(self, rows: Array) -> Array:
        return self._queries.balls.cover(rows, self._limits, ROW_EFFORT, self._n_jobs)

    def _search_pool(self) -> None:
        if self._pool:
            rows, k = self._queries.rows, self._queries.k
            index = build_index(self._pool, rows, k, self._n_jobs)
            self._pool = []
            for block in query_blocks(len(rows), k):
                self._keep_least(
                    block, distances_to(index, rows[block], k, self._n_jobs)
                )

    def _keep_least(self, block: slice, distances: Array) -> None:
        both = np.concatenate([self._distances[block], distances], axis=1)
        both.sort(axis=1)
        self._distances[block] = both[:, : self._queries.k]
