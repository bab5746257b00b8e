"""Lower bounds on squared distances, from float32 matrix products."""

from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors.brute.rerank import squared_distance
from skoutlier._neighbors.search import spread_sample
from skoutlier._neighbors.selection import FAR
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.memory import aligned, whole_vectors
from skoutlier._numba.simd import (
    LANES,
    add,
    add_product,
    bits_below,
    load,
    lowest_bit,
    maximum,
    minimum,
    shift_in,
    splat,
    store,
)
from skoutlier._numba.threads import map_chunks

#: Products are summed over this many columns at a time, to limit their rounding.
_SLAB = 2048
#: Centred values are clipped here, so that float32 products cannot overflow. Clipping
#: only ever shortens a distance.
LARGEST = 1e14
#: The bits of a shortlist's entry that hold the row's id.
_ID_BITS = 2**31 - 1
#: Entries stay above this, as denormal numbers are slow.
_LEAST_ENTRY = 1e-300


class AffineTransform(NamedTuple):
    """An origin and a scale at which float32 resolves most of some rows."""

    origin: Array
    scale: float

    @classmethod
    def around(cls, rows: Array) -> "AffineTransform":
        size = 15 if rows.shape[1] < _SLAB else 5
        sample = rows[spread_sample(len(rows), size)].astype(np.float64)
        origin = np.sort(sample, axis=0)[len(sample) // 2]
        spread = np.sort(np.abs(sample - origin).max(axis=1))[len(sample) // 2]
        return cls(origin, 2.0 ** -min(max(int(np.frexp(spread)[1]), -400), 400))

    def __call__(self, rows: Array, n_jobs: int | None = 1) -> "Centred":
        """Transform rows, and pad them to whole vectors."""
        n_rows, n_columns = rows.shape
        padded = whole_vectors(n_rows)
        values, norms = aligned((padded, n_columns), np.float32), np.empty(padded)
        values[n_rows:], norms[n_rows:] = 0, np.inf
        map_chunks(
            lambda a, b: _centre(rows[a:b], *self, values[a:b], norms[a:b]),
            n_rows,
            1e6 / n_columns,
            n_jobs,
        )
        return Centred(values, norms)


class Centred(NamedTuple):
    """Transformed rows in float32, and their squared norms less the worst rounding.

    So ``norms[i] + norms[j] - 2 * values[i] @ values[j]`` is at most their squared
    distance, in the transformed units. The padding's norms are infinite.
    """

    values: Array
    norms: Array

    def part(self, which: slice | Array) -> "Centred":
        if isinstance(which, slice):
            return Centred(self.values[which], self.norms[which])
        values = aligned((len(which), self.values.shape[1]), np.float32)
        return Centred(self.values.take(which, 0, values, "clip"), self.norms[which])

    def times(self, other: "Centred") -> "Tile":
        a, b = self.values, other.values
        products = a[:, :_SLAB] @ b[:, :_SLAB].T
        for start in range(_SLAB, a.shape[1], _SLAB):
            products += a[:, start : start + _SLAB] @ b[:, start : start + _SLAB].T
        return Tile(products, self.norms, other.norms)


class Tile(NamedTuple):
    """The products of some left rows with some right ones, which must be padded."""

    products: Array
    left_norms: Array
    right_norms: Array


class Shortlists(NamedTuple):
    """For each query, the rows with the least lower bounds so far."""

    #: Sorted bounds, each with its row's id in the last bits. That halves the work of
    #: an insertion, and makes the order of the insertions irrelevant.
    entries: Array
    #: The last entry of each list, which another bound must beat.
    limits: Array

    @classmethod
    def empty(cls, n_lists: int, size: int) -> "Shortlists":
        entries = aligned((n_lists, whole_vectors(size)))
        entries.fill(np.inf)
        return cls(entries, np.full(n_lists, FAR))

    def ids(self) -> Array:
        """Return a table of the ids, least bound first; -1 where a list has run out."""
        ids = self.entries.view(np.int64).astype(np.int32)
        ids &= _ID_BITS
        ids[self.entries == np.inf] = -1
        return ids

    def least_dropped(self) -> Array:
        """Return for each list a lower bound for all the rows that it does not hold."""
        return self.entries[:, -1] * (1 - 2.0**-20) - 2 * _LEAST_ENTRY


@kernel
def _centre(
    rows: Array, origin: Array, scale: float, values: Array, norms: Array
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
            value = min(max(value, -LARGEST), LARGEST)
            values[i, column] = value if abs(value) > 1 / LARGEST else 0
        norms[i] = squared_distance(values, i, zero, 0) * (1 - error) - underflow


@inlined
def _lower_bounds(tile: Tile, i: int, j: int) -> Any:
    norms = add(load(tile.right_norms, j), splat(tile.left_norms[i]))
    products = load(tile.products, i * tile.products.shape[1] + j)
    return add_product(norms, splat(-2), products)


@inlined
def find_hits(
    tile: Tile, i: int, start: int, limit: float, right_limits: Array | None
) -> tuple[int, int]:
    """Set a bit for each of 64 right rows whose bound to left row i is below ``limit``.

    The second set of bits is for the bounds below the right rows' own limits.
    """
    left_hits = right_hits = 0
    for lane in range(0, min(64, tile.products.shape[1] - start), LANES):
        bounds = _lower_bounds(tile, i, start + lane)
        left_hits |= bits_below(bounds, splat(limit)) << lane
        if right_limits is not None:
            right_hits |= bits_below(bounds, load(right_limits, start + lane)) << lane
    return left_hits, right_hits


@inlined
def bound_at(tile: Tile, i: int, j: int) -> float:
    return tile.right_norms[j] + tile.left_norms[i] - 2.0 * tile.products[i, j]


@inlined
def shortlist(lists: Shortlists, owner: int, row: int, bound: float) -> None:
    """Put a row into the owner's list."""
    entries, limits = lists
    bits = np.float64(max(bound, _LEAST_ENTRY)).view(np.int64) & ~_ID_BITS | row
    new, before = splat(np.int64(bits).view(np.float64)), splat(0)
    width = entries.shape[1]
    for at in range(owner * width, (owner + 1) * width, LANES):
        old = load(entries, at)
        store(entries, at, maximum(minimum(new, old), shift_in(before, old)))
        before = old
    limits[owner] = min(entries[owner, width - 1], FAR)


@kernel
def offer(
    tile: Tile,
    left_ids: Array,
    right_start: int,
    lists: Shortlists,
    right_limits: Array | None,
) -> None:
    """Offer a tile's bounds to the left rows' lists; with their limits, also the right."""
    n_steps = -(-tile.products.shape[1] // 64)
    for i in range(len(tile.products)):
        left = left_ids[i]
        # Rows that are near in the order come first, as they tighten the limit most.
        start = i // 64 % n_steps * 64
        for _ in range(n_steps):
            hits, right_hits = find_hits(
                tile, i, start, lists.limits[left], right_limits
            )
            while hits:
                j = start + lowest_bit(hits)
                hits &= hits - 1
                shortlist(lists, left, right_start + j, bound_at(tile, i, j))
            while right_hits:
                j = start + lowest_bit(right_hits)
                right_hits &= right_hits - 1
                shortlist(lists, right_start + j, left, bound_at(tile, i, j))
            start = start + 64 if start + 64 < n_steps * 64 else 0
