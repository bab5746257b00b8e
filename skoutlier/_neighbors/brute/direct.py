"""Exact Euclidean neighbours among so few rows that measuring every pair is quickest.

Other searches spend their time on candidates that are soon pushed off a list. Here all
of a query's distances come first, and give a bound that few but the nearest pass.
"""

from typing import Any

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors.brute.pairs import Blocks, measure, room_for_keys
from skoutlier._neighbors.kdtree.tree import BLOCK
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
    whole_vectors,
)
from skoutlier._neighbors.search import Search, chunk_size
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.simd import (
    LANES,
    add,
    bits_below,
    if_below,
    lane_min,
    load,
    lowest_bit,
    splat,
    store,
)

#: Covers ties, also those that rounding to float32 makes.
_MARGIN = 1 + 1e-6


def _pays_to_tabulate(n_rows: int, n_columns: int) -> bool:
    """A table halves the arithmetic, but is slow to write once it outgrows the cache."""
    return n_columns > 32 + n_rows / 16 and n_rows <= 2000


def direct_cost(n_rows: int, n_columns: int, k: int) -> float:
    """The cost of a ``DirectSearch``, known without building it."""
    per_column = 0.015 if _pays_to_tabulate(n_rows, n_columns) else 0.025
    return n_rows * (0.15 + per_column * n_columns) + k * (18 + k / 6)


class DirectSearch(Search):
    def __init__(self, rows: Array, k: int, order: Array | None = None) -> None:
        self.rows, self.order = rows, order
        self.cost = direct_cost(len(rows), rows.shape[1], k)
        self.blocks = Blocks(rows)

    def query_rows(self, k: int, n_jobs: int | None) -> Neighbors:
        if not _pays_to_tabulate(*self.rows.shape):
            return super().query_rows(k, n_jobs)
        table, own = self.blocks.own_distances(n_jobs), np.arange(len(self.rows))
        return in_chunks(
            lambda a, b: self._lists(_list_table, table[a:b], own[a:b], k),
            len(own),
            chunk_size(len(own), k, direct_cost(len(own), 0, k)),
            n_jobs,
        )

    def query(
        self, queries: Array, own: Array, k: int, n_jobs: int | None
    ) -> Neighbors:
        blocks = self.blocks.get(n_jobs)
        fewest = min(4 * BLOCK, max(2 * BLOCK, len(own) / 4))  # To share the loads.
        return in_chunks(
            lambda a, b: self._lists(
                _search, (queries[a:b], blocks, room_for_keys(blocks)), own[a:b], k
            ),
            len(own),
            max(chunk_size(len(own), k, self.cost), fewest),
            n_jobs,
        )

    def first_k(self, queries: Array, k: int) -> tuple[Array, Array]:
        """Return tables of the ids and keys of exactly k rows for each query.

        Keys are rounded to float32, so that those which differ by rounding alone tie.
        Of rows that tie, the first come first. It runs on the caller's thread.
        """
        blocks = self.blocks.get()
        out = np.empty((len(queries), k), np.intp), np.empty((len(queries), k))
        lists = empty_lists(1, whole_vectors(k))
        _search_first_k((queries, blocks, room_for_keys(blocks)), *lists, *out)
        return out

    def _lists(self, fill: Any, source: Any, own: Array, k: int) -> Neighbors:
        width = list_width(k, len(self.rows))
        out = room_for_lists(len(own), width)
        fill(source, own, k, *empty_lists(1, width), out)
        return out.trimmed()


def first_k_in(table: Array, k: int) -> tuple[Array, Array]:
    """Like ``DirectSearch.first_k``, from the keys to all places of its blocks."""
    out = np.empty((len(table), k), np.intp), np.empty((len(table), k))
    _list_first_k(table, *empty_lists(1, whole_vectors(k)), *out)
    return out


@inlined
def _room_for_groups(k: int, table: Array) -> Array:
    return np.empty(min(-(-3 * k // 2 // BLOCK) * BLOCK, table.shape[1]))


@inlined
def _bound(table: Array, row: int, k: int, least: Array) -> float:
    """Deal a row's keys into groups, and return the k-th of the groups' least keys."""
    start, stop = row * table.shape[1], (row + 1) * table.shape[1]
    for group in range(0, len(least), BLOCK):
        low = high = splat(FAR)
        for at in range(start + group, stop, len(least)):
            first, second = load(table, at), load(table, at + LANES)
            low = if_below(first, low, first, low)
            high = if_below(second, high, second, high)
        store(least, group, low)
        store(least, group + LANES, high)
    bound = FAR
    for group in range(0, len(least), LANES):
        keys, n_at_most = load(least, group), splat(0)
        for other in least:
            n_at_most = add(n_at_most, if_below(keys, splat(other), splat(0), splat(1)))
        bound = min(bound, lane_min(if_below(n_at_most, splat(k), splat(FAR), keys)))
    return bound


@inlined
def _select(
    table: Array, row: int, k: int, coarse: bool, least: Array, keys: Array, ids: Array
) -> None:
    """Sort the k least keys of a row of the table, and their ties, into a list."""
    bound = min(_bound(table, row, k, least) * _MARGIN + 1e-300, FAR)
    clear(keys)
    for start in range(0, table.shape[1], 64):
        hits = 0
        for lane in range(0, min(64, table.shape[1] - start), LANES):
            at = row * table.shape[1] + start + lane
            hits |= bits_below(load(table, at), splat(bound)) << lane
        if hits & hits - 1 and keys[0, -1] < FAR:  # Ties have flooded the list.
            bound = min(bound, entry_bound(keys, 0, k))
        while hits:
            hit = start + lowest_bit(hits)
            hits &= hits - 1
            key = np.float64(table[row, hit])
            if coarse:
                key = np.float64(np.float32(key))
            insert(keys, ids, 0, key, hit, FAR)


@kernel
def _list_table(
    table: Array, own: Array, k: int, keys: Array, ids: Array, out: Neighbors
) -> None:
    least = _room_for_groups(k + 1, table)
    for row in range(len(own)):
        _select(table, row, k + (own[row] >= 0), np.bool_(False), least, keys, ids)
        append_list(keys, ids, 0, own[row], k, out, row)


@kernel
def _search(
    source: tuple, own: Array, k: int, keys: Array, ids: Array, out: Neighbors
) -> None:
    queries, blocks, table = source
    for start in range(0, len(queries), len(table)):
        stop = start + len(table)
        measure(queries[start:stop], blocks, np.int64(0), table, None)
        rest = Neighbors(out.starts[start:], out.ids, out.distances)
        _list_table(table, own[start:stop], k, keys, ids, rest)


@kernel
def _list_first_k(
    table: Array, keys: Array, ids: Array, out_ids: Array, out_keys: Array
) -> None:
    k = out_ids.shape[1]
    least = _room_for_groups(k, table)
    for row in range(len(out_ids)):
        _select(table, row, k, np.bool_(True), least, keys, ids)
        for i in range(k):
            out_ids[row, i], out_keys[row, i] = ids[0, i], keys[0, i]


@kernel
def _search_first_k(
    source: tuple, keys: Array, ids: Array, out_ids: Array, out_keys: Array
) -> None:
    queries, blocks, table = source
    for start in range(0, len(queries), len(table)):
        some = slice(start, start + len(table))
        measure(queries[some], blocks, np.int64(0), table, None)
        _list_first_k(table, keys, ids, out_ids[some], out_keys[some])
