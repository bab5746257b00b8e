"""Putting columns on one scale, whatever their units and their wildest values."""

from typing import NamedTuple

import numpy as np

from skoutlier._core.magnitude import ROUNDING
from skoutlier._core.types import Array
from skoutlier._numba.compiling import kernel, read_only
from skoutlier._numba.threads import map_chunks, map_rows

# Standardised values stop here, so that no square or sum overflows.
_LIMIT = 1e6
# Another value in a constant column stands out like one row in a thousand would.
_ODD_ONE_OUT = 32.0
# Standardised values this close are equal, also after a trip through float32.
SAME = 1e-6


class Scaling(NamedTuple):
    """What a sample shows of each column."""

    center: Array
    #: The standard deviation, or 0 for a constant column.
    spread: Array
    #: The range, in standardised units.
    span: Array
    #: The chance that two rows hold the same value: near 0 for a measurement, and
    #: 0.5 or more for a flag.
    ties: Array

    def standardise(self, X: Array, n_jobs: int | None = 1) -> Array:
        """Return rows in standard deviations from the centre. Gaps stay NaN."""
        X, rows = read_only(X), np.empty(X.shape)
        map_chunks(
            lambda a, b: _standardise(X[a:b], self.center, self.spread, rows[a:b]),
            len(X),
            1e6 / X.shape[1],
            n_jobs,
        )
        return rows


def fit_scaling(X: Array, n_jobs: int | None) -> Scaling:
    """Measure the columns of a sample, leaving out gaps and infinities."""

    def measure(some: Array) -> Array:
        columns = np.array(some, np.float64, order="C")
        columns[np.isinf(columns)] = np.nan
        columns.sort()
        facts = np.empty((len(columns), 4))
        _measure(columns, facts)
        return facts

    return Scaling(*map_rows(measure, X.T, n_jobs).T.copy())


@kernel
def _measure(sorted_columns: Array, facts: Array) -> None:
    for j in range(len(sorted_columns)):
        values, n = sorted_columns[j], 0
        while n < len(values) and not np.isnan(values[n]):
            n += 1
        center, spread, span, ties = values[0] if n else 0.0, 0.0, _ODD_ONE_OUT, 1.0
        if n and values[n - 1] - values[0] > ROUNDING * abs(values[0]):
            # A gross value, such as 999999 for "unknown", would flatten all the others.
            low, high = values[n // 100], values[n - 1 - n // 100]
            reach = 3 * (high - low) if high - low > ROUNDING * abs(low) else np.inf
            low, high = max(low - reach, values[0]), min(high + reach, values[n - 1])
            half_range, variance = high / 2 - low / 2, 0.0
            for i in range(n):  # From 0 to 1, where squares are safe.
                values[i] = (min(max(values[i], low), high) / 2 - low / 2) / half_range
            mean = values[:n].sum() / n
            n_pairs = run = 0
            for i in range(n):
                variance += (values[i] - mean) ** 2 * (1 / n)
                run = run + 1 if i and values[i] - values[i - 1] < SAME / 10 else 0
                n_pairs += run
            center = low * (1 - mean) + high * mean
            spread, span = 2 * np.sqrt(variance) * half_range, 1 / np.sqrt(variance)
            ties = 2 * n_pairs / (n * (n - 1))
        facts[j, 0], facts[j, 1], facts[j, 2], facts[j, 3] = center, spread, span, ties


@kernel
def _standardise(X: Array, center: Array, spread: Array, rows: Array) -> None:
    for i in range(len(X)):
        for j in range(X.shape[1]):
            offset = X[i, j] - center[j]
            z = 0.0 if abs(offset) <= ROUNDING * abs(center[j]) else offset / spread[j]
            limit = _LIMIT if spread[j] > 0 else _ODD_ONE_OUT
            rows[i, j] = limit if z > limit else -limit if z < -limit else z
