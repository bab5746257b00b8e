"""Neighbours read from a matrix of distances, or from a sparse graph of them."""

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_non_negative

from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.lists import (
    Neighbors,
    from_pairs,
    from_table,
    in_chunks,
    select_nearest,
)
from skoutlier._neighbors.search import Search


class PrecomputedSearch(Search):
    """A query is a row of distances to all training rows, repeated ones included.

    ``members`` picks the training rows to search, and ``stand_ins`` gives for each
    training row the member that is its copy.
    """

    def __init__(self, X: Rows, members: Array, stand_ins: Array, k: int) -> None:
        if X.shape[0] != X.shape[1]:
            raise ValueError(
                f"Precomputed matrix must be square. Input is a {X.shape[0]}x{X.shape[1]} "
                "matrix."
            )
        self._members, self._stand_ins = members, stand_ins
        self._check(X, k)
        self.rows = X[members]

    def query(self, queries: Rows, own: Array, k: int, n_jobs: int | None) -> Neighbors:
        self._check(queries, k)
        if sparse.issparse(queries):
            return select_nearest(from_pairs(*self._edges(queries), len(own)), own, k)

        def query_chunk(start: int, stop: int) -> Neighbors:
            distances = queries[start:stop].take(self._members, axis=1)
            ids = np.broadcast_to(np.arange(len(self._members)), distances.shape)
            return select_nearest(from_table(ids, distances), own[start:stop], k)

        return in_chunks(query_chunk, len(own), 2e5 / len(self._members), n_jobs)

    def query_rows(self, k: int, n_jobs: int | None) -> Neighbors:
        if not sparse.issparse(self.rows) or len(self._members) == len(self._stand_ins):
            return super().query_rows(k, n_jobs)
        # A much repeated row lists only its copies, so each edge serves both its ends.
        owners, ids, distances = self._edges(self.rows)
        both = np.r_[owners, ids], np.r_[ids, owners], np.r_[distances, distances]
        own = np.arange(len(self._members))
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
        return edges.row, self._stand_ins[edges.col], edges.data
