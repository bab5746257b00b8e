"""Comparing rows with their nearest normal rows, column by column."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skoutlier._core.magnitude import largest_size
from skoutlier._core.types import Array, Rows
from skoutlier._meta.features import Features, dense_columns
from skoutlier._neighbors import NeighborIndex, SearchOptions
from skoutlier._numba.compiling import kernel
from skoutlier._numba.threads import map_chunks, serial_blas

#: The neighbours' covariance is widened by these shares of their own variances, since a
#: few rows estimate correlations poorly, and of the overall ones, since they may agree.
_LOCAL_SHARE, _OVERALL_SHARE = 0.2, 0.01
#: In an almost constant column a z-score would be infinite. It stays below this.
_MAX_Z = 100


class LocalStatistics(NamedTuple):
    """Some rows beside their k neighbours. Each row and column has a unit of its own."""

    #: Each row less its neighbours' mean, in shape (rows, columns).
    deviations: Array
    #: In shape (rows, k, columns), such that ``spread.mT @ spread`` is their covariance.
    spread: Array
    #: That covariance's diagonal, and the least that it counts for.
    variances: Array
    floors: Array

    def squared_distances(self, relevant: Array | bool = True) -> Array:
        """Return each row's squared Mahalanobis distance, in the relevant columns.

        In units of the widening, the row is z and the covariance is B'B + I. With more
        columns than neighbours, Woodbury's identity puts BB' in its place.
        """
        weights = relevant / np.sqrt(_LOCAL_SHARE * self.variances + self.floors)
        z, spread = self.deviations * weights, self.spread
        if spread.shape[2] <= spread.shape[1]:
            B = spread * weights[:, None]
            return _inverse_forms(B.mT @ B, z)
        weighted = spread * weights[:, None] ** 2
        products = np.vecdot(weighted, self.deviations[:, None])
        return np.vecdot(z, z) - _inverse_forms(weighted @ spread.mT, products)


@kernel
def _local_statistics(offsets: Array, overall: Array) -> LocalStatistics:
    """Overwrite ``offsets``, the neighbours less the row. ``overall`` are the spreads."""
    n_rows, k, d = offsets.shape
    deviations, variances = np.zeros((n_rows, d)), np.zeros((n_rows, d))
    floors, scales = np.empty((n_rows, d)), np.empty(d)
    for i in range(n_rows):
        near, deviation, variance = offsets[i], deviations[i], variances[i]
        for j in range(d):
            scales[j] = max(overall[i, j], 1e-300)
        for row in range(k):
            for j in range(d):  # With max(), this would not be vectorised.
                size, largest = abs(near[row, j]), scales[j]
                scales[j] = size if size > largest else largest
        for j in range(d):
            scales[j] = 1 / scales[j]
        for row in range(k):
            for j in range(d):
                deviation[j] -= near[row, j] * scales[j] * (1 / k)
        for row in range(k):
            for j in range(d):
                spread = (near[row, j] * scales[j] + deviation[j]) * (
                    1 / np.sqrt(k - 1)
                )
                near[row, j] = spread
                variance[j] += spread**2
        for j in range(d):
            floor = _OVERALL_SHARE * (overall[i, j] * scales[j]) ** 2
            floor += (deviation[j] / _MAX_Z) ** 2
            floors[i, j] = floor or 1.0  # Such a column has no deviation either.
    return LocalStatistics(deviations, offsets, variances, floors)


@kernel
def _inverse_forms(grams: Array, vectors: Array) -> Array:
    """Return each v'(G + I)^-1 v by elimination, which overwrites G and v.

    On such small matrices, LAPACK's overhead would take most of the time.
    """
    forms = np.zeros(len(grams))
    for i, gram in enumerate(grams):
        v = vectors[i]
        for a in range(len(v)):
            inverse_pivot = 1 / (gram[a, a] + 1)
            forms[i] += v[a] ** 2 * inverse_pivot
            for b in range(a + 1, len(v)):
                factor = gram[a, b] * inverse_pivot
                v[b] -= factor * v[a]
                for c in range(b, len(v)):
                    gram[b, c] -= factor * gram[a, c]
    return forms


class NormalNeighbors:
    """Finds the normal rows nearest to a row, never the row itself.

    A training row cannot be told from a new row that equals it, so one duplicate is left
    out for both. The columns' spreads come from ``sample``, which no label affects.
    """

    def __init__(
        self, normal: Rows, sample: Rows, features: Features, k: int, n_jobs: int | None
    ) -> None:
        self.features = features
        self._fillers = _fillers(normal, features)
        if features.schema is not None:
            values = np.nan_to_num(self._filled(sample)) / 4
            low, self._centres, high = np.quantile(values, [0.1, 0.5, 0.9], axis=0)
            self._spans = np.where(high > low, high - low, np.ptp(values, axis=0))
        rows = self._coordinates(normal)
        self._index = NeighborIndex(rows, k + 1, options=SearchOptions(n_jobs=n_jobs))
        self._given = None if rows is normal else normal
        sample = self._coordinates(sample)
        self._overall = _winsorised_spreads(self._index.transform(sample))
        # A held-out row that has a duplicate loses that as well.
        self.k = min(k, rows.shape[0] - min(2, int(self._index.counts.max())))

    @property
    def rows(self) -> Rows:
        """The normal rows, as they were given."""
        return (
            self._index.rows[self._index.inverse]
            if self._given is None
            else self._given
        )

    def summarise(
        self,
        rows: Rows,
        summary: Callable[[LocalStatistics, slice], Array],
        n_jobs: int | None,
        leave_out: Array | None = None,
    ) -> Array:
        """Stack ``summary(statistics, chunk)`` over chunks of the rows."""
        points, ids = self._nearest(rows, n_jobs, leave_out)
        normal = self._index.points

        def of_chunk(start: int, stop: int) -> Array:
            chunk = slice(start, stop)
            offsets = _offsets(points[chunk], normal, ids[chunk], self._overall)
            return summary(_local_statistics(*offsets), chunk)

        n_columns = (
            normal.size / normal.shape[0] * (self.k if sparse.issparse(normal) else 1)
        )
        with serial_blas():
            size = 100_000 / self.k / (1 + n_columns)
            return np.concatenate(map_chunks(of_chunk, len(ids), size, n_jobs))

    def columns_beyond(self, rows: Rows, n_jobs: int | None) -> Array:
        """Count each row's columns with |z| above 2, and those with |z| above 3."""

        def count(local: LocalStatistics, _: slice) -> Array:
            beyond = [local.deviations**2 > z * z * local.variances for z in (2, 3)]
            return np.sum(beyond, axis=2).T

        return self.summarise(rows, count, n_jobs)

    def z_scores(self, rows: Rows, features: Array, n_jobs: int | None) -> Array:
        """Return each row's z-score in one feature of its own."""
        points, ids = self._nearest(rows, n_jobs, None)
        near = self._index.points[ids.ravel(), features.repeat(self.k)]
        own = points[np.arange(len(ids)), features]
        offsets = near.reshape(-1, self.k, 1).astype(float) - own[:, None, None]
        local = _local_statistics(offsets, self._overall[features, None])
        return (local.deviations / np.sqrt(local.variances + local.floors))[:, 0]

    def _nearest(
        self, rows: Rows, n_jobs: int | None, leave_out: Array | None
    ) -> tuple[Rows, Array]:
        rows = self._coordinates(rows)
        rows = (
            sparse.csr_array(rows)
            if sparse.issparse(self._index.points)
            else _dense(rows)
        )
        points = self._index.transform(rows, n_jobs)
        skips = 1 if leave_out is None else leave_out
        return points, self._index.k_nearest(points, self.k, n_jobs, skips).ids

    def _coordinates(self, rows: Rows) -> Rows:
        """Fill in missing values. A raw table's columns also get one robust scale."""
        rows = self._filled(rows)
        if self.features.schema is None:
            return rows
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            z = (rows / 4 - self._centres) / self._spans
        return np.arcsinh(np.nan_to_num(z).clip(-1e6, 1e6))

    def _filled(self, rows: Rows) -> Rows:
        is_missing = np.isnan(rows.data if sparse.issparse(rows) else rows)
        if not is_missing.any():
            return rows
        if not sparse.issparse(rows):
            return np.where(is_missing, self._fillers, rows)
        rows = rows.copy()
        rows.data[is_missing] = self._fillers[rows.indices[is_missing]]
        return rows


def _offsets(
    points: Rows, normal: Rows, ids: Array, overall: Array
) -> tuple[Array, Array]:
    """Return each neighbour less its row, and the overall spread of those columns."""
    if not sparse.issparse(points):
        near = normal.take(ids, axis=0).astype(float, copy=False)
        near -= points[:, None]
        return near, np.tile(overall, (len(ids), 1))
    # Each row keeps only the columns in which a neighbour differs from it.
    n_rows, k = ids.shape
    pairs = (
        normal[ids.ravel()].astype(float) - points[np.arange(n_rows).repeat(k)]
    ).tocoo()
    owners, width = pairs.row.astype(np.int64) // k, points.shape[1]
    keys, places = np.unique(owners * width + pairs.col, return_inverse=True)
    places -= keys.searchsorted(owners * width)
    offsets = np.zeros((n_rows, k, places.max(initial=0) + 1))
    spreads = np.zeros_like(offsets[:, 0])
    offsets[owners, pairs.row % k, places] = pairs.data
    spreads[owners, places] = overall[pairs.col]
    return offsets, spreads


def _winsorised_spreads(sample: Rows) -> Array:
    """Return standard deviations that a code such as -9999 in a few rows leaves alone."""
    used = np.flatnonzero(20 * (sample != 0).sum(axis=0) >= sample.shape[0])
    values, spreads = dense_columns(sample, used), np.zeros(sample.shape[1])
    ends = np.rint(np.multiply([0.05, 0.95], len(values) - 1)).astype(int)
    low, high = np.sort(values, axis=0)[ends]  # Several times as fast as np.quantile.
    spans = np.where(high > low, high - low, 1)
    spreads[used] = spans * ((values.clip(low, high) - low) / spans).std(axis=0)
    return spreads


def _dense(rows: Rows) -> Array:
    return rows.toarray() if sparse.issparse(rows) else rows


def _fillers(normal: Rows, features: Features) -> Array:
    """Return what stands for a missing value in each column.

    Where missing values are expected, it is the median. Elsewhere one is unusual in
    itself, and counts as a value far beyond those of the normal rows.
    """
    values = normal.data if sparse.issparse(normal) else normal
    is_missing = np.isnan(values)
    if not math.isfinite(largest := largest_size(values)):
        largest = float(np.abs(values).max(where=np.isfinite(values), initial=0))
    far = min(10 * (largest or 1), float(np.finfo(normal.dtype).max))
    fillers = np.full(normal.shape[1], far, normal.dtype)
    columns = (
        normal.indices[is_missing]
        if sparse.issparse(normal)
        else is_missing.any(0).nonzero()[0]
    )
    for column in {*columns.tolist(), *features.open_ended()}:
        present = np.sort(_dense(normal[:, [column]]), axis=None)
        fillers[column] = np.nan_to_num(present[present.searchsorted(np.nan) // 2])
    return fillers
