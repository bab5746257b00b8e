"""The first pass: clear most rows by the rows at hand.

A row with more than M neighbours among some of the rows is no outlier among all of
them. So whatever is cleared here is cleared for good, and the suspects that remain
include every outlier, whichever rows happened to be at hand together.
"""

import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skoutlier._cells._rule import Rule
from skoutlier._cells._source import Chunk, chunk_length
from skoutlier._cells._table import CellTable
from skoutlier._neighbors._within import WithinCounter
from skoutlier._types import Array


class Sieved(NamedTuple):
    suspects: Array
    red_cells: CellTable


class FewCleared(Exception):
    """Memory is full, and most rows so far are suspects."""


def sieve_bytes(n_columns: int) -> int:
    """The memory that a waiting row takes at the peak: pooled, joined, in a tree."""
    return 28 * n_columns + 48


class Sieve:
    """Drops the rows of red cells, and pools the others to count them in a tree.

    Cells have the radius as their diagonal: the widest whose rows are all neighbours.
    The pool holds ``room`` rows. If its suspects alone take half of that, space is cut
    in two, and the rows beyond the cut wait in a file for a sieve of their own. Each
    side then gathers its rows more densely, which clears more of them.

    ``fixed_cells`` replaces the sieve's own cells: their rows are dropped, and no
    others. A ``wary`` sieve raises ``FewCleared`` where it would fill files with most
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
        self._pool = [np.empty((0, n_columns))]
        self._n_pooled = self._n_seen = 0
        self._spills: list[_Spill] = []

    def add(self, chunk: Chunk) -> None:
        rows = chunk.rows
        self._n_seen += len(rows)
        look_up = self._cells.find if self._fixed_cells else self._cells.add
        rows = self._outside_red(rows, look_up(rows, self._n_jobs))
        for spill in self._spills:
            rows = spill.divert(rows)
        self._pool.append(rows)
        self._n_pooled += len(rows)
        if self._cells.n_cells > self._room // 2 and not self._fixed_cells:
            self._cells = self._red_cells(most=self._room // 4)
        if self._n_pooled > self._room:
            self._make_room()

    def absorb(self, part: Sieved) -> None:
        if not self._fixed_cells:
            self._cells.add_cells(part.red_cells.steps, part.red_cells.counts)
        self._add_rows(part.suspects)

    def finish(self) -> Sieved:
        suspects = [self._not_crowded(self._drain())]
        self._cells = self._fixed_cells or self._red_cells(most=self._room // 4)
        while self._spills:
            sieve = Sieve(
                self._rule, self._n_columns, self._room, self._n_jobs, self._fixed_cells
            )
            for rows in self._spills.pop().read(self._n_columns):
                sieve.add(Chunk(self._still_outside_red(rows)))
            suspects.append(sieve.finish().suspects)
        return Sieved(np.concatenate(suspects), self._cells)

    def _add_rows(self, rows: Array) -> None:
        length = chunk_length(self._n_columns)
        for start in range(0, len(rows), length):
            self.add(Chunk(rows[start : start + length]))

    def _red_cells(self, most: int) -> CellTable:
        red = np.flatnonzero(self._cells.is_red(self._rule.max_count))
        if len(red) > most:
            red = red[np.argpartition(-self._cells.counts[red], most)[:most]]
        return self._cells.take(red)

    def _outside_red(self, rows: Array, cells: Array) -> Array:
        return rows.take(self._cells.outside_red(cells, self._rule.max_count), axis=0)

    def _still_outside_red(self, rows: Array) -> Array:
        return self._outside_red(rows, self._cells.find(rows, self._n_jobs))

    def _drain(self) -> Array:
        """Empty the pool, and return the rows whose cells have not turned red since."""
        pool, self._pool = self._pool, []
        if len(pool) > 2:
            for i, rows in enumerate(pool):
                pool[i] = self._still_outside_red(rows)
        return np.concatenate(pool)

    def _not_crowded(self, rows: Array) -> Array:
        if len(rows) <= self._rule.max_count:
            return rows
        counter = WithinCounter(rows, self._rule.sure_radius, self._n_jobs)
        crowded = counter.crowded_rows(self._rule.max_count, self._n_jobs)
        return rows.take(counter.order[~crowded], axis=0)

    def _make_room(self) -> None:
        rows = self._drain()
        if len(rows) > self._room // 2:
            rows = self._not_crowded(rows)
        if len(rows) > self._room // 2:
            if self._wary and len(rows) > self._n_seen // 2:
                raise FewCleared
            self._spills.append(_Spill(rows))
            rows = self._spills[-1].divert(rows)
            self._room = max(self._room, len(rows) * 5 // 4)  # If most rows tie.
        self._pool, self._n_pooled = [rows], len(rows)


class _Spill:
    """A nameless file for the rows beyond the median of the widest column."""

    def __init__(self, rows: Array) -> None:
        sample = rows[:: max(1, len(rows) // 4096)]
        low, middle, high = np.quantile(sample, [0.1, 0.5, 0.9], axis=0, method="lower")
        self._column = int(np.argmax(high / 2 - low / 2))
        self._cut = middle[self._column]
        if self._cut == high[self._column] > low[self._column]:
            self._cut = np.nextafter(self._cut, -np.inf)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115

    def divert(self, rows: Array) -> Array:
        """Write the rows beyond the cut, and return the others."""
        beyond = rows[:, self._column] > self._cut
        self._file.write(rows.compress(beyond, axis=0).data)
        return rows.compress(~beyond, axis=0)

    def read(self, n_columns: int) -> Iterator[Array]:
        with self._file:
            self._file.seek(0)
            while block := self._file.read(8 * n_columns * chunk_length(n_columns)):
                yield np.frombuffer(block).reshape(-1, n_columns)
