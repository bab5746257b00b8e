"""A row beside its normal neighbours, column by column."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from skoutlier._core.magnitude import middle_spans
from skoutlier._core.sparse_rows import Csr, csr_parts
from skoutlier._core.types import Array, Rows
from skoutlier._neighbors import spread_sample
from skoutlier._numba.compiling import kernel

# A standard deviation counts as at most this many ranges of a column's middle 80%.
_WIDEST = 2


class Surroundings(NamedTuple):
    """Some rows beside their q neighbours.

    A sparse row has only the columns in which it or a neighbour holds a value, and
    then columns of zeros.
    """

    #: Each row less its neighbours' mean, of shape (rows, columns).
    deviations: Array
    #: The neighbours less their mean, of shape (rows, q, columns), scaled so that
    #: ``spread.mT @ spread`` is their sample covariance.
    spread: Array
    #: The diagonal of that covariance.
    local_variances: Array
    #: The variances over all the normal rows, with the row itself among them. So a new
    #: row that differs in a constant column is treated as a normal row that did.
    overall_variances: Array
    #: For sparse rows, each column's position in the table, or -1. Else it has no rows.
    columns: Array


class Moments(NamedTuple):
    """The normal rows' number, their means, and their sums of squared deviations."""

    n_rows: int
    means: Array
    squares: Array
    #: The most that a column's variance counts for.
    caps: Array

    @classmethod
    def of(cls, points: Rows, counts: Array) -> "Moments":
        weights, n_rows = counts.astype(float), int(counts.sum())
        if not sparse.issparse(points):
            means, squares = _dense_moments(points, weights)
            return cls(n_rows, means, squares, _caps(points))
        means = weights @ points / n_rows
        columns, n_columns = points.indices, points.shape[1]
        of_entry = weights.repeat(np.diff(points.indptr))
        squares = of_entry * (points.data - means[columns]) ** 2
        n_zeros = n_rows - np.bincount(columns, of_entry, n_columns)
        squares = np.bincount(columns, squares, n_columns) + n_zeros * means**2
        return cls(n_rows, means, squares, _caps(points))


def surround(
    points: Rows, rows: Rows, ids: Array, is_normal: Array, moments: Moments
) -> Surroundings:
    """Set each point beside the rows ``ids[i]``; ``is_normal`` if it is one of ``rows``."""
    n_rows, means, squares, caps = moments
    columns = np.empty((0, 0), np.int64)
    if sparse.issparse(points):
        columns = _columns_held(csr_parts(points), csr_parts(rows), ids, len(means))
        points = _in_columns(csr_parts(points), np.arange(len(ids))[:, None], columns)
        rows = _in_columns(csr_parts(rows), ids, columns)
        ids = np.arange(ids.size, dtype=ids.dtype).reshape(ids.shape)
        means, squares, caps = means[columns], squares[columns], caps[columns]
    deviations, local, overall = np.empty((3, *points.shape))
    spread = np.empty((*ids.shape, points.shape[1]))
    around = Surroundings(deviations, spread, local, overall, columns)
    moments = Moments(n_rows, *np.atleast_2d(means, squares, caps))
    _describe(points, rows, ids, is_normal, moments, around)
    return around


def _caps(points: Rows) -> Array:
    """A code such as -9999 in a few normal rows must not excuse its whole column."""
    sample = points[spread_sample(points.shape[0], 100)]
    used = np.arange(points.shape[1])
    if sparse.issparse(sample):
        used = np.unique(sample.indices)
        sample = sample[:, used].toarray()
    spans = middle_spans(sample, len(sample) // 10)
    caps = np.full(points.shape[1], np.inf)
    caps[used] = np.where(spans > 0, (_WIDEST * spans) ** 2, np.inf)
    return caps


@kernel
def _dense_moments(points: Array, weights: Array) -> tuple[Array, Array]:
    means, squares = np.zeros(points.shape[1]), np.zeros(points.shape[1])
    for i in range(len(points)):
        for j in range(len(means)):
            means[j] += weights[i] * points[i, j]
    means /= weights.sum()
    for i in range(len(points)):
        for j in range(len(means)):
            squares[j] += weights[i] * (points[i, j] - means[j]) ** 2
    return means, squares


@kernel
def _columns_held(points: Csr, rows: Csr, ids: Array, n_columns: int) -> Array:
    """List in rising order the columns in which a point or its neighbours hold a value."""
    most = 1
    for i in range(len(ids)):
        n_values = points[0][i + 1] - points[0][i]
        for row in ids[i]:
            n_values += rows[0][row + 1] - rows[0][row]
        most = max(most, n_values + 1)
    columns, merged = np.full((len(ids), most), n_columns), np.empty(most, np.int64)
    widest = 1
    for i in range(len(ids)):
        known, size = columns[i], points[0][i + 1] - points[0][i]
        for at in range(size):
            known[at] = points[1][points[0][i] + at]
        for row in ids[i]:
            old, at, stop, size = 0, rows[0][row], rows[0][row + 1], 0
            while at < stop or known[old] < n_columns:
                new = rows[1][at] if at < stop else n_columns
                merged[size] = min(known[old], new)
                old, at = old + (known[old] <= new), at + (new <= known[old])
                size += 1
            for place in range(size):
                known[place] = merged[place]
        known[size:] = -1
        widest = max(widest, size)
    return columns[:, :widest].copy()


@kernel
def _in_columns(rows: Csr, ids: Array, columns: Array) -> Array:
    """Return the rows ``ids[i]`` as dense ones, in the columns ``columns[i]``."""
    dense = np.zeros((ids.size, columns.shape[1]))
    for i in range(len(ids)):
        for n, row in enumerate(ids[i]):
            place = 0
            for at in range(rows[0][row], rows[0][row + 1]):
                while columns[i, place] != rows[1][at]:
                    place += 1
                dense[i * ids.shape[1] + n, place] = rows[2][at]
    return dense


@kernel
def _describe(
    points: Array,
    rows: Array,
    ids: Array,
    is_normal: Array,
    moments: Moments,
    around: Surroundings,
) -> None:
    """The moments have a row for each point, or one for all."""
    q, n_columns = ids.shape[1], points.shape[1]
    for i in range(len(points)):
        point, deviations, local = (
            points[i],
            around.deviations[i],
            around.local_variances[i],
        )
        deviations[:] = 0
        local[:] = 0
        # Offsets from the row come first: they are exactly zero in a constant column.
        for n in range(q):
            row = rows[ids[i, n]]
            for j in range(n_columns):
                deviations[j] += np.float64(point[j]) - row[j]
        for j in range(n_columns):
            deviations[j] /= q
        scale = 1 / np.sqrt(q - 1)
        for n in range(q):
            row, spread = rows[ids[i, n]], around.spread[i, n]
            for j in range(n_columns):
                spread[j] = (np.float64(row[j]) - point[j] + deviations[j]) * scale
                local[j] += spread[j] ** 2

        own = min(i, len(moments.means) - 1)
        share = 1 / (moments.n_rows + (not is_normal[i]))
        weight = 0.0 if is_normal[i] else moments.n_rows * share
        for j in range(n_columns):
            added = weight * (point[j] - moments.means[own, j]) ** 2
            variance = (moments.squares[own, j] + added) * share
            around.overall_variances[i, j] = min(variance, moments.caps[own, j])
