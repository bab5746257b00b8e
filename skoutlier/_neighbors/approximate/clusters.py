"""Candidate neighbours from the few k-means clusters that lie nearest to a query.

The share of the rows that a query must see falls as the rows grow in number, so the
time grows about as their power 1.3, where that of an exact search grows as the square.
"""

import numpy as np
from scipy import sparse

from skoutlier._core.types import Array
from skoutlier._neighbors.brute.products import (
    AffineTransform,
    Centred,
    Shortlists,
    Tile,
    offer,
)
from skoutlier._neighbors.brute.tiles import tile_cost
from skoutlier._neighbors.kdtree.tree import split_rows
from skoutlier._neighbors.lists import Neighbors, in_chunks
from skoutlier._neighbors.search import Search, spread_sample
from skoutlier._numba.compiling import kernel
from skoutlier._numba.simd import LANES
from skoutlier._numba.threads import map_rows, serial_blas

_ROUNDS, _SAMPLE_PER_CLUSTER = 4, 32
#: The number of queries that are multiplied with a cluster at a time.
_BATCH = 256


class ClusterSearch(Search):
    """Its lists have no distances, and may be short: rerank them."""

    order: Array

    @serial_blas()
    def __init__(
        self,
        rows: Array,
        k: int,
        pairs: tuple[Array, Array],
        shares: tuple[float, float],
        n_jobs: int | None,
    ) -> None:
        """Probe enough clusters that a share of the (row, neighbour) pairs meet.

        The first share is for new rows, and the second for ``query_rows``.
        """
        self._k, self._transform = k, AffineTransform.around(rows)
        centred = self._transform(rows, n_jobs)
        values = centred.values[: len(rows)]
        centres = _k_means(values, int(2 * len(rows) ** 0.5), n_jobs)
        labels = _assign(values, centres, n_jobs)
        self.order = labels.argsort(kind="stable")
        self.rows = rows.take(self.order, axis=0)
        self._starts = labels[self.order].searchsorted(np.arange(len(centres) + 1))
        # A cluster's last vector runs on into the next cluster, or into this padding.
        self._centred = centred.part(np.pad(self.order, (0, LANES)))
        self._centres = AffineTransform(np.zeros(rows.shape[1]), 1.0)(centres)

        firsts, inverse = np.unique(pairs[0], return_inverse=True)
        by_distance = _relative_distances(values[firsts], centres).argsort(axis=1)
        ranks = by_distance.argsort(axis=1)[inverse, labels[pairs[1]]]
        self._n_probes, self._n_own_probes = 1 + np.quantile(
            ranks, shares, method="higher"
        )
        sizes = np.diff(self._starts)[by_distance[:, : self._n_own_probes]]
        # Unlike an exact search, it does not use each product for both its rows.
        n_seen = 2 * sizes.sum(axis=1).mean()
        self.cost = tile_cost(n_seen, rows.shape[1], k + self._n_own_probes / 4)

    def query(
        self, queries: Array, own: Array, k: int, n_jobs: int | None
    ) -> Neighbors:
        return self._query(queries, own, k, self._n_probes, n_jobs)

    def query_rows(self, k: int, n_jobs: int | None) -> Neighbors:
        own = np.arange(len(self.rows))
        return self._query(self.rows, own, k, self._n_own_probes, n_jobs)

    @serial_blas()
    def _query(
        self, queries: Array, own: Array, k: int, n_probes: int, n_jobs: int | None
    ) -> Neighbors:
        # Longer lists than it was tuned for need more clusters.
        n_probes = min(n_probes * max(k, self._k) // self._k, len(self._starts) - 1)
        return in_chunks(
            lambda a, b: self._query_chunk(queries[a:b], own[a:b], k, n_probes),
            len(queries),
            min(8192, max(512, min(len(queries) / 16, 2e9 / self.cost))),
            n_jobs,
        )

    def _query_chunk(
        self, queries: Array, own: Array, k: int, n_probes: int
    ) -> Neighbors:
        left = self._transform(queries).part(slice(len(queries)))
        nearest = Shortlists.empty(len(queries), n_probes)
        whole = np.array([0, len(self._starts) - 1])  # All centres, as one cluster.
        _scan(
            left, np.zeros((len(queries), 1), np.int32), self._centres, whole, nearest
        )
        lists = Shortlists.empty(len(queries), k + 1)
        # The nearest cluster goes first, as it tightens the limits most.
        for probes in np.split(nearest.ids()[:, :n_probes], [1], axis=1):
            _scan(left, probes.copy(), self._centred, self._starts, lists)
        ids = lists.ids()
        kept = (ids >= 0) & (ids != own[:, None])
        kept &= kept.cumsum(axis=1, dtype=np.int32) <= k
        starts, ids = np.r_[0, kept.sum(axis=1).cumsum()], ids[kept]
        return Neighbors(starts, ids, np.zeros(len(ids)))


@kernel
def _scan(
    queries: Centred, probes: Array, rows: Centred, starts: Array, lists: Shortlists
) -> None:
    """Offer each cluster's rows to all the queries that probe it."""
    # A counting sort lists each cluster's queries, in the range from ends[c] to the next.
    ends = np.zeros(len(starts), np.int64)
    for cluster in probes.ravel():
        ends[cluster] += 1
    ends, members = ends.cumsum(), np.empty(probes.size, np.int32)
    for query in range(len(probes)):
        for cluster in probes[query]:
            ends[cluster] -= 1
            members[ends[cluster]] = query
    values = np.empty((_BATCH, queries.values.shape[1]), np.float32)
    norms = np.empty(_BATCH)
    for cluster in range(len(starts) - 1):
        start, size = starts[cluster], starts[cluster + 1] - starts[cluster]
        right = rows.values[start : start + -(-size // LANES) * LANES]
        right_norms = np.full(len(right), np.inf)
        for j in range(size):
            right_norms[j] = rows.norms[start + j]
        for first in range(ends[cluster], ends[cluster + 1] if size else 0, _BATCH):
            ids = members[first : min(first + _BATCH, ends[cluster + 1])]
            for i in range(len(ids)):
                query = ids[i]
                norms[i] = queries.norms[query]
                for column in range(values.shape[1]):
                    values[i, column] = queries.values[query, column]
            tile = Tile(np.dot(values[: len(ids)], right.T), norms, right_norms)
            offer(tile, ids, start, lists, None)


def _relative_distances(rows: Array, centres: Array) -> Array:
    """Half the squared distances to the centres, less what is the same in each row."""
    products = rows @ centres.T
    return np.subtract(np.vecdot(centres, centres) / 2, products, out=products)


def _assign(rows: Array, centres: Array, n_jobs: int | None) -> Array:
    def nearest(block: Array) -> Array:
        return _relative_distances(block, centres).argmin(axis=1)

    return map_rows(nearest, rows, n_jobs, min(len(centres), 256))


def _k_means(rows: Array, n_clusters: int, n_jobs: int | None) -> Array:
    """A few of Lloyd's rounds on a sample. scikit-learn's vary with the threads."""
    sample = rows[spread_sample(len(rows), _SAMPLE_PER_CLUSTER * n_clusters)]
    centres = sample[spread_sample(len(sample), n_clusters)]
    for _ in range(_ROUNDS):
        labels = _assign(sample, centres, n_jobs)
        sizes = np.bincount(labels)
        shares = 1 / sizes[labels], (labels, np.arange(len(sample)))
        centres = (sparse.coo_array(shares) @ sample)[sizes > 0].astype(rows.dtype)
    # With near clusters next to each other, a chunk of rows probes fewer in all.
    return centres[split_rows(centres, n_jobs)[0]]
