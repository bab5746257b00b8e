"""A sample that does not depend on the rows' order, and the radius that it gives."""

from typing import NamedTuple

import numpy as np

from skoutlier._core.calibration import automatic_threshold
from skoutlier._core.lookup import fingerprints
from skoutlier._core.types import Array
from skoutlier._detectors.cells.source import Chunk

#: The number of unique rows that ``radius="auto"`` is fitted to.
AUTO_SAMPLE = 2048


class Sample(NamedTuple):
    """The unique rows with the lowest hashes, and how often each occurs."""

    rows: Array
    ids: Array
    counts: Array
    hashes: Array
    #: The chance that a unique row had of being drawn.
    share: float = 1.0

    def radius(self, scores: Array, n_rows: int) -> float:
        """Return the automatic threshold, given the scores of the sample's rows."""
        # A row with many duplicates would swamp the sample, or be missed by it. Such rows
        # score zero, so their number is estimated as the expected size of the sample
        # less the rows with a positive score.
        scores = np.sort(scores.repeat(np.where(scores > 0, self.counts, 0)))
        n_zeros = np.clip(round(n_rows * self.share) - len(scores), 0, 2**20)
        scores = np.concatenate([np.zeros(n_zeros), scores])
        if self.share == 1:
            return automatic_threshold(scores)
        # Flagging fewer rows leaves room for sampling error, and bounds the time.
        return automatic_threshold(scores, max_share=0.01)


class HashSampler:
    """Draws up to ``size`` unique rows, by a seeded hash of their values."""

    def __init__(
        self, size: int, seed: int, n_columns: int, n_jobs: int | None
    ) -> None:
        self._size, self._n_jobs = size, n_jobs
        self._multiplier = np.uint64((2 * seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
        none = np.empty(0, int)
        self._sample = Sample(
            np.empty((0, n_columns)), none, none, none.view(np.uint64)
        )

    def add(self, chunk: Chunk) -> None:
        hashes = fingerprints(chunk.rows, self._n_jobs) * self._multiplier
        highest = self._sample.hashes[-1] if self._sample.share < 1 else 2**64 - 1
        if len(drawn := np.flatnonzero(hashes <= highest)):
            rows, ids = chunk.rows.take(drawn, axis=0), chunk.first_id + drawn
            self.merge(Sample(rows, ids, np.ones(len(ids), int), hashes[drawn]))

    def merge(self, result: Sample) -> None:
        rows, ids, counts, hashes = map(
            np.concatenate, zip(self._sample[:4], result[:4], strict=True)
        )
        hashes, inverse = np.unique(hashes, return_inverse=True)
        positions = np.empty(len(hashes), np.int64)  # return_index would sort slower.
        positions[inverse] = np.arange(len(inverse))
        positions, hashes = positions[: self._size], hashes[: self._size]
        counts = np.bincount(inverse, counts)[: self._size].astype(int)
        share = float(hashes[-1]) / 2**64 if len(hashes) == self._size else 1.0
        self._sample = Sample(rows[positions], ids[positions], counts, hashes, share)

    def finish(self) -> Sample:
        return self._sample
