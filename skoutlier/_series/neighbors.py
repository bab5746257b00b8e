"""Signals from the nearest earlier rows: for many columns together, and for shapes."""

from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from skoutlier._core.types import Array
from skoutlier._neighbors.choice import SearchOptions
from skoutlier._neighbors.index import NeighborIndex
from skoutlier._neighbors.search import spread_sample
from skoutlier._numba.compiling import kernel

#: Columns are judged together in groups of at most this many, so that time stays linear.
GROUP_SIZE = 48
#: A shape is a window of so many points, each one row or the mean of four.
_N_POINTS, RESOLUTIONS = 16, (1, 4)
#: Shapes are compared at every so many rows.
SHAPE_STRIDE = 4
#: The most earlier rows or windows that are searched, and the fewest that will do.
_MOST_ROWS, _MOST_WINDOWS, _FEWEST = 1024, 2048, 96
#: No value counts as more standard deviations from the mean.
_FARTHEST = 1e12
#: This share of each column's variance is taken to be its own, whatever the others do.
_OWN_VARIANCE = 0.1
#: A column's unit is at least this share of its range. A rare count hardly varies in a
#: sample, and each of its events would look like a fault.
_LEAST_SCALE = 0.05
#: A row is measured against this neighbour, so that a few odd rows excuse no others.
_ROW_NEIGHBOR = 5


@dataclass
class Reference:
    """Earlier points of some columns, which later ones are compared with."""

    columns: Array
    points: Array
    #: What standardises each column, and for rows what then removes their correlation.
    centres: Array
    scales: Array
    whitener: Array

    def __post_init__(self) -> None:
        self._index = NeighborIndex(self.points, 1, options=SearchOptions("brute"))

    def __reduce__(self) -> tuple[Any, ...]:
        return Reference, tuple(getattr(self, field.name) for field in fields(self))

    def distances(self, points: Array, k: int) -> Array:
        """Return each point's distance to its k-th neighbour, or NaN if it has a gap."""
        distances = np.full(len(points), np.nan)
        if (known := ~np.isnan(points).any(axis=1)).any():
            distances[known] = self._index.k_nearest(points[known], k, 1).distances[
                :, -1
            ]
        return distances

    def fit_and_size(self) -> tuple[float, float]:
        """Return a shape's typical error against its nearest other one, and its size."""
        some = self.points[spread_sample(len(self.points), 128)]
        error, size = (
            self.distances(some, 2).mean(),
            np.linalg.norm(some, axis=1).mean(),
        )
        unit = self.scales[0] / np.sqrt(_N_POINTS)
        return unit * error, unit * size

    def nearest(self, points: Array) -> Array:
        """Return the nearest earlier point to each."""
        return self._index.points[self._index.k_nearest(points, 1, 1).ids[:, 0]]


def learn_rows(values: Array, columns: Array, is_usual: Array) -> Reference | None:
    """Remember some usual rows of those columns that vary, and do not keep moving on."""
    usual = values[columns].compress(is_usual, axis=1)
    sample = usual[:, spread_sample(usual.shape[1], _MOST_ROWS)]
    if sample.shape[1] < max(_FEWEST, 4 * len(columns)):
        return None
    early, late = np.split(sample, [3 * sample.shape[1] // 4], axis=1)
    low, high = np.fmin.reduce(early, axis=1), np.fmax.reduce(early, axis=1)
    stays = ((late >= low[:, None]) & (late <= high[:, None])).mean(axis=1) > 0.5
    is_used = stays & (high > low)
    if is_used.sum() < 2:
        return None
    sample = sample[is_used]
    centres, scales = _standardise(sample)
    ranges = np.fmax.reduce(usual[is_used], axis=1) - np.fmin.reduce(
        usual[is_used], axis=1
    )
    scales = np.maximum(scales, _LEAST_SCALE * ranges)
    identity = np.eye(len(sample))
    z = _whiten(sample, centres, scales, identity)
    precision = np.linalg.inv(np.cov(z.T) + _OWN_VARIANCE * identity)
    whitener = np.ascontiguousarray(np.linalg.cholesky(precision))
    points = _whiten(sample, centres, scales, whitener)
    return Reference(columns[is_used], points, centres, scales, whitener)


def _standardise(values: Array) -> tuple[Array, Array]:
    """Return each column's mean and standard deviation, without overflow in squares."""
    centres = np.nanmean(values, axis=1, keepdims=True)
    sizes = np.nanmax(abs(values - centres), axis=1, keepdims=True) + 1e-300
    return centres[:, 0], sizes[:, 0] * np.nanstd(
        (values - centres) / sizes, axis=1
    ) + 1e-300


def row_distances(reference: Reference, values: Array) -> Array:
    """Return how far each row is from the earlier ones, with no correlation left."""
    return reference.distances(_as_points(reference, values), _ROW_NEIGHBOR)


def _as_points(reference: Reference, values: Array) -> Array:
    scaling = reference.centres, reference.scales, reference.whitener
    return _whiten(values[reference.columns], *scaling)


def disagreements(reference: Reference, values: Array) -> tuple[Array, Array]:
    """Return how far each value is from what the others suggest, and that suggestion."""
    points, whitener = _as_points(reference, values), reference.whitener
    pulls = whitener @ (points - reference.nearest(points)).T
    values, weights = values[reference.columns], (whitener**2).sum(axis=1)[:, None]
    suggested = values - reference.scales[:, None] * pulls / weights
    return np.where(np.isnan(values), np.nan, abs(pulls) / np.sqrt(weights)), suggested


@kernel
def _whiten(values: Array, centres: Array, scales: Array, whitener: Array) -> Array:
    """Return rows as points. A matrix product would round by the size of the batch.

    A missing value takes the one that suits the others best.
    """
    n_columns, n_rows = values.shape
    points = np.zeros((n_rows, n_columns))
    for i in range(n_rows):
        point, n_missing = points[i], 0
        for j in range(n_columns):
            z = min(max((values[j, i] - centres[j]) / scales[j], -_FARTHEST), _FARTHEST)
            if np.isnan(values[j, i]):
                n_missing += 1
                continue
            for k in range(j + 1):
                point[k] += z * whitener[j, k]
        for _ in range(8 if n_missing else 0):
            for j in range(n_columns):
                if np.isnan(values[j, i]):
                    pull = weight = 0.0
                    for k in range(j + 1):
                        pull += point[k] * whitener[j, k]
                        weight += whitener[j, k] ** 2
                    for k in range(j + 1):
                        point[k] -= pull / weight * whitener[j, k]
    return points


def learn_shapes(
    x: Array, column: int, resolution: int, is_usual: Array
) -> Reference | None:
    """Remember some windows of a column that hold no fault."""
    length = _N_POINTS * resolution
    n_odd = np.cumsum(~is_usual | np.isnan(x))
    ends = length + np.flatnonzero(n_odd[length:] == n_odd[:-length])
    if len(ends) < max(_FEWEST, 2 * length):
        return None
    # Multiples of the golden ratio fall on all points of a cycle, whatever its length.
    places = np.arange(_MOST_WINDOWS) * 0.6180339887 % 1
    ends = ends[np.unique((places * len(ends)).astype(int))]
    centres, scales = _standardise(x[None, ends])
    points = _windows(x, ends, resolution, centres[0], scales[0])
    return Reference(np.array([column]), points, centres, scales, np.ones((1, 1)))


def shape_distances(
    reference: Reference, x: Array, ends: Array, resolution: int
) -> Array:
    """Return how far the shapes that end at some rows are from the earlier ones."""
    centre, scale = reference.centres[0], reference.scales[0]
    return scale * reference.distances(_windows(x, ends, resolution, centre, scale), 1)


def shape_length(number: int) -> int:
    """Return the rows in a shape, given the number of its resolution."""
    return _N_POINTS * RESOLUTIONS[number % len(RESOLUTIONS)]


@kernel
def _windows(
    x: Array, ends: Array, resolution: int, centre: float, scale: float
) -> Array:
    """Return the shapes that end at some rows, each less its mean."""
    shapes = np.zeros((len(ends), _N_POINTS))
    for i in range(len(ends)):
        first, total = ends[i] + 1 - _N_POINTS * resolution, 0.0
        for k in range(_N_POINTS):
            for row in range(first + k * resolution, first + (k + 1) * resolution):
                z = (x[row] - centre) / scale if row >= 0 else np.nan
                shapes[i, k] += (
                    np.sign(z) * _FARTHEST if abs(z) > _FARTHEST else z
                ) / resolution
            total += shapes[i, k]
        for k in range(_N_POINTS):
            shapes[i, k] -= total / _N_POINTS
    return shapes
