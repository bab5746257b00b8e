"""The exact search for nearest rows, in the form that the passes need."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors import SQUARED, Neighbors, Search, Space, exact_search
from skoutlier._numba.compiling import kernel

# Points stay below 2**460, and squares resolve differences down to about 2**-500.
# Where values are finer than that (data beside a sentinel of 1e308), a second tree at
# this magnification finds the short distances, and the long ones overflow in it.
_FINEST, _MAGNIFICATION = 2.0**-430, 2.0**500


class NearestRows:
    """An index for up to ``k`` nearest rows. A row counts as often as it occurs."""

    def __init__(
        self,
        rows: Array,
        k: int,
        n_jobs: int | None,
        queries: Array | None = None,
        *,
        clip: bool = False,
    ) -> None:
        """Build it at a scale that suits the rows, and the ``queries`` if known.

        With ``clip``, a huge value is clipped where it would blur the others.
        """
        ranges = [_magnitudes(np.ravel(x)) for x in (rows, queries) if x is not None]
        finest, largest = min(low for low, _ in ranges), max(high for _, high in ranges)
        self.space = Space(rows if clip else np.array([[largest]]), "euclidean", {})
        points, k = self.space.points(rows, in_range=True), min(k, len(rows))
        self.search = exact_search(points, SQUARED, k, "auto", n_jobs)
        self._n_rows = len(rows)
        self._fine: Search | None = None
        if not clip and finest * self.space.scale < _FINEST:
            self._fine = exact_search(_magnified(points), SQUARED, k, "kd_tree", n_jobs)

    @property
    def lists_are_blurred(self) -> bool:
        """Whether only ``distances`` resolves the short distances."""
        return self._fine is not None

    @property
    def counts(self) -> Array:
        return np.ones(self._n_rows, np.int32)

    def lists(self, points: Array, k: int, n_jobs: int | None) -> Neighbors:
        """List the k nearest rows and their ties, for points of ``space``."""
        lists = self._query(self.search, points, k, n_jobs)
        self.space.to_distances(lists.distances)
        return lists

    def distances(self, queries: Array, k: int, n_jobs: int | None) -> Array:
        """Return k ascending distances for each query; infinity if rows run out."""
        points = self.space.points(queries, n_jobs)
        table = _as_table(self.lists(points, k, n_jobs), k)
        if self._fine is not None:
            keys = _as_table(self._query(self._fine, _magnified(points), k, n_jobs), k)
            short = np.sqrt(keys) / _MAGNIFICATION / self.space.scale
            table = np.where(np.isfinite(short), short, table)
        return table

    def can_list_own(self, k: int) -> bool:
        """Whether ``own_distances`` applies, and its lists take little memory."""
        n_rows = self._n_rows
        return self._fine is None and 0 < k < n_rows and n_rows * k <= 2**19

    def own_distances(self, k: int, n_jobs: int | None) -> Array:
        """Return each row's distance to its k-th nearest other, in the search's order.

        Unlike queries, this can measure each pair once for both of its rows.
        """
        keys = self.search.query_rows(k, n_jobs).distance_at(k - 1)
        return self.space.to_distances(keys)

    def _query(
        self, search: Search, points: Array, k: int, n_jobs: int | None
    ) -> Neighbors:
        no_own_row = np.full(len(points), -1)
        return search.query(points, no_own_row, min(k, self._n_rows), n_jobs)


@kernel
def _magnitudes(values: Array) -> tuple[float, float]:
    """The least size above zero, and the greatest. As bits, sizes vectorise."""
    infinity, one = np.float64(np.inf).view(np.uint64), np.uint64(1)
    below_finest, largest = infinity - one, np.uint64(0)
    for i in range(len(values)):
        bits = np.float64(abs(values[i])).view(np.uint64)
        below_finest = min(below_finest, bits - one)  # Zero wraps around to the top.
        largest = max(largest, bits)
    return (
        np.uint64(below_finest + one).view(np.float64),
        np.uint64(largest).view(np.float64),
    )


def _magnified(points: Array) -> Array:
    return points.astype(np.float64) * _MAGNIFICATION


def _as_table(lists: Neighbors, k: int) -> Array:
    if (np.diff(lists.starts) == k).all():
        return lists.distances.reshape(-1, k)
    entries = lists.starts[:-1, np.newaxis] + np.arange(k)
    entries[entries >= lists.starts[1:, np.newaxis]] = -1
    return np.append(lists.distances, np.inf)[entries]
