"""Reduced Minkowski distances from a point to the tree's boxes and rows.

A reduced distance is the sum of the columns' gaps to the power p, or for Chebyshev's
distance the largest gap.
"""

from typing import Any, TypeAlias

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors.kdtree.tree import BLOCK
from skoutlier._numba.compiling import inlined
from skoutlier._numba.power import power
from skoutlier._numba.simd import (
    LANES,
    add,
    add_product,
    bits_below,
    load,
    maximum,
    multiply,
    splat,
    store,
    subtract,
)

#: The p as kernels take it, so that numba compiles a loop for each type: None for 2,
#: an int for another whole number (0 for infinity), and otherwise a float.
Power: TypeAlias = int | float | None


def as_power(p: float) -> Power:
    if p == 2:
        return None
    return 0 if p == np.inf else int(p) if p == int(p) else float(p)


@inlined
def _include(p: Power, total: Any, gap: Any) -> Any:
    if p is None:
        return add_product(total, gap, gap)
    term = size = maximum(gap, subtract(splat(0), gap))
    if isinstance(p, float):
        return add(total, power(size, p))
    if p == 0:
        return maximum(total, size)
    if p == 1:
        return add(total, size)
    for _ in range(2, p):
        term = multiply(term, size)
    return add_product(total, term, size)


@inlined
def include_column(p: Power, totals: Any, rows: Any, value: float) -> Any:
    """Add one column's terms to the distances of a block's rows."""
    return (
        _include(p, totals[0], subtract(rows[0], splat(value))),
        _include(p, totals[1], subtract(rows[1], splat(value))),
    )


@inlined
def box_distances(p: Power, boxes: Array, node: int, points: Array, i: int) -> Any:
    """The least distance that a row in each of a node's eight children can have."""
    n_columns = points.shape[1]
    total = splat(0)
    for column in range(n_columns):
        at = (2 * node * n_columns + column) * LANES
        value = splat(points[i, column])
        below = subtract(load(boxes, at), value)
        above = subtract(value, load(boxes, at + n_columns * LANES))
        total = _include(p, total, maximum(maximum(below, above), splat(0)))
    return total


@inlined
def block_distances(p: Power, blocks: Array, block: int, points: Array, i: int) -> Any:
    """The distances of a block's sixteen rows, as two vectors."""
    n_columns = points.shape[1]
    totals = splat(0), splat(0)
    for column in range(n_columns):
        at = (block * n_columns + column) * BLOCK
        rows = load(blocks, at), load(blocks, at + LANES)
        totals = include_column(p, totals, rows, points[i, column])
    return totals


@inlined
def rows_below(distances: Any, bound: float) -> int:
    """Set a bit for each of a block's distances that is below the bound."""
    low, high = distances
    return bits_below(low, splat(bound)) | bits_below(high, splat(bound)) << LANES


@inlined
def store_block(out: Array, at: int, distances: Any) -> None:
    store(out, at, distances[0])
    store(out, at + LANES, distances[1])
