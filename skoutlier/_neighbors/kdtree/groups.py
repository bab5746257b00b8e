"""Searching the tree for a group of near queries at once.

Where a query reads hundreds of blocks, a walk of its own waits for memory and for
branches. A group walks once, and fetches each leaf for all of its queries that need it.
"""

import math

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors.kdtree.distances import (
    Power,
    box_distances,
    include_column,
    rows_below,
    store_block,
)
from skoutlier._neighbors.kdtree.tree import BLOCK, Tree
from skoutlier._neighbors.kdtree.walk import new_walk, take_nearest_child
from skoutlier._neighbors.lists import Neighbors
from skoutlier._neighbors.selection import (
    FAR,
    Best,
    append_list,
    clear,
    entry_bound,
    insert,
)
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.simd import LANES, add, load, lowest_bit, minimum, splat, store


@kernel
def search_groups(
    tree: Tree, p: Power, queries: Array, own: Array, k: int, best: Best, out: Neighbors
) -> None:
    """Append each query's list to ``out``. A group has a query for each of ``best``."""
    size = math.ceil(len(queries) / math.ceil(len(queries) / len(best.ids)))
    for first in range(0, len(queries), size):
        group = queries[first : first + size]
        clear(best)
        _walk(tree, p, group, k + 1, best)
        for i in range(len(group)):
            append_list(best, i, own[first + i], k, out, first + i)


@inlined
def _walk(tree: Tree, p: Power, group: Array, k: int, best: Best) -> None:
    """Visit children in the order of their summed distances."""
    most = splat(FAR / len(group))  # An infinite sum would pass for a visited child.
    boxes, children, blocks, first_rows, max_depth = tree
    bounds, found = np.full(len(group), FAR), np.empty(4 * BLOCK)
    path, unvisited, _ = new_walk(tree)
    # For each node on the path: the queries that need it, and their box distances.
    n_active = np.zeros(max_depth, np.int64)
    active = np.empty((max_depth + 1, len(group) + 4), np.uint64)
    near = np.empty((max_depth, len(group), LANES))
    for i in range(len(group)):
        active[0, i] = i
    depth, node, n = np.int64(-1), np.int64(0), len(group)
    while True:
        if n:
            depth += 1
            path[depth], n_active[depth], total = node, n, splat(0)
            for i in range(n):
                to_boxes = box_distances(p, boxes, node, group, active[depth, i])
                store(near, (depth * len(group) + i) * LANES, to_boxes)
                total = add(total, minimum(to_boxes, most))
            store(unvisited, depth * LANES, total)
        n = 0
        child = take_nearest_child(unvisited, depth, np.inf)
        if child < 0:
            if depth == 0:
                return
            depth -= 1
            continue
        for i in range(n_active[depth]):
            query = active[depth + 1, np.uint64(n)] = active[depth, i]
            n += near[depth, i, child] < bounds[query]
        node, stop = children[path[depth], child, 0], children[path[depth], child, 1]
        if stop < 0:
            continue
        for first in range(0, n, 4):  # The last four are padded with their first.
            four = active[depth + 1, first : first + 4]
            for i in range(n - first, 4):
                four[i] = four[0]
            real = -1 if n - first >= 4 else (1 << BLOCK * (n - first)) - 1
            for block in range(node, stop):
                hits = real & _read_block(p, blocks, block, group, four, bounds, found)
                while hits:
                    bit = lowest_bit(hits)
                    hits &= hits - 1
                    query = np.int64(four[bit // BLOCK])
                    row = first_rows[block] + bit % BLOCK
                    insert(best, query, found[bit], row, bounds[query])
                    bounds[query] = entry_bound(best, query, k)
        n = 0


@inlined
def _read_block(
    p: Power,
    blocks: Array,
    block: int,
    group: Array,
    four: Array,
    bounds: Array,
    found: Array,
) -> int:
    """Write four queries' distances to a block; set a bit for each within its bound."""
    n_columns = group.shape[1]
    q, r, s, t = four[0], four[1], four[2], four[3]
    a = b = c = d = splat(0), splat(0)
    for column in range(n_columns):
        at = (block * n_columns + column) * BLOCK
        rows = load(blocks, at), load(blocks, at + LANES)
        a = include_column(p, a, rows, group[q, column])
        b = include_column(p, b, rows, group[r, column])
        c = include_column(p, c, rows, group[s, column])
        d = include_column(p, d, rows, group[t, column])
    store_block(found, 0, a)
    store_block(found, BLOCK, b)
    store_block(found, 2 * BLOCK, c)
    store_block(found, 3 * BLOCK, d)
    hits = rows_below(a, bounds[q]) | rows_below(b, bounds[r]) << BLOCK
    hits |= rows_below(c, bounds[s]) << 2 * BLOCK
    return hits | rows_below(d, bounds[t]) << 3 * BLOCK
