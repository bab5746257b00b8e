"""Rows that wait on disk, and come back a region of space at a time."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from skoutlier._core.chunks import chunk_length
from skoutlier._core.types import Array

#: About this many rows decide where a region is split.
_SAMPLE = 1024


class Region(NamedTuple):
    """A box that owns the rows above ``low`` and up to ``high``."""

    low: Array
    high: Array

    def owns(self, rows: Array) -> Array:
        return np.logical_and.reduce((rows > self.low) & (rows <= self.high), axis=1)


class Spill:
    """A nameless temporary file of rows, to be written and then read once."""

    def __init__(
        self, n_columns: int, capacity: int, region: Region | None = None
    ) -> None:
        everywhere = Region(np.full(n_columns, -np.inf), np.full(n_columns, np.inf))
        self._n_columns, self._capacity = n_columns, capacity
        self._region = region or everywhere
        with _explained():
            self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._n_rows = 0

    def write(self, rows: Array) -> None:
        with _explained():
            self._file.write(rows.data)
            self._file.flush()
        self._n_rows += len(rows)

    def regions(self, margin: float) -> Iterator[tuple[Region, Array]]:
        """Yield up to ``capacity`` rows at a time, and the region that they are for.

        Each row comes once with a region that owns it. It also comes with the regions
        that lie within ``margin``, where that does not multiply the rows by much.
        """
        if self._n_rows <= self._capacity:
            yield from ((self._region, rows) for rows in self._read(self._capacity))
            return
        for half in self._halves(margin):
            if half._n_rows > 0.9 * self._n_rows:  # No split separates these rows.
                yield from ((half._region, rows) for rows in half._read(self._capacity))
            else:
                yield from half.regions(margin)

    def _halves(self, margin: float) -> tuple["Spill", "Spill"]:
        """Split at the median of the widest column."""
        sample = self._sample()
        low, middle, high = np.quantile(sample, [0.1, 0.5, 0.9], axis=0, method="lower")
        column = int(np.argmax(high / 2 - low / 2))
        split = float(middle[column])
        if split == high[column]:  # The highest values tie, so they all go above.
            split = float(np.nextafter(split, -np.inf))
        values = sample[:, column]
        if np.mean((values > split - margin) & (values <= split + margin)) > 0.25:
            margin = 0  # Too many rows would go to both halves.

        low, high = (corner.copy() for corner in self._region)
        low[column], high[column] = max(low[column], split), min(high[column], split)
        below = Spill(self._n_columns, self._capacity, self._region._replace(high=high))
        above = Spill(self._n_columns, self._capacity, self._region._replace(low=low))
        for rows in self._read(min(self._capacity // 4, chunk_length(self._n_columns))):
            below.write(rows.compress(rows[:, column] <= split + margin, axis=0))
            above.write(rows.compress(rows[:, column] > split - margin, axis=0))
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


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OSError(
            error.errno,
            "Rows that do not fit in working_memory wait in a temporary file, which "
            f"cannot be written in {tempfile.tempdir or 'any folder'}: {error.strerror}. "
            "Set TMPDIR to a folder with space, or raise working_memory or the radius.",
        ) from error
