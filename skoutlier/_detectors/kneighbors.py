"""scikit-learn's neighbour queries, answered in rows from lists of unique rows."""

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from skoutlier._core.types import Array, TableLike
from skoutlier._core.validation import check_choice, check_count
from skoutlier._detectors.neighbor_base import MetricDetector
from skoutlier._neighbors import Neighbors
from skoutlier._numba.compiling import kernel


class KNeighborsDetector(MetricDetector):
    """A detector that also answers ``kneighbors`` and ``kneighbors_graph``."""

    def kneighbors(
        self,
        X: TableLike = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> tuple[Array, Array] | Array:
        """Find the nearest training rows.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), default=None
            The queries. By default the training rows, each without itself.
        n_neighbors : int, default=None
            How many to find. By default ``n_neighbors_``.
        return_distance : bool, default=True
            Whether to return the distances too.

        Returns
        -------
        distances : ndarray of shape (n_queries, n_neighbors)
            In rising order. Only if ``return_distance`` is true.
        indices : ndarray of shape (n_queries, n_neighbors)
            The positions of the neighbours among the training rows.
        """
        check_is_fitted(self)
        k = self.n_neighbors_ if n_neighbors is None else n_neighbors
        check_count(k, "n_neighbors")
        index, n_fitted = self._index, self.n_samples_fit_
        rows = None if X is None else self._check_rows(X, reset=False)
        n_queries = n_fitted if rows is None else rows.shape[0]
        if k > n_fitted - (rows is None):
            raise ValueError(
                f"Expected n_neighbors {'<' if rows is None else '<='} n_samples_fit, but "
                f"n_neighbors = {k}, n_samples_fit = {n_fitted}, n_samples = {n_queries}"
            )
        if rows is None:
            lists, own = index.query_self(k, self.n_jobs), index.inverse
        else:
            lists = index.query(index.transform(rows, self.n_jobs), k, self.n_jobs)
            own = np.full(n_queries, -1, np.int32)

        distances, indices = np.empty((n_queries, k)), np.empty((n_queries, k), np.intp)
        positions = index.inverse.argsort(kind="stable")
        bounds = np.concatenate([[0], index.counts.cumsum()])
        if not _expand(lists, own, positions, bounds, distances, indices):
            raise ValueError(
                f"The precomputed graph holds fewer than {k} neighbors of a row."
            )
        return (distances, indices) if return_distance else indices

    def kneighbors_graph(
        self,
        X: TableLike = None,
        n_neighbors: int | None = None,
        mode: str = "connectivity",
    ) -> sparse.csr_matrix:
        """Return the graph from each query to its nearest training rows.

        Parameters
        ----------
        X : array-like of shape (n_queries, n_features), default=None
            The queries. By default the training rows, each without itself.
        n_neighbors : int, default=None
            How many edges each query has. By default ``n_neighbors_``.
        mode : {"connectivity", "distance"}, default="connectivity"
            Whether an edge holds 1 or the distance.

        Returns
        -------
        graph : sparse matrix of shape (n_queries, n_samples_fit)
            In CSR format.
        """
        check_choice(mode, "mode", ("connectivity", "distance"))
        distances, indices = self.kneighbors(X, n_neighbors)
        edges = distances.ravel() if mode == "distance" else np.ones(indices.size)
        starts = np.arange(0, indices.size + 1, indices.shape[1])
        return sparse.csr_matrix(
            (edges, indices.ravel(), starts), shape=(len(indices), self.n_samples_fit_)
        )


@kernel
def _expand(
    lists: Neighbors,
    own: Array,
    positions: Array,
    bounds: Array,
    distances: Array,
    indices: Array,
) -> bool:
    """Replace unique rows by all their positions, a training row's duplicates first."""
    k = indices.shape[1]
    for query in range(len(own)):
        is_training_row = own[query] >= 0
        owner = own[query] if is_training_row else query
        first, n_found = lists.starts[owner], 0
        for at in range(first - is_training_row, lists.starts[owner + 1]):
            unique = own[query] if at < first else lists.ids[at]
            for place in range(bounds[unique], bounds[unique + 1]):
                if n_found == k:
                    break
                if at >= first or positions[place] != query:
                    indices[query, n_found] = positions[place]
                    distances[query, n_found] = 0 if at < first else lists.distances[at]
                    n_found += 1
        if n_found < k:
            return False
    return True
