"""How many normal rows, and how many others, have about a row's value in each column.

Real columns have point masses and holes, which neighbours in all columns blur. And
outliers often share a value, which then is commoner among the unlabelled rows.
"""

import numpy as np

from skoutlier._core.lookup import fingerprints
from skoutlier._core.types import Array, Rows
from skoutlier._meta.features import dense_columns
from skoutlier._numba.compiling import kernel

#: A power of two, for the search.
_N_BINS = 1024
#: Values are counted in windows of so many bins to either side.
_RADII = 0, 3, 15, 63, 255
#: The z-scores at half of the bins' edges.
_GRID = np.sinh(np.linspace(-6, 6, _N_BINS // 2 - 1))
#: So many pairs of adjacent columns are counted along their two diagonals as well.
_MAX_PAIRS, _DIAGONAL_WEIGHT = 32, 0.5


class ColumnHistograms:
    """Histograms of two samples, each of fewer than 65,536 rows.

    Half of the bins' edges are quantiles and half are fixed z-scores, so bins are narrow
    where values are dense, and a far value still lies apart.
    """

    def __init__(self, normal: Rows, others: Rows, columns: Array) -> None:
        self.columns = columns
        samples = [self._values(rows) for rows in (normal, others)]
        ordered = np.sort(np.hstack(samples))
        places = np.linspace(0, ordered.shape[1] - 1, _N_BINS // 2).round().astype(int)
        quantiles = ordered.take(places, axis=1)
        medians = quantiles[:, [_N_BINS // 4]]
        scales = (np.abs(quantiles - medians) / len(places)).sum(axis=1, keepdims=True)
        with np.errstate(over="ignore"):
            self._edges = np.sort(np.hstack([quantiles, medians + scales * _GRID]))
        has_pairs = others.shape[0] and len(columns) > 1
        self._n_pairs = min(len(columns), _MAX_PAIRS) if has_pairs else 0
        self._prints = [np.sort(fingerprints(rows, 1)) for rows in (normal, others)]
        counts = [_cumulative_counts(self._bins(sample)) for sample in samples]
        self._cumulative = np.stack(counts, axis=1)

    def compare(self, rows: Rows, held_out: bool) -> tuple[Array, Array]:
        """Return the rarity among normal rows by row and column, and the others' excess.

        The rarity is minus the logarithm of their density. A row does not count itself,
        and one that is held out loses a duplicate as well.
        """
        prints = fingerprints(rows, 1)
        copies = [
            known.searchsorted(prints, "right") - known.searchsorted(prints)
            for known in self._prints
        ]
        own = np.minimum(copies, [[1 + held_out], [1]])
        density, excess = _count(self._bins(self._values(rows)), self._cumulative, own)
        d = len(self.columns)
        total = excess[:d].sum(axis=0) + _DIAGONAL_WEIGHT * excess[d:].sum(axis=0)
        return -np.log(density[:d].T), total

    def _values(self, rows: Rows) -> Array:
        """Return columns, halved to keep differences finite. NaN counts as very high."""
        values = np.divide(dense_columns(rows, self.columns).T, 2, order="C")
        return np.fmax(np.fmin(values, 8e307, out=values), -8e307, out=values)

    def _bins(self, values: Array) -> Array:
        """Return the bins in each column, and then in the diagonals."""
        bins, pairs = _mid_ranks(values, self._edges), np.arange(self._n_pairs)
        a, b = bins[pairs], bins.take(pairs + 1, axis=0, mode="wrap")
        return np.vstack([bins, (a + b) // 2, (a + _N_BINS - 1 - b) // 2])


@kernel
def _mid_ranks(columns: Array, edges: Array) -> Array:
    """All of a column's binary searches advance together, and without branches."""
    below, up_to = (
        np.zeros(columns.shape, np.uint16),
        np.zeros(columns.shape, np.uint16),
    )
    for j, values in enumerate(columns):
        step = _N_BINS // 2
        while step:
            middles = edges[j, step - 1 :]
            for i, value in enumerate(values):
                below[j, i] += step * (middles[below[j, i]] < value)
                up_to[j, i] += step * (middles[up_to[j, i]] <= value)
            step //= 2
    return (below + up_to) // np.uint16(2)


@kernel
def _cumulative_counts(bins: Array) -> Array:
    counts = np.zeros((len(bins), _N_BINS + 1), np.uint16)
    for j in range(len(bins)):
        for place in bins[j]:
            counts[j, place + 1] += 1
        for place in range(_N_BINS):
            counts[j, place + 1] += counts[j, place]
    return counts


@kernel
def _count(bins: Array, cumulative: Array, own: Array) -> tuple[Array, Array]:
    """Return the density of normal rows, and the excess of others, over all windows.

    A window's excess is the z-score of its surplus of other rows, times the share of them
    that are surplus: a group of outliers is both significant and pure.
    """
    density, excess = np.full(bins.shape, 0.04 / _N_BINS), np.zeros(bins.shape)
    normal, others = np.empty(bins.shape[1]), np.empty(bins.shape[1])
    for j, counts in enumerate(cumulative):
        ratio = max(counts[1, -1], 1) / counts[0, -1]
        for radius in _RADII:
            for i, place in enumerate(bins[j]):
                low = np.uint64(max(place - radius, 0))
                high = np.uint64(min(place + radius + 1, _N_BINS))
                normal[i] = np.int64(counts[0, high] - counts[0, low]) - own[0, i]
                others[i] = np.int64(counts[1, high] - counts[1, low]) - own[1, i]
            for i in range(len(normal)):  # Apart from the look-ups, this is vectorised.
                density[j, i] += normal[i] * (1 / (2 * radius + 1))
                surplus = max(others[i] - ratio * normal[i], 0.0)
                error = np.sqrt(ratio * (normal[i] + others[i] + 2))
                excess[j, i] += surplus**2 / (error * (others[i] + 2 * ratio))
    return density, excess
