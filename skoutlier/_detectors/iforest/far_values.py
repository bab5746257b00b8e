"""The forest's guard for values far beyond the rest of their column.

A tree splits only within its sample's range, and on one column at a time. So it cannot
tell how far out a value is, and among many columns it seldom looks at the right one.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skoutlier._core.magnitude import differ
from skoutlier._core.robust import sorted_columns
from skoutlier._core.types import Array, Rows
from skoutlier._numba.compiling import inlined, kernel, read_only
from skoutlier._numba.threads import map_rows

_SAMPLE_SIZE = 1024
#: A value this many times as far from the median as the next is an outlier, and is
#: left out when the tail is estimated.
_GAP = 8
#: The ratio of distance to limit is capped here, or a score would round to 1.
MOST_RATIO = 1e7


class ColumnLimits(NamedTuple):
    """A value is far if its distance from ``median`` exceeds ``limit``."""

    median: Array
    limit: Array

    @classmethod
    def of(cls, X: Rows) -> "ColumnLimits":
        """Measure evenly spread rows. A nearly constant column gets the limit 0."""
        sample = X[:: -(-X.shape[0] // _SAMPLE_SIZE)]
        median, limit = np.zeros((2, X.shape[1]))
        used: Array | slice = slice(None)
        if sparse.issparse(X):
            # A column with fewer stored values has the median 0, and no limit.
            n_stored = np.bincount(sample.indices)
            used = np.flatnonzero(n_stored >= min(sample.shape[0] / 64, 4))
            sample = sample[:, used].toarray()
        median[used], limit[used] = map_rows(_measure_columns, sample.T, 1).T
        return cls(median, limit)

    def for_all_columns(self) -> "ColumnLimits":
        """Lend the widest limit to the columns that have none."""
        widest = self.limit.max() or np.inf
        return self._replace(limit=np.where(self.limit > 0, self.limit, widest))

    def raise_scores(self, X: Rows, scores: Array) -> None:
        """Move the scores of rows with a far value towards 1, in place."""
        _raise_scores(self._farthest(X)[0], scores)

    def blame_far_values(self, X: Rows, contributions: Rows) -> Rows:
        """Give a far value the part of the score that it added."""
        ratios, columns = self._farthest(X)
        rows = np.flatnonzero(ratios > 1)
        totals = contributions[rows].sum(axis=1)
        added = (np.minimum(ratios[rows], 1e3) ** 2 - 1) * totals
        if sparse.issparse(X):
            return contributions + sparse.csr_array(
                (added, (rows, columns[rows])), X.shape
            )
        contributions[rows, columns[rows]] += added
        return contributions

    def _farthest(self, X: Rows) -> tuple[Array, Array]:
        """Return each row's greatest distance in units of the limits, and its column."""
        if not sparse.issparse(X):
            return _farthest_values(read_only(X), self.median, self.limit)
        # Only where the median is not zero does an absent value have a distance.
        median = sparse.csr_array(self.median[None])[np.zeros(X.shape[0], int)]
        ratios = sparse.csr_array(abs(X - median))
        with np.errstate(over="ignore", invalid="ignore"):
            ratios.data = np.nan_to_num(ratios.data / self.limit[ratios.indices])
        return ratios.max(axis=1).toarray().ravel(), ratios.argmax(axis=1).ravel()


def _measure_columns(columns: Array) -> Array:
    return _medians_and_limits(sorted_columns(columns.T))


@kernel
def _medians_and_limits(ordered: Array) -> Array:
    found = np.zeros((len(ordered), 2))
    for column, values in enumerate(ordered):
        n_known = len(values)
        while n_known and np.isnan(values[n_known - 1]):  # NaN sorts last.
            n_known -= 1
        if n_known:
            found[column, 0] = values[n_known // 2]
            found[column, 1] = _limit(values[:n_known])
    return found


@inlined
def _limit(values: Array) -> float:
    """Return the distance from the median that one value in 10,000 should exceed.

    The tail is taken for a power law, which is heavier than most, through the 90th and
    99th percentiles of the distances other than zero.
    """
    median, n_nonzero = values[len(values) // 2], 0
    for value in values:
        n_nonzero += differ(value, median)
    if len(values) < 5 or n_nonzero < min(2 + len(values) // 32, 4):
        return 0.0  # Too few for a tail.
    # Only a tenth of the rows can be outliers: a larger group is a cluster.
    max_outliers = min(len(values) // 10 + 1, n_nonzero // 2)
    # The greatest distances, in falling order, come from the two ends of the values.
    distances = np.empty(max_outliers + n_nonzero // 10 + 1)
    low, high, n_outliers = 0, len(values) - 1, 0
    for rank in range(len(distances)):
        below, above = median - values[low], values[high] - median
        low, high = low + (below >= above), high - (below < above)
        distances[rank] = max(below, above)
        if 0 < rank <= max_outliers and distances[rank - 1] > _GAP * distances[rank]:
            n_outliers = rank
    p99 = distances[n_outliers + n_nonzero // 100]
    p90 = distances[n_outliers + n_nonzero // 10]
    return p99 * min(max((p99 / p90) ** 2, 2.5), 25.0)


@kernel
def _raise_scores(ratios: Array, scores: Array) -> None:
    for row, ratio in enumerate(ratios):
        if ratio > 1:
            scores[row] = 1 - (1 - scores[row]) / min(ratio, MOST_RATIO) ** 2


@kernel
def _farthest_values(X: Array, median: Array, limit: Array) -> tuple[Array, Array]:
    """Only far values are reported, so that the usual row needs no division."""
    ratios, columns = np.zeros(len(X)), np.zeros(len(X), np.intp)
    for row in range(len(X)):
        n_far = 0
        for column in range(X.shape[1]):
            n_far += abs(X[row, column] - median[column]) > limit[column]
        for column in range(X.shape[1] if n_far else 0):
            ratio = abs(X[row, column] - median[column]) / limit[column]
            if ratio > ratios[row]:
                ratios[row], columns[row] = ratio, column
    return ratios, columns
