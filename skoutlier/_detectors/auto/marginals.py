"""Base detectors that judge each column on its own, in rank coordinates.

Each returns a contribution for each value, which is 0 for a missing one.
"""

from functools import cache

import numpy as np
from scipy import fft

from skoutlier._core.lookup import fingerprints
from skoutlier._core.types import Array
from skoutlier._numba.compiling import kernel, read_only

#: Densities are tabulated on a grid that reaches this far each way from the median.
_EDGE, _N_BINS = 6.0, 2048
_BIN_WIDTH = 2 * _EDGE / _N_BINS
_KERNEL_WIDTHS = np.geomspace(0.002, 2, 7)
#: Added to the spread of a column's surprises, which is 0 if its values are equally common.
_LEAST_SPREAD = 0.1
#: This share of the rows shows what the outliers have in common.
_WORST = 0.03


class ColumnDensity:
    """How rare each value is in its column.

    Real columns have point masses and holes, which smooth models miss. So the density
    mixes Cauchy kernels from very narrow to very wide. A value's surprise, minus the
    logarithm of the density, is standardised over its column's training values.
    """

    def __init__(self, sample: Array) -> None:
        counts = _histograms(sample)
        n_known = np.maximum(counts.sum(axis=1, keepdims=True), 1)
        self._own_density, spectrum = _kernel()
        densities = fft.irfft(fft.rfft(counts, 2 * _N_BINS) * spectrum)[:, :_N_BINS]
        self._densities = densities.astype(np.float32)
        surprises = -np.log(np.maximum(densities - self._own_density, 0.01))
        self._means = np.vecdot(counts / n_known, surprises)
        self._n_known = n_known[:, 0]
        self._variances = np.vecdot(
            counts / n_known, (surprises - self._means[:, None]) ** 2
        )

    def __call__(self, rows: Array, in_sample: Array) -> Array:
        """Return standardised surprises. A sampled row does not count for itself."""
        densities = _look_up(rows, self._densities, self._own_density * in_sample)
        # On whole arrays, NumPy's logarithm is several times as fast as a kernel's.
        excess = np.fmax(-np.log(densities) - self._means, 0)
        scores = excess / (np.sqrt(self._variances) + _LEAST_SPREAD)
        if in_sample.any():
            own = excess[in_sample] * (1 + 1 / self._n_known)
            variances = np.maximum(self._variances - own**2 / self._n_known, 0)
            scores[in_sample] = own / (np.sqrt(variances) + _LEAST_SPREAD)
        return scores


class LowValues:
    """How far each number lies below its column's mean.

    Real columns often have a long upper tail by nature, whereas failures, refunds and
    codes for "no data" leave low values. So the lower side tells more.
    """

    def __init__(self, sample: Array, is_label: Array) -> None:
        self._means = np.where(is_label, np.nan, _means(sample))

    def __call__(self, rows: Array) -> Array:
        return np.fmax(self._means - rows, 0) ** 2


class SharedPattern:
    """How far each value deviates in the way that the table's worst rows do.

    Outliers tend to have a cause in common. Each side of each column is weighted by how
    much further the worst rows deviate there than all rows.
    """

    def __init__(self, sample: Array, outlier_scores: Array) -> None:
        self._means = _means(sample)
        n_worst = max(5, int(_WORST * len(sample)))
        worst = np.argsort(-outlier_scores, kind="stable")[:n_worst]
        self._worst = np.unique(fingerprints(read_only(sample[worst]), 1))
        sides = self._sides(sample)
        self._n_worst = len(worst)
        self._worst_sides = sides[:, worst].mean(axis=1, keepdims=True)
        self._excess = self._worst_sides - sides.mean(axis=1, keepdims=True)
        self._norm = np.linalg.norm(np.maximum(self._excess, 0)) + 1e-9

    def __call__(self, rows: Array) -> Array:
        offsets, (below, above) = rows - self._means, np.maximum(self._excess, 0)
        contributions = np.fmax(np.maximum(offsets * above, offsets * -below), 0)
        # Among many columns, a row would be flagged for resembling itself.
        prints = fingerprints(read_only(rows), 1)
        is_worst = (
            self._worst.take(self._worst.searchsorted(prints), mode="clip") == prints
        )
        if is_worst.any():
            sides = self._sides(rows[is_worst])
            own_part = (sides - self._worst_sides) / (self._n_worst - 1)
            weights = np.maximum(self._excess - own_part, 0)
            contributions[is_worst] = (sides * weights).sum(axis=0)
        return contributions / self._norm

    def _sides(self, rows: Array) -> Array:
        """Return the deviations below the means, and those above."""
        return np.fmax([self._means - rows, rows - self._means], 0)


def _means(rows: Array) -> Array:
    return np.nansum(rows, axis=0) / np.maximum(np.sum(rows == rows, axis=0), 1)


@cache
def _kernel() -> tuple[float, Array]:
    """Return the kernel's height at 0, and its spectrum on the grid, padded twofold."""
    offsets = _BIN_WIDTH * fft.fftfreq(2 * _N_BINS, 1 / (2 * _N_BINS))[:, None]
    heights = np.mean(_KERNEL_WIDTHS / (_KERNEL_WIDTHS**2 + offsets**2), axis=1) / np.pi
    return heights[0], fft.rfft(heights).real


@kernel
def _bin(value: float) -> int:
    return min(max(int((value + _EDGE) / _BIN_WIDTH + 0.5), 0), _N_BINS - 1)


@kernel
def _histograms(rows: Array) -> Array:
    counts = np.zeros((rows.shape[1], _N_BINS))
    for j in range(rows.shape[1]):
        for value in rows[:, j]:
            if not np.isnan(value):
                counts[j, _bin(value)] += 1
    return counts


@kernel
def _look_up(rows: Array, densities: Array, own_densities: Array) -> Array:
    out = np.empty(rows.shape)
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            out[i, j] = value = rows[i, j]
            if not np.isnan(value):
                density = max(densities[j, _bin(value)] - own_densities[i], 0.01)
                # Beyond the grid, it falls as the tails of the kernels do.
                out[i, j] = density * (_EDGE / max(abs(value), _EDGE)) ** 2
    return out
