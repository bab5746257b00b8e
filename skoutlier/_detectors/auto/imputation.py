"""Imputing missing values so that they raise no alarm.

A column's median would break its correlations, and a regression could land between two
clusters. So a missing value is taken from the nearest normal row, and moved along the
correlations by as much as the two rows differ elsewhere.
"""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._numba.compiling import kernel

_N_NEIGHBORS = 256
#: Wider tables have no correlation matrix, so a value is taken as it is.
_MOST_COLUMNS = 200
#: Scales, correlations and moves count a standardised value as this much at most.
_CLIP = 4.0


class Imputer:
    """Learns from robust z-scores, in random order, and completes others."""

    def __init__(self, rows: Array, is_label: Array) -> None:
        n_known = np.maximum(np.count_nonzero(rows == rows, axis=0), 1)
        squares = np.nansum(np.clip(rows, -10 * _CLIP, 10 * _CLIP) ** 2, axis=0)
        self._scale = np.sqrt(squares / n_known) + 1e-3
        rows = rows / self._scale
        # A label or a flag keeps its neighbour's value, as no other would be valid.
        is_flag = np.count_nonzero(rows == 0, axis=0) > 0.4 * n_known
        self._movable = ~(is_label | is_flag) & (rows.shape[1] <= _MOST_COLUMNS)
        self._precision = np.empty((0, 0))
        if self._movable.any():
            self._precision = _pairwise_precision(np.clip(rows, -_CLIP, _CLIP))
        rows = self._complete(rows[: 2 * _N_NEIGHBORS])
        weighted = rows @ self._precision if self._movable.any() else rows
        distances = np.einsum("ij,ij->i", weighted, rows)
        is_normal = distances <= np.sort(distances)[len(rows) * 19 // 20]
        self._neighbors = rows[is_normal][:_N_NEIGHBORS].T.copy()

    def __call__(self, rows: Array) -> Array:
        if not (is_missing := np.isnan(rows)).any():
            return rows
        imputed = self._impute_from(self._neighbors, rows / self._scale)
        return np.where(is_missing, imputed * self._scale, rows)

    def _impute_from(self, neighbors: Array, rows: Array) -> Array:
        rows = rows.copy()
        _impute(rows, neighbors, self._precision, self._movable)
        return rows

    def _complete(self, rows: Array) -> Array:
        """Complete the future neighbours: first from the medians, then from each other."""
        if not (is_missing := np.isnan(rows)).any():
            return rows
        rows = self._impute_from(np.zeros((rows.shape[1], 1)), rows)
        for column in np.flatnonzero(is_missing.any(axis=0))[:_MOST_COLUMNS]:
            if not (lacks := is_missing[:, column]).all():
                blanked = rows[lacks]
                blanked[:, column] = np.nan
                rows[lacks] = self._impute_from(rows[~lacks].T.copy(), blanked)
        return rows


def _pairwise_precision(rows: Array) -> Array:
    """Invert the covariance, each entry taken from the rows that have both columns."""
    is_missing = np.isnan(rows)
    values, known = np.where(is_missing, 0, rows), 1.0 - is_missing
    counts = np.maximum(known.T @ known, 1)
    means = values.T @ known / counts
    spreads = np.sqrt(np.maximum((values**2).T @ known / counts - means**2, 0) + 1e-3)
    correlations = (values.T @ values / counts - means * means.T) / spreads / spreads.T
    correlations *= counts / (counts + len(counts) / 4)
    np.fill_diagonal(correlations, 1)
    covariance = correlations * np.outer(spreads.diagonal(), spreads.diagonal())
    # Being put together in pairs, the matrix may not be positive definite.
    variances, axes = np.linalg.eigh(covariance)
    return axes / np.maximum(variances, 1e-3 - 2 * min(variances[0], 0)) @ axes.T


@kernel
def _impute(rows: Array, neighbors: Array, precision: Array, movable: Array) -> None:
    """``neighbors`` has a column for each one, so that the loops over them vectorise."""
    n_columns, n_neighbors = neighbors.shape
    distances, offsets = np.empty(n_neighbors), np.empty(n_columns)
    moving = np.empty(n_columns, np.intp)
    system = np.empty((len(precision), len(precision) + 1))
    for row in rows:
        is_complete = True
        for j in range(n_columns):
            is_complete &= not np.isnan(row[j])
        if is_complete:
            continue
        distances[:] = 0
        for j in range(n_columns):
            value = row[j]
            if not np.isnan(value):
                for k in range(n_neighbors):
                    distances[k] += (value - neighbors[j, k]) ** 2
        nearest = n_moving = 0
        for k in range(n_neighbors):
            nearest = k if distances[k] < distances[nearest] else nearest
        for j in range(n_columns):
            if np.isnan(row[j]):
                row[j], moving[n_moving] = neighbors[j, nearest], j
                n_moving += movable[j]
            offsets[j] = min(max(row[j] - neighbors[j, nearest], -_CLIP), _CLIP)

        # The moves that bring the row closest to its neighbour in Mahalanobis distance.
        for a in range(n_moving):
            for b in range(n_moving):
                system[a, b] = precision[moving[a], moving[b]]
            system[a, n_moving] = 0
            for j in range(n_columns):
                system[a, n_moving] -= precision[moving[a], j] * offsets[j]
        _eliminate(system, n_moving)
        for a in range(n_moving):
            row[moving[a]] += system[a, n_moving] / system[a, a]


@kernel
def _eliminate(system: Array, n: int) -> None:
    """Make n positive definite equations diagonal; column n is the right-hand side."""
    for a in range(n):
        for b in range(n):
            if b != a:
                factor = system[b, a] / system[a, a]
                for c in range(a, n + 1):
                    system[b, c] -= factor * system[a, c]
