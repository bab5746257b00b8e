"""Exact nearest neighbours from the KD-tree, in float64 throughout."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors.kdtree.distances import (
    Power,
    as_power,
    block_distances,
    rows_below,
    store_block,
)
from skoutlier._neighbors.kdtree.groups import search_groups
from skoutlier._neighbors.kdtree.tree import BLOCK, Tree, build_tree, split_rows
from skoutlier._neighbors.kdtree.walk import OUTSIDE, new_walk, next_leaf
from skoutlier._neighbors.lists import Neighbors, in_chunks
from skoutlier._neighbors.search import STALL, Search, chunk_size, spread_sample
from skoutlier._neighbors.selection import (
    FAR,
    Best,
    append_list,
    clear,
    entry_bound,
    insert,
)
from skoutlier._numba.compiling import kernel
from skoutlier._numba.simd import lowest_bit
from skoutlier._numba.threads import take_rows

#: Queries walk in groups if each alone would take more steps than this,
_WORTH_GROUPING = 1e4
#: and all together more than this, which pays for compiling another kernel.
_WORTH_COMPILING = 1e8


class TreeSearch(Search):
    """Reads leaves nearest first, and skips each box that lies beyond the k-th row."""

    def __init__(
        self, rows: Array, p: float, k: int, n_jobs: int | None, rival: float = np.inf
    ) -> None:
        """``rival`` is the cost of another search: a tree far above it is probed less."""
        self.tree, self.order = build_tree(rows, n_jobs)
        self.rows = take_rows(rows, self.order, n_jobs)
        self._p, self._n_rows = as_power(p), len(rows)
        self._count_cost(len(self.tree.blocks), k)
        if len(rows) > 256:
            self._probe(5, k)
        if len(rows) > 1800 and self.cost < 5 * rival:
            self._probe(min(64, len(rows) // 300), k)

    def _probe(self, n_queries: int, k: int) -> None:
        own = spread_sample(len(self.rows), n_queries)
        self._count_cost(self._query_chunk(self.rows[own], own, k)[1] / len(own), k)

    def _count_cost(self, n_blocks: float, k: int) -> None:
        """Estimate the cost from the number of blocks that a query reads."""
        self.share_read = n_blocks / len(self.tree.blocks)
        n_rows, n_columns = self.rows.shape
        reading = n_blocks * (1.25 * STALL + 5 * n_columns)
        self._group_size = 0
        if reading > max(_WORTH_GROUPING, _WORTH_COMPILING / n_rows):
            # The more leaves a query reads, the larger a group that shares them.
            self._group_size = int(max(32, min(max(64, n_blocks / 3), 512, 2e4 / k)))
            reading = n_blocks * (0.625 * STALL + 3 * n_columns)
        n_insertions = k * (1 + math.log(max(1, BLOCK * n_blocks / k)))
        self.cost = reading + n_insertions * (STALL + 0.6 * k)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "rows"}

    @cached_property
    def rows(self) -> Array:
        """A pickle leaves them out, as the blocks hold them too."""
        blocks = self.tree.blocks
        return blocks.transpose(0, 2, 1)[np.isfinite(blocks[:, 0])]

    def query_rows(self, k: int, n_jobs: int | None) -> Neighbors:
        own = np.arange(self._n_rows)
        return self._query(self.rows, own, k, n_jobs, self._group_size)

    def query(
        self, queries: Array, own: Array, k: int, n_jobs: int | None
    ) -> Neighbors:
        # A group pays if each block is read by two queries, on average.
        grouped = self._group_size and len(queries) > max(1000, 2 / self.share_read)
        if not grouped and (len(queries) < 1000 or self.tree.blocks.nbytes < 2e6):
            return self._query(queries, own, k, n_jobs)
        # Near queries read the same leaves, which then stay in the cache.
        order, _ = split_rows(queries, n_jobs)
        search = self._query_in_groups if grouped else self._query
        lists = search(take_rows(queries, order, n_jobs), own[order], k, n_jobs)
        return lists.take(order.argsort())

    def _query_in_groups(
        self, queries: Array, own: Array, k: int, n_jobs: int | None
    ) -> Neighbors:
        """Equal distances come in the order of the walk, which depends on the group.

        So a query that has any walks alone, and all do if a sample has many.
        """
        few = spread_sample(len(queries), 16)
        if len(_with_equal_distances(self._query(queries[few], own[few], k, 1))) > 4:
            return self._query(queries, own, k, n_jobs)
        lists = self._query(queries, own, k, n_jobs, self._group_size)
        if len(tied := _with_equal_distances(lists)):
            return lists.replace(tied, self._query(queries[tied], own[tied], k, n_jobs))
        return lists

    def _query(
        self, queries: Array, own: Array, k: int, n_jobs: int | None, group: int = 0
    ) -> Neighbors:
        return in_chunks(
            lambda a, b: self._query_chunk(queries[a:b], own[a:b], k, group)[0],
            len(queries),
            max(group, chunk_size(len(queries), k, self.cost)),
            n_jobs,
        )

    def _query_chunk(
        self, queries: Array, own: Array, k: int, group: int = 0
    ) -> tuple[Neighbors, int]:
        best = Best.empty(group or 1, k, self._n_rows)
        out, queries = best.output(len(queries)), np.asarray(queries, np.float64)
        search = search_groups if group else _search
        n_read = search(self.tree, self._p, queries, own, k, best, out)
        return out.trimmed(), n_read


def _with_equal_distances(lists: Neighbors) -> Array:
    at = np.flatnonzero(lists.distances[1:] == lists.distances[:-1])
    return np.unique(lists.starts.searchsorted(at, side="right") - 1)


@kernel
def _search(
    tree: Tree, p: Power, queries: Array, own: Array, k: int, best: Best, out: Neighbors
) -> int:
    """Append each query's list to ``out``, and return the number of blocks read."""
    walk, found = new_walk(tree), np.empty(BLOCK)
    for i in range(len(queries)):
        clear(best)
        depth, bound, needed = OUTSIDE, FAR, k + (own[i] >= 0)
        while True:
            depth, start, stop = next_leaf(
                tree, p, queries, i, walk, depth, bound, None
            )
            if depth == OUTSIDE:
                break
            for block in range(start, stop):
                distances = block_distances(p, tree.blocks, block, queries, i)
                hits = rows_below(distances, bound)
                if hits:
                    store_block(found, 0, distances)
                    while hits:
                        hit = lowest_bit(hits)
                        hits &= hits - 1
                        insert(best, 0, found[hit], tree.first_rows[block] + hit, bound)
                    bound = entry_bound(best, 0, needed)
        append_list(best, 0, own[i], k, out, i)
    return walk.n_read[0]
