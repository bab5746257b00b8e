"""The probabilistic method, in which the rows of red cells are never looked at.

Within a distance r of a row, a red cell counts with the share
(r - dmin) / (dmax - dmin) of its rows, where dmin and dmax are the row's least and
greatest distance to the cell. The score is the r at which the count passes M.
"""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.cells.grid import sorted_cells
from skoutlier._detectors.cells.nearest import distances_to
from skoutlier._detectors.cells.rule import Rule
from skoutlier._detectors.cells.table import CellTable
from skoutlier._neighbors import NeighborIndex, SearchOptions
from skoutlier._neighbors.kdtree.tree import Tree, build_tree
from skoutlier._neighbors.kdtree.within import list_within
from skoutlier._numba.compiling import kernel
from skoutlier._numba.threads import map_chunks


class RedShares:
    """Adds the red cells' shares to counts. Inside, lengths are in units of a side."""

    def __init__(self, cells: CellTable, n_jobs: int | None) -> None:
        self.cells = cells
        self._tree, order = build_tree(cells.coordinates + 0.5, n_jobs)
        self._centres, self._counts = (
            cells.coordinates[order] + 0.5,
            cells.counts[order],
        )
        self._index = NeighborIndex(
            self._centres, 1, None, SearchOptions(n_jobs=n_jobs)
        )

    @classmethod
    def of(cls, cells: CellTable, rule: Rule, n_jobs: int | None) -> "RedShares | None":
        """Pick the red ones of the counted cells. Without any, the method is exact."""
        red_cells = sorted_cells(cells, cells.is_red(rule.max_count))
        return cls(red_cells, n_jobs) if red_cells.n_cells and cells.side else None

    def scores(self, rows: Array, distances: Array, n_jobs: int | None) -> Array:
        """Return the distance at which each row's count passes M.

        ``distances`` are those to the M + 1 nearest rows outside red cells, rising. A
        row that is neither among those nor in a red cell counts itself.
        """
        is_new = (distances[:, 0] > 0) & (self.cells.find(rows, n_jobs) < 0)
        n_others = distances.shape[1] - 1 - is_new
        with np.errstate(over="ignore"):
            points, in_sides = rows / self.cells.side, distances / self.cells.side
            # Where squares would overflow, the red cells are as good as at the origin.
            scores = np.abs(np.hypot.reduce(rows, axis=1))
        if len(near := np.flatnonzero(np.abs(points).max(axis=1) <= 1e100)):
            to_centre = distances_to(self._index, points[near], 1, n_jobs)[:, 0].copy()

            def solve(start: int, stop: int) -> Array:
                some = near[start:stop]
                return _bisect_scores(
                    self._tree,
                    self._centres,
                    self._counts,
                    points[some],
                    in_sides[some],
                    n_others[some],
                    to_centre[start:stop],
                )

            solved = np.concatenate(map_chunks(solve, len(near), 256, n_jobs))
            scores[near] = solved * self.cells.side
        return np.minimum(scores, distances[np.arange(len(rows)), n_others])


@kernel
def _bisect_scores(
    tree: Tree,
    centres: Array,
    counts: Array,
    points: Array,
    distances: Array,
    n_others: Array,
    to_centre: Array,
) -> Array:
    """Return the radius at which each point's estimated count passes ``n_others``."""
    half_diagonal = np.sqrt(points.shape[1]) / 2
    scores, cells = np.empty(len(points)), np.empty(len(counts), np.int64)
    d_min, d_max = np.empty(len(counts)), np.empty(len(counts))
    for i in range(len(points)):
        # The nearest red cell alone has more than enough rows.
        low, high = 0.0, min(to_centre[i] + half_diagonal, distances[i, n_others[i]])
        n_cells = 0
        for cell in cells[: list_within(tree, points, i, high + half_diagonal, cells)]:
            inner = outer = 0.0
            for column in range(points.shape[1]):
                offset = abs(points[i, column] - centres[cell, column])
                inner += max(offset - 0.5, 0) ** 2
                outer += (offset + 0.5) ** 2
            if inner < high * high:
                d_min[n_cells], d_max[n_cells] = np.sqrt(inner), np.sqrt(outer)
                cells[n_cells] = cell
                n_cells += 1
        for _ in range(48):
            radius = (low + high) / 2
            count = float(np.searchsorted(distances[i], radius, side="right"))
            for j in range(n_cells):
                if radius > d_min[j]:
                    share = (radius - d_min[j]) / (d_max[j] - d_min[j])
                    count += counts[cells[j]] * min(share, 1)
            low, high = (low, radius) if count > n_others[i] else (radius, high)
        scores[i] = high
    return scores
