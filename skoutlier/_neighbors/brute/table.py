"""Neighbours from a table of the distances to all rows.

With all of a query's distances at hand, a cheap bound on the k-th rules out nearly all
other rows, so few are ever inserted into a sorted list.
"""

from abc import abstractmethod

import numpy as np

from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.kdtree.tree import BLOCK
from skoutlier._neighbors.lists import MOST_TIES, Neighbors, in_chunks
from skoutlier._neighbors.search import STALL, Search
from skoutlier._neighbors.selection import (
    FAR,
    SLACK,
    Best,
    append_list,
    clear,
    entry_bound,
    insert,
)
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.simd import (
    LANES,
    add,
    bits_below,
    if_below,
    lane_min,
    load,
    lowest_bit,
    minimum,
    splat,
    store,
)


class TableSearch(Search):
    """A back end that only has to measure: it sets ``rows`` and defines ``distances``."""

    @abstractmethod
    def distances(self, queries: Rows) -> Array:
        """Return a table of reduced distances, from each query to each row."""

    def query(self, queries: Rows, own: Array, k: int, n_jobs: int | None) -> Neighbors:
        return in_chunks(
            lambda a, b: nearest_in_table(self.distances(queries[a:b]), own[a:b], k),
            len(own),
            max(4, 2**18 / self.rows.shape[0]),
            n_jobs,
        )


def pays_to_sort(n_rows: int, n_columns: int, k: int) -> bool:
    """Whether k is so large that sorted lists, at k squared steps, are the slower way."""
    return 1.6 * k * k > 1500 * STALL + n_rows * (15 + n_columns / 8) + 3 * STALL * k


def nearest_in_table(table: Array, own: Array, k: int) -> Neighbors:
    """List the k least entries of each row and their ties, without column ``own[i]``."""
    if pays_to_sort(table.shape[1], 0, k):
        ids = [_sort_nearest(*pair, k) for pair in zip(table, own, strict=True)]
        return Neighbors(
            np.cumsum([0, *map(len, ids)]),
            np.concatenate(ids, dtype=np.int32),
            np.concatenate(list(map(np.take, table, ids)), dtype=np.float64),
        )
    if missing := -table.shape[1] % BLOCK:
        table = np.hstack([table, np.full((len(table), missing), np.inf)])
    best = Best.empty(1, k, table.shape[1])
    out = best.output(len(own))
    _list_table(np.ascontiguousarray(table, np.float64), own, k, best, out)
    return out.trimmed()


def _sort_nearest(distances: Array, own: int, k: int) -> Array:
    if own >= 0:
        distances[own] = np.inf
    bound = min(float(np.partition(distances, k - 1)[k - 1]) * SLACK, FAR)
    near = np.flatnonzero(distances <= bound)
    return near[distances[near].argsort()[: MOST_TIES * k]]


@kernel
def _list_table(table: Array, own: Array, k: int, best: Best, out: Neighbors) -> None:
    """Append a list for each row of a table whose width is whole blocks."""
    width = table.shape[1]
    minima = np.empty(min(-(-3 * (k + 1) // 2 // BLOCK) * BLOCK, width))
    for i in range(len(own)):
        needed = k + (own[i] >= 0)
        bound = min(_kth_of_minima(table, i, needed, minima) * SLACK + 1e-300, FAR)
        clear(best)
        for start in range(0, width, 64):
            hits = 0
            for lane in range(0, min(64, width - start), LANES):
                distances = load(table, i * width + start + lane)
                hits |= bits_below(distances, splat(bound)) << lane
            # Several hits on a full list mean many ties, so tighten the bound.
            if hits & hits - 1 and best.distances[0, -1] < FAR:
                bound = min(bound, entry_bound(best, 0, needed))
            while hits:
                hit = start + lowest_bit(hits)
                hits &= hits - 1
                insert(best, 0, table[i, hit], hit, FAR)
        append_list(best, 0, own[i], k, out, i)


@inlined
def _kth_of_minima(table: Array, i: int, k: int, minima: Array) -> float:
    """Bound a row's k-th least entry from above, by the k-th of its groups' minima."""
    start, stop = i * table.shape[1], (i + 1) * table.shape[1]
    for group in range(0, len(minima), BLOCK):
        low = high = splat(FAR)
        for at in range(start + group, stop, len(minima)):
            low = minimum(load(table, at), low)
            high = minimum(load(table, at + LANES), high)
        store(minima, group, low)
        store(minima, group + LANES, high)
    kth = FAR
    for group in range(0, len(minima), LANES):
        some, ranks = load(minima, group), splat(0)
        for other in minima:
            ranks = add(ranks, if_below(some, splat(other), splat(0), splat(1)))
        kth = min(kth, lane_min(if_below(ranks, splat(k), splat(FAR), some)))
    return kth
