"""Measuring deviations against the covariance of the inlier support."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from skoutlier._core.types import Array
from skoutlier._detectors.sampled.covariance import MOST_COLUMNS, Covariance
from skoutlier._detectors.sampled.scaling import shaped
from skoutlier._neighbors import Blocks
from skoutlier._numba.compiling import kernel

_N_DIRECTIONS = 80
# A damped value grows as a square up to about this, and as a logarithm beyond it.
_SATURATION = 4.0


@dataclass
class Whitening:
    """Decorrelates rows, and scales them to unit variance.

    This is ZCA whitening, by the inverse square root of the correlation matrix. It does
    not rotate, so each whitened value still belongs to one column.
    """

    center: Array
    scale: Array
    #: With ``u = (row - center) * scale``, a row becomes ``matrix @ u``. In a wide table
    #: it becomes ``u + matrix @ directions @ u``.
    matrix: Blocks
    directions: Blocks | None
    #: The number of rows fitted, and the share of their correlations that is kept.
    n_rows: int = 0
    kept: float = 1.0

    @classmethod
    def of(
        cls,
        rows: Array,
        chosen: Array,
        tie_rate: Array,
        n_varying: int,
        shrinkage: float,
        n_jobs: int | None,
    ) -> "Whitening":
        """Fit it to the chosen rows.

        ``shrinkage`` pulls the correlations towards 0, beyond what few rows call for.
        """
        n_rows, n_columns = chosen.sum(), rows.shape[1]
        center = (chosen / n_rows) @ rows
        covariance = Covariance(rows, np.flatnonzero(chosen), center, n_jobs)
        # The chosen rows may all agree in a column of few values. The floor keeps the
        # column's other usual values from looking impossible.
        floor = 1e-3 + 0.5 * tie_rate**1.5
        scale = 1 / np.sqrt(covariance.variances + floor)
        floor *= scale**2
        kept = (1 - shrinkage) * (1 - (n_varying / (n_varying + n_rows)) ** 1.5)

        def inverse_root(variances: Array) -> Array:
            return (kept * variances + 1 - kept) ** -0.5

        if n_columns <= MOST_COLUMNS:
            variances, axes = np.linalg.eigh(covariance.scaled(scale) + np.diag(floor))
            matrix = axes * inverse_root(variances) @ axes.T
            return cls(center, scale, Blocks(matrix), None, int(n_rows), kept)
        rank = min(_N_DIRECTIONS, max(1, n_rows // 4))
        axes, variances = covariance.leading_axes(scale, rank)
        variances += axes**2 @ floor
        # All other directions share the variance that remains.
        rest = inverse_root((n_columns - variances.sum()) / (n_columns - len(axes)))
        matrix = np.multiply(axes.T, inverse_root(variances) / rest - 1, order="C")
        return cls(
            center, scale * rest, Blocks(matrix), Blocks(axes), int(n_rows), kept
        )

    def __call__(self, rows: Array) -> Array:
        rows = _in_units(rows, self.center, self.scale)
        if self.directions is None:
            return self.matrix.products(rows)
        rows += self.matrix.products(self.directions.products(rows).copy())
        return rows

    def leave_one_out_factors(self, whitened: Array) -> Array:
        """Return how much a fitted row's squared length grows if it is left out.

        This undoes the row's part in the mean, in the correlations (by the formula of
        Sherman and Morrison) and in each column's variance.
        """
        n_rows, along = self.n_rows, whitened
        if self.directions is not None:
            # Without the row the directions would also turn, which adds about a fifth.
            along = whitened @ self.directions.rows.T * np.sqrt(1.2)
        leverages = self.kept / n_rows * squared_lengths(along)
        growth = (n_rows / (n_rows - 1)) ** 2 / np.maximum(1 - leverages, 0.01)
        squares = whitened**2
        own_variance = squares * (growth * (1 - self.kept) / n_rows)[:, None]
        after = np.einsum("ij->i", squares / np.maximum(1 - own_variance, 0.1))
        return growth * (after + 1e-300) / (np.einsum("ij->i", squares) + 1e-300)

    def definition(self) -> dict[str, Any]:
        """Return the arrays ``center``, ``scale``, ``matrix`` and ``directions``."""
        return {
            "center": self.center,
            "scale": self.scale,
            "matrix": self.matrix.rows,
            "directions": self.directions and self.directions.rows,
        }

    @classmethod
    def from_definition(cls, definition: dict[str, Any], n_columns: int) -> "Whitening":
        directions, width = definition["directions"], n_columns
        if directions is not None:
            width = len(directions)
            directions = Blocks(shaped(directions, width, n_columns))
        center, scale = (shaped(definition[k], n_columns) for k in ("center", "scale"))
        matrix = Blocks(shaped(definition["matrix"], n_columns, width))
        return cls(center, scale, matrix, directions)


def squared_lengths(rows: Array) -> Array:
    return np.einsum("ij,ij->i", rows, rows)


@kernel
def _in_units(rows: Array, center: Array, scale: Array) -> Array:
    """NumPy's broadcasting takes several times as long on narrow rows."""
    scaled = np.empty(rows.shape)
    for i in range(len(rows)):
        for j in range(rows.shape[1]):
            scaled[i, j] = (rows[i, j] - center[j]) * scale[j]
    return scaled


@kernel
def damped_sums(whitened: Array) -> Array:
    """Return ``damp(whitened).sum(axis=1)``, with one logarithm for a whole product."""
    totals = np.zeros(len(whitened))
    for i in range(len(whitened)):
        product = 1.0
        for j in range(whitened.shape[1]):
            product *= 1 + whitened[i, j] ** 2 / _SATURATION
            if product > 1e200:
                totals[i], product = totals[i] + np.log(product), 1.0
        totals[i] = _SATURATION * (totals[i] + np.log(product))
    return totals


def damp(whitened: Array) -> Array:
    """Return what each value adds to a squared distance, as under Student's t.

    Several odd values then count for more than a single wild one, which in real
    tables is often just a long tail.
    """
    terms = whitened * whitened
    terms /= _SATURATION
    np.log1p(terms, out=terms)
    terms *= _SATURATION
    return terms


def beyond_usual(terms: Array) -> Array:
    """Return the part of each term that exceeds that of one standard deviation."""
    return np.maximum(terms - _SATURATION * np.log1p(1 / _SATURATION), 0)
