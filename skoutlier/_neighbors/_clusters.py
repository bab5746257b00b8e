"""Candidate neighbours from the few k-means clusters that lie nearest to a query.

The share of the rows that a query must see falls as the rows grow in number, so the
time grows about as their power 1.2, where that of an exact search grows as the square.
"""

import numpy as np
from scipy import sparse

from skoutlier._neighbors._lists import Neighbors, from_table, in_chunks, select_nearest
from skoutlier._neighbors._products import Centred, Frame, Shortlists, offer
from skoutlier._neighbors._search import Search, spread_sample
from skoutlier._neighbors._tiles import TileSearch, tile_cost
from skoutlier._neighbors._tree import split_rows
from skoutlier._parallel import serial_blas
from skoutlier._types import Array

_ROUNDS, _SAMPLE_PER_CLUSTER = 4, 32


class ClusterSearch(Search):
    """Its keys are only lower bounds, and its lists may be short: rerank them."""

    order: Array

    def __init__(self, rows: Array, n_jobs: int | None) -> None:
        self._centres = _k_means(rows, int(2 * len(rows) ** 0.5), n_jobs)
        clusters = self._nearest_clusters(rows, 1, n_jobs)[:, 0]
        self.order = clusters.argsort(kind="stable")
        self.rows = rows.take(self.order, axis=0)
        self._starts = np.searchsorted(
            clusters[self.order], np.arange(len(self._centres.rows) + 1)
        )
        self._frame = Frame.around(rows)
        self._clusters = [
            Centred.of(part, self._frame)
            for part in np.split(self.rows, self._starts[1:-1])
        ]
        self._n_probes = len(self._clusters)

    def tune(self, queries: Array, wanted: Array, share: float, k: int) -> None:
        """Probe enough clusters that ``queries[i]`` sees row ``wanted[i]`` that often."""
        centres = self._centres.rows.astype(np.float64)
        with serial_blas():
            distances = (centres**2).sum(axis=1) - 2 * queries @ centres.T
        clusters = self._starts.searchsorted(wanted, side="right") - 1
        ranks = (distances <= distances[np.arange(len(wanted)), clusters, None]).sum(
            axis=1
        )
        self._n_probes = int(np.quantile(ranks, share, method="higher"))
        probed = self._nearest_clusters(
            queries[spread_sample(len(queries), 200)], self._n_probes, 1
        )
        n_seen = np.diff(self._starts)[probed].sum(axis=1).mean()
        # Unlike an exact search, it does not use each product for both its rows.
        self.cost = tile_cost(2 * n_seen, centres.shape[1], k + self._n_probes / 2)

    def query(
        self, queries: Array, own: Array, k: int, n_jobs: int | None
    ) -> Neighbors:
        with serial_blas():
            return in_chunks(
                lambda a, b: self._query_chunk(queries[a:b], own[a:b], k),
                len(queries),
                min(8192, max(256, 4e8 / self.cost)),
                n_jobs,
            )

    def _query_chunk(self, queries: Array, own: Array, k: int) -> Neighbors:
        left = Centred.of(queries, self._frame)
        lists = Shortlists.empty(len(queries), k + 1)
        probes = self._nearest_clusters(queries, self._n_probes, 1)
        # The nearest clusters go first, as they tighten the limits most.
        for some in np.split(probes, [2], axis=1):
            askers = sparse.csr_array(
                (
                    np.ones(some.size),
                    some.ravel(),
                    np.arange(len(some) + 1) * some.shape[1],
                ),
                shape=(len(some), len(self._clusters)),
            ).tocsc()
            for cluster in np.flatnonzero(np.diff(askers.indptr)):
                ids = askers.indices[
                    askers.indptr[cluster] : askers.indptr[cluster + 1]
                ]
                tile = left.part(ids).times(self._clusters[cluster])
                offer(tile, ids.astype(np.int64), self._starts[cluster], False, lists)
        return select_nearest(from_table(lists.ids, lists.keys), own, k)

    def _nearest_clusters(
        self, queries: Array, count: int, n_jobs: int | None
    ) -> Array:
        return _nearest(self._centres, queries, count, n_jobs)


def _nearest(centres: Search, queries: Array, count: int, n_jobs: int | None) -> Array:
    lists = centres.query(queries, np.full(len(queries), -1), count, n_jobs)
    return lists.ids[lists.starts[:-1, None] + np.arange(count)]


def _k_means(rows: Array, n_clusters: int, n_jobs: int | None) -> Search:
    """A few of Lloyd's rounds on a sample. scikit-learn's vary with the threads."""
    sample = rows[spread_sample(len(rows), _SAMPLE_PER_CLUSTER * n_clusters)]
    centres = TileSearch(sample[spread_sample(len(sample), n_clusters)], 1)
    for _ in range(_ROUNDS):
        clusters = _nearest(centres, sample, 1, n_jobs)[:, 0]
        sizes = np.bincount(clusters)
        shares = 1 / sizes[clusters], (clusters, np.arange(len(sample)))
        means = sparse.coo_array(shares) @ sample
        centres = TileSearch(means[sizes > 0].astype(rows.dtype), 1)
    # With near clusters next to each other, a chunk of rows probes fewer in all.
    return TileSearch(centres.rows[split_rows(centres.rows, n_jobs)[0]], 1)
