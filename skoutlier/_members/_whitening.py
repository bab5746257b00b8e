"""Measuring deviations against the covariance of typical ones."""

from collections.abc import Callable

import numpy as np

from skoutlier._members._scaling import Scaling
from skoutlier._parallel import kernel
from skoutlier._types import Array

#: Wider tables get their leading principal directions in place of a full covariance.
MOST_COLUMNS = 200
_DIRECTIONS = 80
# A deviation costs its square up to about this value, and a logarithm beyond it.
_SATURATION = 4.0


@kernel
def _row_products(A: Array, B: Array) -> Array:
    """Return ``A @ B``. Unlike BLAS, it rounds a row alike in every batch."""
    products = np.zeros((len(A), B.shape[1]))
    for i in range(len(A)):
        for k in range(len(B)):
            factor = A[i, k]
            for j in range(B.shape[1]):
                products[i, j] += factor * B[k, j]
    return products


class Whitening:
    """Undoes the correlations of some rows, keeping each column closest to itself.

    This is the inverse square root of the correlation matrix (ZCA). Since no rotation
    follows, a whitened value still speaks of its own column. ``shrinkage`` pulls the
    correlations towards 0, on top of what the number of rows calls for.
    """

    def __init__(self, rows: Array, scaling: Scaling, shrinkage: float = 0.0) -> None:
        n_rows, n_columns = rows.shape
        self._center = rows.mean(axis=0)
        rows = rows - self._center
        # Typical rows may all agree in a column of few values. The floor keeps the
        # column's other usual values from looking impossible.
        floor = 1e-3 + 0.5 * scaling.ties**1.5
        self._scale = 1 / np.sqrt(np.einsum("ij,ij->j", rows, rows) / n_rows + floor)
        rows *= self._scale / np.sqrt(n_rows)
        floor *= self._scale**2
        n_varying = np.count_nonzero(scaling.spread)
        kept = (1 - shrinkage) * (1 - (n_varying / (n_varying + n_rows)) ** 1.5)

        def inverse_root(variances: Array) -> Array:
            return (kept * variances + 1 - kept) ** -0.5

        self._directions = None
        if n_columns <= MOST_COLUMNS:
            variances, axes = np.linalg.eigh(rows.T @ rows + np.diag(floor))
            self._matrix = axes * inverse_root(variances) @ axes.T
            return
        axes = _leading_axes(rows)
        variances = ((rows @ axes) ** 2).sum(axis=0) + floor @ axes**2
        rest = inverse_root((n_columns - variances.sum()) / (n_columns - len(axes.T)))
        self._scale *= rest
        self._directions = np.ascontiguousarray(axes)
        self._matrix = (axes * (inverse_root(variances) / rest - 1)).T.copy()

    def __call__(self, rows: Array, times: Callable = _row_products) -> Array:
        rows = (rows - self._center) * self._scale
        if self._directions is None:
            return times(rows, self._matrix)
        return rows + times(times(rows, self._directions), self._matrix)


def _leading_axes(rows: Array) -> Array:
    from sklearn.utils.extmath import randomized_svd

    rank = min(_DIRECTIONS, max(1, len(rows) // 4))
    return randomized_svd(rows, rank, n_iter=1, random_state=0)[2].T


def costs(whitened: Array) -> Array:
    """Return what each value adds to a squared distance, as under Student's t.

    Several odd values then count for more than a single wild one, which in real
    tables is often just a long tail.
    """
    return _SATURATION * np.log1p(whitened * whitened / _SATURATION)


def beyond_usual(costs: Array) -> Array:
    """Return the part of each cost that exceeds that of one standard deviation."""
    return np.maximum(costs - _SATURATION * np.log1p(1 / _SATURATION), 0)
