"""Rows that wait on disk, and come back a region of space at a time."""

import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.cells.source import chunk_length

#: About this many rows decide where a region is cut.
_SAMPLE = 1024


class Region(NamedTuple):
    """A box that owns the rows above ``low`` and up to ``high``."""

    low: Array
    high: Array

    def owns(self, rows: Array) -> Array:
        return np.logical_and.reduce((rows > self.low) & (rows <= self.high), axis=1)


class Spill:
    """A nameless temporary file of rows, to be written and then read once."""

    def __init__(self, n_columns: int, room: int, region: Region | None = None) -> None:
        everywhere = Region(np.full(n_columns, -np.inf), np.full(n_columns, np.inf))
        self._n_columns, self._room = n_columns, room
        self._region = region or everywhere
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._n_rows = 0

    def write(self, rows: Array) -> None:
        self._file.write(rows.data)
        self._n_rows += len(rows)

    def regions(self, margin: float) -> Iterator[tuple[Region, Array]]:
        """Yield up to ``room`` rows at a time, and the region that they are for.

        Each row comes once with a region that owns it. It also comes with the regions
        that lie within ``margin``, where that does not multiply the rows by much.
        """
        if self._n_rows <= self._room:
            yield from ((self._region, rows) for rows in self._read(self._room))
            return
        for half in self._halves(margin):
            if half._n_rows > 0.9 * self._n_rows:  # No cut parts these rows.
                yield from ((half._region, rows) for rows in half._read(self._room))
            else:
                yield from half.regions(margin)

    def _halves(self, margin: float) -> tuple["Spill", "Spill"]:
        """Cut at the median of the widest column."""
        sample = self._sample()
        low, middle, high = np.quantile(sample, [0.1, 0.5, 0.9], axis=0, method="lower")
        column = int(np.argmax(high / 2 - low / 2))
        cut = float(middle[column])
        if cut == high[column]:
            cut = float(np.nextafter(cut, -np.inf))
        values = sample[:, column]
        if np.mean((values > cut - margin) & (values <= cut + margin)) > 0.25:
            margin = 0

        low, high = (corner.copy() for corner in self._region)
        low[column], high[column] = max(low[column], cut), min(high[column], cut)
        below = Spill(self._n_columns, self._room, self._region._replace(high=high))
        above = Spill(self._n_columns, self._room, self._region._replace(low=low))
        for rows in self._read(min(self._room // 4, chunk_length(self._n_columns))):
            below.write(rows.compress(rows[:, column] <= cut + margin, axis=0))
            above.write(rows.compress(rows[:, column] > cut - margin, axis=0))
        return below, above

    def _sample(self) -> Array:
        size, rows = 8 * self._n_columns, []
        for row in range(0, self._n_rows, 1 + self._n_rows // _SAMPLE):
            self._file.seek(row * size)
            rows.append(np.frombuffer(self._file.read(size)))
        return np.array(rows)

    def _read(self, length: int) -> Iterator[Array]:
        with self._file:
            self._file.seek(0)
            for start in range(0, self._n_rows, length):
                rows = np.empty((min(length, self._n_rows - start), self._n_columns))
                self._file.readinto(rows.data)
                yield rows
