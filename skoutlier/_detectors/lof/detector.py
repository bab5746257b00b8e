"""The local outlier factor, as a replacement for scikit-learn's."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from skoutlier._core.calibration import ScoreScale
from skoutlier._core.types import Array, Rows, TableLike
from skoutlier._core.validation import check_choice
from skoutlier._detectors.k_distances import BLATANT, guarded_k
from skoutlier._detectors.kneighbors import KNeighborsDetector
from skoutlier._detectors.lof.densities import fit_factors, new_factors
from skoutlier._neighbors import NeighborIndex, Neighbors, spread_sample
from skoutlier.base import BaseDetector

#: The automatic threshold is scikit-learn's. Ties inflate the factors, so there it rises.
_WITHOUT_TIES = ScoreScale(passed=1.5, sure=1.5)
_WITH_TIES = ScoreScale(max_share=0.04, fence=0, passed=1.5, sure=BLATANT)


def _only_if(method: str, *, novelty: bool) -> Callable[..., Any]:
    def check(detector: "LocalOutlierFactor") -> bool:
        if bool(detector.novelty) != novelty:
            purpose = "score new rows" if novelty else "label the training rows"
            raise AttributeError(
                f"{method} is not available when novelty={not novelty}. Set "
                f"novelty={novelty} to {purpose}. The training rows' results are always "
                "in outlier_scores_ and labels_."
            )
        return True

    return available_if(check)


class LocalOutlierFactor(KNeighborsDetector):
    """Score each row by how much sparser its surroundings are than its neighbours'.

    A factor near 1 is normal. This class replaces
    :class:`sklearn.neighbors.LocalOutlierFactor`, and gives its numbers on data without
    ties. Where distances tie it follows the paper, and counts every row within the
    k-distance. A much repeated row counts once, which keeps the factors of its
    neighbours sensible. See :doc:`/methods/lof`.

    Parameters
    ----------
    n_neighbors : int, default=20
        The k. It shrinks, with a warning, if there are too few rows.
    algorithm : {"auto", "ball_tree", "kd_tree", "brute", "nndescent"}, default="auto"
        How to find neighbours. "auto" probes the data to choose between a tree and
        matrix products. All are exact but "nndescent", which is for millions of wide
        rows: it is slow to start.
    leaf_size : int, default=30
        The leaf size of scikit-learn's trees, which serve the less common metrics.
    metric : str or callable, default="minkowski"
        Any metric of :class:`~sklearn.neighbors.NearestNeighbors`, or "precomputed".
        :doc:`/methods/neighbors` lists the fast ones.
    p : float, default=2
        The power of the Minkowski metric.
    metric_params : dict, default=None
        Further arguments of the metric.
    contamination : "auto" or float, default="auto"
        The share of training rows to flag, from 0 to 0.5. With "auto" the threshold
        is 1.5. Ties inflate the factors, so on data with ties it rises (to 10 at most)
        if it would flag more than 4% of the rows.
    novelty : bool, default=False
        If false, ``fit_predict`` labels the training rows. If true, ``predict``,
        ``decision_function`` and ``score_samples`` treat every row as a new one.
    n_jobs : int, default=None
        The number of threads. ``None`` uses all cores that the process may use.
    threshold : float, default=None
        Flag the rows whose factor is above this, in place of ``contamination``.
    random_state : int, RandomState instance or None, default=None
        Seeds ``algorithm="nndescent"``.

    Attributes
    ----------
    outlier_scores_ : ndarray of shape (n_samples,)
        The factor of each training row.
    labels_ : ndarray of shape (n_samples,)
        -1 for an outlier, +1 otherwise.
    offset_ : float
        Minus the threshold.
    n_neighbors_ : int
        The k that was used.
    effective_metric_ : str or callable
        The metric that was used, such as "euclidean" for "minkowski" with ``p=2``.
    effective_metric_params_ : dict
        Its arguments.
    n_samples_fit_ : int
        The number of training rows.

    References
    ----------
    Breunig, Kriegel, Ng and Sander (2000), "LOF: identifying density-based local
    outliers".

    Examples
    --------
    >>> from skoutlier import LocalOutlierFactor
    >>> X = [[0, 0], [1, 0.1], [0, 2], [3, 1.2], [2, 4], [9, 1]]
    >>> detector = LocalOutlierFactor(n_neighbors=2)
    >>> detector.fit_predict(X)
    array([ 1,  1,  1,  1,  1, -1])
    >>> detector.outlier_scores_.round(2)
    array([1.04, 0.98, 0.98, 1.09, 1.25, 2.47])
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        algorithm: str = "auto",
        leaf_size: int = 30,
        metric: Any = "minkowski",
        p: float | None = 2,
        metric_params: dict[str, Any] | None = None,
        contamination: float | str = "auto",
        novelty: bool = False,
        n_jobs: int | None = None,
        threshold: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.metric = metric
        self.p = p
        self.metric_params = metric_params
        self.contamination = contamination
        self.novelty = novelty
        self.n_jobs = n_jobs
        self.threshold = threshold
        self.random_state = random_state

    @property
    def negative_outlier_factor_(self) -> Array:
        """Minus ``outlier_scores_``, under scikit-learn's name."""
        return -self.outlier_scores_

    fit_predict = _only_if("fit_predict", novelty=False)(BaseDetector.fit_predict)
    score_samples = _only_if("score_samples", novelty=True)(BaseDetector.score_samples)
    decision_function = _only_if("decision_function", novelty=True)(
        BaseDetector.decision_function
    )

    @_only_if("predict", novelty=True)
    def predict(self, X: TableLike = None) -> Array:
        """Label new rows. Only with ``novelty=True``.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features), default=None
            New rows. By default, the training rows' labels are returned.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            -1 for an outlier, +1 otherwise.
        """
        if X is None:
            check_is_fitted(self)
            return self._label(self.outlier_scores_)
        return super().predict(X)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice(self.novelty, "novelty", (False, True))

    def _fit_scores(self, X: Rows) -> Array:
        return _in_dtype(super()._fit_scores(X), X)

    def _score_rows(self, X: Rows) -> Array:
        if self._fitted_params.novelty:
            return _in_dtype(self._score_as_new(X, match=False), X)
        return _in_dtype(super()._score_rows(X), X)

    def _score_unique_rows(self, lists: Neighbors, ks: list[int]) -> Iterable[Array]:
        counts = self._index.counts
        has_ties = _has_ties(self._index, lists, ks[-1])
        self._scale = _WITH_TIES if has_ties else _WITHOUT_TIES
        for k in ks:
            self.n_neighbors_ = k = guarded_k(lists, counts, k)
            self._densities, factors = fit_factors(lists, counts, k, self.n_jobs)
            yield factors

    def _score_points(self, points: Rows, lists: Neighbors) -> Array:
        return new_factors(self._densities, lists, self.n_jobs)


def _has_ties(index: NeighborIndex, lists: Neighbors, k: int) -> bool:
    """Whether distances tie for over 1% of the rows, or most values tie, as zeros may."""
    # A list is longer than k only if other rows tie with its last.
    is_tied = (index.counts > 1) | (np.diff(lists.starts) > k)
    if index.counts[is_tied].sum() > max(2, len(index.inverse) / 100):
        return True
    if index.metric.name == "precomputed" or len(index) == 1:
        return False
    sample = spread_sample(len(index), 32)
    nearest = lists.ids[lists.starts[sample]]
    n_different = (index.rows[sample] != index.rows[nearest]).sum()
    return bool(2 * n_different < len(sample) * index.rows.shape[1])


def _in_dtype(factors: Array, X: Rows) -> Array:
    """float32 rows get float32 factors, as from scikit-learn."""
    return np.minimum(factors, np.finfo(X.dtype).max / 16).astype(X.dtype, copy=False)
