"""Exact Euclidean neighbours from tiles of float32 matrix products.

A product gives a lower bound on a squared distance, never the distance itself. Each
query keeps the few rows of least bound, and these are measured in float64. If its k-th
distance is below every bound that it dropped, its list is proven. The other queries
(those with ties, or far from the centre) search again, and measure each row whose
bound does not rule it out.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors.brute.products import (
    AffineTransform,
    Centred,
    Shortlists,
    Tile,
    find_hits,
)
from skoutlier._neighbors.brute.pruning import Side, pruning_axes
from skoutlier._neighbors.brute.rerank import rerank, squared_distance
from skoutlier._neighbors.kdtree.tree import split_rows
from skoutlier._neighbors.lists import Neighbors, from_table, in_chunks
from skoutlier._neighbors.search import STALL, Search
from skoutlier._neighbors.selection import (
    SLACK,
    Best,
    entry_bound,
    insert,
    select_nearest,
)
from skoutlier._numba.compiling import kernel
from skoutlier._numba.memory import whole_vectors
from skoutlier._numba.simd import lowest_bit
from skoutlier._numba.threads import map_threads, serial_blas, thread_count

#: The side of a tile of products, which then just fits a core's own cache.
_TILE = 512


def tile_cost(n_rows: float, n_columns: int, k: float) -> float:
    """The cost of a ``TileSearch``, in which a product serves both its rows."""
    return n_rows / 2 * (n_columns / 16 + 1) + k * (16 * STALL + 2 * k + n_columns)


class TileSearch(Search):
    """For rows among which a tree cannot prune."""

    def __init__(self, rows: Array, k: int) -> None:
        self.rows, self.cost = rows, tile_cost(len(rows), rows.shape[1], k)
        self._transform = AffineTransform.around(rows)
        self._all_centred: Centred | None = None

    def _centred(self, n_jobs: int | None) -> Centred:
        if self._all_centred is None:
            self._all_centred = self._transform(self.rows, n_jobs)
        return self._all_centred

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_all_centred": None}

    @serial_blas()
    def query_rows(self, k: int, n_jobs: int | None) -> Neighbors:
        n_rows = len(self.rows)
        lists, order = self._own_shortlists(k, n_jobs)
        places = order.argsort()[:n_rows]
        ids = order[lists.ids()[places, :n_rows]]
        least_dropped = lists.least_dropped()[places]
        del lists
        return self._verify(self.rows, np.arange(n_rows), ids, least_dropped, k, n_jobs)

    def _own_shortlists(self, k: int, n_jobs: int | None) -> tuple[Shortlists, Array]:
        """Return the rows' shortlists, and the order in which those number the rows."""
        n_rows, centred = len(self.rows), self._centred(n_jobs)
        side = Side.of(centred, pruning_axes(centred, n_rows, k), n_jobs)
        order = np.arange(len(centred.norms), dtype=np.int32)
        if side.summaries or self.rows.shape[1] < 128:
            # With near rows in one tile, the limits are tight from the start.
            order[:n_rows] = split_rows(
                (side.summaries or centred).values[:n_rows], n_jobs
            )[0]
            side = side.part(order)
        lists = _shortlists(len(order), k)
        _compare_all(side, lists, 4 if n_rows * self.cost > 5e6 else 1, n_jobs)
        return lists, order

    def query(
        self, queries: Array, own: Array, k: int, n_jobs: int | None
    ) -> Neighbors:
        n_rows, centred = len(self.rows), self._centred(n_jobs)
        # BLAS's own threads serve one query best.
        with serial_blas() if len(own) > 1 else nullcontext():
            axes = pruning_axes(centred, n_rows, k) if len(own) >= 2000 else None
            right = Side.of(centred, axes, n_jobs)

            def query_chunk(a: int, b: int) -> Neighbors:
                ids = np.arange(b - a, dtype=np.int32)
                left = Side.of(self._transform(queries[a:b]), axes, 1).part(
                    slice(b - a)
                )
                lists, step = _shortlists(b - a, k), whole_vectors(_TILE**2 // (b - a))
                for first in range(0, n_rows, step):
                    some = right.part(slice(first, first + step))
                    left.compare(some, ids, first, lists, None, nullcontext())
                found = lists.ids()[:, :n_rows], lists.least_dropped()
                return self._verify(queries[a:b], own[a:b], *found, k, 1)

            return in_chunks(
                query_chunk, len(own), self._chunk_size(len(own), n_jobs), n_jobs
            )

    def _chunk_size(self, n_queries: int, n_jobs: int | None) -> float:
        """The queries in a chunk: enough for a quick product, but some for each thread."""
        if self.cost * _TILE < 1e7:
            return 1e7 / self.cost
        return min(
            _TILE, max(64, n_queries / thread_count(n_jobs)), max(32, 1e9 / self.cost)
        )

    def _verify(
        self,
        queries: Array,
        own: Array,
        ids: Array,
        least_dropped: Array,
        k: int,
        n_jobs: int | None,
    ) -> Neighbors:
        """Measure the shortlists, and search again where a dropped row may be nearer."""
        # In the order of their ids, so that rounding cannot reorder equally far rows.
        ids.sort()
        lists = rerank(queries, self.rows, from_table(ids), own, k, n_jobs)
        if ids.shape[1] == len(self.rows):
            return lists
        with np.errstate(over="ignore"):
            least_dropped = least_dropped / self._transform.scale**2
        unproven = np.flatnonzero(lists.distance_at(k - 1) * SLACK >= least_dropped)
        if len(unproven) == 0:
            return lists
        # A chunk of near queries can share a transform that resolves their neighbours.
        unproven = unproven[split_rows(queries[unproven], n_jobs)[0]]
        again = in_chunks(
            lambda a, b: self._search_fully(
                queries[unproven[a:b]], own[unproven[a:b]], k
            ),
            len(unproven),
            self._chunk_size(len(unproven), 1) / 2,
            n_jobs,
        )
        return lists.replace(unproven, again)

    def _search_fully(self, queries: Array, own: Array, k: int) -> Neighbors:
        # A transform around these queries resolves their neighbours, wherever they lie.
        # It must convert all rows again, so it is used only if it is much better.
        local, usual = AffineTransform.around(queries), self._transform
        shift = np.abs(local.origin - usual.origin).max()
        is_better = len(queries) > 2 and max(shift, 1 / usual.scale) * local.scale > 16
        transform = local if is_better else usual
        left = transform(queries).part(slice(len(queries)))
        best = Best.empty(len(queries), k, len(self.rows))
        step = _TILE if is_better else whole_vectors(_TILE**2 // len(queries))
        for first in range(0, len(self.rows), step):
            some = slice(first, first + step)
            right = local(self.rows[some]) if is_better else self._centred(1).part(some)
            given = transform.scale**2, queries, self.rows, first, k + 1
            _measure_hits(left.times(right), *given, best)
        return select_nearest(from_table(best.ids, best.distances), own, k)


def _shortlists(n_queries: int, k: int) -> Shortlists:
    """Room for a query's own row, k others, and a margin between those and the rest."""
    return Shortlists.empty(n_queries, k + 3 + k // 16)


def _compare_all(
    side: Side, lists: Shortlists, fewest_tiles: int, n_jobs: int | None
) -> None:
    """Offer each pair of tiles once, to the lists of both."""
    ids = np.arange(len(lists.limits), dtype=np.int32)
    size = whole_vectors(-(-len(ids) // max(fewest_tiles, -(-len(ids) // _TILE))))
    n_tiles = -(-len(ids) // size)
    locks = [threading.Lock() for _ in range(n_tiles)]

    @contextmanager
    def locked(i: int, j: int) -> Iterator[None]:
        with locks[i], locks[j] if i != j else nullcontext():
            yield

    def compare(pair: int) -> None:
        # Tiles that are near in the order come first, as they tighten the limits most.
        step, first = divmod(pair, n_tiles)
        if 2 * step < n_tiles:  # Pairs that run at one time should share no lock.
            first = first // 2 + first % 2 * ((n_tiles + 1) // 2)
        i, j = sorted((first, (first + step) % n_tiles))
        left, right = (slice(t * size, (t + 1) * size) for t in (i, j))
        # Limits only fall, so one that another thread changes meanwhile does no harm.
        right_limits = lists.limits[right] if i != j else None
        given = ids[left], right.start, lists, right_limits
        side.part(left).compare(side.part(right), *given, locked(i, j))

    map_threads(compare, range(n_tiles * (n_tiles + 1) // 2), n_jobs)


@kernel
def _measure_hits(
    tile: Tile,
    squared_scale: float,
    queries: Array,
    rows: Array,
    first_row: int,
    k: int,
    best: Best,
) -> None:
    for i in range(len(queries)):
        limit = entry_bound(best, i, k)
        for start in range(0, tile.products.shape[1], 64):
            hits = find_hits(tile, i, start, limit * squared_scale, None)[0]
            while hits:
                row = first_row + start + lowest_bit(hits)
                hits &= hits - 1
                square = squared_distance(queries, i, rows, row)
                if square < limit:
                    insert(best, i, square, row, limit)
                    limit = entry_bound(best, i, k)
