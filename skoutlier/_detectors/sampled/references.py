"""Neighbours among about a thousand rows, for any number of queries."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.sampled.sample import Sample
from skoutlier._detectors.sampled.scaling import SAME
from skoutlier._neighbors import DirectSearch, first_k_in
from skoutlier._numba.compiling import kernel


class References:
    """Finds the k nearest of those among a sample's first rows that ``among`` marks.

    Ranges are the units. A long tail widens a column's range more than its standard
    deviation, so that such a column does not choose the neighbours alone.
    """

    def __init__(self, sample: Sample, among: Array, k: int) -> None:
        self.span, self._among = sample.scaling.span, among
        rows = sample.rows[np.flatnonzero(among)]
        rows /= self.span
        self._search, self._length = DirectSearch(rows, k), min(k + 1, len(rows))

    def nearest(self, rows: Array) -> tuple[Array, Array]:
        """Return each row's k nearest references, and the distances to them.

        One reference that equals the row is left out, so that a row scores alike
        whether or not it was drawn. Of those that tie, the first come first.
        """
        return _but_for_a_copy(*self._search.first_k(rows / self.span, self._length))

    def nearest_in(self, sample: Sample) -> tuple[Array, Array]:
        """Return the same for the sample's rows, whose distances it already knows."""
        lists = sample.map_distances(
            lambda squares, _: first_k_in(squares, self._length), self._among
        )
        places, squares = map(np.concatenate, zip(*lists, strict=True))
        return _but_for_a_copy((self._among.cumsum() - 1)[places], squares)

    def mean_offsets(self, rows: Array, ids: Array, squared: bool) -> Array:
        """Average each row's offsets from some references, in units of ``span``."""
        return _mean_offsets(rows / self.span, self._search.rows, ids.copy(), squared)


def _but_for_a_copy(ids: Array, squares: Array) -> tuple[Array, Array]:
    if ids.shape[1] == 1:
        return ids, np.sqrt(squares)
    if len(copies := np.flatnonzero(squares[:, 0] < SAME**2)):
        ids[copies, :-1], squares[copies, :-1] = ids[copies, 1:], squares[copies, 1:]
    return ids[:, :-1], np.sqrt(squares[:, :-1])


@kernel
def _mean_offsets(points: Array, rows: Array, ids: Array, squared: bool) -> Array:
    means = np.zeros(points.shape)
    weight = 1 / ids.shape[1]
    for i in range(len(points)):
        for neighbor in ids[i]:
            row = rows[neighbor]
            for j in range(points.shape[1]):
                offset = points[i, j] - row[j]
                means[i, j] += weight * (offset * offset if squared else offset)
    return means
