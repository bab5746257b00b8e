"""The first pass: clear most rows by the rows at hand.

A row with more than M neighbours among some of the rows is no outlier among all of
them. So whatever is cleared here is cleared for good, and the suspects that remain
include every outlier, whichever rows happened to be at hand together.
"""

from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.cells.rule import Rule
from skoutlier._detectors.cells.source import Chunk, chunk_length
from skoutlier._detectors.cells.spill import Region, Spill
from skoutlier._detectors.cells.table import CellTable
from skoutlier._neighbors.kdtree.within import WithinCounter


class Sieved(NamedTuple):
    suspects: Array
    #: For each suspect, a radius within which it has more than M rows.
    reach: Array
    red_cells: CellTable


class FewCleared(Exception):
    """Memory is full, and most rows so far are suspects."""


def sieve_bytes(n_columns: int) -> int:
    """The memory that a waiting row takes at the peak: pooled, joined, in a tree."""
    return 32 * n_columns + 48


class Sieve:
    """Drops the rows of red cells, and pools the others to count them in a tree.

    Cells have the radius as their diagonal: the widest whose rows are all neighbours.
    The pool holds ``room`` rows. Once a full pool leaves many suspects, its rows are
    too thin a share of their neighbourhoods. From then on they go to a file, which is
    sieved at the end, region by region, with all neighbours together.

    ``fixed_cells`` replaces the sieve's own cells: their rows are dropped, and no
    others. A ``wary`` sieve raises ``FewCleared`` where it would fill a file with most
    of the rows.
    """

    def __init__(
        self,
        rule: Rule,
        n_columns: int,
        room: int,
        n_jobs: int | None,
        fixed_cells: CellTable | None = None,
        wary: bool = False,
    ) -> None:
        self._rule, self._room, self._n_jobs = rule, room, n_jobs
        self._n_columns, self._fixed_cells, self._wary = n_columns, fixed_cells, wary
        side = 0.999 * rule.radius / n_columns**0.5
        self._cells = fixed_cells or CellTable(side, n_columns)
        self._step = min(chunk_length(n_columns), room // 4)
        self._pool = [np.empty((0, n_columns))]
        self._n_pooled = self._n_seen = 0
        self._spill: Spill | None = None

    def add(self, chunk: Chunk) -> None:
        for start in range(0, len(chunk.rows), self._step):
            self._add_rows(chunk.rows[start : start + self._step])

    def _add_rows(self, rows: Array) -> None:
        self._n_seen += len(rows)
        look_up = self._cells.find if self._fixed_cells else self._cells.add
        rows = self._outside_red(rows, look_up(rows, self._n_jobs))
        if self._cells.n_cells > self._room // 2 and not self._fixed_cells:
            self._cells = self._red_cells()
        if self._spill:
            self._spill.write(rows)
            return
        self._pool.append(rows)
        self._n_pooled += len(rows)
        if self._n_pooled > self._room:
            self._make_room()

    def absorb(self, part: Sieved) -> None:
        if not self._fixed_cells:
            self._cells.add_cells(part.red_cells.steps, part.red_cells.counts)
        self.add(Chunk(part.suspects))

    def finish(self) -> Sieved:
        rows = self._drain()
        self._cells = self._fixed_cells or self._red_cells()
        found = [self._suspects(rows)]
        if self._spill:
            for region, rows in self._spill.regions(self._rule.radius):
                found.append(self._suspects(self._still_outside_red(rows), region))
        suspects, reach = map(np.concatenate, zip(*found, strict=True))
        return Sieved(suspects, reach, self._cells)

    def _red_cells(self) -> CellTable:
        """Return the red cells, or the fullest of them if they take much room."""
        red = np.flatnonzero(self._cells.is_red(self._rule.max_count))
        if len(red) > (most := self._room // 4):
            red = red[np.argpartition(-self._cells.counts[red], most)[:most]]
        return self._cells.take(red)

    def _outside_red(self, rows: Array, cells: Array) -> Array:
        return rows.take(self._cells.outside_red(cells, self._rule.max_count), axis=0)

    def _still_outside_red(self, rows: Array) -> Array:
        return self._outside_red(rows, self._cells.find(rows, self._n_jobs))

    def _drain(self) -> Array:
        """Empty the pool, and return the rows whose cells have not turned red since."""
        pool, self._pool = self._pool, [np.empty((0, self._n_columns))]
        if len(pool) > 2:
            for i, rows in enumerate(pool):
                pool[i] = self._still_outside_red(rows)
        return np.concatenate(pool)

    def _counter(self, rows: Array) -> WithinCounter:
        radius, max_count = self._rule.sure_radius, self._rule.max_count
        return WithinCounter(rows, radius, max_count, self._n_jobs)

    def _suspects(
        self, rows: Array, region: Region | None = None
    ) -> tuple[Array, Array]:
        """Return those of the rows that a count among them leaves, and their reach."""
        if not len(rows):
            return rows, np.empty(0)
        counter = self._counter(rows)
        rows = rows[counter.uncrowded_rows(self._n_jobs)]
        if region:
            rows = rows[region.owns(rows)]
        return rows, counter.reach(rows, self._n_jobs)

    def _make_room(self) -> None:
        rows = self._drain()
        if len(rows) > self._room // 2:
            left = self._counter(rows).uncrowded_rows(self._n_jobs)
            if self._wary and len(left) > self._n_seen // 2:
                raise FewCleared
            if len(left) > self._room // 8:
                self._spill = Spill(self._n_columns, self._room)
                self._spill.write(rows)
                return
            rows = rows[left]
        self._pool, self._n_pooled = [rows], len(rows)
