"""The choice among the exact searches under a Minkowski distance, by their costs."""

import numpy as np
from scipy import sparse

from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.brute.direct import DirectSearch, direct_cost
from skoutlier._neighbors.brute.sparse import SparseSearch
from skoutlier._neighbors.brute.table import pays_to_sort
from skoutlier._neighbors.brute.tiles import TileSearch, tile_cost
from skoutlier._neighbors.kdtree.search import TreeSearch
from skoutlier._neighbors.metric import EUCLIDEAN
from skoutlier._neighbors.search import Search, spread_sample

#: The steps that a ``TileSearch`` takes whatever the number of rows.
_TILE_START_UP = 2.5e6


def exact_search(
    points: Rows, p: float, k: int, algorithm: str = "auto", n_jobs: int | None = None
) -> Search:
    """Return the cheapest exact search, by probing how well a tree prunes."""
    if sparse.issparse(points):
        return SparseSearch(points, k)
    n_rows, n_columns = points.shape
    if p == EUCLIDEAN and pays_to_sort(n_rows, n_columns, k):
        return DirectSearch(points, k)
    if p != EUCLIDEAN or algorithm in ("kd_tree", "ball_tree"):
        return TreeSearch(points, p, k, n_jobs)
    direct = direct_cost(n_rows, n_columns, k)
    tiles = tile_cost(n_rows, n_columns, k) + _TILE_START_UP / n_rows
    brute, cost = (DirectSearch, direct) if direct < tiles else (TileSearch, tiles)
    if n_columns >= 64 and points.size > 1e5 and _is_mostly_zeros(points):
        as_sparse = SparseSearch(points, k)
        if as_sparse.cost < cost / 2:
            return as_sparse
    if algorithm != "brute" and _tree_may_prune(points, k, n_jobs):
        tree = TreeSearch(points, p, k, n_jobs, rival=cost)
        if tree.cost <= cost:
            return tree
    return brute(points, k)


def _is_mostly_zeros(points: Array) -> bool:
    sample = points[spread_sample(len(points), 16)]
    return bool(np.count_nonzero(sample) < 0.03 * sample.size)


def _tree_may_prune(points: Array, k: int, n_jobs: int | None) -> bool:
    """For few or wide rows, decide without building the whole tree."""
    n_rows, n_columns = points.shape
    if n_rows < 1500:
        return n_rows >= 700 and n_columns <= 5
    if n_columns < 64 or n_rows < 3000:
        return True
    # A query reads a much smaller share of the whole tree than of this one.
    sample = points[spread_sample(n_rows, max(500, n_rows // 16))]
    return TreeSearch(sample, EUCLIDEAN, min(k, 20), n_jobs, rival=0).share_read <= 0.6
