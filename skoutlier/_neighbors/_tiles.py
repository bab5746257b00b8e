"""Exact Euclidean neighbours from tiles of float32 matrix products.

A product gives a lower bound on a squared distance, never the distance itself. Each
query keeps the few rows of least bound, and these are measured in float64. If its k-th
distance is below every bound that it dropped, its list is proven. The other queries
(those with ties, or far from the centre) search again, and measure each row whose
bound does not rule it out.
"""

import os
import threading
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skoutlier._neighbors._lists import (
    FAR,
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
from skoutlier._neighbors._rerank import rerank, squared_distance
from skoutlier._neighbors._search import Search, chunk_size, spread_sample
from skoutlier._parallel import inlined, kernel, map_chunks, map_threads, serial_blas
from skoutlier._simd import LANES, add, add_product, bits_below, load, lowest_bit, splat
from skoutlier._types import Array

_TILE = int(os.environ.get("TILE", 512))
#: Products are summed over this many columns at a time, to limit their rounding.
_SLAB = 2048
#: Centred values are clipped here, so that float32 products cannot overflow. Clipping
#: only ever shortens a distance.
_LARGEST = 1e14


class _Frame(NamedTuple):
    """An origin and a scale at which float32 resolves most of some rows."""

    origin: Array
    scale: float

    @classmethod
    def around(cls, rows: Array) -> "_Frame":
        sample = rows[spread_sample(len(rows), 15)].astype(np.float64)
        origin = np.sort(sample, axis=0)[len(sample) // 2]
        spread = np.median(np.abs(sample - origin).max(axis=1))
        return cls(origin, 2.0 ** -np.clip(np.frexp(spread)[1], -400, 400))


class _Centred(NamedTuple):
    """Rows in a frame, padded to whole vectors.

    ``floors[i] + floors[j] - 2 * values[i] @ values[j]`` is at most the squared
    distance in the frame's units, because a floor is a squared norm less the worst
    rounding of the conversion and the product. The padding's floor is infinite.
    """

    values: Array
    floors: Array

    @classmethod
    def of(cls, rows: Array, frame: _Frame, n_jobs: int | None = 1) -> "_Centred":
        n_rows, n_columns = rows.shape
        padded = whole_vectors(n_rows)
        values, floors = np.empty((padded, n_columns), np.float32), np.empty(padded)
        values[n_rows:], floors[n_rows:] = 0, np.inf
        map_chunks(
            lambda a, b: _centre(rows[a:b], *frame, values[a:b], floors[a:b]),
            n_rows,
            1e6 / n_columns,
            n_jobs,
        )
        return cls(values, floors)

    def part(self, start: int, stop: int) -> "_Centred":
        return _Centred(self.values[start:stop], self.floors[start:stop])

    def times(self, other: "_Centred") -> Array:
        a, b = self.values, other.values
        products = a[:, :_SLAB] @ b[:, :_SLAB].T
        for start in range(_SLAB, a.shape[1], _SLAB):
            products += a[:, start : start + _SLAB] @ b[:, start : start + _SLAB].T
        return products


class _Shortlists(NamedTuple):
    """For each query the rows of least bound, and the bound that another must beat."""

    keys: Array
    ids: Array
    limits: Array

    @classmethod
    def empty(cls, floors: Array, k: int) -> "_Shortlists":
        keys, ids = empty_lists(len(floors), whole_vectors(k + 4 + k // 32))
        return cls(keys, ids, np.full(len(floors), FAR))

    def part(self, start: int, stop: int) -> "_Shortlists":
        return _Shortlists(*(array[start:stop] for array in self))


def tile_cost(n_rows: int, n_columns: int, k: int) -> float:
    """The cost of a ``TileSearch``, known without building it."""
    return n_rows * (0.1 + 0.005 * n_columns) + k * (120 + k + 0.15 * n_columns)


class TileSearch(Search):
    """For rows among which a tree cannot prune."""

    def __init__(self, rows: Array, k: int, order: Array | None = None) -> None:
        self.rows, self.order = rows, order
        self.cost = tile_cost(*rows.shape, k)
        self._frame = _Frame.around(rows)

    @cached_property
    def _centred(self) -> _Centred:
        return _Centred.of(self.rows, self._frame)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_centred"}

    def query_rows(self, k: int, n_jobs: int | None) -> Neighbors:
        centred = self._centred = _Centred.of(self.rows, self._frame, n_jobs)
        n_padded = len(centred.floors)
        lists = _Shortlists.empty(centred.floors, k)
        size = whole_vectors(-(-n_padded // max(3, -(-n_padded // _TILE))))
        n_tiles = -(-n_padded // size)
        locks = [threading.Lock() for _ in range(n_tiles)]

        def compare(pair: int) -> None:
            # Each pair of tiles comes once, and serves both. Tiles that are near in
            # the order come first, as they tighten the limits most.
            step, first = divmod(pair, n_tiles)
            i, j = sorted((first, (first + step) % n_tiles))
            a, b = (slice(t * size, (t + 1) * size) for t in (i, j))
            left, right = centred.part(a.start, a.stop), centred.part(b.start, b.stop)
            products = left.times(right)
            with locks[i], locks[j] if i != j else threading.Lock():
                _scan(
                    products, left.floors, right.floors, a.start, b.start, i != j, lists
                )

        with serial_blas():
            map_threads(compare, range(n_tiles * (n_tiles + 1) // 2), n_jobs)
        return self._settle(self.rows, np.arange(len(self.rows)), lists, k, n_jobs)

    def query(
        self, queries: Array, own: Array, k: int, n_jobs: int | None
    ) -> Neighbors:
        centred = self._centred

        def query_chunk(start: int, stop: int) -> Neighbors:
            left = _Centred.of(queries[start:stop], self._frame).part(0, stop - start)
            lists = _Shortlists.empty(left.floors, k)
            step = whole_vectors(_TILE * _TILE // (stop - start))
            for first in range(0, len(centred.floors), step):
                right = centred.part(first, first + step)
                _scan(
                    left.times(right), left.floors, right.floors, 0, first, False, lists
                )
            return self._settle(queries[start:stop], own[start:stop], lists, k, 1)

        if len(queries) == 1:
            return query_chunk(0, 1)
        with serial_blas():
            return in_chunks(
                query_chunk, len(queries), self._block_size(len(queries)), n_jobs
            )

    def _block_size(self, n_queries: int) -> float:
        return min(_TILE, max(64, n_queries / 4), max(16, 2e8 / self.cost))

    def _settle(
        self,
        queries: Array,
        own: Array,
        shortlists: _Shortlists,
        k: int,
        n_jobs: int | None,
    ) -> Neighbors:
        """Measure the shortlists, and search again where that proves nothing."""

        def measure(start: int, stop: int) -> Neighbors:
            keys, ids, _ = shortlists.part(start, stop)
            # In the order of their ids, so that rounding cannot reorder equal rows.
            ids = np.sort(ids[:, : len(self.rows)], axis=1)
            candidates = from_table(ids, keys[:, :0])
            return rerank(
                queries[start:stop], self.rows, candidates, own[start:stop], k
            )

        n_queries, n_columns = queries.shape
        size = chunk_size(n_queries, k, k * (30 + n_columns / 4))
        lists = in_chunks(measure, n_queries, size, n_jobs)
        if shortlists.keys.shape[1] >= len(self.rows):
            return lists
        dropped = shortlists.keys[:n_queries, -1] / self._frame.scale**2
        unproven = np.flatnonzero(~(lists.distance_at(k - 1) * SLACK < dropped))
        if len(unproven) == 0:
            return lists
        with serial_blas():
            again = in_chunks(
                lambda a, b: self._search_fully(
                    queries[unproven[a:b]], own[unproven[a:b]], k
                ),
                len(unproven),
                self._block_size(len(unproven)),
                n_jobs,
            )
        return lists.replace(unproven, again)

    def _search_fully(self, queries: Array, own: Array, k: int) -> Neighbors:
        # A frame around these queries resolves their neighbours, wherever they lie.
        frame = _Frame.around(queries) if len(queries) > 2 else self._frame
        left = _Centred.of(queries, frame).part(0, len(queries))
        keys, ids = empty_lists(len(queries), list_width(k, len(self.rows)))
        for first in range(0, len(self.rows), _TILE):
            rows = self.rows[first : first + _TILE]
            right = _Centred.of(rows, frame)
            bounds = left.times(right), left.floors, right.floors, frame.scale**2
            _scan_and_measure(*bounds, queries, rows, first, k + 1, keys, ids)
        return select_nearest(from_table(ids, keys), own, k)


@kernel
def _centre(
    rows: Array, origin: Array, scale: float, values: Array, floors: Array
) -> None:
    n_columns = rows.shape[1]
    # In units of float32's rounding, relative to the two squared norms: a product
    # errs by one for each term of its sums, and the conversion by four.
    error = (min(n_columns, _SLAB) + n_columns // _SLAB + 8) * 1.001 * 2.0**-24
    zero = np.zeros((1, n_columns), np.float32)
    for i in range(len(rows)):
        for column in range(n_columns):
            value = (rows[i, column] - origin[column]) * scale
            value = min(max(value, -_LARGEST), _LARGEST)
            values[i, column] = value if abs(value) > 1 / _LARGEST else 0
        # The last term covers the values that were too small to keep.
        floors[i] = (
            squared_distance(values, i, zero, 0) * (1 - error) - n_columns * 1e-19
        )


@inlined
def _lower_bounds(products: Array, i: int, j: int, floor: float, floors: Array) -> Any:
    products_at = load(products, i * products.shape[1] + j)
    return add_product(add(load(floors, j), splat(floor)), splat(-2), products_at)


@kernel
def _scan(
    products: Array,
    left_floors: Array,
    right_floors: Array,
    left_start: int,
    right_start: int,
    both_sides: bool,
    lists: _Shortlists,
) -> None:
    """Offer a tile's bounds to the lists of its left rows, and maybe the right ones."""
    keys, ids, limits = lists
    for i in range(len(products)):
        left, floor = left_start + i, left_floors[i]
        limit = splat(limits[left])
        for j in range(0, products.shape[1], LANES):
            bounds = _lower_bounds(products, i, j, floor, right_floors)
            hits = bits_below(bounds, limit)
            if both_sides:
                hits |= bits_below(bounds, load(limits, right_start + j)) << LANES
            while hits:
                bit = lowest_bit(hits)
                hits &= hits - 1
                column = j + bit % LANES
                right = right_start + column
                owner, other = (left, right) if bit < LANES else (right, left)
                bound = right_floors[column] + floor - 2.0 * products[i, column]
                insert(keys, ids, owner, bound, other, FAR)
                limits[owner] = min(keys[owner, -1], FAR)
                limit = splat(limits[left])


@kernel
def _scan_and_measure(
    products: Array,
    left_floors: Array,
    right_floors: Array,
    squared_scale: float,
    queries: Array,
    rows: Array,
    first_id: int,
    k: int,
    keys: Array,
    ids: Array,
) -> None:
    for i in range(len(products)):
        limit = entry_bound(keys, i, k)
        for j in range(0, products.shape[1], LANES):
            bounds = _lower_bounds(products, i, j, left_floors[i], right_floors)
            hits = bits_below(bounds, splat(limit * squared_scale))
            while hits:
                row = j + lowest_bit(hits)
                hits &= hits - 1
                key = squared_distance(queries, i, rows, row)
                if key < limit:
                    insert(keys, ids, i, key, first_id + row, limit)
                    limit = entry_bound(keys, i, k)
