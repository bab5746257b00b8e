"""A KD-tree laid out for vector instructions, and how it is built.

Three binary splits make one node of eight children, so that one vector holds a
column of all eight boxes. Leaves keep their rows in blocks of sixteen, column by
column, so that two vectors hold a column of a block.
"""

from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.memory import aligned
from skoutlier._numba.simd import LANES, lane_min, load, splat, subtract
from skoutlier._numba.threads import map_chunks

BLOCK = 2 * LANES
#: A range of more rows than this becomes a node.
_LARGEST_LEAF = 128
#: A node splits its ranges until it has eight, or none has more rows than this.
_SMALL_LEAF = 32
#: The number of rows from which a split is chosen.
_SAMPLE = 32


class Tree(NamedTuple):
    """Flat arrays. Node 0 is the root, and a node comes before its children."""

    #: (nodes, 2, columns, 8): the low and high corners of each child's tight box.
    #: An unused child has its box at infinity.
    boxes: Array
    #: (nodes, 8, 2): a leaf's first block and the one past its last; for a child
    #: that is a node, its number and -1.
    children: Array
    #: (blocks, columns, 16): the rows. Unused places hold infinity.
    blocks: Array
    #: (blocks,): the position, in the tree's order, of each block's first row.
    first_rows: Array
    #: The number of levels of nodes.
    depth: int


def split_rows(X: Array, n_jobs: int | None) -> tuple[Array, list[Array]]:
    """Return an order in which near rows are near, and each level's spans of it."""
    order = np.arange(len(X))
    levels = []
    ranges = np.array([[0, len(X)]])
    while len(ranges):
        levels.append(_split_level(X, order, ranges, n_jobs))
        ranges = levels[-1][levels[-1][..., 1] - levels[-1][..., 0] > _LARGEST_LEAF]
    return order, levels


def build_tree(X: Array, n_jobs: int | None) -> tuple[Tree, Array]:
    """Return a tree over the rows, and the order in which it holds them."""
    order, levels = split_rows(X, n_jobs)
    spans = np.concatenate(levels).reshape(-1, 2)
    sizes = spans[:, 1] - spans[:, 0]
    is_node = sizes > _LARGEST_LEAF
    leaves = np.flatnonzero(~is_node)
    leaves = leaves[spans[leaves, 0].argsort()]
    n_blocks = -(-sizes[leaves] // BLOCK)
    children = np.full_like(spans, -1)
    children[is_node, 0] = np.arange(1, is_node.sum() + 1)
    children[leaves, 1] = n_blocks.cumsum()
    children[leaves, 0] = children[leaves, 1] - n_blocks

    n_nodes, n_columns = len(spans) // LANES, X.shape[1]
    tree = Tree(
        boxes=aligned((n_nodes, 2, n_columns, LANES), X.dtype),
        children=children.reshape(n_nodes, LANES, 2),
        blocks=aligned((n_blocks.sum(), n_columns, BLOCK), X.dtype),
        first_rows=np.empty(n_blocks.sum(), np.int64),
        depth=len(levels),
    )
    map_chunks(
        lambda start, stop: _fill_leaves(X, order, spans, leaves[start:stop], tree),
        len(leaves),
        1e4 / n_columns,
        n_jobs,
    )
    _enclose_children(tree)
    return tree, order


def _split_level(X: Array, order: Array, ranges: Array, n_jobs: int | None) -> Array:
    spans = np.zeros((len(ranges), LANES, 2), np.int64)
    n_rows = (ranges[:, 1] - ranges[:, 0]).sum()
    map_chunks(
        lambda start, stop: _split_nodes(
            X, order, ranges[start:stop], spans[start:stop]
        ),
        len(ranges),
        len(ranges) * 3e4 / n_rows,
        n_jobs,
    )
    return spans


@kernel
def _split_nodes(X: Array, order: Array, ranges: Array, spans: Array) -> None:
    """Cut each range of ``order`` into up to eight spans, always the largest next."""
    sums = np.empty((2, X.shape[1]))
    for node in range(len(ranges)):
        spare = np.empty(ranges[node, 1] - ranges[node, 0], np.int64)
        spans[node, 0, 0], spans[node, 0, 1] = ranges[node, 0], ranges[node, 1]
        for new in range(1, LANES):
            largest = start = stop = 0
            for child in range(new):
                if spans[node, child, 1] - spans[node, child, 0] > stop - start:
                    largest = child
                    start, stop = spans[node, child, 0], spans[node, child, 1]
            if stop - start <= _SMALL_LEAF:
                break
            middle = start + _split(X, order[start:stop], spare, sums)
            spans[node, largest, 1] = middle
            spans[node, new, 0], spans[node, new, 1] = middle, stop


@inlined
def _split(X: Array, rows: Array, spare: Array, sums: Array) -> int:
    """Partition the rows at the middle of a sample's range; count the lower part.

    Heavy tails seldom reach a small sample, so both sides get a fair share of the rows.
    Unlike a median, the middle also falls in the gaps between clusters or integers. The
    column is the one of greatest variance: by range, a rare flag would be chosen.
    """
    first = X[rows[0]]
    for column in range(len(first)):
        sums[0, column] = sums[1, column] = 0
    for i in range(1, _SAMPLE):
        row = X[rows[i * len(rows) // _SAMPLE]]
        for column in range(len(row)):
            offset = np.float64(row[column]) - first[column]
            sums[0, column] += offset
            sums[1, column] += offset * offset
    widest, greatest = 0, 0.0
    for column in range(len(first)):
        variance = sums[1, column] - sums[0, column] * sums[0, column] / _SAMPLE
        if variance > greatest:
            widest, greatest = column, variance
    low = high = first[widest]
    for i in range(1, _SAMPLE):
        value = X[rows[i * len(rows) // _SAMPLE], widest]
        low, high = min(low, value), max(high, value)
    middle = low / 2 + high / 2

    n_low = n_high = 0
    for i in range(len(rows)):  # Writes to both sides, to need no branch.
        rows[n_low] = spare[n_high] = rows[i]
        is_low = X[spare[n_high], widest] <= middle
        n_low += is_low
        n_high += not is_low
    for i in range(n_high):
        rows[n_low + i] = spare[i]
    return n_low if n_low and n_high else len(rows) // 2


@kernel
def _fill_leaves(
    X: Array, order: Array, spans: Array, leaves: Array, tree: Tree
) -> None:
    """Copy each leaf's rows into its blocks, and find its box."""
    boxes, children, blocks, first_rows, _ = tree
    for leaf in leaves:
        node, child = leaf // LANES, leaf % LANES
        for column in range(X.shape[1]):
            boxes[node, 0, column, child] = np.inf
            boxes[node, 1, column, child] = -np.inf
        first = spans[leaf, 0]
        for block in range(children[node, child, 0], children[node, child, 1]):
            first_rows[block] = first
            size = min(BLOCK, spans[leaf, 1] - first)
            for column in range(X.shape[1]):
                low, high = boxes[node, 0, column, child], boxes[node, 1, column, child]
                for i in range(size):
                    value = blocks[block, column, i] = X[order[first + i], column]
                    low, high = min(low, value), max(high, value)
                for i in range(size, BLOCK):
                    blocks[block, column, i] = np.inf
                boxes[node, 0, column, child], boxes[node, 1, column, child] = low, high
            first += BLOCK


@kernel
def _enclose_children(tree: Tree) -> None:
    boxes, children = tree.boxes, tree.children
    n_columns = boxes.shape[2]
    for node in range(len(boxes) - 1, -1, -1):
        for child in range(LANES):
            if children[node, child, 1] < 0:
                for column in range(n_columns):
                    at = (2 * children[node, child, 0] * n_columns + column) * LANES
                    highs = load(boxes, at + n_columns * LANES)
                    boxes[node, 0, column, child] = lane_min(load(boxes, at))
                    boxes[node, 1, column, child] = -lane_min(subtract(splat(0), highs))
