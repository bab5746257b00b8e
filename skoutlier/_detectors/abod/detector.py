"""Angle-based outlier detection."""

from collections.abc import Iterable
from itertools import repeat
from numbers import Integral

import numpy as np

from skoutlier._core.types import Array, Rows
from skoutlier._core.validation import check_choice, check_count, check_number
from skoutlier._detectors.abod.angles import LEAST_VARIANCE, angle_scores, core_hours
from skoutlier._detectors.neighbor_base import NeighborDetector, lower_dense
from skoutlier._neighbors import Neighbors, Search, Space, first_k

_MOST_ROWS_FOR_ALL_PAIRS = 50_000
#: Lists longer than 1,000 may hold this many entries in all (2.4 GB).
_MOST_ENTRIES = 200_000_000
_MOST_HOURS = 1


class ABODDetector(NeighborDetector):
    """Score each row by how narrow the angles are under which it sees other rows.

    A row inside a cluster sees others in all directions, and an outlier sees them all
    on one side. Angles keep their contrast in many columns, where distances lose it.
    The factor is the variance of ``<b, c> / (|b|^2 |c|^2)`` over all pairs of offsets
    ``b``, ``c`` to the nearest distinct rows. See :doc:`/methods/abod`.

    Parameters
    ----------
    n_neighbors : int, float or None, default=20
        The number of neighbours (2 or more), or their share of the rows. ``None``
        takes all rows, of which there may be 50,000 distinct ones.
    weighted : bool, default=True
        Weigh a pair by ``1 / (|b| |c|)``, as the paper and ELKI do. PyOD does not.
    contamination : "auto" or float, default="auto"
        The share of training rows to flag, from 0 to 0.5. With "auto" the cut lies
        1.5 interquartile ranges above the training scores' third quartile.
    threshold : float, default=None
        Flag the rows whose outlier score is above this, in place of ``contamination``.
    n_jobs : int, default=None
        The number of threads. ``None`` uses all cores that the process may use.

    Attributes
    ----------
    outlier_scores_ : ndarray of shape (n_samples,)
        Minus the logarithm of each training row's factor, kept finite.
    labels_ : ndarray of shape (n_samples,)
        -1 for an outlier, +1 otherwise.
    offset_ : float
        Minus the cut.
    n_neighbors_ : int
        The number of neighbours that was used.

    References
    ----------
    Kriegel, Schubert and Zimek (2008), "Angle-based outlier detection in
    high-dimensional data".

    Examples
    --------
    >>> from skoutlier import ABODDetector
    >>> X = [[0, 0], [1, 0.1], [0, 2], [3, 1.2], [2, 4], [9, 1]]
    >>> ABODDetector(n_neighbors=None).fit(X).abof_.round(5).tolist()
    [0.00892, 0.04499, 0.01119, 0.00468, 0.00078, 1e-05]
    """

    _fence_reach, _lattice_spread = 1.5, 1.0
    _is_swayed_by_a_twin = True

    def __init__(
        self,
        n_neighbors: float | None = 20,
        *,
        weighted: bool = True,
        contamination: float | str = "auto",
        threshold: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weighted = weighted
        self.contamination = contamination
        self.threshold = threshold
        self.n_jobs = n_jobs

    @property
    def abof_(self) -> Array:
        """Each training row's angle-based outlier factor. A small one marks an outlier."""
        return np.exp(-self.outlier_scores_.clip(-700, 700))

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_choice(self.weighted, "weighted", (False, True))

    def _check_n_neighbors(self, n_neighbors: float | None) -> None:
        if isinstance(n_neighbors, Integral):
            check_count(n_neighbors, "n_neighbors", minimum=2)
        elif n_neighbors is not None:
            check_number(
                n_neighbors,
                "n_neighbors",
                min_val=0,
                max_val=1,
                include_boundaries="right",
            )

    def _resolve_k(self, n_neighbors: float | None, n_rows: int) -> int:
        if isinstance(n_neighbors, Integral):
            return super()._resolve_k(n_neighbors, n_rows)
        share = 1 if n_neighbors is None else n_neighbors
        return min(max(2, round(share * n_rows)), n_rows - 1)

    def _takes_all(self, k: int) -> bool:
        return k == self.n_samples_fit_ - 1

    def _list_length(self, k: int) -> int:
        # All rows need no list, except of those that are summed apart and that explain.
        return min(k, 20) if self._takes_all(k) else k

    def _build_search(self, points: Rows, space: Space, k: int) -> Search:
        n_rows = len(points)
        if self._takes_all(self.n_neighbors_) and n_rows > _MOST_ROWS_FOR_ALL_PAIRS:
            raise ValueError(
                f"ABOD over all pairs takes at most {_MOST_ROWS_FOR_ALL_PAIRS:,} distinct "
                f"rows, and X has {n_rows:,}. Set n_neighbors to a number, such as 20."
            )
        if k > 1000 and n_rows * k > _MOST_ENTRIES:
            raise ValueError(
                f"{k:,} neighbours for each of {n_rows:,} distinct rows are more than the "
                f"limit of {_MOST_ENTRIES:,} in all. Set n_neighbors to 1,000 or less."
            )
        hours = core_hours(points.shape, self.n_neighbors_, k)
        if self.n_neighbors_ > 1000 and hours > _MOST_HOURS:
            raise ValueError(
                f"ABOD with {self.n_neighbors_:,} neighbours in {points.shape[1]:,} "
                f"columns would keep a core busy for about {hours:.2g} hours, and the "
                f"limit is {_MOST_HOURS}. Set n_neighbors to 1,000 or less."
            )
        return super()._build_search(points, space, k)

    def _score_locations(self, neighbors: Neighbors, ks: list[int]) -> Iterable[Array]:
        rows, counts = self._locations.search.rows, self._locations.counts
        if len(rows) == 1:
            return [np.array([-700.0])] * len(ks)  # The largest factor in floats.
        scores = self._angle_scores(rows, np.arange(len(rows)), neighbors, ks)
        # Two locations make no angle, and both have the score of the least variance.
        lowest = scores.min(axis=1) + (np.log(LEAST_VARIANCE) if len(rows) == 2 else 0)
        return map(lower_dense, scores, repeat(counts), ks, lowest)

    def _score_points(self, points: Rows, neighbors: Neighbors) -> Array:
        own = np.full(len(points), -1)
        return self._angle_scores(points, own, neighbors, [self.n_neighbors_])[0]

    def _angle_scores(
        self, points: Array, own: Array, neighbors: Neighbors, ks: list[int]
    ) -> Array:
        locations = self._locations
        rows = locations.search.rows
        n_others = len(rows) - int(own[0] >= 0)
        listed = min(max(map(self._list_length, ks)), n_others)
        nearest = first_k(neighbors, rows, listed, self.n_jobs)
        sizes = np.array(
            [n_others if self._takes_all(k) else min(k, n_others) for k in ks]
        )
        scores = angle_scores(
            points, own, rows, nearest, sizes, bool(self.weighted), self.n_jobs
        )
        return scores - 4 * np.log(locations.space.scale)
