"""The choice of a search back end."""

from typing import Any, NamedTuple

from scipy import sparse

from skoutlier._core.types import Rows
from skoutlier._neighbors.approximate.nndescent import DescentSearch
from skoutlier._neighbors.approximate.projected import (
    ProjectionOptions,
    projected_search,
)
from skoutlier._neighbors.approximate.search import ApproximateSearch, ExactNeighbors
from skoutlier._neighbors.brute.bits import BitSearch
from skoutlier._neighbors.exact import exact_search
from skoutlier._neighbors.metric import EUCLIDEAN, Metric
from skoutlier._neighbors.search import Search

ALGORITHMS = ("auto", "ball_tree", "kd_tree", "brute", "nndescent")


class SearchOptions(NamedTuple):
    algorithm: str = "auto"
    leaf_size: int = 30
    #: An integer, if the search may be approximate.
    random_state: Any = None
    n_jobs: int | None = None
    #: If given, Euclidean neighbours may be sought in a projection.
    projection: ProjectionOptions | None = None


def choose_search(
    points: Rows, metric: Metric, k: int, options: SearchOptions
) -> Search:
    """Return the search that suits these points, for lists of k."""
    algorithm, leaf_size, seed, n_jobs, projection = options
    if metric.norm is None:
        is_plain = isinstance(metric.name, str) and not metric.params
        if (
            is_plain
            and not sparse.issparse(points)
            and BitSearch.suits(points, metric.name)
        ):
            return BitSearch(points, metric.name, n_jobs)
        from skoutlier._neighbors.sklearn_search import SklearnSearch

        return SklearnSearch(
            points, metric, algorithm.replace("nndescent", "auto"), leaf_size
        )
    exact = exact_search(points, metric.norm, k, algorithm, n_jobs)
    if metric.norm != EUCLIDEAN:
        return exact
    if projection and (
        search := projected_search(exact, k, projection, algorithm, seed, n_jobs)
    ):
        return search
    if algorithm == "nndescent":
        return ApproximateSearch(
            exact, DescentSearch(exact, seed), ExactNeighbors.of(exact.rows, k, n_jobs)
        )
    return exact
