"""Subspace outlier detection."""

from collections.abc import Iterable

import numpy as np

from skoutlier._core.types import Array, Rows
from skoutlier._core.validation import check_count, check_number
from skoutlier._detectors.neighbor_base import NeighborDetector, lower_dense
from skoutlier._detectors.sod.subspaces import Degrees, degrees, fit_shared
from skoutlier._neighbors import Neighbors, first_k


class SODDetector(NeighborDetector):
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
        The share of training rows to flag, from 0 to 0.5. With "auto" the cut lies
        three interquartile ranges above the training scores' third quartile.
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
        Minus the cut.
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

    _is_swayed_by_a_twin = True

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
        return max(k, self.n_reference)

    def _score_locations(self, neighbors: Neighbors, ks: list[int]) -> Iterable[Array]:
        locations = self._locations
        rows = locations.search.rows
        nearest = self._table(neighbors, len(rows) - 1)
        self._shared = fit_shared(rows, nearest, ks, self.n_reference, self.alpha)
        found = self._degrees(rows, np.arange(len(rows)), nearest)
        self.subspaces_ = found.subspaces.take(locations.of_row, axis=0)
        for k, scores in zip(ks, found.scores.T, strict=True):
            # Of two locations each is the other's only reference, so they score alike.
            yield lower_dense(
                scores, locations.counts, k, scores.min() if len(rows) > 2 else 0
            )

    def _score_points(self, points: Rows, neighbors: Neighbors) -> Array:
        nearest = self._table(neighbors, len(self._locations))
        return self._degrees(points, np.full(len(points), -1), nearest).scores[:, 0]

    def _explain_points(self, points: Rows, neighbors: Neighbors, own: Array) -> Rows:
        parts = np.empty(points.shape)
        for is_own in (False, True):  # A training row has one location less to list.
            some = np.flatnonzero((own >= 0) == is_own)
            n_others = len(self._locations) - is_own
            nearest = self._table(neighbors.take(some), n_others)
            found = self._degrees(points[some], own[some], nearest, explain=True)
            parts[some] = found.deviations
        return parts

    def _table(self, neighbors: Neighbors, n_others: int) -> Array:
        length = min(self._list_length(self.n_neighbors_), n_others)
        return first_k(neighbors, self._locations.search.rows, length, self.n_jobs)

    def _degrees(
        self, points: Array, own: Array, nearest: Array, *, explain: bool = False
    ) -> Degrees:
        locations = self._locations
        given = locations.search.rows, points, own.astype(np.int64), nearest
        found = degrees(self._shared, *given, self.n_jobs, explain=explain)
        return found._replace(scores=found.scores / locations.space.scale)
