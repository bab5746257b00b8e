"""Measuring deviations against the covariance of typical ones."""

import numpy as np

from skoutlier._members._scaling import Scaling
from skoutlier._neighbors import Blocks
from skoutlier._types import Array

#: Wider tables get their leading principal directions in place of a full covariance.
MOST_COLUMNS = 200
_DIRECTIONS = 80
# A deviation costs its square up to about this value, and a logarithm beyond it.
_SATURATION = 4.0


class Whitening:
    """Undoes the correlations of some rows, keeping each column closest to itself.

    This is the inverse square root of the correlation matrix (ZCA). Since no rotation
    follows, a whitened value still speaks of its own column. ``shrinkage`` pulls the
    correlations towards 0, on top of what the number of rows calls for. It overwrites
    the rows that it learns from.
    """

    def __init__(self, rows: Array, scaling: Scaling, shrinkage: float = 0.0) -> None:
        n_rows, n_columns = rows.shape
        self._center = rows.mean(axis=0)
        rows -= self._center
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
            self._matrix = Blocks(axes * inverse_root(variances) @ axes.T)
            return
        axes = _leading_axes(rows)
        along = rows @ axes.T
        variances = np.einsum("ij,ij->j", along, along) + axes**2 @ floor
        rest = inverse_root((n_columns - variances.sum()) / (n_columns - len(axes)))
        self._scale *= rest
        self._directions = Blocks(axes)
        self._matrix = Blocks(
            np.multiply(axes.T, inverse_root(variances) / rest - 1, order="C")
        )

    def __call__(self, rows: Array) -> Array:
        rows = rows - self._center
        rows *= self._scale
        if self._directions is None:
            return self._matrix.products(rows)
        rows += self._matrix.products(self._directions.products(rows).copy())
        return rows


def _leading_axes(rows: Array) -> Array:
    """Return the principal directions, from a random sketch of the rows' span.

    scikit-learn's ``randomized_svd`` takes four times as long, in factorising tall arrays.
    """
    rank = min(_DIRECTIONS, max(1, len(rows) // 4))
    mix = np.random.default_rng(0).uniform(-1, 1, (rank + 10, len(rows)))
    basis = _main_directions(mix @ rows @ rows.T, rank + 10)
    return _main_directions(basis @ rows, rank)


def _main_directions(vectors: Array, count: int) -> Array:
    """Return orthonormal rows that span the most of some others, and zeros past that."""
    squares, mixes = np.linalg.eigh(vectors @ vectors.T)
    lengths = np.sqrt(np.where(squares > 1e-10 * squares[-1] + 1e-30, squares, np.inf))
    return (mixes / lengths)[:, -count:].T @ vectors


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
