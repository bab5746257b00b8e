"""The covariance of some rows, and its leading directions."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._numba.threads import map_chunks, take_rows

#: Wider tables get their leading principal directions in place of a full covariance.
MOST_COLUMNS = 200
# A random sketch takes this many more directions than are wanted.
_OVERSAMPLING = 10


class Covariance:
    """Holds the covariance matrix, or for very wide tables the centred rows instead."""

    def __init__(
        self, rows: Array, chosen: Array, center: Array, n_jobs: int | None
    ) -> None:
        self._deviations = None
        if rows.shape[1] > max(MOST_COLUMNS, min(len(chosen), 800)):
            self._deviations = deviations = take_rows(rows, chosen, n_jobs)
            deviations -= center
            self.variances = np.einsum("ij,ij->j", deviations, deviations) / len(chosen)
            return

        def products(start: int, stop: int) -> Array:
            deviations = rows.take(chosen[start:stop], axis=0)
            deviations -= center
            return deviations.T @ deviations

        size = max(1000, 1e5 / rows.shape[1], len(chosen) / 8)
        self._matrix: Array = np.add.reduce(
            map_chunks(products, len(chosen), size, n_jobs)
        ) / len(chosen)
        self.variances = self._matrix.diagonal()

    def scaled(self, scale: Array) -> Array:
        """Return the matrix for the rows times ``scale``. Wide rows have none."""
        return self._matrix * scale * scale[:, None]

    def leading_axes(self, scale: Array, rank: int) -> tuple[Array, Array]:
        """Return the scaled rows' principal directions, and the variances along them.

        They come from a random sketch. scikit-learn's ``randomized_svd`` takes four
        times as long, in factorising tall arrays.
        """
        rng = np.random.default_rng(0)
        size = rank + _OVERSAMPLING
        if self._deviations is None:
            matrix = self.scaled(scale)
            sketch = rng.uniform(-1, 1, (size, len(matrix))) @ matrix
            axes = _main_axes(_main_axes(sketch, size) @ matrix, rank)
            return axes, np.vecdot(axes @ matrix, axes)
        rows = self._deviations
        sketch = rng.uniform(-1, 1, (size, len(rows))) @ rows
        sketch = (sketch * scale**2) @ rows.T
        axes = _main_axes(_main_axes(sketch, size) @ rows * scale, rank)
        along = (axes * scale) @ rows.T
        return axes, np.vecdot(along, along) / len(rows)


def _main_axes(vectors: Array, count: int) -> Array:
    """Return the ``count`` leading right singular vectors; zeros beyond the rank."""
    squares, left = np.linalg.eigh(vectors @ vectors.T)
    lengths = np.sqrt(np.where(squares > 1e-10 * squares[-1] + 1e-30, squares, np.inf))
    return (left / lengths)[:, -count:].T @ vectors
