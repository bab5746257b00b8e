"""Comparing rows that are rounded to 16-bit integers.

Their products take half the time of float32 ones, and are exact. So a query gets the
same candidates on any processor, whatever else is searched with it.
"""

from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors.brute.products import Shortlists, shortlist
from skoutlier._neighbors.lists import Neighbors
from skoutlier._neighbors.search import spread_sample
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.memory import aligned
from skoutlier._numba.simd import (
    INT_LANES,
    add_pair_products,
    bits_at_most,
    dot,
    load,
    lowest_bit,
    store,
)
from skoutlier._numba.threads import map_rows

#: No rounded row is longer than this, so that a difference fits an int16.
_LONGEST = 16_000
_UNUSED = 2**31 - 1


class Quantizer(NamedTuple):
    """Rounds rows to an even number of int16 columns, and shortens the far ones."""

    origin: Array
    #: The distance from the origin that becomes the longest row.
    radius: float

    @classmethod
    def around(cls, rows: Array) -> "Quantizer":
        sample = rows[spread_sample(len(rows), 500)].astype(np.float64)
        origin = np.median(sample[::8], axis=0)
        lengths = np.linalg.norm(sample - origin, axis=1)
        return cls(origin, 4 * float(np.quantile(lengths, 0.98)) or 1.0)

    def __call__(self, rows: Array, n_jobs: int | None) -> Array:
        return map_rows(lambda block: _round(block, *self), rows, n_jobs)


class Clusters(NamedTuple):
    """Rounded rows in blocks of 32, column by column. Each cluster starts a new block."""

    #: (blocks, pairs of columns, 32): the rows, negated.
    blocks: Array
    #: (blocks, 32): half their squared lengths.
    norms: Array
    #: Each cluster's first row and first block, and those past the last cluster.
    starts: Array
    first_blocks: Array

    @classmethod
    def of(cls, rows: Array, starts: Array | None = None) -> "Clusters":
        """Without ``starts``, all rows are one cluster."""
        starts = np.array([0, len(rows)]) if starts is None else starts
        first_blocks = np.r_[0, np.cumsum(-(-np.diff(starts) // INT_LANES))]
        blocks = aligned((first_blocks[-1], rows.shape[1] // 2, INT_LANES), np.int32)
        blocks.fill(0)
        norms = np.full((len(blocks), INT_LANES), _UNUSED, np.int32)
        clusters = cls(blocks, norms, starts, first_blocks)
        _fill(rows, clusters)
        return clusters

    def nearest(self, queries: Array, k: int, probes: Array | None = None) -> Array:
        """Return a table of the ids of the k nearest rows; -1 where they run out.

        Each query looks into the clusters in its row of ``probes``, or the only one.
        """
        probes = np.zeros((len(queries), 1), np.int32) if probes is None else probes
        lists = Shortlists.empty(len(queries), k)
        # The nearest clusters go first, as they tighten the limits most.
        for some in np.split(probes, [1, 6], axis=1):
            if some.size:
                _scan(queries, some.copy(), self, lists)
        return lists.ids()[:, :k]

    def others(
        self, queries: Array, own: Array, k: int, probes: Array | None = None
    ) -> Neighbors:
        """List the k nearest rows other than ``own[i]``, without their distances."""
        ids = self.nearest(queries, k + 1, probes)
        kept = (ids >= 0) & (ids != own[:, None])
        kept[kept.all(axis=1), -1] = False
        return Neighbors(np.r_[0, kept.sum(axis=1).cumsum()], ids[kept], np.empty(0))


@kernel
def _round(rows: Array, origin: Array, radius: float) -> Array:
    n_rows, n_columns = rows.shape
    rounded = np.zeros((n_rows, n_columns + n_columns % 2), np.int16)
    offsets = np.empty((1, n_columns), np.float32)
    for i in range(n_rows):
        for j in range(n_columns):
            offsets[0, j] = min(max((rows[i, j] - origin[j]) / radius, -1e15), 1e15)
        scale = _LONGEST / np.sqrt(max(dot(offsets, 0, offsets, 0), 1))
        for j in range(n_columns):
            rounded[i, j] = np.int32(np.rint(offsets[0, j] * scale))
    return rounded


@inlined
def _half_norm(rows: Array, i: int) -> int:
    total = 0
    for j in range(rows.shape[1]):
        total += rows[i, j] * rows[i, j]
    return total // 2


@kernel
def _fill(rows: Array, clusters: Clusters) -> None:
    blocks, norms, starts, first_blocks = clusters
    negated = np.empty(rows.shape[1], np.int16)
    pairs = negated.view(np.int32)
    for cluster in range(len(starts) - 1):
        for row in range(starts[cluster], starts[cluster + 1]):
            block, lane = divmod(row - starts[cluster], INT_LANES)
            block += first_blocks[cluster]
            norms[block, lane] = _half_norm(rows, row)
            for j in range(len(negated)):
                negated[j] = -rows[row, j]
            for j in range(len(pairs)):
                blocks[block, j, lane] = pairs[j]


@inlined
def _queries_by_cluster(probes: Array, n_clusters: int) -> tuple[Array, Array]:
    """Sort by counting. Returns each cluster's range, and the queries in those ranges."""
    starts = np.zeros(n_clusters + 1, np.int64)
    for cluster in probes.ravel():
        starts[cluster] += 1
    starts, queries = starts.cumsum(), np.empty(probes.size, np.uint32)
    for query in range(len(probes)):
        for cluster in probes[query]:
            starts[cluster] -= 1
            queries[starts[cluster]] = query
    return starts, queries


@kernel
def _scan(queries: Array, probes: Array, clusters: Clusters, lists: Shortlists) -> None:
    """Offer each cluster's rows to the queries that probe it, four queries at a time."""
    blocks, norms, starts, first_blocks = clusters
    ranges, members = _queries_by_cluster(probes, len(starts) - 1)
    pairs, sums = queries.view(np.int32), np.empty((4, INT_LANES), np.int32)
    own_norms = np.empty(len(queries), np.int64)
    for query in range(len(queries)):
        own_norms[query] = _half_norm(queries, query) + 1
    n_pairs = pairs.shape[1]
    for cluster in range(len(starts) - 1):
        last = ranges[cluster + 1] - 1
        for block in range(first_blocks[cluster], first_blocks[cluster + 1]):
            first_row = starts[cluster] + (block - first_blocks[cluster]) * INT_LANES
            for at in range(ranges[cluster], last + 1, 4):
                p, q = members[at], members[min(at + 1, last)]
                r, s = members[min(at + 2, last)], members[min(at + 3, last)]
                a = b = c = d = load(norms, block * INT_LANES)
                for j in range(n_pairs):
                    rows = load(blocks, (block * n_pairs + j) * INT_LANES)
                    a = add_pair_products(a, rows, pairs[p, j])
                    b = add_pair_products(b, rows, pairs[q, j])
                    c = add_pair_products(c, rows, pairs[r, j])
                    d = add_pair_products(d, rows, pairs[s, j])
                store(sums, 0, a)
                store(sums, INT_LANES, b)
                store(sums, 2 * INT_LANES, c)
                store(sums, 3 * INT_LANES, d)
                for i in range(min(4, last + 1 - at)):
                    query = members[at + i]
                    limit = min(lists.limits[query] - own_norms[query], _UNUSED - 1)
                    hits = bits_at_most(load(sums, i * INT_LANES), np.int32(limit))
                    while hits:
                        lane = lowest_bit(hits)
                        hits &= hits - 1
                        half_square = sums[i, lane] + own_norms[query]
                        shortlist(lists, query, first_row + lane, half_square)


@kernel
def nearest_candidates(rows: Array, own: Array, found: Neighbors, k: int) -> Neighbors:
    """Keep the k nearest candidates of the rows ``own`` and their ties, in any order."""
    starts, kept = np.zeros(len(own) + 1, np.int64), np.empty(len(found.ids), np.int32)
    squares, end = np.empty(len(found.ids), np.int32), 0
    for i in range(len(own)):
        row, ids = np.uint64(own[i]), found.ids[found.starts[i] : found.starts[i + 1]]
        for at in range(len(ids)):
            other, total = np.uint32(ids[at]), np.int32(0)
            for j in range(rows.shape[1]):
                gap = np.int32(np.int16(rows[row, j] - rows[other, j]))
                total = np.int32(total + np.int32(gap * gap))
            squares[at] = total
        limit = _limit_for(squares[: len(ids)], k)
        for at in range(len(ids)):
            kept[end] = ids[at]
            end += squares[at] <= limit
        starts[i + 1] = end
    return Neighbors(starts, kept[:end].copy(), np.empty(0))


@inlined
def _limit_for(values: Array, k: int) -> int:
    """Bisect for a limit that k values pass. Unlike a sort, counting vectorises."""
    low, high = 0, _UNUSED
    while low < high:
        middle, count = (low + high) // 2, np.int32(0)
        for at in range(len(values)):
            count = np.int32(count + (values[at] <= np.int32(middle)))
        if count == k:
            return middle
        low, high = (middle + 1, high) if count < k else (low, middle)
    return high
