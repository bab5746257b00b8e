"""The distance to the nearest neighbours, as an outlier score."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from skoutlier._core.types import Array, Rows
from skoutlier._core.validation import check_choice
from skoutlier._detectors.neighbor_base import MetricDetector
from skoutlier._neighbors import Neighbors
from skoutlier._numba.compiling import kernel
from skoutlier._numba.threads import map_chunks


class KNNDetector(MetricDetector):
    """Score each row by its distance to the k nearest other rows.

    It finds rows that are far from everything, on one scale for the whole table.
    Copies of a row count as its neighbours, at distance zero.

    Parameters
    ----------
    n_neighbors : int, default=20
        The k. It shrinks, with a warning, if there are too few rows.
    method : {"largest", "mean"}, default="largest"
        The distance to the k-th nearest row, or the mean over the k nearest.
    algorithm, leaf_size, metric, p, metric_params
        The search and the distance, as in :class:`LocalOutlierFactor`.
    contamination : "auto" or float, default="auto"
        The share of training rows to flag, from 0 to 0.5. With "auto" the cut lies
        three interquartile ranges above the training scores' third quartile.
    threshold : float, default=None
        Flag the rows whose distance is above this, in place of ``contamination``.
    n_jobs : int, default=None
        The number of threads. ``None`` uses all cores that the process may use.
    random_state : int, RandomState instance or None, default=None
        Seeds ``algorithm="nndescent"``.

    Attributes
    ----------
    outlier_scores_ : ndarray of shape (n_samples,)
        The distance of each training row.
    labels_ : ndarray of shape (n_samples,)
        -1 for an outlier, +1 otherwise.
    offset_ : float
        Minus the cut.
    n_neighbors_ : int
        The k that was used.

    References
    ----------
    Ramaswamy, Rastogi and Shim (2000), "Efficient algorithms for mining outliers from
    large data sets", for "largest". Angiulli and Pizzuti (2002), "Fast outlier
    detection in high dimensional spaces", for "mean".

    Examples
    --------
    >>> from skoutlier import KNNDetector
    >>> X = [[0.0], [1.0], [2.0], [3.0], [4.0], [20.0]]
    >>> detector = KNNDetector(n_neighbors=2).fit(X)
    >>> detector.outlier_scores_
    array([ 2.,  1.,  1.,  1.,  2., 17.])
    >>> detector.predict([[2.5], [-30.0]])
    array([ 1, -1])
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        method: str = "largest",
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: float | str = "auto",
        threshold: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.method = method
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.contamination = contamination
        self.threshold = threshold
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice(self.method, "method", ("largest", "mean"))

    def _score_locations(self, neighbors: Neighbors, ks: list[int]) -> Iterable[Array]:
        return (self._distances(neighbors, self._locations.counts - 1, k) for k in ks)

    def _score_points(self, points: Rows, neighbors: Neighbors) -> Array:
        copies = np.zeros(neighbors.n_queries, np.int32)
        return self._distances(neighbors, copies, self.n_neighbors_)

    def _distances(self, neighbors: Neighbors, copies: Array, k: int) -> Array:
        scores = np.empty(len(copies))
        given = neighbors, copies, self._locations.counts, k, self.method == "mean"
        map_chunks(
            lambda a, b: _knn(*given, a, b, scores), len(copies), 5e5 / k, self.n_jobs
        )
        return scores


@kernel
def _knn(
    neighbors: Neighbors,
    copies: Array,
    counts: Array,
    k: int,
    mean: bool,
    start: int,
    stop: int,
    scores: Array,
) -> None:
    for query in range(start, stop):
        missing, distance, average = k - copies[query], 0.0, 0.0
        for at in range(neighbors.starts[query], neighbors.starts[query + 1]):
            if missing <= 0:
                break
            taken = min(counts[neighbors.ids[at]], missing)
            distance = neighbors.distances[at]
            average += taken / k * distance
            missing -= taken
        scores[query] = average if mean else distance
