"""Candidate neighbours from the few k-means clusters that lie nearest to a query.

The share of the rows that a query must see falls as the rows grow in number, so the
time grows about as their power 1.3, where that of an exact search grows as the square.
"""

import numpy as np
from scipy import sparse

from skoutlier._core.types import Array
from skoutlier._neighbors.approximate.links import N_LINKS, link_rows, with_linked_rows
from skoutlier._neighbors.approximate.quantized import (
    Clusters,
    Quantizer,
    nearest_candidates,
)
from skoutlier._neighbors.approximate.search import ExactNeighbors
from skoutlier._neighbors.brute.tiles import tile_cost
from skoutlier._neighbors.kdtree.tree import split_rows
from skoutlier._neighbors.lists import Neighbors, in_chunks
from skoutlier._neighbors.search import Search, spread_sample
from skoutlier._numba.threads import map_rows, serial_blas, take_rows

_ROUNDS, _SAMPLE_PER_CLUSTER = 3, 24
#: Clusters are formed in the leading columns that hold this share of the variance.
_VARIANCE = 0.75
#: A search may miss this many times more neighbours, if it then follows links.
_MISSES_BEFORE_LINKS = 5


class ClusterSearch(Search):
    """Its lists have no distances, and may be short: rerank them."""

    order: Array

    def __init__(
        self,
        rows: Array,
        k: int,
        known: ExactNeighbors,
        share: float,
        n_jobs: int | None,
    ) -> None:
        """Probe enough clusters to see a share of the known neighbours."""
        self._k, self._n_columns = k, rows.shape[1]
        self._quantizer = Quantizer.around(rows)
        rows = self._quantizer(rows, n_jobs)
        variances = rows[known.sample].var(axis=0).cumsum()
        self._width = variances.searchsorted(_VARIANCE * variances[-1]) // 2 * 2 + 2
        leading = self._leading(rows).astype(np.float32)
        centres = _k_means(leading, int(2 * len(rows) ** 0.5), n_jobs)
        labels = _assign(leading, centres, n_jobs)
        self.order = labels.argsort(kind="stable")
        self.rows = take_rows(rows, self.order, n_jobs)
        sizes = np.bincount(labels, minlength=len(centres))
        self._clusters = Clusters.of(self.rows, np.r_[0, sizes.cumsum()])
        self._centres = Clusters.of(centres.round().astype(rows.dtype))

        by_distance = self._centres.nearest(
            self._leading(rows[known.sample]), len(centres)
        )
        ranks = by_distance.argsort()[known.lists.owners(), labels[known.lists.ids]]
        shares = share, max(1 - _MISSES_BEFORE_LINKS * (1 - share), 0.5)
        self._n_probes, self._few_probes = 1 + np.quantile(
            ranks, shares, method="higher"
        )
        self._known, self._sample = known, self.order.argsort()[known.sample]
        # Integer products are twice as quick as a tile's, but serve only one row each.
        n_seen = sizes[by_distance[:, : self._n_probes]].sum(axis=1).mean()
        self.cost = tile_cost(n_seen, rows.shape[1], k + self._n_probes / 4)

    @property
    def n_components(self) -> int:
        return self._n_columns  # The rounded rows may have one more, as padding.

    def query(
        self, queries: Array, own: Array, k: int, n_jobs: int | None
    ) -> Neighbors:
        return self._query(self._quantizer(queries, n_jobs), own, k, n_jobs)

    def query_rows(self, k: int, n_jobs: int | None) -> Neighbors:
        """Probe few clusters and follow links, unless that does worse on the sample."""
        rows, own = self.rows, np.arange(len(self.rows))
        if k != self._k:
            return self._query(rows, own, k, n_jobs)
        first = self._query(rows, own, max(k // 2, N_LINKS), n_jobs, self._few_probes)
        sample, links = self._sample, link_rows(first)
        wanted = self._recall(self._query(rows[sample], sample, k, 1)) - 0.01

        def follow_links(own: Array, k: int) -> Neighbors:
            def follow_chunk(a: int, b: int) -> Neighbors:
                found = with_linked_rows(first.take(own[a:b]), own[a:b], links)
                return nearest_candidates(rows, own[a:b], found, k)

            return in_chunks(follow_chunk, len(own), max(400, len(own) / 500), n_jobs)

        if self._recall(follow_links(sample, k)) < wanted:
            # The rows that links lead to make better links in turn.
            links = link_rows(follow_links(own, N_LINKS))
            if self._recall(follow_links(sample, k)) < wanted:
                return self._query(rows, own, k, n_jobs)
        return follow_links(own, k)

    def _recall(self, found: Neighbors) -> float:
        return self._known.recall(found._replace(ids=self.order[found.ids]))

    def _leading(self, rows: Array) -> Array:
        return np.ascontiguousarray(rows[:, : self._width])

    def _query(
        self, queries: Array, own: Array, k: int, n_jobs: int | None, n_probes: int = 0
    ) -> Neighbors:
        # Longer lists than it was tuned for need more clusters.
        n_probes = n_probes or self._n_probes * max(k, self._k) // self._k
        n_probes = min(n_probes, self._centres.starts[-1])

        def query_chunk(a: int, b: int) -> Neighbors:
            probes = self._centres.nearest(self._leading(queries[a:b]), n_probes)
            return self._clusters.others(queries[a:b], own[a:b], k, probes)

        size = min(max(400, len(own) / 16), 1e5 / k)
        return in_chunks(query_chunk, len(own), size, n_jobs)


@serial_blas()
def _assign(rows: Array, centres: Array, n_jobs: int | None) -> Array:
    half_norms = np.vecdot(centres, centres) / 2

    def nearest(block: Array) -> Array:
        products = block @ centres.T
        return np.subtract(half_norms, products, out=products).argmin(axis=1)

    return map_rows(nearest, rows, n_jobs, min(len(centres), 128))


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
