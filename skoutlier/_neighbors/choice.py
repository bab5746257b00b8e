"""The choice between the ways to search."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skoutlier._core.types import Array, Rows
from skoutlier._neighbors.approximate.nndescent import DescentSearch
from skoutlier._neighbors.approximate.search import ApproximateSearch
from skoutlier._neighbors.brute.direct import DirectSearch, direct_cost
from skoutlier._neighbors.brute.sorting import SortingSearch, pays_to_sort
from skoutlier._neighbors.brute.sparse import SparseSearch
from skoutlier._neighbors.brute.tiles import TileSearch, tile_cost
from skoutlier._neighbors.kdtree.distances import SQUARED
from skoutlier._neighbors.kdtree.search import TreeSearch
from skoutlier._neighbors.metric import Space
from skoutlier._neighbors.search import Search, spread_sample

ALGORITHMS = ("auto", "ball_tree", "kd_tree", "brute", "nndescent")

_TILE_START_UP = 5e5


class SearchOptions(NamedTuple):
    algorithm: str = "auto"
    leaf_size: int = 30
    random_state: Any = None
    n_jobs: int | None = None
    projection: Any = None


def choose_search(points: Rows, space: Space, k: int, options: SearchOptions) -> Search:
    """Return the search that suits these points, for lists of k."""
    if space.norm is None:
        from skoutlier._neighbors.sklearn_search import SklearnSearch

        algorithm = options.algorithm.replace("nndescent", "auto")
        return SklearnSearch(points, space, algorithm, options.leaf_size)
    if options.projection and space.norm == SQUARED:
        from skoutlier._neighbors.approximate.projected import projected_search

        return projected_search(points, k, *options.projection, options).search
    exact = exact_search(points, space.norm, k, options.algorithm, options.n_jobs)
    return as_asked(exact, k, options) if space.norm == SQUARED else exact


def as_asked(exact: Search, k: int, options: SearchOptions) -> Search:
    """Return the exact Euclidean search, unless the user asks for an approximate one."""
    if options.algorithm != "nndescent":
        return exact
    return ApproximateSearch(
        exact, DescentSearch(exact, k, options.random_state), options.n_jobs
    )


def exact_search(
    points: Rows, norm: int, k: int, algorithm: str = "auto", n_jobs: int | None = None
) -> Search:
    """Return the quickest exact search, by probing how well a tree prunes."""
    if sparse.issparse(points):
        return SparseSearch(points, k)
    if norm == SQUARED and pays_to_sort(len(points), points.shape[1], k):
        return SortingSearch(points, k)
    if norm != SQUARED or algorithm in ("kd_tree", "ball_tree"):
        return TreeSearch(points, norm, k, n_jobs)
    n_rows, n_columns = points.shape
    direct = direct_cost(n_rows, n_columns, k)
    tiles = tile_cost(n_rows, n_columns, k) + _TILE_START_UP / n_rows
    brute, cost = (DirectSearch, direct) if direct < tiles else (TileSearch, tiles)
    if n_columns >= 64 and points.size > 1e5 and _is_mostly_zeros(points):
        thin = SparseSearch(points, k)
        if thin.cost < cost / 2:
            return thin
    if algorithm == "brute" or _is_hopeless_for_a_tree(points, k, n_jobs):
        return brute(points, k)
    tree = TreeSearch(points, norm, k, n_jobs, rival_cost=cost)
    return tree if tree.cost <= cost else brute(tree.rows, k, tree.order)


def _is_mostly_zeros(points: Array) -> bool:
    sample = points[spread_sample(len(points), 16)]
    return bool(np.count_nonzero(sample) < 0.03 * sample.size)


def _is_hopeless_for_a_tree(points: Array, k: int, n_jobs: int | None) -> bool:
    """Spare few or wide rows the building of a tree, only to probe it."""
    n_rows, n_columns = points.shape
    if n_rows < 1500:
        return n_rows < 700 or n_columns > 5
    if n_columns < 64 or n_rows < 16 * 500:
        return False
    # A tree over sixteen times the rows reads about a fifth of this one's share.
    sample = points[spread_sample(n_rows, n_rows // 16)]
    small = TreeSearch(sample, SQUARED, min(k, 20), n_jobs, rival_cost=0)
    return small.share_read > 0.6
