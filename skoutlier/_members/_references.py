"""Neighbours among about a thousand rows, for any number of queries.

With so few rows, a general search spends its time on candidates that are soon pushed
off its list. Here all of a query's distances are computed first, and give a bound that
few but the nearest pass, which is more than twice as quick.
"""

from typing import Any

import numpy as np

from skoutlier._members._scaling import SAME, Scaling
from skoutlier._neighbors._lists import (
    aligned,
    clear,
    empty_lists,
    insert,
    whole_vectors,
)
from skoutlier._parallel import inlined, kernel
from skoutlier._simd import (
    LANES,
    add_product,
    bits_below,
    if_below,
    load,
    lowest_bit,
    splat,
    store,
    subtract,
)
from skoutlier._types import Array

# References are dealt into this many groups, which must be more than k.
_GROUPS = 32
# Queries that share each load of the references.
_TOGETHER = 4


class References:
    """Finds the k nearest of some standardised rows, with ranges as the units.

    A long tail widens a column's range more than its standard deviation, so that such
    a column does not choose the neighbours alone.
    """

    def __init__(self, rows: Array, scaling: Scaling, k: int) -> None:
        self.span, self._n_rows = scaling.span, len(rows)
        self._k = max(1, min(k, len(rows) - 1))
        padded = np.full((-(-len(rows) // _GROUPS) * _GROUPS, rows.shape[1]), np.inf)
        padded[: len(rows)] = rows / self.span
        # Each block holds two vectors of rows, column by column.
        self._blocks = padded.reshape(-1, 2 * LANES, rows.shape[1]).mT.copy()

    def nearest(self, rows: Array) -> tuple[Array, Array]:
        """Return each row's k nearest references, and the distances to them.

        One reference that equals the row is left out, so that a row scores alike
        whether or not it was drawn. Of those that tie, the first come first.
        """
        ids = np.empty((len(rows), self._k), np.intp)
        squares = np.empty(ids.shape)
        _search(
            rows / self.span,
            self._blocks,
            min(self._k + 1, self._n_rows),
            aligned((_TOGETHER, len(self._blocks) * 2 * LANES)),
            *empty_lists(1, whole_vectors(self._k + 1)),
            ids,
            squares,
        )
        return ids, np.sqrt(squares, out=squares)

    def mean_offsets(self, rows: Array, squared: bool) -> Array:
        """Average each row's offsets from its neighbours, in units of ``span``."""
        ids, _ = self.nearest(rows)
        return _mean_offsets(rows / self.span, self._blocks, ids, squared)


@inlined
def _add_squares(totals: tuple, value: float, low: Any, high: Any) -> tuple:
    first, second = subtract(low, splat(value)), subtract(high, splat(value))
    return add_product(totals[0], first, first), add_product(totals[1], second, second)


@inlined
def _measure(points: Array, first: int, blocks: Array, keys: Array) -> None:
    """Write the squared distances of four points, repeating the last of all."""
    n_columns, last = points.shape[1], len(points) - 1
    p, q = np.uintp(first), np.uintp(min(first + 1, last))
    r, s = np.uintp(min(first + 2, last)), np.uintp(min(first + 3, last))
    for block in range(len(blocks)):
        a = b = c = d = splat(0), splat(0)
        for j in range(n_columns):
            at = (block * n_columns + j) * 2 * LANES
            low, high = load(blocks, at), load(blocks, at + LANES)
            a = _add_squares(a, points[p, j], low, high)
            b = _add_squares(b, points[q, j], low, high)
            c = _add_squares(c, points[r, j], low, high)
            d = _add_squares(d, points[s, j], low, high)
        for i, (low, high) in enumerate((a, b, c, d)):
            at = i * keys.shape[1] + block * 2 * LANES
            store(keys, at, low)
            store(keys, at + LANES, high)


@inlined
def _bound(keys: Array, start: int, k: int, least: Array) -> float:
    """Return the k-th of the groups' least keys, which k keys or more do not exceed."""
    for lane in range(0, _GROUPS, LANES):
        lowest = splat(np.inf)
        for at in range(start + lane, start + keys.shape[1], _GROUPS):
            lowest = if_below(load(keys, at), lowest, load(keys, at), lowest)
        store(least, lane, lowest)
    bound = 0.0
    for i in range(_GROUPS):
        n_lower = 0
        for j in range(_GROUPS):
            n_lower += least[j] < least[i]
        bound = max(bound, least[i] if n_lower < k else 0.0)
    return bound


@kernel
def _search(
    points: Array,
    blocks: Array,
    k: int,
    keys: Array,
    best_keys: Array,
    best_ids: Array,
    ids: Array,
    squares: Array,
) -> None:
    least, width = np.empty(_GROUPS), keys.shape[1]
    for point in range(len(points)):
        row = point % _TOGETHER
        if row == 0:
            _measure(points, point, blocks, keys)
        bound = splat(_bound(keys, row * width, k, least) * (1 + SAME) + 1e-30)
        clear(best_keys)
        for start in range(0, width, _GROUPS):
            hits = 0
            for lane in range(0, _GROUPS, LANES):
                hits |= (
                    bits_below(load(keys, row * width + start + lane), bound) << lane
                )
            while hits:
                hit = start + lowest_bit(hits)
                hits &= hits - 1
                # In float32, distances that differ by rounding alone tie.
                key = np.float64(np.float32(keys[row, hit]))
                insert(best_keys, best_ids, 0, key, np.float64(hit), np.inf)
            if best_keys[0, k - 1] == 0:  # The rest could only be more copies.
                break
        skip = int(best_keys[0, 0] < SAME**2 and k > ids.shape[1])
        for i in range(ids.shape[1]):
            ids[point, i] = best_ids[0, skip + i]
            squares[point, i] = best_keys[0, skip + i]


@kernel
def _mean_offsets(points: Array, blocks: Array, ids: Array, squared: bool) -> Array:
    means = np.zeros(points.shape)
    weight = 1 / ids.shape[1]
    for i in range(len(points)):
        for neighbor in ids[i]:
            block, lane = divmod(np.uintp(neighbor), np.uintp(2 * LANES))
            for j in range(points.shape[1]):
                offset = points[i, j] - blocks[block, j, lane]
                means[i, j] += weight * (offset * offset if squared else offset)
    return means
