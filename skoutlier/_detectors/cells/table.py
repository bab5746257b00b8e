"""The occupied cells of a grid, in a hash table."""

from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._numba.compiling import kernel, read_only
from skoutlier._numba.threads import map_chunks

#: Within this many cells of the origin, rounding moves a row by under 1e-3 of a cell.
#: A cell further out may be wider than its side says, so it is never red.
_MAX_COORDINATE = 2.0**40
#: The number of rows whose lookups are under way together, to overlap cache misses.
_BATCH = 256


class _Arrays(NamedTuple):
    #: (a power of two,): a cell's number, or -1. At most half are taken.
    slots: Array
    #: (capacity, columns): floor(row / side), as floats since integers would overflow.
    coordinates: Array
    counts: Array
    #: Whether the cell is within ``_MAX_COORDINATE`` of the origin.
    is_exact: Array


class CellTable:
    """Counts rows by cell. With a side of zero, each unique row is a cell.

    Cells are numbered in order of arrival, so that the fullest ones, which tend to
    arrive first, lie together in memory. Rows are C-ordered float64.
    """

    def __init__(self, side: float, n_columns: int) -> None:
        self.side = float(side) if side > 1e-300 else 0.0
        self.n_cells = 0
        self._arrays = _allocate(16, n_columns)

    @property
    def coordinates(self) -> Array:
        return self._arrays.coordinates[: self.n_cells]

    @property
    def counts(self) -> Array:
        return self._arrays.counts[: self.n_cells]

    @property
    def centres(self) -> Array:
        return (self.coordinates + 0.5) * self.side if self.side else self.coordinates

    @property
    def half_diagonal(self) -> float:
        """A bound on the distance from a red cell's centre to its rows, with rounding."""
        return 0.502 * self.side * self.coordinates.shape[1] ** 0.5

    def is_red(self, max_count: int) -> Array:
        """Say which cells hold more than ``max_count`` rows."""
        return (self.counts > max_count) & self._arrays.is_exact[: self.n_cells]

    def find(self, rows: Array, n_jobs: int | None) -> Array:
        """Return the number of each row's cell, or -1 where the table lacks it."""
        rows, cells = read_only(rows), np.empty(len(rows), np.int32)
        map_chunks(
            lambda start, stop: _find(
                self._arrays, rows[start:stop], self.side, cells[start:stop]
            ),
            len(rows),
            1e5 / rows.shape[1],
            n_jobs,
        )
        return cells

    def add(self, rows: Array, n_jobs: int | None) -> Array:
        """Count the rows, and return their cells. New cells are made on one thread."""
        cells = self.find(rows, n_jobs)
        new = np.flatnonzero(cells < 0)
        cells[new] = self._insert(rows.take(new, axis=0), self.side)
        _count(self._arrays.counts, cells)
        return cells

    def add_cells(self, coordinates: Array, counts: Array) -> None:
        """Add the counts of another table's cells."""
        cells = self._insert(coordinates, side=0.0)  # They need no dividing.
        self._arrays.counts[cells] += counts

    def take(self, cells: Array) -> "CellTable":
        """Return a table of some cells, in the order given."""
        table = CellTable(self.side, self.coordinates.shape[1])
        table.add_cells(self.coordinates[cells], self.counts[cells])
        return table

    def outside_red(self, cells: Array, max_count: int) -> Array:
        """Return the positions in ``cells`` of those that are not red."""
        return _outside_red(self._arrays, cells, max_count)

    def _insert(self, rows: Array, side: float) -> Array:
        if self.n_cells + len(rows) > len(self._arrays.counts):
            coordinates, counts = self.coordinates, self.counts
            capacity = 1 << (self.n_cells + len(rows)).bit_length()
            self._arrays, self.n_cells = _allocate(capacity, rows.shape[1]), 0
            self.add_cells(coordinates, counts)
        cells = np.empty(len(rows), np.int32)
        limit = _MAX_COORDINATE if self.side else np.inf
        self.n_cells = _insert(
            self._arrays, self.n_cells, read_only(rows), side, limit, cells
        )
        return cells


def _allocate(capacity: int, n_columns: int) -> _Arrays:
    return _Arrays(
        np.full(2 * capacity, -1, np.int32),
        np.zeros((capacity, n_columns)),
        np.zeros(capacity, np.int64),
        np.zeros(capacity, np.bool_),
    )


@kernel
def _locate(
    rows: Array, side: float, n_slots: int, coordinates: Array, first: Array
) -> None:
    """Write each row's cell to ``coordinates``, and its hashed slot to ``first``."""
    values, located = rows.reshape(-1), coordinates.reshape(-1)
    for i in range(len(values)):  # Adding zero turns -0.0 into 0.0.
        located[i] = (np.floor(values[i] / side) if side else values[i]) + 0.0
    bits, half = coordinates.view(np.uint64), np.uint64(32)
    for row in range(len(rows)):
        mixed = np.uint64(0)
        for column in range(rows.shape[1]):
            mixed ^= bits[row, column]
            mixed = (mixed ^ mixed >> half) * np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ mixed >> half) * np.uint64(0xD6E8FEB86659FD93)
        first[row] = np.int64(mixed >> half) & (n_slots - 1)


@kernel
def _probe(table: _Arrays, coordinates: Array, slot_of: Array, cells: Array) -> None:
    """Probe linearly from each row's slot, to its cell or to a free slot (-1)."""
    slots, known = table.slots, table.coordinates
    for row in range(len(cells)):  # Apart from the rest, so that cache misses overlap.
        cells[row] = slots[slot_of[row]]
    for row in range(len(cells)):
        while cells[row] >= 0:
            cell, differs = np.uint32(cells[row]), False
            for column in range(known.shape[1]):
                differs |= known[cell, column] != coordinates[row, column]
            if not differs:
                break
            slot_of[row] = (slot_of[row] + 1) & (len(slots) - 1)
            cells[row] = slots[slot_of[row]]


@kernel
def _find(table: _Arrays, rows: Array, side: float, cells: Array) -> None:
    coordinates, slot_of = np.empty((_BATCH, rows.shape[1])), np.empty(_BATCH, np.int64)
    for start in range(0, len(rows), _BATCH):
        _locate(
            rows[start : start + _BATCH], side, len(table.slots), coordinates, slot_of
        )
        _probe(table, coordinates, slot_of, cells[start : start + _BATCH])


@kernel
def _insert(
    table: _Arrays, n_cells: int, rows: Array, side: float, limit: float, cells: Array
) -> int:
    """Find or make each row's cell, for which there is room; return the cell count."""
    slots, known, _, is_exact = table
    coordinates, slot_of = np.empty((_BATCH, rows.shape[1])), np.empty(_BATCH, np.int64)
    for start in range(0, len(rows), _BATCH):
        batch = cells[start : start + _BATCH]
        _locate(rows[start : start + _BATCH], side, len(slots), coordinates, slot_of)
        _probe(table, coordinates, slot_of, batch)
        for row in range(len(batch)):
            if batch[row] < 0 and slots[slot_of[row]] >= 0:  # Taken within this batch.
                _probe(table, coordinates[row:], slot_of[row:], batch[row : row + 1])
            if batch[row] < 0:
                furthest = 0.0
                for column in range(rows.shape[1]):
                    known[n_cells, column] = coordinates[row, column]
                    furthest = max(furthest, abs(coordinates[row, column]))
                is_exact[n_cells] = furthest < limit
                batch[row] = slots[slot_of[row]] = n_cells
                n_cells += 1
    return n_cells


@kernel
def _count(counts: Array, cells: Array) -> None:
    for cell in cells:
        counts[cell] += 1


@kernel
def _outside_red(table: _Arrays, cells: Array, max_count: int) -> Array:
    counts, is_exact = table.counts, table.is_exact
    found = np.empty(len(cells), np.int64)
    n_found = 0
    for row in range(len(cells)):
        cell = cells[row]
        found[n_found] = row
        n_found += (cell < 0) | (counts[cell] <= max_count) | (not is_exact[cell])
    return found[:n_found]
