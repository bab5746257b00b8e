"""Subspace outlier detection."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._core.validation import check_count, check_number
from skoutlier._detectors.sod.subspaces import Degrees, degrees, fit_shared
from skoutlier._detectors.unique_row_base import UniqueRowDetector
from skoutlier._neighbors import Neighbors


class SODDetector(UniqueRowDetector):
    """Score each row by its deviation in the columns where similar rows agree.

    A row's references are the rows that share most neighbours with it. Its subspace
    is the columns in which they vary little, and its score is its distance from their
    mean there, divided by the number of those columns, as in the paper (PyOD divides
    by the root of that number). See :doc:`/methods/sod`.

    Parameters
    ----------
    n_neighbors : int, default=20
        The length of the neighbour lists whose overlap measures similarity.
    n_reference : int, default=10
        The number of references.
    alpha : float, default=0.8
        A column is in the subspace if the references' variance in it is below
        ``alpha`` times their mean variance. If none is, all columns are.
    contamination : "auto" or float, default="auto"
        The share of training rows to flag, from 0 to 0.5. With "auto" the threshold
        follows the tail of the training scores.
    threshold : float, default=None
        Flag the rows whose score is above this, in place of ``contamination``.
    n_jobs : int, default=None
        The number of threads. ``None`` uses all cores that the process may use.

    Attributes
    ----------
    outlier_scores_ : ndarray of shape (n_samples,)
        The subspace outlier degree of each training row.
    labels_ : ndarray of shape (n_samples,)
        -1 for an outlier, +1 otherwise.
    offset_ : float
        Minus the threshold.
    subspaces_ : ndarray of bool of shape (n_samples, n_features)
        The columns in each training row's subspace.
    n_neighbors_ : int
        The length of the lists that was used.

    References
    ----------
    Kriegel, Kröger, Schubert and Zimek (2009), "Outlier detection in axis-parallel
    subspaces of high dimensional data".

    Examples
    --------
    >>> from skoutlier import SODDetector
    >>> X = [[0, 0], [1, 0.1], [0, 2], [3, 1.2], [2, 4], [9, 1]]
    >>> detector = SODDetector(n_neighbors=3, n_reference=3).fit(X)
    >>> detector.outlier_scores_.round(2)
    array([2.  , 0.33, 1.27, 2.33, 3.57, 7.33])
    >>> detector.subspaces_[-1]
    array([ True, False])
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        n_reference: int = 10,
        alpha: float = 0.8,
        contamination: float | str = "auto",
        threshold: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_reference = n_reference
        self.alpha = alpha
        self.contamination = contamination
        self.threshold = threshold
        self.n_jobs = n_jobs

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count(self.n_reference, "n_reference")
        check_number(self.alpha, "alpha", min_val=0, include_boundaries="neither")

    def _list_length(self, k: int) -> int:
        # Where too few rows share a neighbour, the nearest rows are references too.
        return max(k, self._fitted_params.n_reference)

    def _fit_formula(self, nearest: Array, ks: list[int]) -> None:
        params, rows = self._fitted_params, self._index.points
        self._shared = fit_shared(rows, nearest, ks, params.n_reference, params.alpha)

    def _formula(
        self, points: Array, own: Array, nearest: Array, ks: list[int]
    ) -> Array:
        found = self._degrees(points, own, nearest)
        if own[0] >= 0:  # This is the fit.
            self.subspaces_ = found.subspaces.take(self._index.inverse, axis=0)
        return found.scores.T

    def _score_of_distance(self, distances: Array) -> Array:
        return distances / self.n_features_in_

    def _explain_points(self, points: Array, lists: Neighbors, own: Array) -> Array:
        length = self._list_length(self.n_neighbors_)
        contributions = np.empty(points.shape)
        for is_own in (False, True):  # A training row has one row less to list.
            some = np.flatnonzero((own >= 0) == is_own)
            some_lists = lists.take(some)
            nearest = self._table(some_lists, length, own=is_own)
            found = self._degrees(points[some], own[some], nearest, explain=True)
            contributions[some] = found.deviations
            # Where the guard gives the score, the distance explains it.
            scores = found.scores[:, -1]
            guarded = self._guarded(scores, some_lists, nearest, own[some])
            if len(far := some[guarded > scores]):
                given = points[far], lists.take(far), own[far]
                contributions[far] = super()._explain_points(*given)
        return contributions

    def _degrees(
        self, points: Array, own: Array, nearest: Array, *, explain: bool = False
    ) -> Degrees:
        given = self._index.points, points, own.astype(np.int64), nearest
        found = degrees(self._shared, *given, self.n_jobs, explain=explain)
        return found._replace(scores=found.scores / self._index.metric.scale)
