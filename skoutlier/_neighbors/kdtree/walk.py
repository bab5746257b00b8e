"""One point's walk through the tree: depth first, the nearest child first."""

from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors.kdtree.distances import Power, box_distances
from skoutlier._neighbors.kdtree.tree import Tree
from skoutlier._numba.compiling import inlined
from skoutlier._numba.simd import (
    LANES,
    bits_below,
    lane_min,
    load,
    lowest_bit,
    splat,
    store,
    subtract,
)

#: The depth before a walk has begun, and after it has ended.
OUTSIDE = np.int64(-1)


class Walk(NamedTuple):
    """Working memory, which serves one point after another."""

    #: The node at each depth.
    path: Array
    #: The distances to its children's boxes; infinity for a child that was visited.
    unvisited: Array
    #: One running count of the blocks read, in which a node counts as two.
    n_read: Array


@inlined
def new_walk(tree: Tree) -> Walk:
    path, n_read = np.empty(tree.depth, np.int64), np.zeros(1, np.int64)
    return Walk(path, np.empty((tree.depth, LANES)), n_read)


@inlined
def next_leaf(
    tree: Tree,
    p: Power,
    points: Array,
    i: int,
    walk: Walk,
    depth: int,
    bound: float,
    margins: Array | None,
) -> tuple[int, int, int]:
    """Go on to the next leaf whose box is nearer to point i than ``bound``.

    Returns the depth to go on from, and the start and the stop of the leaf's blocks.
    Any ``margins``, of shape (nodes, 8), are taken off the distances to the boxes.
    """
    # With one way out of the loop, numba can drop all counting of array references.
    boxes, children, (path, unvisited, n_read) = tree.boxes, tree.children, walk
    start, stop, must_descend = 0, -1, depth == OUTSIDE
    while stop < 0:
        if must_descend:
            depth += 1
            path[depth] = start
            n_read[0] += 2
            distances = box_distances(p, boxes, start, points, i)
            if margins is not None:
                distances = subtract(distances, load(margins, start * LANES))
            store(unvisited, depth * LANES, distances)
        child = take_nearest_child(unvisited, depth, bound)
        must_descend = child >= 0
        if must_descend:
            start, stop = (
                children[path[depth], child, 0],
                children[path[depth], child, 1],
            )
        else:
            depth -= 1
            start, stop = 0, min(-1 - depth, 0)  # The walk ends above the root.
    n_read[0] += stop - start
    return depth, start, stop


@inlined
def take_nearest_child(unvisited: Array, depth: int, bound: float) -> int:
    """Mark the nearest unvisited child and return it, or -1 if it is beyond the bound."""
    distances = load(unvisited, depth * LANES)
    nearest = lane_min(distances)
    if not nearest < bound:
        return -1
    child = lowest_bit(~bits_below(splat(nearest), distances))
    unvisited[depth, child] = np.inf
    return child
