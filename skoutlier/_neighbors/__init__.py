"""Nearest neighbours. This package knows nothing about outliers.

``_search`` defines the interface, ``_choice`` picks among the files that implement
it, ``_space`` maps a metric onto them, and ``_lists`` holds what they return.
"""

from skoutlier._neighbors.approximate.projected import Truth, projected_search
from skoutlier._neighbors.approximate.projection import PROJECTIONS
from skoutlier._neighbors.approximate.search import ApproximateSearch
from skoutlier._neighbors.brute.direct import DirectSearch, first_k_in
from skoutlier._neighbors.brute.pairs import Blocks
from skoutlier._neighbors.brute.rerank import squared_distance
from skoutlier._neighbors.choice import (
    ALGORITHMS,
    SearchOptions,
    choose_search,
    exact_search,
)
from skoutlier._neighbors.index import NeighborIndex
from skoutlier._neighbors.kdtree.distances import SQUARED
from skoutlier._neighbors.lists import MOST_TIES, Neighbors
from skoutlier._neighbors.metric import Metric, Space, effective_metric
from skoutlier._neighbors.precomputed import PrecomputedSearch
from skoutlier._neighbors.search import Search, as_queries, spread_sample
from skoutlier._neighbors.ties import first_k, insert_by_value

__all__ = [
    "ALGORITHMS",
    "MOST_TIES",
    "PROJECTIONS",
    "SQUARED",
    "ApproximateSearch",
    "Blocks",
    "DirectSearch",
    "Metric",
    "NeighborIndex",
    "Neighbors",
    "PrecomputedSearch",
    "Search",
    "SearchOptions",
    "Space",
    "Truth",
    "as_queries",
    "choose_search",
    "effective_metric",
    "exact_search",
    "first_k",
    "first_k_in",
    "insert_by_value",
    "projected_search",
    "spread_sample",
    "squared_distance",
]
