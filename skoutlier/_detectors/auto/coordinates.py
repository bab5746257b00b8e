"""Describing each value by where it lies, how rare it is, and how near the edge.

Rows with equally rare values then lie close together, whatever the columns' units and
skew. So one distance sees far values, holes, point masses and odd combinations.
"""

from typing import NamedTuple, Self

import numpy as np

from skoutlier._core.robust import Scale
from skoutlier._core.types import Array

#: Coordinates are whole numbers, with this many to a standard deviation. Their products
#: then add up exactly, so a row's score does not depend on its batch, or on BLAS.
UNIT = 32
#: What the last axis of the coordinates holds. ``KNOWN`` is 1; a missing value has zeros.
POSITION, RARITY, EDGE, KNOWN = 0, 1, 2, -1

#: Bins are even in ``log(1 + |z|)``, up to this.
_REACH = np.log(256)
#: The bins on each side of the median. A wide table has fewer, to bound the memory.
_MOST_BINS, _FEWEST_BINS, _ALL_BINS = 4095, 31, 2**16
#: Positions grow as logarithms from about this many spreads on.
_DAMPED = 2.0
#: Real columns have point masses and holes, so a density mixes narrow and wide kernels.
_KERNEL_WIDTHS = np.geomspace(0.0005, 2, 7)
#: The standard deviations of the three. OddBench and OvRBench rank best near these.
_WEIGHTS = 1.0, 1.4, 0.7
#: Added to each standard deviation, which is 0 if a column's values are equally common.
_LEAST_DEVIATION = 0.1
#: A nearly empty column with fewer values is left out.
_FEWEST_VALUES = 50


class Coordinates(NamedTuple):
    """Looks up the coordinates of values, by the bins of their robust z-scores."""

    center: Array
    spread: Array
    #: Of shape (2, n_columns, n_bins, 4). The second half is for sampled rows, which do
    #: not count for themselves. The last bin is for missing values.
    table: Array

    @classmethod
    def of(cls, sample: Array) -> Self:
        """Tabulate the columns of a sample."""
        n_rows, n_columns = sample.shape
        center, spread = Scale.of(sample)
        center[np.isfinite(sample).sum(axis=0) < min(_FEWEST_VALUES, n_rows / 4)] = (
            np.nan
        )
        n_side = int(np.clip(_ALL_BINS / max(n_columns, 1), _FEWEST_BINS, _MOST_BINS))
        self = cls(
            center, spread, np.zeros((2, n_columns, 2 * n_side + 2, 4), np.int16)
        )
        counts = np.bincount(
            self._bins(self.z_scores(sample)).ravel(), minlength=self.table.size // 8
        )
        counts = counts.reshape(self.table.shape[1:3])[:, :-1]
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        for axis, measure in enumerate([_positions, _rarities, _edges]):
            new, left_out = both = measure(counts)
            mean = np.vecdot(shares, left_out)[:, None]
            deviation = np.sqrt(np.vecdot(shares, (left_out - mean) ** 2))[:, None]
            both = (both - mean) * (
                _WEIGHTS[axis] * UNIT / (deviation + _LEAST_DEVIATION)
            )
            self.table[:, :, :-1, axis] = np.rint(both)
        self.table[:, :, :-1, KNOWN] = 1
        return self

    def z_scores(self, X: Array) -> Array:
        """Return robust z-scores, with NaN for a missing value."""
        return Scale(self.center, self.spread).z_scores(X).astype(np.float32, order="C")

    def __call__(self, z_scores: Array, is_sampled: Array) -> Array:
        """Return the coordinates of rows, of shape (n_rows, n_columns, 4)."""
        bins = self._bins(z_scores)
        bins[is_sampled] += self.table.size // 8
        return self.table.reshape(-1, 4).take(bins, axis=0).astype(np.float32)

    def _bins(self, z_scores: Array) -> Array:
        """Return each value's bin, counted through all columns."""
        n_bins = self.table.shape[2]
        n_side = n_bins // 2 - 1
        steps = np.ceil(np.log(1 + abs(z_scores)) * np.float32(n_side / _REACH))
        steps = np.copysign(np.minimum(steps, n_side), z_scores)
        steps = np.fmin(steps, n_side + 1).astype(np.intp)
        steps += n_side + n_bins * np.arange(len(self.center))
        return steps


def squared_lengths(points: Array) -> Array:
    """Return the sum of the squares of all that each row holds."""
    flat = points.reshape(len(points), -1)
    return np.einsum("ij,ij->i", flat, flat)


# Each of these measures the bins twice: for a new value, and for one that was counted.


def _positions(counts: Array) -> Array:
    """Return z-scores, damped so that a long tail does not flatten the other values."""
    logs = np.linspace(-_REACH, _REACH, counts.shape[1])
    positions = _DAMPED * np.arcsinh(np.sign(logs) * np.expm1(abs(logs)) / _DAMPED)
    return np.broadcast_to(positions, (2, *counts.shape))


def _rarities(counts: Array) -> Array:
    """Return minus the logarithm of a density, which mixes Cauchy kernels."""
    n_bins = counts.shape[1]
    size = 2 * n_bins + 2  # Padded, so that the two ends do not meet.
    offsets = np.fft.fftfreq(size, 1 / size)[:, None] * (2 * _REACH / n_bins)
    kernel = np.mean(_KERNEL_WIDTHS / (_KERNEL_WIDTHS**2 + offsets**2), axis=1)
    densities = np.fft.irfft(np.fft.rfft(counts, size) * np.fft.rfft(kernel))[
        :, :n_bins
    ]
    left_out = densities - kernel[0]
    # A new value that repeats a sampled one must not stand out by being too common.
    highest = left_out.max(axis=1, where=counts > 0, initial=0, keepdims=True)
    both = np.minimum([densities, left_out], highest)
    return -np.log(np.maximum(both, kernel.min()))


def _edges(counts: Array) -> Array:
    """Return minus the logarithm of the number of values further out; ties count half."""
    below = counts.cumsum(axis=1) - counts / 2
    beyond = np.minimum(below, counts.sum(axis=1, keepdims=True) - below)
    return -np.log([beyond + 0.5, np.maximum(beyond, 0.5)])
