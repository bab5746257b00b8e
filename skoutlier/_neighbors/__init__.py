"""Nearest neighbours. This package knows nothing about outliers.

``_search`` defines the interface, ``_choice`` picks among the files that implement
it, ``_space`` maps a metric onto them, and ``_lists`` holds what they return.
"""

from skoutlier._neighbors._approximate import ApproximateSearch
from skoutlier._neighbors._choice import (
    ALGORITHMS,
    SearchOptions,
    choose_search,
    exact_search,
)
from skoutlier._neighbors._direct import DirectSearch, first_k_in
from skoutlier._neighbors._lists import MOST_TIES, Neighbors
from skoutlier._neighbors._pairs import Blocks
from skoutlier._neighbors._precomputed import PrecomputedSearch
from skoutlier._neighbors._projected import Truth, projected_search
from skoutlier._neighbors._projection import PROJECTIONS
from skoutlier._neighbors._rerank import squared_distance
from skoutlier._neighbors._search import Search, as_queries, spread_sample
from skoutlier._neighbors._space import Space, effective_metric
from skoutlier._neighbors._ties import first_k, insert_by_value
from skoutlier._neighbors._tree_keys import SQUARED

__all__ = [
    "ALGORITHMS",
    "MOST_TIES",
    "PROJECTIONS",
    "SQUARED",
    "ApproximateSearch",
    "Blocks",
    "DirectSearch",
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
