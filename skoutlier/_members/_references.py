"""Neighbours among about a thousand rows, for any number of queries."""

import numpy as np

from skoutlier._members._sample import Sample
from skoutlier._members._scaling import SAME
from skoutlier._neighbors import DirectSearch
from skoutlier._parallel import kernel
from skoutlier._types import Array


class References:
    """Finds the k nearest of some standardised rows, with ranges as the units.

    A long tail widens a column's range more than its standard deviation, so that such
    a column does not choose the neighbours alone.
    """

    def __init__(self, rows: Array, sample: Sample, k: int) -> None:
        self.span = sample.scaling.span
        self._k = max(1, min(k, len(rows) - 1))
        self._search = DirectSearch(rows / self.span, k)
        self._search.blocks.get(sample.n_jobs)

    def nearest(self, rows: Array) -> tuple[Array, Array]:
        """Return each row's k nearest references, and the distances to them.

        One reference that equals the row is left out, so that a row scores alike
        whether or not it was drawn. Of those that tie, the first come first.
        """
        ids, squares = self._nearest(rows / self.span)
        return ids, np.sqrt(squares)

    def mean_offsets(self, rows: Array, squared: bool) -> Array:
        """Average each row's offsets from its neighbours, in units of ``span``."""
        points = rows / self.span
        ids, _ = self._nearest(points)
        return _mean_offsets(points, self._search.rows, ids, squared)

    def _nearest(self, points: Array) -> tuple[Array, Array]:
        if len(self._search.rows) == 1:
            return self._search.first_k(points, 1)
        ids, squares = self._search.first_k(points, self._k + 1)
        copies = np.flatnonzero(squares[:, 0] < SAME**2)
        if len(copies):
            ids[copies, :-1], squares[copies, :-1] = (
                ids[copies, 1:],
                squares[copies, 1:],
            )
        return ids[:, :-1], squares[:, :-1]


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
