"""Putting columns on one scale, whatever their units and their wildest values.

A gross value, as ``_core.robust`` finds them, has no part in the scale.
"""

from typing import NamedTuple

import numpy as np

from skoutlier._core.magnitude import ROUNDING, differ
from skoutlier._core.robust import GROSS_GAP, range_without_gross, sorted_columns
from skoutlier._core.types import Array
from skoutlier._numba.compiling import kernel, read_only
from skoutlier._numba.threads import map_chunks, map_rows

#: Standardised values this close are equal, also after a trip through float32.
SAME = 1e-6
# Standardised values are clipped here, so that no square or sum overflows.
_LIMIT = 1e6
# What any other value in a constant column becomes: the z-score of one odd row in 1,000.
_OFF_CONSTANT = 32.0


class Scaling(NamedTuple):
    """Each column's scale. The last three are in standardised units."""

    center: Array
    #: The standard deviation, or 0 for a constant column.
    spread: Array
    #: The range.
    span: Array
    #: Values outside these are gross.
    low: Array
    high: Array

    def standardise(self, X: Array, n_jobs: int | None = 1) -> Array:
        """Return rows in standard deviations from the centre."""
        X, rows = read_only(X), np.empty(X.shape)
        map_chunks(
            lambda a, b: _standardise(X[a:b], self.center, self.spread, rows[a:b]),
            len(X),
            1e6 / X.shape[1],
            n_jobs,
        )
        return rows

    def gross_rows(self, rows: Array) -> Array:
        """Return the positions of the standardised rows that hold a gross value."""
        return _gross_rows(rows, self.low, self.high)

    def excesses(self, rows: Array) -> Array:
        """Return how many ranges each standardised value lies outside the limits."""
        return abs(rows - rows.clip(self.low, self.high)) / self.span


class ColumnStatistics(NamedTuple):
    """What else a fit needs to know of each column."""

    #: The chance that two rows hold the same value: near 0 for a measurement, and
    #: 0.5 or more for a flag.
    tie_rate: Array
    #: The second lowest and the second highest value, standardised.
    second_lowest: Array
    second_highest: Array


def fit_scaling(
    X: Array, max_gross: int, n_jobs: int | None
) -> tuple[Scaling, ColumnStatistics]:
    """Measure the columns of a sample of two rows or more.

    More than ``max_gross`` far values on one side of a column are a group, not gross.
    """

    def measure(some: Array) -> Array:
        columns = sorted_columns(some.T)
        least, most = range_without_gross(columns)
        return _measure(columns, least, most, min(max_gross, len(X) // 2))

    fields = map_rows(measure, X.T, n_jobs).T.copy()
    return Scaling(*fields[:5]), ColumnStatistics(*fields[5:])


def shaped(values: Array, *shape: int) -> Array:
    """Return an array from a model file in the shape that the kernels rely on."""
    return np.array(values, np.float64, order="C").reshape(shape)


@kernel
def _measure(columns: Array, least: Array, most: Array, max_gross: int) -> Array:
    """Return for each column the fields of ``Scaling`` and of ``ColumnStatistics``."""
    fields = np.empty((len(columns), 8))
    for j, column in enumerate(columns):
        first = np.searchsorted(column, least[j])
        values = column[first : np.searchsorted(column, most[j], "right")]
        n = len(values)
        if not differ(values[0], values[-1]):
            fields[j] = values[0], 0.0, _OFF_CONSTANT, -np.inf, np.inf, 1.0, 0.0, 0.0
            continue
        # A long tail would flatten the other values, so it is clipped to [low, high].
        low, high = values[n // 100], values[n - 1 - n // 100]
        margin = 3 * (high - low) if differ(low, high) else np.inf
        low, high = max(low - margin, values[0]), min(high + margin, values[-1])

        # The rest is computed with low at 0 and high at 1, where no square overflows.
        unit_column = (column / 2 - low / 2) / (high / 2 - low / 2)
        kept = unit_column[first : first + n]
        gap = GROSS_GAP * (kept[-1] - kept[0])
        lowest = min(kept[0], max(unit_column[max_gross], -1e300)) - gap
        highest = max(kept[-1], min(unit_column[-1 - max_gross], 1e300)) + gap
        for i in range(n):
            kept[i] = min(max(kept[i], 0.0), 1.0)
        mean, variance = kept.sum() / n, 0.0
        n_tied_pairs = n_tied_before = 0
        for i in range(n):
            variance += (kept[i] - mean) ** 2 * (1 / n)
            is_tie = i > 0 and kept[i] - kept[i - 1] < SAME / 10
            n_tied_before = n_tied_before + 1 if is_tie else 0
            n_tied_pairs += n_tied_before
        span = 1 / np.sqrt(variance)
        fields[j] = (
            low * (1 - mean) + high * mean,  # center
            2 * np.sqrt(variance) * (high / 2 - low / 2),  # spread
            span,
            (lowest - mean) * span,  # low
            (highest - mean) * span,  # high
            2 * n_tied_pairs / (n * (n - 1)),  # tie_rate
            (kept[1] - mean) * span,  # second_lowest
            (kept[-2] - mean) * span,  # second_highest
        )
    return fields


@kernel
def _standardise(X: Array, center: Array, spread: Array, rows: Array) -> None:
    for i in range(len(X)):
        for j in range(X.shape[1]):
            offset = X[i, j] - center[j]
            z = 0.0 if abs(offset) <= ROUNDING * abs(center[j]) else offset / spread[j]
            limit = _LIMIT if spread[j] > 0 else _OFF_CONSTANT
            rows[i, j] = limit if z > limit else -limit if z < -limit else z


@kernel
def _gross_rows(rows: Array, low: Array, high: Array) -> Array:
    found, n_found = np.empty(len(rows), np.int64), 0
    for i in range(len(rows)):
        n_gross = 0
        for j in range(rows.shape[1]):
            n_gross += (rows[i, j] < low[j]) | (rows[i, j] > high[j])
        found[n_found] = i
        n_found += n_gross > 0
    return found[:n_found]
