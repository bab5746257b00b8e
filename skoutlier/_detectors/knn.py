"""The distance to the nearest neighbours, as an outlier score."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from skoutlier._core.types import Array, Rows
from skoutlier._core.validation import check_choice
from skoutlier._detectors.k_distances import guarded_k, knn_distances
from skoutlier._detectors.neighbor_base import MetricDetector
from skoutlier._neighbors import Neighbors


class KNNDetector(MetricDetector):
    """Score each row by its distance to the k nearest other rows.

    It finds rows that are far from everything, on one scale for the whole table.
    Duplicates of a row count as its neighbours, at distance zero.
    See :doc:`/methods/knn`.

    Parameters
    ----------
    n_neighbors : int, default=20
        The k. It shrinks, with a warning, if there are too few rows.
    method : {"largest", "mean"}, default="largest"
        The distance to the k-th nearest row, or the mean over the k nearest.
    algorithm, leaf_size, metric, p, metric_params
        The search and the distance, as in :class:`LocalOutlierFactor`.
    contamination : "auto" or float, default="auto"
        The share of training rows to flag, from 0 to 0.5. With "auto" the threshold
        follows the tail of the training scores.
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
        Minus the threshold.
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

    def _score_unique_rows(self, lists: Neighbors, ks: list[int]) -> Iterable[Array]:
        for k in ks:
            self.n_neighbors_ = guarded_k(lists, self._index.counts, k)
            yield self._distances(lists, self._index.counts - 1)

    def _score_points(self, points: Rows, lists: Neighbors) -> Array:
        return self._distances(lists, np.zeros(lists.n_queries, np.int32))

    def _distances(self, lists: Neighbors, n_duplicates: Array) -> Array:
        given = lists, self._index.counts, n_duplicates, self.n_neighbors_, self.n_jobs
        return knn_distances(*given, mean=self._fitted_params.method == "mean")
