"""How many normal rows, and how many others, have about a row's value in each column.

Real columns have point masses and holes, which neighbours in all columns blur. And
outliers often share a value, which then is commoner among the unlabelled rows.
"""

import numpy as np

from skoutlier._core.lookup import fingerprints
from skoutlier._core.types import Array, Rows
from skoutlier._meta.features import dense_columns, fullest_columns
from skoutlier._numba.compiling import inlined, kernel

_N_BINS = 1024
#: Values are counted in windows of so many bins to either side.
_RADII = 0, 3, 15, 63
#: The bins cover the arcsinh of a z-score up to this.
_MAX_ARCSINH = 6


class ColumnHistograms:
    """Histograms of two samples, each of fewer than 65,536 rows.

    A value's bin is the mean of its rank and of the arcsinh of its z-score, so bins are
    narrow where values are dense, and a far value still lies apart.
    """

    def __init__(self, normal: Rows, others: Rows) -> None:
        self.columns = fullest_columns(normal)
        samples = [self._values(rows) for rows in (normal, others)]
        ordered = np.sort(np.hstack(samples))
        places = np.linspace(0, ordered.shape[1] - 1, _N_BINS // 2).round().astype(int)
        self._edges = ordered.take(places, axis=1)
        offsets = np.abs(self._edges - self._edges[:, [_N_BINS // 4]])
        self._scales = (offsets / len(places)).sum(axis=1)
        self._prints = [np.sort(fingerprints(rows, 1)) for rows in (normal, others)]
        self._cumulative = np.zeros((len(self.columns), 2, _N_BINS + 1), np.uint16)
        for group, sample in enumerate(samples):
            for column, bins in enumerate(_bins(sample, self._edges, self._scales)):
                counts = np.bincount(bins, minlength=_N_BINS)
                self._cumulative[column, group, 1:] = counts.cumsum()

    def compare(self, rows: Rows, held_out: bool) -> tuple[Array, Array]:
        """Return, by row and column, the rarity among normal rows and the others' excess.

        The rarity is minus the logarithm of their density.
        The excess sums the squared z-scores of tests that the others are denser there. A
        row does not count itself, and one that is held out loses a duplicate as well.
        """
        prints = fingerprints(rows, 1)
        own = [
            known.searchsorted(prints, "right") - known.searchsorted(prints)
            for known in self._prints
        ]
        bins = _bins(self._values(rows), self._edges, self._scales)
        density, excess = _count(
            bins, self._cumulative, np.minimum(own, [[1 + held_out], [1]])
        )
        return -np.log(density.T), excess.T

    def _values(self, rows: Rows) -> Array:
        """Return columns, halved to keep differences finite. NaN counts as very high."""
        return np.nan_to_num(dense_columns(rows, self.columns), nan=1e308).T.copy() / 2


@kernel
def _bins(columns: Array, edges: Array, scales: Array) -> Array:
    bins = np.empty(columns.shape, np.int64)
    for j in range(len(columns)):
        for i, value in enumerate(columns[j]):
            z = (value - edges[j, _N_BINS // 4]) / scales[j]
            stretched = (
                0.0 if np.isnan(z) else min(max(np.arcsinh(z) / _MAX_ARCSINH, -1), 1)
            )
            place = _mid_rank(edges[j], value) + (1 + stretched) * _N_BINS / 4
            bins[j, i] = min(int(place), _N_BINS - 1)
    return bins


@inlined
def _mid_rank(edges: Array, value: float) -> float:
    """Search without branches, among a number of edges that is a power of two."""
    below = up_to = 0
    step = len(edges) // 2
    while step:
        below += step * (edges[below + step - 1] < value)
        up_to += step * (edges[up_to + step - 1] <= value)
        step //= 2
    return (below + (edges[below] < value) + up_to + (edges[up_to] <= value)) / 2


@kernel
def _count(bins: Array, cumulative: Array, own: Array) -> tuple[Array, Array]:
    density, excess = np.full(bins.shape, 0.04 / _N_BINS), np.zeros(bins.shape)
    ratio = max(cumulative[0, 1, -1], 1) / cumulative[0, 0, -1]
    for j, counts in enumerate(cumulative):
        for i, place in enumerate(bins[j]):
            for radius in _RADII:
                low, high = max(place - radius, 0), min(place + radius + 1, _N_BINS)
                normal = float(counts[0, high]) - counts[0, low] - own[0, i]
                others = float(counts[1, high]) - counts[1, low] - own[1, i]
                density[j, i] += normal / (2 * radius + 1)
                surplus = max(others - ratio * normal, 0)
                excess[j, i] += surplus**2 / (ratio * (normal + others + 2))
    return density, excess
