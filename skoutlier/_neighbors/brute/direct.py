"""Exact Euclidean neighbours by measuring every pair: for few rows, or a huge k."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors.brute.pairs import Blocks
from skoutlier._neighbors.brute.table import (
    TableSearch,
    nearest_in_table,
)
from skoutlier._neighbors.lists import Neighbors, in_chunks
from skoutlier._neighbors.search import STALL, chunk_size
from skoutlier._numba.simd import LANES


def _pays_to_mirror(n_rows: int, n_columns: int) -> bool:
    """A table of all pairs halves the arithmetic, but is slow outside the cache."""
    return n_columns > 32 + n_rows / 16 and n_rows <= 2000


def direct_cost(n_rows: int, n_columns: int, k: int) -> float:
    """The cost of a ``DirectSearch``, known without building it."""
    measuring = n_columns * (0.6 if _pays_to_mirror(n_rows, n_columns) else 1)
    return n_rows / LANES * (measuring + 6) + k * (3 * STALL + k)


class DirectSearch(TableSearch):
    def __init__(self, rows: Array, k: int) -> None:
        self.rows, self._blocks = rows, Blocks(rows)
        self.cost = direct_cost(len(rows), rows.shape[1], k)

    def distances(self, queries: Array) -> Array:
        return self._blocks.distances(queries)

    def query_rows(self, k: int, n_jobs: int | None) -> Neighbors:
        if not _pays_to_mirror(*self.rows.shape):
            return super().query_rows(k, n_jobs)
        table, own = self._blocks.own_distances(n_jobs), np.arange(len(self.rows))
        return in_chunks(
            lambda a, b: nearest_in_table(table[a:b], own[a:b], k),
            len(own),
            chunk_size(len(own), k, direct_cost(len(own), 0, k)),
            n_jobs,
        )

    def query(
        self, queries: Array, own: Array, k: int, n_jobs: int | None
    ) -> Neighbors:
        self._blocks.get(n_jobs)  # Once, before the threads need them.
        return super().query(queries, own, k, n_jobs)
