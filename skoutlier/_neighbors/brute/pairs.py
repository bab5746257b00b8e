"""Squared distances or products between some points and all rows, in float64.

The rows lie in blocks, column by column, and four points share each load of them. That
keeps the arithmetic units as busy as BLAS does. Unlike there, a distance loses no digits,
and a pair's sum runs in one order, whatever else is computed with it.
"""

from typing import Any

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors.kdtree.distances import include_column, store_block
from skoutlier._neighbors.kdtree.tree import BLOCK
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.memory import aligned
from skoutlier._numba.simd import LANES, add, add_product, load, prefetch, splat
from skoutlier._numba.threads import map_chunks, map_threads

_TOGETHER = 4
#: This many columns of a block stay in the nearest cache while the points pass by.
_SLAB = 128


class Blocks:
    """Rows, and their blocks, which are made on first use and left out of a pickle."""

    def __init__(self, rows: Array) -> None:
        self.rows = rows
        self._blocks: Array | None = None

    def __reduce__(self) -> tuple:
        return type(self), (self.rows,)

    def get(self, n_jobs: int | None = 1) -> Array:
        """Return the blocks."""
        if self._blocks is None:
            self._blocks = _in_blocks(self.rows, n_jobs)
        return self._blocks

    def distances(self, points: Array) -> Array:
        """Return the squared distance from each point to each row, padded with infinity."""
        return _pair_table(points, self.get(), None)[: len(points)]

    def products(self, points: Array) -> Array:
        """Return ``points @ rows.T``."""
        return _pair_table(points, self.get(), True)[: len(points), : len(self.rows)]

    def own_distances(self, n_jobs: int | None) -> Array:
        """Return the rows' squared distances to each other, likewise padded."""
        rows, blocks = self.rows, self.get(n_jobs)
        table = aligned((len(blocks) * BLOCK,) * 2)
        step = BLOCK if blocks.nbytes < 4e6 else 2 * BLOCK
        map_threads(
            lambda first: _fill_table(rows[first : first + step], first, blocks, table),
            range(0, len(rows), step),
            n_jobs if len(rows) * rows.size > 4e7 else 1,
        )
        return table[: len(rows)]


def _in_blocks(rows: Array, n_jobs: int | None) -> Array:
    """Return the rows in shape (blocks, columns, 16). Unused places hold infinity."""
    n_blocks = -(-len(rows) // BLOCK)
    blocks = aligned((n_blocks, rows.shape[1], BLOCK), rows.dtype)
    map_chunks(
        lambda a, b: _fill_blocks(rows[a * BLOCK : b * BLOCK], blocks[a:b]),
        n_blocks,
        3e4 / rows.shape[1],
        n_jobs,
    )
    return blocks


@kernel
def _fill_blocks(rows: Array, blocks: Array) -> None:
    for block in range(len(blocks)):
        some = rows[block * BLOCK : (block + 1) * BLOCK]
        for start in range(0, rows.shape[1], _SLAB):
            slab = blocks[block, start : start + _SLAB]
            for i in range(BLOCK):
                for j in range(len(slab)):
                    slab[j, i] = (
                        some[i, np.uintp(start + j)] if i < len(some) else np.inf
                    )


@kernel
def _pair_table(points: Array, blocks: Array, products: Any) -> Array:
    table = np.empty((len(points) + _TOGETHER, len(blocks) * BLOCK))
    for first in range(0, len(points), 2 * BLOCK):
        some = points[first : first + 2 * BLOCK]
        _measure(some, blocks, np.int64(0), table[first:], products)
    return table


@kernel
def _fill_table(rows: Array, first: int, blocks: Array, table: Array) -> None:
    """Measure each pair once, and mirror it."""
    _measure(rows, blocks, first // BLOCK, table[first:], None)
    for j in range(first + len(rows), len(table)):
        for i in range(first, first + len(rows)):
            table[j, i] = table[i, j]


@inlined
def _add_terms(totals: tuple, value: float, rows: tuple, products: Any) -> tuple:
    if products is None:
        return include_column(None, totals, rows, value)
    low, high = rows
    factor = splat(value)
    return add_product(totals[0], low, factor), add_product(totals[1], high, factor)


@kernel
def _measure(
    points: Array, blocks: Array, first_block: int, table: Array, products: Any
) -> None:
    """Fill ``table``, whose rows must number a multiple of four.

    ``products`` is None for distances, and numba compiles a loop for either case.
    """
    n_columns, last = points.shape[1], len(points) - 1
    for start in range(0, n_columns, _SLAB):
        stop = min(start + _SLAB, n_columns)
        slab = np.empty((len(points), stop - start))
        for i in range(len(points)):
            for j in range(stop - start):
                slab[i, j] = points[i, np.uintp(start + j)]
        for block in range(first_block, len(blocks)):
            for first in range(0, len(points), _TOGETHER):
                p, q = np.uintp(first), np.uintp(min(first + 1, last))
                r, s = np.uintp(min(first + 2, last)), np.uintp(min(first + 3, last))
                a = b = c = d = splat(0), splat(0)
                # Each group of four points prefetches its part of the next block.
                ahead = ((block + 1) * n_columns + start + first * _TOGETHER) * BLOCK
                for j in range(stop - start):
                    prefetch(blocks, ahead + 2 * j)
                    at = (block * n_columns + start + j) * BLOCK
                    rows = load(blocks, at), load(blocks, at + LANES)
                    a = _add_terms(a, slab[p, j], rows, products)
                    b = _add_terms(b, slab[q, j], rows, products)
                    c = _add_terms(c, slab[r, j], rows, products)
                    d = _add_terms(d, slab[s, j], rows, products)
                at = first * table.shape[1] + block * BLOCK
                _write(table, at, a, start)
                _write(table, at + table.shape[1], b, start)
                _write(table, at + 2 * table.shape[1], c, start)
                _write(table, at + 3 * table.shape[1], d, start)


@inlined
def _write(table: Array, at: int, totals: tuple, first_column: int) -> None:
    low, high = totals
    if first_column:
        low, high = add(low, load(table, at)), add(high, load(table, at + LANES))
    store_block(table, at, (low, high))
