"""The second pass: the suspects' distances to their nearest rows in the source."""

from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.cells.search import NearestRows
from skoutlier._detectors.cells.source import Chunk
from skoutlier._detectors.cells.table import CellTable
from skoutlier._neighbors.kdtree.within import Balls, query_blocks

#: The nodes and blocks to read before a row, or a cell, is taken to be in reach.
_ROW_EFFORT, _CELL_EFFORT = 32, 256


class Targets:
    """Distinct rows whose ``k`` nearest rows are wanted, themselves included.

    Read-only, and shared by all tallies of a pass. ``reach`` bounds the distances that
    matter from the start. Rows in ``red_cells`` can be dropped a cell at a time, and
    with ``skip_red`` they all are.
    """

    def __init__(
        self,
        rows: Array,
        k: int,
        red_cells: CellTable,
        n_jobs: int | None,
        reach: Array | float,
        skip_red: bool = False,
    ) -> None:
        self.table = CellTable(0, rows.shape[1])
        distinct = self.table.add(rows, n_jobs)
        self.rows, self.k = self.table.steps, k
        self.red_cells = red_cells
        self.balls = Balls(self.rows, n_jobs)
        self.reach = np.empty(len(self.rows))
        self.reach[distinct] = reach
        if red_cells.n_cells and not skip_red:  # A red cell holds k rows or more.
            centres = NearestRows(red_cells.centres, 1, n_jobs, self.rows)
            to_centre = centres.distances(self.rows, 1, n_jobs)[:, 0]
            self.reach = np.minimum(self.reach, to_centre + red_cells.half_diagonal)
        # The last entry is for the rows in no red cell.
        everywhere = np.append(np.full(red_cells.n_cells, not skip_red), True)
        self.in_reach = self.cells_in_reach(everywhere, self.reach, n_jobs)

    def cells_in_reach(self, before: Array, reach: Array, n_jobs: int | None) -> Array:
        """Say which red cells, of those in reach before, still are."""
        in_reach = before.copy()
        if len(cells := np.flatnonzero(before[:-1])):
            limits = self.balls.limits(reach + self.red_cells.half_diagonal)
            centres = self.red_cells.centres[cells]
            in_reach[cells] = self.balls.cover(centres, limits, _CELL_EFFORT, n_jobs)
        return in_reach


class Sightings(NamedTuple):
    """Rows of one chunk that equal a target."""

    positions: Array
    targets: Array
    records: Any


class Found(NamedTuple):
    #: (targets, k), ascending. Infinity stands for a row that does not exist, and
    #: distances beyond the targets' first reach are upper bounds.
    distances: Array
    sightings: list[Sightings]
    n_rows: int


def target_bytes(n_columns: int, k: int) -> int:
    """The memory that a target takes: distances, its row in four tables, a key."""
    return 8 * k + 40 * n_columns + 100


class Nearest:
    """Pools the rows within some target's reach, and searches the pool when it fills.

    A target's reach shrinks to its k-th distance so far, so ever fewer rows qualify.
    """

    def __init__(self, targets: Targets, room: int, n_jobs: int | None) -> None:
        self._targets, self._n_jobs = targets, n_jobs
        # Each doubling of the rows seen brings about k rows for each target.
        self._room = min(room, max(2**15, len(targets.rows) * targets.k))
        self._distances = np.full((len(targets.rows), targets.k), np.inf)
        self._sightings: list[Sightings] = []
        self._pool: list[Array] = []
        self._n_pooled = self._n_rows = 0
        self._in_reach, self._reach_of_cells = targets.in_reach, targets.reach
        self._limits: tuple[Array, Array] | None = None

    def add(self, chunk: Chunk) -> None:
        targets = self._targets
        self._limits = self._limits or self._narrow()
        if targets.red_cells.n_cells:
            cells = targets.red_cells.find(chunk.rows, self._n_jobs)
            near = np.flatnonzero(self._in_reach.take(cells))
        else:
            near = np.arange(len(chunk.rows))
        rows = chunk.rows.take(near, axis=0)
        # Ruling a row out costs as much as searching it, unless few are left in.
        probe = rows[:: 16 + len(rows) // 256].copy()
        if 3 * self._cover(probe, self._limits).sum() < len(probe):
            covered = self._cover(rows, self._limits)
            near, rows = near[covered], rows.compress(covered, axis=0)

        matches = targets.table.find(rows, self._n_jobs)
        if len(seen := near[matches >= 0]):
            records = chunk.records(seen) if chunk.records else None
            self._sightings.append(
                Sightings(seen + self._n_rows, matches[matches >= 0], records)
            )
        self._n_rows += len(chunk.rows)
        self._pool.append(rows)
        self._n_pooled += len(rows)
        if self._n_pooled > self._room:
            self._search_pool()

    def absorb(self, part: Found) -> None:
        for block in query_blocks(*part.distances.shape):
            self._merge(block, part.distances[block])
        self._sightings += [
            seen._replace(positions=seen.positions + self._n_rows)
            for seen in part.sightings
        ]
        self._n_rows += part.n_rows

    def finish(self) -> Found:
        self._search_pool()
        return Found(self._distances, self._sightings, self._n_rows)

    def _cover(self, rows: Array, limits: tuple[Array, Array]) -> Array:
        return self._targets.balls.cover(rows, limits, _ROW_EFFORT, self._n_jobs)

    def _narrow(self) -> tuple[Array, Array]:
        """Drop the cells that have gone out of reach; return the limits for rows."""
        targets = self._targets
        reach = np.minimum(targets.reach, self._distances[:, -1])
        if (reach < 0.7 * self._reach_of_cells).any():
            self._reach_of_cells = reach
            self._in_reach = targets.cells_in_reach(self._in_reach, reach, self._n_jobs)
        return targets.balls.limits(reach)

    def _search_pool(self) -> None:
        if self._n_pooled:
            rows, self._pool, self._n_pooled = np.concatenate(self._pool), [], 0
            queries, k = self._targets.rows, self._targets.k
            index = NearestRows(rows, k, self._n_jobs, queries)
            for block in query_blocks(len(queries), k):
                self._merge(block, index.distances(queries[block], k, self._n_jobs))
            self._limits = None

    def _merge(self, which: slice, distances: Array) -> None:
        both = np.concatenate([self._distances[which], distances], axis=1)
        both.sort(axis=1)
        self._distances[which] = both[:, : self._targets.k]
