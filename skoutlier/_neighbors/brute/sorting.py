"""Exact Euclidean neighbours for lists of thousands.

The other searches insert each candidate into a sorted list, in time that grows with
the square of k. This one measures every row, and sorts the nearest once.
"""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors.brute.pairs import Blocks
from skoutlier._neighbors.lists import FAR, MOST_TIES, SLACK, Neighbors, in_chunks
from skoutlier._neighbors.search import Search


def pays_to_sort(n_rows: int, n_columns: int, k: int) -> bool:
    return k * k / 3 > _cost(n_rows, n_columns, k)


def _cost(n_rows: int, n_columns: int, k: int) -> float:
    return 1e4 + n_rows * (3 + n_columns / 40) + 20 * k


class SortingSearch(Search):
    def __init__(self, rows: Array, k: int) -> None:
        self.rows, self._blocks = rows, Blocks(rows)
        self.cost = _cost(len(rows), rows.shape[1], k)

    def query(
        self, queries: Array, own: Array, k: int, n_jobs: int | None
    ) -> Neighbors:
        self._blocks.get(n_jobs)

        def query_chunk(start: int, stop: int) -> Neighbors:
            table = self._blocks.distances(queries[start:stop])
            ids = [
                _nearest(*pair, k) for pair in zip(table, own[start:stop], strict=True)
            ]
            return Neighbors(
                np.cumsum([0, *map(len, ids)]),
                np.concatenate(ids, dtype=np.int32),
                np.concatenate(list(map(np.take, table, ids))),
            )

        return in_chunks(
            query_chunk, len(queries), max(4, 2**18 / len(self.rows)), n_jobs
        )


def _nearest(keys: Array, own: int, k: int) -> Array:
    """Return the places of the k least keys and their ties, but for ``own``."""
    if own >= 0:
        keys[own] = np.inf
    bound = min(float(np.partition(keys, k - 1)[k - 1]) * SLACK, FAR)
    near = np.flatnonzero(keys <= bound)
    return near[keys[near].argsort()[: MOST_TIES * k]]
