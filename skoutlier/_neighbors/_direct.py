"""Exact Euclidean neighbours of so few rows that measuring every pair is quickest."""

import numpy as np

from skoutlier._neighbors._lists import Neighbors, from_table, in_chunks, select_nearest
from skoutlier._neighbors._rerank import distance_table, rerank
from skoutlier._neighbors._search import Search, chunk_size
from skoutlier._types import Array


def direct_cost(n_rows: int, n_columns: int, k: int) -> float:
    return n_rows * (8 + 0.045 * n_columns) + k * (20 + k / 8)


class DirectSearch(Search):
    def __init__(self, rows: Array, k: int) -> None:
        self.rows = rows
        self.cost = direct_cost(len(rows), rows.shape[1], k)

    def query_rows(self, k: int, n_jobs: int | None) -> Neighbors:
        upper = distance_table(self.rows, n_jobs)[:, : len(self.rows)]
        return select_nearest(self._all_rows(upper + upper.T), np.arange(len(upper)), k)

    def query(
        self, queries: Array, own: Array, k: int, n_jobs: int | None
    ) -> Neighbors:
        def query_chunk(start: int, stop: int) -> Neighbors:
            candidates = self._all_rows(np.empty((stop - start, 0)))
            return rerank(
                queries[start:stop], self.rows, candidates, own[start:stop], k, 1
            )

        return in_chunks(
            query_chunk,
            len(own),
            chunk_size(len(own), len(self.rows), self.cost),
            n_jobs,
        )

    def _all_rows(self, keys: Array) -> Neighbors:
        ids = np.empty((len(keys), len(self.rows)), np.int32)
        ids[:] = np.arange(len(self.rows))
        return from_table(ids, keys)
