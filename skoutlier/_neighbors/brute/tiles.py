"""Exact Euclidean neighbours from tiles of float32 matrix products.

A product gives a lower bound on a squared distance, never the distance itself. Each
query keeps the few rows of least bound, and these are measured in float64. If its k-th
distance is below every bound that it dropped, its list is proven. The other queries
(those with ties, or far from the centre) search again, and measure each row whose
bound does not rule it out.
"""

import threading
from contextlib import nullcontext
from typing import Any

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors.brute.products import (
    TILE,
    Centred,
    Frame,
    Shortlists,
    Tile,
    lower_bounds,
    offer,
)
from skoutlier._neighbors.brute.rerank import rerank, squared_distance
from skoutlier._neighbors.lists import (
    SLACK,
    Neighbors,
    empty_lists,
    entry_bound,
    from_table,
    in_chunks,
    insert,
    list_width,
    select_nearest,
    whole_vectors,
)
from skoutlier._neighbors.search import Search
from skoutlier._numba.compiling import kernel
from skoutlier._numba.simd import LANES, bits_below, lowest_bit, splat
from skoutlier._numba.threads import map_threads, serial_blas


def tile_cost(n_rows: float, n_columns: int, k: float) -> float:
    """The cost of a ``TileSearch``, known without building it."""
    return n_rows * (0.1 + 0.0055 * n_columns) + k * (150 + k / 2 + 0.2 * n_columns)


def _shortlists(n_queries: int, k: int) -> Shortlists:
    """Room for a query's own row, k others, and a few more that prove them."""
    return Shortlists.empty(n_queries, k + 3 + k // 16)


class TileSearch(Search):
    """For rows among which a tree cannot prune."""

    def __init__(self, rows: Array, k: int, order: Array | None = None) -> None:
        self.rows, self.order = rows, order
        self.cost = tile_cost(len(rows), rows.shape[1], k)
        self._frame = Frame.around(rows)
        self._all_centred: Centred | None = None

    def _centred(self, n_jobs: int | None) -> Centred:
        if self._all_centred is None:
            self._all_centred = Centred.of(self.rows, self._frame, n_jobs)
        return self._all_centred

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_all_centred": None}

    def query_rows(self, k: int, n_jobs: int | None) -> Neighbors:
        centred = self._centred(n_jobs)
        ids = np.arange(len(centred.floors))
        lists = _shortlists(len(ids), k)
        fewest_tiles = 4 if len(ids) * self.cost > 1e6 else 1
        size = whole_vectors(-(-len(ids) // max(fewest_tiles, -(-len(ids) // TILE))))
        n_tiles = -(-len(ids) // size)
        locks = [threading.Lock() for _ in range(n_tiles)]

        def compare(pair: int) -> None:
            # Each pair of tiles comes once, and serves both. Tiles that are near in
            # the order come first, as they tighten the limits most.
            step, first = divmod(pair, n_tiles)
            if 2 * step < n_tiles:  # Keep the pairs that run at one time apart.
                first = first // 2 + first % 2 * ((n_tiles + 1) // 2)
            i, j = sorted((first, (first + step) % n_tiles))
            left, right = (slice(t * size, (t + 1) * size) for t in (i, j))
            tile = centred.part(left).times(centred.part(right))
            with locks[i], locks[j] if i != j else nullcontext():
                offer(tile, ids[left], right.start, i != j, lists)

        with serial_blas():
            map_threads(compare, range(n_tiles * (n_tiles + 1) // 2), n_jobs)
        return self._settle(self.rows, ids[: len(self.rows)], lists, k, n_jobs)

    def query(
        self, queries: Array, own: Array, k: int, n_jobs: int | None
    ) -> Neighbors:
        centred = self._centred(n_jobs)

        def query_chunk(start: int, stop: int) -> Neighbors:
            ids = np.arange(stop - start)
            left = Centred.of(queries[start:stop], self._frame).part(slice(len(ids)))
            lists = _shortlists(len(ids), k)
            step = whole_vectors(TILE * TILE // len(ids))
            for first in range(0, len(centred.floors), step):
                tile = left.times(centred.part(slice(first, first + step)))
                offer(tile, ids, first, False, lists)
            return self._settle(queries[start:stop], own[start:stop], lists, k, 1)

        if len(queries) == 1:  # BLAS's own threads serve one query best.
            return query_chunk(0, 1)
        with serial_blas():
            return in_chunks(
                query_chunk, len(queries), self._block_size(len(queries)), n_jobs
            )

    def _block_size(self, n_queries: int) -> float:
        """Enough queries for a quick product, yet work for all threads, in short pieces."""
        if self.cost * TILE < 2e6:
            return 2e6 / self.cost
        return min(TILE, max(64, n_queries / 4), max(32, 2e8 / self.cost))

    def _settle(
        self,
        queries: Array,
        own: Array,
        shortlists: Shortlists,
        k: int,
        n_jobs: int | None,
    ) -> Neighbors:
        """Measure the shortlists, and search again where that proves nothing."""
        keys, ids = (
            table[: len(queries), : len(self.rows)] for table in shortlists[:2]
        )
        # In the order of their ids, so that rounding cannot reorder equally far rows.
        candidates = from_table(np.sort(ids.astype(np.int32), axis=1), keys[:, :0])
        lists = rerank(queries, self.rows, candidates, own, k, n_jobs)
        if keys.shape[1] == len(self.rows):
            return lists
        with np.errstate(over="ignore"):
            least_dropped = keys[:, -1] / self._frame.scale**2
        unproven = np.flatnonzero(lists.distance_at(k - 1) * SLACK >= least_dropped)
        if len(unproven) == 0:
            return lists
        with serial_blas():
            again = in_chunks(
                lambda a, b: self._search_fully(
                    queries[unproven[a:b]], own[unproven[a:b]], k
                ),
                len(unproven),
                self._block_size(len(unproven)) / 2,
                n_jobs,
            )
        return lists.replace(unproven, again)

    def _search_fully(self, queries: Array, own: Array, k: int) -> Neighbors:
        # A frame around these queries resolves their neighbours, wherever they lie.
        # It costs a conversion of all rows, so it must be much the better one.
        frame = Frame.around(queries)
        shift = np.abs(frame.origin - self._frame.origin).max()
        is_better = len(queries) > 2 and (
            shift * frame.scale > 16 or frame.scale > 16 * self._frame.scale
        )
        frame = frame if is_better else self._frame
        left = Centred.of(queries, frame).part(slice(len(queries)))
        keys, ids = empty_lists(len(queries), list_width(k, len(self.rows)))
        step = TILE if is_better else whole_vectors(TILE * TILE // len(queries))
        for first in range(0, len(self.rows), step):
            some = slice(first, first + step)
            right = (
                Centred.of(self.rows[some], frame)
                if is_better
                else self._centred(1).part(some)
            )
            given = frame.scale**2, queries, self.rows[some], first, k + 1
            _measure_hits(left.times(right), *given, keys, ids)
        return select_nearest(from_table(ids, keys), own, k)


@kernel
def _measure_hits(
    tile: Tile,
    squared_scale: float,
    queries: Array,
    rows: Array,
    first_id: int,
    k: int,
    keys: Array,
    ids: Array,
) -> None:
    products, left_floors, right_floors = tile
    for i in range(len(products)):
        limit = entry_bound(keys, i, k)
        for j in range(0, products.shape[1], LANES):
            bounds = lower_bounds(products, i, j, left_floors[i], right_floors)
            hits = bits_below(bounds, splat(limit * squared_scale))
            while hits:
                row = j + lowest_bit(hits)
                hits &= hits - 1
                key = squared_distance(queries, i, rows, row)
                if key < limit:
                    insert(keys, ids, i, key, first_id + row, limit)
                    limit = entry_bound(keys, i, k)
