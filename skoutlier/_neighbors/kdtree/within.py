"""What lies within a radius, from the KD-tree.

The two classes only save work. Each may give up on a point, and then gives the answer
that sends it on to an exact search.
"""

import math
from collections.abc import Iterator

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors.kdtree.distances import block_distances, rows_below
from skoutlier._neighbors.kdtree.search import TreeSearch
from skoutlier._neighbors.kdtree.tree import BLOCK, Tree, build_tree
from skoutlier._neighbors.kdtree.walk import OUTSIDE, new_walk, next_leaf
from skoutlier._neighbors.selection import FAR
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._numba.simd import LANES, bits_below, count_bits, load, lowest_bit
from skoutlier._numba.threads import map_chunks

#: A tree is asked for no longer lists: their time grows with the square of the length.
_LONGEST_LIST = 512


class RadiusCounter:
    """Tells which points have more than ``count`` of its rows within ``radius``.

    A count starts among the nearest rows and stops once it is enough. It gives up
    after a twelfth of the rows: from there on, matrix products are cheaper.
    """

    def __init__(
        self, rows: Array, radius: float, count: int, n_jobs: int | None
    ) -> None:
        # A power of two scales exactly, and keeps the radius's square in range. What
        # overflows instead is not counted.
        exponent = math.frexp(radius)[1] if radius else -500
        self._scale = 2.0 ** min(-exponent, 1000) if abs(exponent) > 400 else 1.0
        self._limit = math.nextafter((radius * self._scale) ** 2, math.inf)
        self._count = count
        k = min(count + 1, len(rows), _LONGEST_LIST)
        self._search = TreeSearch(self._scaled(rows), 2, k, n_jobs)

    def undecided_rows(self, n_jobs: int | None) -> Array:
        """Return the positions of its own rows for which it does not count enough."""
        rows, tree = self._search.rows, self._search.tree
        sizes = np.diff(tree.first_rows, append=len(rows))
        homes = np.repeat(np.arange(len(sizes), dtype=np.int32), sizes)
        assert self._search.order is not None
        return self._search.order[~self._answer(rows, homes, n_jobs)]

    def has_enough(self, points: Array, n_jobs: int | None) -> Array:
        """Say for which points it counts enough rows."""
        homes = np.full(len(points), -1, np.int32)
        return self._answer(self._scaled(points), homes, n_jobs)

    def radius_bounds(self, points: Array, n_jobs: int | None) -> Array:
        """Return for each point a radius within which it has enough rows.

        That is infinity where the search would take much longer than the tree did.
        """
        k = self._count + 1
        squares = np.full(len(points), np.inf)
        is_slow = len(points) * self._search.cost > 1500 * len(self._search.rows)
        if is_slow or k > _LONGEST_LIST:
            return squares
        for block in query_blocks(len(points), k):
            queries = self._scaled(points[block])
            lists = self._search.query(queries, np.full(len(queries), -1), k, n_jobs)
            squares[block] = lists.distance_at(k - 1)
        with np.errstate(over="ignore"):
            return np.sqrt(np.maximum(squares, self._limit + 1e-300)) / self._scale

    def _scaled(self, rows: Array) -> Array:
        rows = np.require(rows, np.float64, ["C", "W"])
        with np.errstate(over="ignore"):
            return rows if self._scale == 1 else rows * self._scale

    def _answer(self, points: Array, homes: Array, n_jobs: int | None) -> Array:
        if self._count >= len(self._search.rows):
            return np.zeros(len(points), np.bool_)
        tree = self._search.tree
        effort = max(
            2048 // points.shape[1], 4 + self._count // 4, len(tree.blocks) // 12
        )
        given = self._limit, self._count, effort
        enough = np.empty(len(points), np.bool_)
        map_chunks(
            lambda a, b: _count_past(
                tree, points[a:b], homes[a:b], *given, enough[a:b]
            ),
            len(points),
            min(8192, 4e8 / effort / points.shape[1]),
            n_jobs,
        )
        return enough


def query_blocks(n_queries: int, k: int) -> Iterator[slice]:
    """Cut queries into ranges whose lists of k take a few megabytes."""
    length = max(8, 2**18 // k)
    return (slice(start, start + length) for start in range(0, n_queries, length))


@inlined
def _count_block(blocks: Array, block: int, points: Array, i: int, limit: float) -> int:
    return count_bits(
        rows_below(block_distances(None, blocks, block, points, i), limit)
    )


@kernel
def _count_past(
    tree: Tree,
    points: Array,
    homes: Array,
    limit: float,
    count: int,
    effort: int,
    enough: Array,
) -> None:
    """Find the points with over ``count`` rows at a squared distance below ``limit``.

    ``homes`` gives the block that holds each point, or -1. Most such points find enough
    in the blocks around it, with no descent. The others start again from the root.
    """
    blocks, walk = tree.blocks, new_walk(tree)
    for i in range(len(points)):
        n_found = 0
        for step in range(4 + count // 4 if homes[i] >= 0 else 0):
            block = homes[i] ^ step
            if block < len(blocks):
                n_found += _count_block(blocks, block, points, i, limit)
            if n_found > count or n_found < 2 * (step - 8):  # Enough, or far too slow.
                break
        if n_found <= count:
            depth, n_found, most = OUTSIDE, 0, walk.n_read[0] + effort
            while n_found <= count and walk.n_read[0] < most:
                depth, a, b = next_leaf(tree, None, points, i, walk, depth, limit, None)
                if depth == OUTSIDE:
                    break
                for block in range(a, b):
                    n_found += _count_block(blocks, block, points, i, limit)
        enough[i] = n_found > count


class Balls:
    """Tells which points may lie within some centre's own radius."""

    def __init__(self, centres: Array, n_jobs: int | None) -> None:
        self._tree, order = build_tree(centres, n_jobs)
        sizes = np.diff(self._tree.first_rows, append=len(centres))
        self._taken = np.arange(BLOCK) < sizes[:, np.newaxis]
        self._order = order

    def limits(self, radii: Array) -> tuple[Array, Array]:
        """Return the squared radii by block, and the largest under each child."""
        by_block = np.full(self._taken.shape, -1.0)
        with np.errstate(over="ignore"):  # Padded for rounding and for underflow.
            by_block[self._taken] = radii[self._order] ** 2 * (1 + 1e-8) + 1e-300
        np.minimum(by_block, FAR, out=by_block)
        return by_block, _largest_by_child(self._tree.children, by_block.max(axis=1))

    def cover(
        self,
        points: Array,
        limits: tuple[Array, Array],
        effort: int,
        n_jobs: int | None,
    ) -> Array:
        """Return False where reading ``effort`` blocks shows that a point is in no ball."""
        covered = np.empty(len(points), np.bool_)
        map_chunks(
            lambda a, b: _cover(self._tree, *limits, effort, points[a:b], covered[a:b]),
            len(points),
            2e4 / points.shape[1],
            n_jobs,
        )
        return covered


@kernel
def _largest_by_child(children: Array, by_block: Array) -> Array:
    largest = np.full(children.shape[:2], -1.0)
    for node in range(len(children) - 1, -1, -1):
        for child in range(LANES):
            start, stop = children[node, child, 0], children[node, child, 1]
            for value in largest[start] if stop < 0 else by_block[start:stop]:
                largest[node, child] = max(largest[node, child], value)
    return largest


@kernel
def _cover(
    tree: Tree,
    by_block: Array,
    by_child: Array,
    effort: int,
    points: Array,
    covered: Array,
) -> None:
    """An unused place has the limit -1, which no distance is below."""
    walk = new_walk(tree)
    # A ball too large to square holds every point.
    has_no_limit = by_child[0].max() >= FAR
    for i in range(len(points)):
        depth, inside, most = OUTSIDE, has_no_limit, walk.n_read[0] + effort
        while not inside:
            depth, a, b = next_leaf(tree, None, points, i, walk, depth, 0.0, by_child)
            if depth == OUTSIDE:
                break
            inside = walk.n_read[0] > most
            for block in range(a, b):
                low, high = block_distances(None, tree.blocks, block, points, i)
                inside |= bits_below(low, load(by_block, block * BLOCK)) != 0
                inside |= bits_below(high, load(by_block, block * BLOCK + LANES)) != 0
        covered[i] = inside


@kernel
def list_within(tree: Tree, points: Array, i: int, radius: float, out: Array) -> int:
    """Write the places, in the tree's order, of the rows near point i; count them."""
    walk, limit, depth, n_found = new_walk(tree), radius * radius, OUTSIDE, 0
    while True:
        depth, a, b = next_leaf(tree, None, points, i, walk, depth, limit, None)
        if depth == OUTSIDE:
            return n_found
        for block in range(a, b):
            distances = block_distances(None, tree.blocks, block, points, i)
            hits = rows_below(distances, limit)
            while hits:
                out[n_found] = tree.first_rows[block] + lowest_bit(hits)
                n_found += 1
                hits &= hits - 1
