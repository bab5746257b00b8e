"""How many normal rows, and how many others, have about a row's value in each column.

Real columns have point masses and holes, which neighbours in all columns blur. And
outliers often share a value, which then is commoner among the unlabelled rows.
"""

import numpy as np

from skoutlier._core.lookup import fingerprints
from skoutlier._core.types import Array, Rows
from skoutlier._meta.features import dense_columns, fullest_columns

_N_BINS = 1024
#: Values are counted in windows of so many bins to either side.
_RADII = np.array([0, 3, 15, 63])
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
        self._edges = np.quantile(
            np.vstack(samples), np.linspace(0, 1, _N_BINS // 2), axis=0
        ).T.copy()
        self._centres = self._edges[:, _N_BINS // 4]
        self._scales = (np.abs(self._edges.T - self._centres) / (_N_BINS // 2)).sum(
            axis=0
        )
        self._prints = [np.sort(fingerprints(rows, 1)) for rows in (normal, others)]
        self._cumulative = np.zeros((2, len(self.columns), _N_BINS + 1), np.uint16)
        for cumulative, sample in zip(self._cumulative, samples, strict=True):
            for counts, bins in zip(cumulative, self._bins(sample), strict=True):
                counts[1:] = np.bincount(bins, minlength=_N_BINS).cumsum()
        self._mean, self._spread = 0.0, 1.0
        usual, _ = self.compare(normal[:: 1 + normal.shape[0] // 1000], held_out=True)
        self._mean, self._spread = usual.mean(axis=0), usual.std(axis=0) + 0.1

    def compare(self, rows: Rows, held_out: bool) -> tuple[Array, Array]:
        """Return, by row and column, the rarity among normal rows and the others' excess.

        The rarity is minus the logarithm of a density, standardised on the normal rows. The
        excess sums the squared z-scores of tests that the others are denser there. A row
        does not count itself, and one that is held out loses a duplicate as well.
        """
        prints = fingerprints(rows, 1)
        own_normal, own_other = (
            np.minimum(
                known.searchsorted(prints, "right") - known.searchsorted(prints), most
            )
            for known, most in zip(self._prints, (1 + held_out, 1), strict=True)
        )
        bins, columns = (
            self._bins(self._values(rows)),
            np.arange(len(self.columns))[:, None],
        )
        ratio = max(len(self._prints[1]), 1) / len(self._prints[0])
        density, excess = 0.04 / _N_BINS, 0.0
        for radius in _RADII:
            low, high = (
                np.maximum(bins - radius, 0),
                np.minimum(bins + radius + 1, _N_BINS),
            )
            normal, others = (
                (counts[columns, high] - counts[columns, low]) - own
                for counts, own in zip(
                    self._cumulative, (own_normal, own_other), strict=True
                )
            )
            density = density + normal / (2 * radius + 1)
            surplus = np.maximum(others - ratio * normal, 0)
            excess = excess + surplus**2 / (ratio * (normal + others + 2))
        return (-np.log(density).T - self._mean) / self._spread, np.transpose(excess)

    def _values(self, rows: Rows) -> Array:
        """A missing value counts as a very high one. Halves keep differences finite."""
        return np.nan_to_num(dense_columns(rows, self.columns), nan=1e308) / 2

    def _bins(self, values: Array) -> Array:
        """Return the bins, in shape (columns, rows)."""
        ranks = np.array(
            [
                edges.searchsorted(column) + edges.searchsorted(column, "right")
                for edges, column in zip(self._edges, values.T, strict=True)
            ]
        )
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            z = np.nan_to_num((values - self._centres) / self._scales).T
        stretched = (np.arcsinh(z) / _MAX_ARCSINH).clip(-1, 1)
        return np.minimum(
            ranks / 2 + (1 + stretched) * _N_BINS / 4, _N_BINS - 1
        ).astype(int)
