"""The pruning pass: clear most rows by counting the rows at hand.

A row with more than M neighbours among some of the rows is no outlier among all of
them. So the suspects that remain include every outlier, however the rows were split.
"""

from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.cells.rule import Rule
from skoutlier._detectors.cells.source import Chunk
from skoutlier._detectors.cells.table import CellTable
from skoutlier._neighbors.kdtree.within import RadiusCounter


class Suspects(NamedTuple):
    """The rows that a pass could not clear, and the red cells that it found."""

    rows: Array
    #: For each row, an upper bound on its score.
    bounds: Array
    red_cells: CellTable


class CellPruner:
    """Counts rows by cell, drops those in red cells, and pools the others.

    Cells have the radius as their diagonal: the widest whose rows are all neighbours.
    The probabilistic method has counted its own red cells, and passes them as
    ``fixed_cells``. The rows in those are dropped, and nothing is counted.
    """

    def __init__(
        self,
        rule: Rule,
        n_columns: int,
        fixed_cells: CellTable | None,
        n_jobs: int | None,
    ) -> None:
        self._rule, self._n_columns, self._n_jobs = rule, n_columns, n_jobs
        self._is_fixed = fixed_cells is not None
        side = 0.999 * rule.radius / n_columns**0.5
        self._cells = fixed_cells or CellTable(side, n_columns)
        self._pool: list[Array] = []

    def add(self, chunk: Chunk) -> None:
        look_up = self._cells.find if self._is_fixed else self._cells.add
        cells = look_up(chunk.rows, self._n_jobs)
        self._pool.append(self._outside_red(chunk.rows, cells))

    def merge(self, result: Suspects) -> None:
        if not self._is_fixed:
            self._cells.add_cells(result.red_cells.coordinates, result.red_cells.counts)
        self._pool.append(result.rows)

    def finish(self) -> Suspects:
        self._keep_red_cells()
        rows = self._drain()
        return Suspects(rows, np.broadcast_to(np.inf, len(rows)), self._cells)

    def _keep_red_cells(self, limit: int | None = None) -> None:
        """Forget all but the red cells, or all but the ``limit`` fullest of those."""
        if not self._is_fixed:
            red = np.flatnonzero(self._cells.is_red(self._rule.max_count))
            if limit is not None and len(red) > limit:
                red = red[np.argpartition(-self._cells.counts[red], limit)[:limit]]
            self._cells = self._cells.take(red)

    def _outside_red(self, rows: Array, cells: Array | None = None) -> Array:
        cells = self._cells.find(rows, self._n_jobs) if cells is None else cells
        return rows.take(self._cells.outside_red(cells, self._rule.max_count), axis=0)

    def _drain(self) -> Array:
        """Empty the pool, and return the rows whose cells have not turned red since."""
        pool, self._pool = self._pool, []
        if len(pool) == 1:
            return pool[0]
        for i, rows in enumerate(pool):  # In place, to free each part as it shrinks.
            pool[i] = self._outside_red(rows)
        return np.concatenate([np.empty((0, self._n_columns)), *pool])


def prune_in_tree(rows: Array, rule: Rule, n_jobs: int | None) -> tuple[Array, Array]:
    """Count the rows against each other. Return the suspects, and their scores' bounds."""
    if not len(rows):
        return rows, np.empty(0)
    counter = RadiusCounter(rows, rule.padded_radius, rule.max_count, n_jobs)
    rows = rows[counter.undecided_rows(n_jobs)]
    return rows, counter.radius_bounds(rows, n_jobs)
