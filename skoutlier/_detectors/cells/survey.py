"""A pass that samples rows by their values, so that their order does not matter."""

from typing import NamedTuple

import numpy as np

from skoutlier._core.lookup import fingerprints
from skoutlier._core.types import Array
from skoutlier._detectors.cells.source import Chunk


class Sample(NamedTuple):
    """The distinct rows with the lowest tickets, each with all of its copies."""

    rows: Array
    copies: Array
    tickets: Array
    #: The chance that a distinct row had of being drawn.
    share: float

    @property
    def weights(self) -> Array:
        """The number of the source's rows that each one stands for."""
        return self.copies / self.share


class Survey:
    """Draws up to ``size`` distinct rows. A row's ticket is a hash of its values."""

    def __init__(
        self, size: int, seed: int, n_columns: int, n_jobs: int | None
    ) -> None:
        self._size, self._n_jobs = size, n_jobs
        self._multiplier = np.uint64((2 * seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
        self._sample = Sample(
            np.empty((0, n_columns)), np.empty(0), np.empty(0, np.uint64), 1.0
        )

    def add(self, chunk: Chunk) -> None:
        self.draw(chunk.rows, chunk.rows)

    def draw(self, rows: Array, kept: Array) -> None:
        """Draw by the values of ``rows``, and keep the same rows of ``kept``."""
        tickets = fingerprints(rows, self._n_jobs) * self._multiplier
        drawn = np.arange(len(tickets))
        if self._sample.share < 1:
            drawn = np.flatnonzero(tickets <= self._sample.tickets[-1])
        if len(drawn):
            kept = kept.take(drawn, axis=0)
            self.absorb(Sample(kept, np.ones(len(drawn)), tickets[drawn], 1.0))

    def absorb(self, part: Sample) -> None:
        rows, copies, tickets = map(
            np.concatenate, zip(self._sample[:3], part[:3], strict=True)
        )
        tickets, places = np.unique(tickets, return_inverse=True)
        members = np.empty(len(tickets), np.int64)
        members[places] = np.arange(len(places))
        kept = slice(self._size)
        self._sample = Sample(
            rows[members[kept]],
            np.bincount(places, copies)[kept],
            tickets[kept],
            float(tickets[kept][-1]) / 2**64 if len(tickets) >= self._size else 1.0,
        )

    def finish(self) -> Sample:
        return self._sample
