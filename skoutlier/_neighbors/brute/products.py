"""Lower bounds on squared distances, from float32 matrix products."""

from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors.brute.rerank import squared_distance
from skoutlier._neighbors.lists import FAR, empty_lists, insert, whole_vectors
from skoutlier._neighbors.search import spread_sample
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.simd import (
    LANES,
    add,
    add_product,
    bits_below,
    load,
    lowest_bit,
    splat,
)
from skoutlier._numba.threads import map_chunks

#: The side of a tile of products, which then just fits a core's own cache.
TILE = 512
#: Products are summed over this many columns at a time, to limit their rounding.
_SLAB = 2048
#: Centred values are clipped here, so that float32 products cannot overflow. Clipping
#: only ever shortens a distance.
_LARGEST = 1e14


class Frame(NamedTuple):
    """An origin and a scale at which float32 resolves most of some rows."""

    origin: Array
    scale: float

    @classmethod
    def around(cls, rows: Array) -> "Frame":
        size = 15 if rows.shape[1] < _SLAB else 5
        sample = rows[spread_sample(len(rows), size)].astype(np.float64)
        origin = np.sort(sample, axis=0)[len(sample) // 2]
        spread = np.sort(np.abs(sample - origin).max(axis=1))[len(sample) // 2]
        return cls(origin, 2.0 ** -min(max(int(np.frexp(spread)[1]), -400), 400))


class Centred(NamedTuple):
    """Rows in a frame, padded to whole vectors.

    ``floors[i] + floors[j] - 2 * values[i] @ values[j]`` is at most the squared
    distance in the frame's units, because a floor is a squared norm less the worst
    rounding of the conversion and the product. The padding's floor is infinite.
    """

    values: Array
    floors: Array

    @classmethod
    def of(cls, rows: Array, frame: Frame, n_jobs: int | None = 1) -> "Centred":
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

    def part(self, which: slice) -> "Centred":
        return Centred(self.values[which], self.floors[which])

    def take(self, ids: Array) -> "Centred":
        return Centred(self.values.take(ids, axis=0), self.floors.take(ids))

    def times(self, other: "Centred") -> "Tile":
        a, b = self.values, other.values
        products = a[:, :_SLAB] @ b[:, :_SLAB].T
        for start in range(_SLAB, a.shape[1], _SLAB):
            products += a[:, start : start + _SLAB] @ b[:, start : start + _SLAB].T
        return Tile(products, self.floors, other.floors)


class Tile(NamedTuple):
    """The products of some left rows with some right ones, which must be padded."""

    products: Array
    left_floors: Array
    right_floors: Array


class Shortlists(NamedTuple):
    """For each query the rows of least bound, and the bound that another must beat."""

    keys: Array
    ids: Array
    limits: Array

    @classmethod
    def empty(cls, n_lists: int, size: int) -> "Shortlists":
        keys, ids = empty_lists(n_lists, whole_vectors(size))
        return cls(keys, ids, np.full(n_lists, FAR))


@kernel
def _centre(
    rows: Array, origin: Array, scale: float, values: Array, floors: Array
) -> None:
    n_columns = rows.shape[1]
    # In units of float32's rounding, relative to the two squared norms: a product
    # errs by one for each term of its sums, and the conversion by four.
    error = (min(n_columns, _SLAB) + n_columns // _SLAB + 8) * 1.001 * 2.0**-24
    underflow = n_columns * 1e-19  # Covers the values that are too small to keep.
    zero = np.zeros((1, n_columns), np.float32)
    for i in range(len(rows)):
        for column in range(n_columns):
            value = (rows[i, column] - origin[column]) * scale
            value = min(max(value, -_LARGEST), _LARGEST)
            values[i, column] = value if abs(value) > 1 / _LARGEST else 0
        floors[i] = squared_distance(values, i, zero, 0) * (1 - error) - underflow


@inlined
def lower_bounds(products: Array, i: int, j: int, floor: float, floors: Array) -> Any:
    """The bounds from left row i, whose floor is given, to the right rows from j on."""
    products_at = load(products, i * products.shape[1] + j)
    return add_product(add(load(floors, j), splat(floor)), splat(-2), products_at)


@kernel
def offer(
    tile: Tile, left_ids: Array, right_start: int, both_sides: bool, lists: Shortlists
) -> None:
    """Offer a tile's bounds to the lists of its left rows, and maybe the right ones."""
    products, left_floors, right_floors = tile
    keys, ids, limits = lists
    for i in range(len(products)):
        left, floor = left_ids[i], left_floors[i]
        limit = splat(limits[left])
        for j in range(0, products.shape[1], LANES):
            bounds = lower_bounds(products, i, j, floor, right_floors)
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
