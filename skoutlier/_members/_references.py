"""Neighbours among a fixed set of rows, for any number of queries."""

import numpy as np

from skoutlier._members._scaling import SAME, Scaling
from skoutlier._neighbors import Neighbors, exact_search
from skoutlier._neighbors._tree_search import SQUARED
from skoutlier._parallel import kernel
from skoutlier._types import TIE, Array


class References:
    """Finds the k nearest of some standardised rows, with ranges as the units.

    A long tail widens a column's range more than its standard deviation, so that such
    a column does not choose the neighbours alone.
    """

    def __init__(self, rows: Array, scaling: Scaling, k: int) -> None:
        self.span = scaling.span
        self._k = min(k, len(rows))
        self._search = exact_search(rows / self.span, SQUARED, self._k + 1, n_jobs=1)

    @property
    def points(self) -> Array:
        """The reference rows in units of ``span``, as the lists number them."""
        return self._search.rows

    def nearest(self, rows: Array) -> Neighbors:
        """List each row's k nearest references and their ties.

        One reference that equals the row is left out, so that a row scores alike
        whether or not it was drawn.
        """
        k = min(self._k + 1, len(self.points))
        lists = self._search.query(rows / self.span, np.full(len(rows), -1), k, 1)
        _leave_out_self(*lists, self._k)
        return lists

    def mean_offsets(self, rows: Array, lists: Neighbors, squared: bool) -> Array:
        """Average each row's offsets from its neighbours, in units of ``span``."""
        return _mean_offsets(rows / self.span, self.points, *lists, self._k, squared)


@kernel
def _leave_out_self(starts: Array, ids: Array, keys: Array, k: int) -> None:
    """Shorten the lists in place, and turn their squared distances into distances."""
    first = n_kept = 0
    for query in range(len(starts) - 1):
        stop = starts[query + 1]
        if keys[first] < SAME**2 and stop - first > 1:
            first += 1
        reach = keys[min(first + k, stop) - 1] * (1 + TIE)
        for at in range(first, stop):
            if keys[at] <= reach:
                ids[n_kept], keys[n_kept] = ids[at], np.sqrt(keys[at])
                n_kept += 1
        first, starts[query + 1] = stop, n_kept


@kernel
def _mean_offsets(
    points: Array,
    references: Array,
    starts: Array,
    ids: Array,
    distances: Array,
    k: int,
    squared: bool,
) -> Array:
    """Neighbours that tie for the last places share those places' weight."""
    means = np.zeros(points.shape)
    for i in range(len(points)):
        first, stop = starts[i], starts[i + 1]
        tied = first
        while distances[tied] * (1 + TIE) < distances[stop - 1]:
            tied += 1
        count = min(k, stop - first)
        for at in range(first, stop):
            weight = (
                1 if at < tied else (first + count - tied) / (stop - tied)
            ) / count
            neighbor = np.uintp(ids[at])
            for j in range(points.shape[1]):
                offset = points[i, j] - references[neighbor, j]
                means[i, j] += weight * (offset * offset if squared else offset)
    return means


@kernel
def list_means(starts: Array, values: Array, most: int) -> Array:
    """Average the first ``most`` of each list's ``values``."""
    means = np.zeros(len(starts) - 1)
    for i in range(len(means)):
        count = min(most, starts[i + 1] - starts[i])
        for at in range(starts[i], starts[i] + count):
            means[i] += values[at] / count
    return means
