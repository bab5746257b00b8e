"""Measuring deviations against the covariance of typical ones."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.sampled.covariance import MOST_COLUMNS, Covariance
from skoutlier._detectors.sampled.scaling import Scaling
from skoutlier._neighbors import Blocks
from skoutlier._numba.compiling import kernel

_DIRECTIONS = 80
# A deviation costs its square up to about this value, and a logarithm beyond it.
_SATURATION = 4.0


class Whitening:
    """Undoes the correlations of the chosen rows, keeping each column closest to itself.

    This is the inverse square root of the correlation matrix (ZCA). Since no rotation
    follows, a whitened value still speaks of its own column. ``shrinkage`` pulls the
    correlations towards 0, on top of what the number of rows calls for.
    """

    def __init__(
        self,
        rows: Array,
        chosen: Array,
        scaling: Scaling,
        n_jobs: int | None,
        shrinkage: float = 0.0,
    ) -> None:
        n_rows, n_columns = chosen.sum(), rows.shape[1]
        self._center = (chosen / n_rows) @ rows
        covariance = Covariance(rows, np.flatnonzero(chosen), self._center, n_jobs)
        # Typical rows may all agree in a column of few values. The floor keeps the
        # column's other usual values from looking impossible.
        floor = 1e-3 + 0.5 * scaling.ties**1.5
        self._scale = 1 / np.sqrt(covariance.variances + floor)
        floor *= self._scale**2
        n_varying = max(1, np.count_nonzero(scaling.spread))
        kept = (1 - shrinkage) * (1 - (n_varying / (n_varying + n_rows)) ** 1.5)

        def inverse_root(variances: Array) -> Array:
            return (kept * variances + 1 - kept) ** -0.5

        self._directions = None
        if n_columns <= MOST_COLUMNS:
            variances, axes = np.linalg.eigh(
                covariance.scaled(self._scale) + np.diag(floor)
            )
            self._matrix = Blocks(axes * inverse_root(variances) @ axes.T)
            return
        rank = min(_DIRECTIONS, max(1, n_rows // 4))
        axes, variances = covariance.leading_axes(self._scale, rank)
        variances += axes**2 @ floor
        rest = inverse_root((n_columns - variances.sum()) / (n_columns - len(axes)))
        self._scale *= rest
        self._directions = Blocks(axes)
        self._matrix = Blocks(
            np.multiply(axes.T, inverse_root(variances) / rest - 1, order="C")
        )

    def __call__(self, rows: Array) -> Array:
        rows = _in_units(rows, self._center, self._scale)
        if self._directions is None:
            return self._matrix.products(rows)
        rows += self._matrix.products(self._directions.products(rows).copy())
        return rows


@kernel
def _in_units(rows: Array, center: Array, scale: Array) -> Array:
    scaled = np.empty(rows.shape)
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            scaled[i, j] = (rows[i, j] - center[j]) * scale[j]
    return scaled


@kernel
def total_costs(whitened: Array) -> Array:
    """Return the rows' sums of ``costs``, with one logarithm for a product of many."""
    totals = np.zeros(len(whitened))
    for i in range(len(whitened)):
        product = 1.0
        for j in range(whitened.shape[1]):
            product *= 1 + whitened[i, j] ** 2 / _SATURATION
            if product > 1e200:
                totals[i], product = totals[i] + np.log(product), 1.0
        totals[i] = _SATURATION * (totals[i] + np.log(product))
    return totals


def costs(whitened: Array) -> Array:
    """Return what each value adds to a squared distance, as under Student's t.

    Several odd values then count for more than a single wild one, which in real
    tables is often just a long tail.
    """
    terms = whitened * whitened
    terms /= _SATURATION
    np.log1p(terms, out=terms)
    terms *= _SATURATION
    return terms


def beyond_usual(costs: Array) -> Array:
    """Return the part of each cost that exceeds that of one standard deviation."""
    return np.maximum(costs - _SATURATION * np.log1p(1 / _SATURATION), 0)
