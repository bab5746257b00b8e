"""Nearest neighbours.

Detectors use ``index.NeighborIndex``. Under it, ``metric`` turns rows into points, and
``choice`` picks a back end, which keeps the protocol of ``search`` and returns the
``lists``. The back ends are in ``kdtree``, ``brute`` and ``approximate``.
"""

from skoutlier._neighbors.approximate.projected import ProjectionOptions
from skoutlier._neighbors.approximate.projection import PROJECTIONS
from skoutlier._neighbors.brute.pairs import Blocks
from skoutlier._neighbors.brute.rerank import squared_distance
from skoutlier._neighbors.choice import ALGORITHMS, SearchOptions
from skoutlier._neighbors.index import NeighborIndex
from skoutlier._neighbors.lists import MOST_TIES, Neighbors
from skoutlier._neighbors.metric import Metric, effective_metric
from skoutlier._neighbors.search import spread_sample
from skoutlier._neighbors.ties import insert_by_value

__all__ = [
    "ALGORITHMS",
    "MOST_TIES",
    "PROJECTIONS",
    "Blocks",
    "Metric",
    "NeighborIndex",
    "Neighbors",
    "ProjectionOptions",
    "SearchOptions",
    "effective_metric",
    "insert_by_value",
    "spread_sample",
    "squared_distance",
]
