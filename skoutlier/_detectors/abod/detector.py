"""Angle-based outlier detection."""

from numbers import Integral

import numpy as np

from skoutlier._core.calibration import ScoreScale
from skoutlier._core.lookup import fingerprints
from skoutlier._core.types import Array, Rows
from skoutlier._core.validation import check_choice, check_count, check_number
from skoutlier._detectors.abod.angles import angle_scores, count_products
from skoutlier._detectors.unique_row_base import UniqueRowDetector

_MOST_ROWS_FOR_ALL_PAIRS = 50_000
#: Limits for more than 1,000 neighbours: the entries of all lists (2.4 GB), and the
#: multiplications.
_MOST_ENTRIES, _MOST_PRODUCTS = 200_000_000, 2e14


class ABODDetector(UniqueRowDetector):
    """Score each row by how narrow the angles are under which it sees other rows.

    A row inside a cluster sees others in all directions, and an outlier sees them all
    on one side. Angles keep their contrast in many columns, where distances lose it.
    The factor is the variance of ``<b, c> / (|b|^2 |c|^2)`` over all pairs of offsets
    ``b``, ``c`` to the nearest unique rows. See :doc:`/methods/abod`.

    Parameters
    ----------
    n_neighbors : int, float or None, default=20
        The number of neighbours (2 or more), or their share of the rows. ``None``
        takes all rows, of which there may be 50,000 unique ones.
    weighted : bool, default=True
        Weigh a pair by ``1 / (|b| |c|)``, as the paper and ELKI do. PyOD does not.
    contamination : "auto" or float, default="auto"
        The share of training rows to flag, from 0 to 0.5. With "auto" the threshold
        follows the tail of the training scores.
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
        Minus the threshold.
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

    _scale = ScoreScale(per_log=4)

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

    def _resolve_k(self, n_neighbors: float | None, X: Rows) -> int:
        if isinstance(n_neighbors, Integral):
            k = super()._resolve_k(n_neighbors, X)
        else:
            k = min(max(2, round((n_neighbors or 1) * len(X))), len(X) - 1)
        if k > 1000:
            n_unique = len(np.unique(fingerprints(X, self.n_jobs)))
            _check_size(n_unique, X.shape[1], min(k, n_unique), k == len(X) - 1)
        return k

    def _takes_all(self, k: int) -> bool:
        return k == self.n_samples_fit_ - 1

    def _list_length(self, k: int) -> int:
        # With all pairs, only the nearest few rows need to be known in order.
        return min(k, 20) if self._takes_all(k) else k

    def _formula(
        self, points: Array, own: Array, nearest: Array, ks: list[int]
    ) -> Array:
        rows, weighted = self._index.points, bool(self._fitted_params.weighted)
        n_others = len(rows) - int(own[0] >= 0)
        if n_others == 0:
            return np.full((len(ks), 1), -700.0)  # The largest factor in floats.
        if len(rows) <= 3:  # A single angle has no variance, so only distance counts.
            n_others = 1
        sizes = np.minimum(
            [n_others if self._takes_all(k) else k for k in ks], n_others
        )
        scores = angle_scores(points, own, rows, nearest, sizes, weighted, self.n_jobs)
        return scores - 4 * np.log(self._index.metric.scale)

    def _score_of_distance(self, distances: Array) -> Array:
        return 4 * np.log(distances)  # No pair's term exceeds 1 / distance**2.


def _check_size(n_rows: int, n_columns: int, k: int, takes_all: bool) -> None:
    if takes_all and n_rows > _MOST_ROWS_FOR_ALL_PAIRS:
        raise ValueError(
            f"ABOD over all pairs takes at most {_MOST_ROWS_FOR_ALL_PAIRS:,} unique "
            f"rows, and X has {n_rows:,}. Set n_neighbors to a number, such as 20."
        )
    if not takes_all and n_rows * k > _MOST_ENTRIES:
        raise ValueError(
            f"{k:,} neighbours for each of {n_rows:,} unique rows are more than the "
            f"limit of {_MOST_ENTRIES:,} in all. Set n_neighbors to 1,000 or less."
        )
    if (n_products := count_products(n_rows, n_columns, k, takes_all)) > _MOST_PRODUCTS:
        raise ValueError(
            f"ABOD with {k:,} neighbours in {n_columns:,} columns takes {n_products:.1e} "
            f"multiplications, and the limit is {_MOST_PRODUCTS:.0e}. Set n_neighbors "
            "to 1,000 or less."
        )
