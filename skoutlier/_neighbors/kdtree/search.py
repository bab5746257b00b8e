"""Exact nearest neighbours from the KD-tree, in float64 throughout."""

import math
from functools import cached_property
from typing import Any

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors.kdtree.distances import (
    block_keys,
    box_keys,
    take_nearest_child,
)
from skoutlier._neighbors.kdtree.groups import search_groups
from skoutlier._neighbors.kdtree.tree import (
    BLOCK,
    Tree,
    build_tree,
    rows_of,
    split_rows,
)
from skoutlier._neighbors.lists import (
    FAR,
    Neighbors,
    append_list,
    clear,
    empty_lists,
    entry_bound,
    in_chunks,
    insert,
    list_width,
    room_for_lists,
)
from skoutlier._neighbors.search import Search, chunk_size, spread_sample
from skoutlier._numba.compiling import kernel
from skoutlier._numba.simd import (
    LANES,
    bits_below,
    lowest_bit,
    splat,
    store,
)
from skoutlier._numba.threads import take_rows

#: A group's walk pays where a query's own would take this many nanoseconds in reading,
#: and all of them so long that it is worth compiling.
_WORTH_GROUPING, _WORTH_COMPILING = 2000, 2e7


class TreeSearch(Search):
    """Reads leaves nearest first, and skips each box that lies beyond the k-th row."""

    def __init__(
        self,
        rows: Array,
        norm: int,
        k: int,
        n_jobs: int | None,
        rival_cost: float = np.inf,
    ) -> None:
        self.tree, self.order = build_tree(rows, n_jobs)
        self.rows = take_rows(rows, self.order, n_jobs)
        self.norm, self._n_rows = norm, len(rows)
        self._count_cost(len(self.tree.blocks), k)
        if len(rows) > 256:
            # A probe of a tree that cannot prune is slow, so the first one is small.
            self._probe(5, k)
        if len(rows) > 1800 and self.cost < 5 * rival_cost:
            self._probe(min(64, len(rows) // 300), k)

    def _probe(self, n_queries: int, k: int) -> None:
        own = spread_sample(len(self.rows), n_queries)
        self._count_cost(self._query_chunk(self.rows[own], own, k)[1] / len(own), k)

    def _count_cost(self, n_blocks: float, k: int) -> None:
        """Estimate the cost from the blocks that a query reads."""
        self.share_read = n_blocks / len(self.tree.blocks)
        n_rows, n_columns = self.rows.shape
        reading = n_blocks * (8 + n_columns)
        self._group_size = 0
        if reading > max(_WORTH_GROUPING, _WORTH_COMPILING / n_rows):
            # The farther queries reach, the more of them must walk to share a leaf.
            self._group_size = int(max(32, min(max(64, n_blocks / 3), 512, 2e4 / k)))
            reading = n_blocks * (4 + 0.55 * n_columns)
        n_insertions = k * (1 + math.log(max(1, BLOCK * n_blocks / k)))
        self.cost = reading + n_insertions * (6 + k / 8)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "rows"}

    @cached_property
    def rows(self) -> Array:
        """A pickle leaves them out, as the tree holds them too."""
        return rows_of(self.tree)

    def query(
        self, queries: Array, own: Array, k: int, n_jobs: int | None
    ) -> Neighbors:
        # Queries share enough if each block is read by two of them, on average.
        in_groups = self._group_size and len(queries) > max(1000, 2 / self.share_read)
        if not in_groups and (len(queries) < 1000 or self.tree.blocks.nbytes < 2e6):
            return self._query_in_order(queries, own, k, n_jobs)
        # Near queries read the same leaves, which then stay in the cache.
        order, _ = split_rows(queries, n_jobs)
        search = self._query_as_if_alone if in_groups else self._query_in_order
        lists = search(take_rows(queries, order, n_jobs), own[order], k, n_jobs)
        return lists.take(order.argsort())

    def query_rows(self, k: int, n_jobs: int | None) -> Neighbors:
        search = self._query_in_groups if self._group_size else self._query_in_order
        return search(self.rows, np.arange(self._n_rows), k, n_jobs)

    def _query_as_if_alone(
        self, queries: Array, own: Array, k: int, n_jobs: int | None
    ) -> Neighbors:
        """Equal keys come in the order of the walk, so those queries walk on their own."""
        few = spread_sample(len(queries), 16)
        trial = self._query_in_order(queries[few], own[few], k, 1)
        if len(_with_equal_keys(trial)) > 4:
            return self._query_in_order(queries, own, k, n_jobs)
        lists = self._query_in_groups(queries, own, k, n_jobs)
        if len(tied := _with_equal_keys(lists)):
            again = self._query_in_order(queries[tied], own[tied], k, n_jobs)
            lists = lists.replace(tied, again)
        return lists

    def _query_in_groups(
        self, queries: Array, own: Array, k: int, n_jobs: int | None
    ) -> Neighbors:
        size = self._group_size

        def query_chunk(start: int, stop: int) -> Neighbors:
            keys, ids = empty_lists(size, list_width(k, self._n_rows))
            out = room_for_lists(stop - start, keys.shape[1])
            some = queries[start:stop].astype(np.float64)
            search_groups(
                self.tree, self.norm, some, own[start:stop], k, keys, ids, out
            )
            return out.trimmed()

        most = max(size, chunk_size(len(queries), k, self.cost))
        return in_chunks(query_chunk, len(queries), most, n_jobs)

    def _query_in_order(
        self, queries: Array, own: Array, k: int, n_jobs: int | None
    ) -> Neighbors:
        return in_chunks(
            lambda a, b: self._query_chunk(queries[a:b], own[a:b], k)[0],
            len(queries),
            chunk_size(len(queries), k, self.cost),
            n_jobs,
        )

    def _query_chunk(self, queries: Array, own: Array, k: int) -> tuple[Neighbors, int]:
        keys, ids = empty_lists(1, list_width(k, BLOCK * len(self.tree.blocks)))
        out = room_for_lists(len(queries), keys.size)
        queries = np.asarray(queries, np.float64)
        n_read = _search(self.tree, self.norm, queries, own, k, keys, ids, out)
        return out.trimmed(), n_read


def _with_equal_keys(lists: Neighbors) -> Array:
    at = np.flatnonzero(lists.distances[1:] == lists.distances[:-1])
    return np.unique(lists.starts.searchsorted(at, side="right") - 1)


@kernel
def _search(
    tree: Tree,
    norm: int,
    queries: Array,
    own: Array,
    k: int,
    keys: Array,
    ids: Array,
    out: Neighbors,
) -> int:
    """Append each query's list to ``out``, and return the number of blocks read."""
    boxes, children, blocks, first_rows, max_depth = tree
    path = np.empty(max_depth, np.int64)
    unvisited = np.empty((max_depth, LANES))  # Box keys along the path.
    found = np.empty(BLOCK)
    n_read = 0
    for query in range(len(queries)):
        clear(keys)
        needed = k + (own[query] >= 0)
        bound = FAR
        depth = path[0] = np.int64(0)
        store(unvisited, 0, box_keys(norm, boxes, 0, queries, query))
        while depth >= 0:
            child = take_nearest_child(unvisited, depth, bound)
            if child < 0:
                depth -= 1
                continue
            start, stop = (
                children[path[depth], child, 0],
                children[path[depth], child, 1],
            )
            if stop < 0:
                depth += 1
                path[depth] = start
                store(
                    unvisited,
                    depth * LANES,
                    box_keys(norm, boxes, start, queries, query),
                )
                n_read += 2
            for block in range(start, stop):
                n_read += 1
                first, second = block_keys(norm, blocks, block, queries, query)
                limit = splat(bound)
                hits = bits_below(first, limit) | bits_below(second, limit) << LANES
                if hits:
                    store(found, 0, first)
                    store(found, LANES, second)
                    while hits:
                        i = lowest_bit(hits)
                        hits &= hits - 1
                        insert(keys, ids, 0, found[i], first_rows[block] + i, bound)
                    bound = entry_bound(keys, 0, needed)
        append_list(keys, ids, 0, own[query], k, out, query)
    return n_read
