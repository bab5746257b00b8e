"""Neighbours read from a matrix of distances, or from a sparse graph of them."""

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_non_negative

from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.brute.table import TableSearch
from skoutlier._neighbors.lists import Neighbors, from_pairs
from skoutlier._neighbors.selection import select_nearest


class PrecomputedSearch(TableSearch):
    """A query is a row of distances to all training rows, repeated ones included.

    ``positions`` picks the unique rows, and ``inverse`` gives the unique row of each
    training row.
    """

    def __init__(self, X: Rows, positions: Array, inverse: Array, k: int) -> None:
        if X.shape[0] != X.shape[1]:
            raise ValueError(
                f"Precomputed matrix must be square. Input is a {X.shape[0]}x{X.shape[1]} "
                "matrix."
            )
        self._positions, self._inverse = positions, inverse
        self._check(X, k)
        self.rows = X[positions]

    def query(self, queries: Rows, own: Array, k: int, n_jobs: int | None) -> Neighbors:
        self._check(queries, k)
        if sparse.issparse(queries):
            return select_nearest(from_pairs(*self._edges(queries), len(own)), own, k)
        return super().query(queries, own, k, n_jobs)

    def distances(self, queries: Array) -> Array:
        return queries.take(self._positions, axis=1)

    def query_rows(self, k: int, n_jobs: int | None) -> Neighbors:
        if not sparse.issparse(self.rows) or len(self._positions) == len(self._inverse):
            return super().query_rows(k, n_jobs)
        # A much repeated row lists only its duplicates, so use each edge both ways.
        owners, ids, distances = self._edges(self.rows)
        both = np.r_[owners, ids], np.r_[ids, owners], np.r_[distances, distances]
        own = np.arange(len(self._positions))
        return select_nearest(from_pairs(*both, len(own)), own, k)

    def _check(self, X: Rows, k: int) -> None:
        check_non_negative(X, "a precomputed distance matrix")
        if sparse.issparse(X) and (fewest := np.diff(X.indptr).min()) < k:
            raise ValueError(
                f"{k} neighbors per sample are required, but a row of the precomputed "
                f"graph holds only {fewest}. Lower n_neighbors, or widen the graph."
            )

    def _edges(self, graph: Rows) -> tuple[Array, Array, Array]:
        edges = graph.tocoo()
        return edges.row, self._inverse[edges.col], edges.data
