"""Base detectors for outliers that come in groups, and so make each other look common.

They are given robust z-scores, in a sample with NaN for labels. Each detector returns a
contribution for each value, which is 0 for a label or a missing value.
"""

import numpy as np
from scipy import sparse

from skoutlier._core.calibration import group_threshold
from skoutlier._core.types import Array

#: A column with fewer distinct values has gaps by nature.
_FEWEST_VALUES = 20
#: Each column has two sides that may show a gap by chance, so theirs must be wider.
_COLUMN_GAP = 1.5
#: More rows than this beyond a gap in the distance are a regular minority.
_REGULAR = 200
#: So are more than this share beyond gaps in single columns, if they are this many.
_REGULAR_SHARE, _FEWEST_REGULAR = 0.06, 100
#: A z-score beyond this is far out.
_FAR = 3
#: The unit of distances in two normal columns. A smaller one would magnify chance.
_LEAST_UNIT = 0.55


class Minorities:
    """The far values that a label explains, such as a truck's weight among cars.

    A label explains a column if over 1% of the rows have it, and nearly all of them lie
    far out there.
    """

    def __init__(self, codes: Array, sample: Array, is_label: Array) -> None:
        #: For a column of labels, the codes that explain something, and which columns.
        self._explained: dict[int, tuple[Array, Array]] = {}
        is_far = sparse.csc_array((np.abs(sample) > _FAR).T, dtype=float)
        for k in np.flatnonzero(is_label).tolist() if is_far.nnz else []:
            labels, inverse, counts = np.unique(
                codes[:, k], return_inverse=True, return_counts=True
            )
            members = sparse.eye_array(len(labels), format="csr")[inverse]
            least = np.maximum(0.9 * counts, max(5, len(sample) / 100))
            explains = (is_far @ members).toarray() >= least
            if (some := explains.any(axis=0)).any():
                self._explained[k] = labels[some], explains.T[some]

    def blank(self, codes: Array, rows: Array) -> Array:
        """Return the z-scores ``rows`` with NaN where their ``codes`` explain them."""
        for k, (labels, explains) in self._explained.items():
            rows = np.where((codes[:, [k]] == labels) @ explains, np.nan, rows)
        return rows


class Floors:
    """How rare it is to have a column's lowest value, if rows pile up there.

    Failures and missing data are often recorded as 0, or as a code below all real values.
    """

    def __init__(self, sample: Array) -> None:
        self._lowest = lowest = np.fmin.reduce(sample)
        second = np.fmin.reduce(np.where(sample > lowest, sample, np.nan))
        n_lowest, n_second = np.sum(sample == lowest, 0), np.sum(sample == second, 0)
        rarity = np.log((np.sum(~np.isnan(sample), 0) + 1) / (n_lowest + 1))
        self._rarity = rarity * (n_lowest > 2 * n_second + 2)

    def __call__(self, rows: Array) -> Array:
        return (rows <= self._lowest) * self._rarity


class Distance:
    """How far a row lies from the medians, damped so that long tails add little."""

    def __init__(self, sample: Array) -> None:
        n_values = 1 + np.sum(np.diff(np.sort(sample.T)) > 0, axis=1)
        self.is_measured = n_values >= _FEWEST_VALUES
        #: The sample's distances, in rising order.
        self.ordered = np.sort(self(sample).sum(axis=1))
        self._median, high = np.quantile(self.ordered, [0.5, 0.9])
        self._unit = max(high - self._median, _LEAST_UNIT)

    def __call__(self, rows: Array) -> Array:
        return np.fmax(np.log1p(rows**2 / 4), 0) * self.is_measured

    def standardise(self, distances: Array) -> Array:
        """Scale them so that the sample's median is 0, and its 90th percentile 1."""
        return np.maximum(distances - self._median, 0) / self._unit


class Gaps:
    """Whether a wide gap parts a row from most of the rows.

    The gap may lie in a single column, or in the ``distance``. The sample is drawn from
    a table of ``n_rows``.
    """

    def __init__(self, sample: Array, distance: Distance, n_rows: int) -> None:
        # A column's lower side is the upper side of its negative.
        sides = np.vstack([-sample.T, sample.T])
        limits = np.full(len(sides), np.inf)
        for j in np.flatnonzero(np.tile(distance.is_measured, 2)):
            values = np.sort(sides[j, ~np.isnan(sides[j])])
            limits[j] = group_threshold(values, _COLUMN_GAP)
        # Many rows beyond gaps show codes or clusters, so only the smallest groups count.
        is_beyond = sides > limits[:, None]
        order = is_beyond.sum(axis=1).argsort(kind="stable")
        shares = np.logical_or.accumulate(is_beyond[order]).mean(axis=1)
        most = np.clip(_FEWEST_REGULAR / n_rows, _REGULAR_SHARE, 0.1)
        limits[order[shares > most]] = np.inf
        self._low, self._high = limits.reshape(2, -1) * [[-1], [1]]

        gap = group_threshold(distance.ordered)
        is_regular = np.mean(distance.ordered > gap) * n_rows > _REGULAR
        self._farthest = np.inf if is_regular else gap

    def __call__(self, rows: Array, terms: Array) -> Array:
        """Keep those ``terms`` of the rows' distances that put them beyond a gap."""
        is_far = np.einsum("ij->i", terms)[:, None] > self._farthest
        return terms * (is_far | (rows < self._low) | (rows > self._high))
