"""Filling gaps with values that raise no alarm.

A column's median would break its correlations, and a regression could land between two
clusters. So a gap takes the value of the nearest typical row, moved along the
correlations by as much as the two rows differ elsewhere.
"""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.sampled.covariance import MOST_COLUMNS
from skoutlier._detectors.sampled.scaling import Scaling
from skoutlier._numba.compiling import kernel

_N_DONORS = 256
# Correlations and moves count a standardised value as this much at most.
_CLIP = 4.0


class GapFiller:
    """Learns from standardised rows in random order, and fills others like them."""

    def __init__(self, rows: Array, scaling: Scaling) -> None:
        # A flag or a category keeps its donor's value, as no other would be valid.
        self._movable = (scaling.ties < 0.25) & (rows.shape[1] <= MOST_COLUMNS)
        self._precision = np.empty((0, 0))
        if self._movable.any():
            clipped = np.clip(rows, -_CLIP, _CLIP)
            self._precision = _inverse(_pairwise_covariance(clipped))
        donors = self._complete(rows[: 2 * _N_DONORS])
        weighted = donors @ self._precision if self._movable.any() else donors
        oddness = np.einsum("ij,ij->i", weighted, donors)
        self._donors = donors[oddness <= np.quantile(oddness, 0.95)][
            :_N_DONORS
        ].T.copy()

    def __call__(self, rows: Array) -> Array:
        return self._fill_from(self._donors, rows) if np.isnan(rows).any() else rows

    def _fill_from(self, donors: Array, rows: Array) -> Array:
        rows = rows.copy()
        _fill(rows, donors, self._precision, self._movable)
        return rows

    def _complete(self, rows: Array) -> Array:
        """Fill the future donors: first from the centre, then from each other."""
        gaps = np.isnan(rows)
        if not gaps.any():
            return rows
        rows = self._fill_from(np.zeros((rows.shape[1], 1)), rows)
        # Columns with the same gaps, such as a category's flags, share their donors.
        patterns, of_column = np.unique(gaps.T, axis=0, return_inverse=True)
        for number, lacking in enumerate(patterns[:MOST_COLUMNS]):
            if lacking.any() and not lacking.all():
                blanked = np.where(of_column.ravel() == number, np.nan, rows[lacking])
                rows[lacking] = self._fill_from(rows[~lacking].T.copy(), blanked)
        return rows


def _pairwise_covariance(rows: Array) -> Array:
    """Take each correlation from the rows that have both of its columns."""
    gaps = np.isnan(rows)
    values = np.where(gaps, 0, rows)
    # Without gaps, one column of ones stands for all.
    known = ~(gaps if gaps.any() else gaps[:, :1]) * 1.0
    counts = np.broadcast_to(np.maximum(known.T @ known, 1), (rows.shape[1],) * 2)
    means = values.T @ known / counts
    spreads = np.sqrt(np.maximum((values**2).T @ known / counts - means**2, 0) + 1e-3)
    correlations = (values.T @ values / counts - means * means.T) / spreads / spreads.T
    correlations *= counts / (counts + len(counts) / 4)
    np.fill_diagonal(correlations, 1)
    return correlations * np.outer(spreads.diagonal(), spreads.diagonal())


def _inverse(covariance: Array) -> Array:
    """Invert a matrix that, being put together in pairs, may not be positive."""
    variances, axes = np.linalg.eigh(covariance)
    return axes / np.maximum(variances, 1e-3 - 2 * min(variances[0], 0)) @ axes.T


@kernel
def _fill(rows: Array, donors: Array, precision: Array, movable: Array) -> None:
    """``donors`` has a column for each donor, so that the loops over them vectorise."""
    n_columns, n_donors = donors.shape
    distances, offsets = np.empty(n_donors), np.empty(n_columns)
    moving = np.empty(n_columns, np.intp)
    system = np.empty((len(precision), len(precision) + 1))
    for row in rows:
        complete = True
        for j in range(n_columns):
            complete &= not np.isnan(row[j])
        if complete:
            continue
        for d in range(n_donors):
            distances[d] = 0
        for j in range(n_columns):
            value = row[j]
            if not np.isnan(value):
                for d in range(n_donors):
                    distances[d] += (value - donors[j, d]) ** 2
        donor = n_moving = 0
        for d in range(n_donors):
            donor = d if distances[d] < distances[donor] else donor
        for j in range(n_columns):
            if np.isnan(row[j]):
                row[j], moving[n_moving] = donors[j, donor], j
                n_moving += movable[j]
            offsets[j] = min(max(row[j] - donors[j, donor], -_CLIP), _CLIP)

        # The moves that bring the row closest to its donor, in Mahalanobis distance.
        for a in range(n_moving):
            for b in range(n_moving):
                system[a, b] = precision[moving[a], moving[b]]
            system[a, n_moving] = 0
            for j in range(n_columns):
                system[a, n_moving] -= precision[moving[a], j] * offsets[j]
        _solve(system, n_moving)
        for a in range(n_moving):
            row[moving[a]] += system[a, n_moving] / system[a, a]


@kernel
def _solve(system: Array, n: int) -> None:
    """Make n positive definite equations diagonal; column n is the right-hand side."""
    for a in range(n):
        for b in range(n):
            if b != a:
                factor = system[b, a] / system[a, a]
                for c in range(a, n + 1):
                    system[b, c] -= factor * system[a, c]
