"""The grid of FindAllOutsM, with its red, pink and white cells."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.cells.source import Chunk
from skoutlier._detectors.cells.table import CellTable


class CellGrid(NamedTuple):
    """The occupied cells, in the order of their coordinates.

    A cell with more than M rows is red, and one that touches a red cell is pink:
    neither holds an outlier. The others are white.
    """

    #: The side of a cell, D / (2 * sqrt(n_features)).
    side: float
    #: (n_cells, n_features): each cell's lower corner.
    corners: Array
    #: (n_cells,): the number of rows in each cell.
    counts: Array
    #: (n_cells,): "red", "pink" or "white".
    colors: Array
    n_red: int
    n_pink: int
    n_white: int


def count_cells(
    source: Any, radius: float, n_jobs: int | None, capacity: float = np.inf
) -> CellTable:
    """Count a source's rows in each cell of the grid, up to ``capacity`` cells."""
    counter = partial(_CellCounter, radius, source.n_columns, capacity, n_jobs)
    return source.scan(counter, "counting the cells")


class _CellCounter:
    def __init__(
        self, radius: float, n_columns: int, capacity: float, n_jobs: int | None
    ) -> None:
        self._cells = CellTable(radius / (2 * n_columns**0.5), n_columns)
        self._capacity, self._n_jobs = capacity, n_jobs

    def add(self, chunk: Chunk) -> None:
        self._cells.add(chunk.rows, self._n_jobs)
        self._check_capacity()

    def merge(self, result: CellTable) -> None:
        self._cells.add_cells(result.coordinates, result.counts)
        self._check_capacity()

    def finish(self) -> CellTable:
        return self._cells

    def _check_capacity(self) -> None:
        if self._cells.n_cells > self._capacity:
            raise ValueError(
                "method='probabilistic' counts every occupied cell, and over "
                f"{self._capacity:,} of them do not fit in working_memory. Use "
                "method='exact', which has no such limit."
            )


def sorted_cells(cells: CellTable, chosen: Array) -> CellTable:
    """Return the cells of a mask, sorted by their coordinates."""
    numbers = np.flatnonzero(chosen)
    return cells.take(numbers[np.lexsort(cells.coordinates[numbers].T[::-1])])


def colour(cells: CellTable, max_count: int) -> CellGrid:
    """Colour the counted cells."""
    from scipy.spatial import KDTree

    cells = sorted_cells(cells, np.ones(cells.n_cells, bool))
    red = cells.is_red(max_count)
    pink = np.zeros_like(red)
    if red.any() and cells.side:
        others = np.flatnonzero(~red & np.isfinite(cells.coordinates).all(axis=1))
        steps_to_red, _ = KDTree(cells.coordinates[red]).query(
            cells.coordinates[others], p=np.inf, distance_upper_bound=1.5
        )
        pink[others] = steps_to_red <= 1
    return CellGrid(
        side=cells.side,
        corners=cells.coordinates * (cells.side or 1),
        counts=cells.counts.copy(),
        colors=np.select([red, pink], ["red", "pink"], "white"),
        n_red=int(red.sum()),
        n_pink=int(pink.sum()),
        n_white=int((~red & ~pink).sum()),
    )
