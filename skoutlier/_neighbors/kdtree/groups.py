"""Searching the tree for a group of near queries at once.

Where a query reads hundreds of blocks, a walk of its own waits for memory and for
branches. A group walks once, and fetches each leaf for all of its queries that need it.
"""

import math
from typing import Any

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors.kdtree.distances import (
    box_keys,
    include_column,
    take_nearest_child,
)
from skoutlier._neighbors.kdtree.tree import BLOCK, Tree
from skoutlier._neighbors.lists import (
    FAR,
    Neighbors,
    append_list,
    clear,
    entry_bound,
    insert,
)
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.simd import (
    LANES,
    add,
    bits_below,
    if_below,
    load,
    lowest_bit,
    splat,
    store,
)


@kernel
def search_groups(
    tree: Tree,
    norm: int,
    queries: Array,
    own: Array,
    k: int,
    keys: Array,
    ids: Array,
    out: Neighbors,
) -> None:
    """Append each query's list to ``out``. There must be a list for each of a group."""
    size = math.ceil(len(queries) / math.ceil(len(queries) / len(keys)))
    for first in range(0, len(queries), size):
        group = queries[first : first + size]
        clear(keys)
        _walk(tree, norm, group, k + 1, keys, ids)
        for i in range(len(group)):
            append_list(keys, ids, i, own[first + i], k, out, first + i)


@inlined
def _walk(tree: Tree, norm: int, group: Array, k: int, keys: Array, ids: Array) -> None:
    """Visit children in the order of their summed keys."""
    most = splat(FAR / len(group))  # An infinite sum would pass for a visited child.
    boxes, children, blocks, first_rows, max_depth = tree
    bounds, found = np.full(len(group), FAR), np.empty(4 * BLOCK)
    # For each node along the path: the queries that need it, and their keys to its boxes.
    path, n_askers = np.zeros(max_depth, np.int64), np.zeros(max_depth, np.int64)
    askers = np.empty((max_depth + 1, len(group) + 4), np.uint64)
    near, unvisited = (
        np.empty((max_depth, len(group), LANES)),
        np.empty((max_depth, LANES)),
    )
    for i in range(len(group)):
        askers[0, i] = i
    depth, node, n = np.int64(-1), np.int64(0), len(group)
    while True:
        if n:
            depth += 1
            path[depth], n_askers[depth], total = node, n, splat(0)
            for i in range(n):
                to_boxes = box_keys(norm, boxes, node, group, askers[depth, i])
                store(near, (depth * len(group) + i) * LANES, to_boxes)
                total = add(total, if_below(to_boxes, most, to_boxes, most))
            store(unvisited, depth * LANES, total)
        n = 0
        child = take_nearest_child(unvisited, depth, np.inf)
        if child < 0:
            if depth == 0:
                return
            depth -= 1
            continue
        for i in range(n_askers[depth]):
            query = askers[depth + 1, np.uint64(n)] = askers[depth, i]
            n += near[depth, i, child] < bounds[query]
        node, stop = children[path[depth], child, 0], children[path[depth], child, 1]
        if stop < 0:
            continue
        for first in range(0, n, 4):
            four = askers[depth + 1, first : first + 4]
            for i in range(n - first, 4):
                four[i] = four[0]
            real = -1 if n - first >= 4 else (1 << BLOCK * (n - first)) - 1
            for block in range(node, stop):
                hits = real & _read_block(
                    norm, blocks, block, group, four, bounds, found
                )
                while hits:
                    bit = lowest_bit(hits)
                    hits &= hits - 1
                    query = np.int64(four[bit // BLOCK])
                    row = first_rows[block] + bit % BLOCK
                    insert(keys, ids, query, found[bit], row, bounds[query])
                    bounds[query] = entry_bound(keys, query, k)
        n = 0


@inlined
def _read_block(
    norm: int,
    blocks: Array,
    block: int,
    group: Array,
    four: Array,
    bounds: Array,
    found: Array,
) -> int:
    """Write four queries' keys to a block's rows; set a bit for each within its bound."""
    n_columns = group.shape[1]
    p, q, r, s = four[0], four[1], four[2], four[3]
    a = b = c = d = splat(0), splat(0)
    for column in range(n_columns):
        at = (block * n_columns + column) * BLOCK
        rows = load(blocks, at), load(blocks, at + LANES)
        a = include_column(norm, a, rows, group[p, column])
        b = include_column(norm, b, rows, group[q, column])
        c = include_column(norm, c, rows, group[r, column])
        d = include_column(norm, d, rows, group[s, column])
    hits = _hits(a, bounds[p], found, 0) | _hits(b, bounds[q], found, BLOCK)
    return (
        hits
        | _hits(c, bounds[r], found, 2 * BLOCK)
        | _hits(d, bounds[s], found, 3 * BLOCK)
    )


@inlined
def _hits(keys: Any, bound: float, found: Array, at: int) -> int:
    store(found, at, keys[0])
    store(found, at + LANES, keys[1])
    limit = splat(bound)
    return (bits_below(keys[0], limit) | bits_below(keys[1], limit) << LANES) << at
