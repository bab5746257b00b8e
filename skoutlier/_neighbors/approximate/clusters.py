"""Candidate neighbours from the few k-means clusters that lie nearest to a query.

The share of the rows that a query must see falls as the rows grow in number, so the
time grows about as their power 1.3, where that of an exact search grows as the square.
"""

import numpy as np
from scipy import sparse

from skoutlier._core.types import Array
from skoutlier._neighbors.brute.products import Centred, Frame, Shortlists, offer
from skoutlier._neighbors.brute.tiles import tile_cost
from skoutlier._neighbors.kdtree.tree import split_rows
from skoutlier._neighbors.lists import Neighbors, from_table, in_chunks, select_nearest
from skoutlier._neighbors.search import Search, spread_sample
from skoutlier._numba.threads import map_chunks, serial_blas

_ROUNDS, _SAMPLE_PER_CLUSTER = 6, 32


class ClusterSearch(Search):
    """For centred float32 rows. Its keys are bounds, and its lists may be short."""

    order: Array

    def __init__(self, rows: Array, n_jobs: int | None) -> None:
        self._centres = _k_means(rows, int(2 * len(rows) ** 0.5), n_jobs)
        clusters = _assign(rows, self._centres, n_jobs)
        self.order = clusters.argsort(kind="stable")
        self.rows = rows.take(self.order, axis=0)
        self._starts = clusters[self.order].searchsorted(
            np.arange(len(self._centres) + 1)
        )
        self._frame = Frame.around(rows)
        self._clusters = [
            Centred.of(part, self._frame)
            for part in np.split(self.rows, self._starts[1:-1])
        ]
        self._n_probes = len(self._clusters)

    def tune(self, queries: Array, wanted: Array, share: float, k: int) -> None:
        """Probe enough clusters that ``queries[i]`` sees row ``wanted[i]`` that often."""
        with serial_blas():
            keys = _keys(queries, self._centres)
        clusters = self._starts.searchsorted(wanted, side="right") - 1
        ranks = (keys <= keys[np.arange(len(wanted)), clusters, None]).sum(axis=1)
        self._n_probes = int(np.quantile(ranks, share, method="higher"))
        probed = keys[spread_sample(len(keys), 200)].argsort(axis=1)[
            :, : self._n_probes
        ]
        n_seen = np.diff(self._starts)[probed].sum(axis=1).mean()
        # Unlike an exact search, it does not use each product for both its rows.
        self.cost = tile_cost(2 * n_seen, queries.shape[1], k + self._n_probes / 4)

    def query(
        self, queries: Array, own: Array, k: int, n_jobs: int | None
    ) -> Neighbors:
        with serial_blas():
            return in_chunks(
                lambda a, b: self._query_chunk(queries[a:b], own[a:b], k),
                len(queries),
                min(8192, max(256, min(len(queries) / 16, 4e8 / self.cost))),
                n_jobs,
            )

    def _query_chunk(self, queries: Array, own: Array, k: int) -> Neighbors:
        left = Centred.of(queries, self._frame)
        lists = Shortlists.empty(len(queries), k + 1)
        blocks = np.array_split(queries, 1 + len(queries) // 256)
        probes = np.vstack([self._probes(block) for block in blocks])
        # The nearest clusters go first, as they tighten the limits most.
        for some in np.split(probes, [2], axis=1):
            askers = sparse.csr_array(
                (
                    np.ones(some.size, bool),
                    some.ravel(),
                    np.arange(len(some) + 1) * some.shape[1],
                ),
                shape=(len(some), len(self._clusters)),
            ).tocsc()
            for cluster in np.flatnonzero(np.diff(askers.indptr)):
                ids = askers.indices[
                    askers.indptr[cluster] : askers.indptr[cluster + 1]
                ]
                tile = left.take(ids).times(self._clusters[cluster])
                offer(tile, ids.astype(np.int64), self._starts[cluster], False, lists)
        return select_nearest(from_table(lists.ids, lists.keys), own, k)

    def _probes(self, queries: Array) -> Array:
        """Return the clusters to look into, nearest first."""
        keys = _keys(queries, self._centres)
        near = keys.argpartition(self._n_probes - 1, axis=1)[:, : self._n_probes]
        order = np.take_along_axis(keys, near, axis=1).argsort(axis=1)
        return np.take_along_axis(near, order, axis=1)


def _keys(rows: Array, centres: Array) -> Array:
    """Half the squared distances to the centres, less what is the same in each row."""
    products = rows @ centres.T
    return np.subtract(np.vecdot(centres, centres) / 2, products, out=products)


def _assign(rows: Array, centres: Array, n_jobs: int | None) -> Array:
    with serial_blas():
        parts = map_chunks(
            lambda a, b: _keys(rows[a:b], centres).argmin(axis=1),
            len(rows),
            512,
            n_jobs,
        )
    return np.concatenate(parts)


def _k_means(rows: Array, n_clusters: int, n_jobs: int | None) -> Array:
    """A few of Lloyd's rounds on a sample. scikit-learn's vary with the threads."""
    sample = rows[spread_sample(len(rows), _SAMPLE_PER_CLUSTER * n_clusters)]
    centres = sample[spread_sample(len(sample), n_clusters)]
    for _ in range(_ROUNDS):
        clusters = _assign(sample, centres, n_jobs)
        sizes = np.bincount(clusters)
        shares = 1 / sizes[clusters], (clusters, np.arange(len(sample)))
        centres = (sparse.coo_array(shares) @ sample)[sizes > 0].astype(rows.dtype)
    # With near clusters next to each other, a chunk of rows probes fewer in all.
    return centres[split_rows(centres, n_jobs)[0]]
