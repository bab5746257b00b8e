"""The keys from a query to the tree's boxes and rows, under each norm."""

from typing import Any

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors.kdtree.tree import BLOCK
from skoutlier._numba.compiling import inlined
from skoutlier._numba.simd import (
    LANES,
    add,
    add_product,
    bits_below,
    lane_min,
    load,
    lowest_bit,
    maximum,
    splat,
    subtract,
)

SQUARED, MANHATTAN, CHEBYSHEV = 2.0, 1.0, np.inf


@inlined
def _include(norm: int, total: Any, gap: Any) -> Any:
    if norm == SQUARED:
        return add_product(total, gap, gap)
    size = maximum(gap, subtract(splat(0), gap))
    return add(total, size) if norm == MANHATTAN else maximum(total, size)


@inlined
def box_keys(norm: int, boxes: Array, node: int, queries: Array, query: int) -> Any:
    """The least key that a row in each of a node's eight children can have."""
    n_columns = queries.shape[1]
    total = splat(0)
    for column in range(n_columns):
        at = (2 * node * n_columns + column) * LANES
        value = splat(queries[query, column])
        below = subtract(load(boxes, at), value)
        above = subtract(value, load(boxes, at + n_columns * LANES))
        total = _include(norm, total, maximum(maximum(below, above), splat(0)))
    return total


@inlined
def block_keys(norm: int, blocks: Array, block: int, queries: Array, query: int) -> Any:
    """The keys of a block's sixteen rows, as two vectors."""
    n_columns = queries.shape[1]
    keys = splat(0), splat(0)
    for column in range(n_columns):
        at = (block * n_columns + column) * BLOCK
        rows = load(blocks, at), load(blocks, at + LANES)
        keys = include_column(norm, keys, rows, queries[query, column])
    return keys


@inlined
def include_column(norm: int, keys: Any, rows: Any, value: float) -> Any:
    """Add to the keys of a block's rows what one of their columns contributes."""
    return (
        _include(norm, keys[0], subtract(rows[0], splat(value))),
        _include(norm, keys[1], subtract(rows[1], splat(value))),
    )


@inlined
def take_nearest_child(unvisited: Array, depth: int, bound: float) -> int:
    """Strike out the least of a node's keys and return its child, or -1 past the bound."""
    waiting = load(unvisited, depth * LANES)
    nearest = lane_min(waiting)
    if not nearest < bound:
        return -1
    child = lowest_bit(~bits_below(splat(nearest), waiting))
    unvisited[depth, child] = np.inf
    return child
