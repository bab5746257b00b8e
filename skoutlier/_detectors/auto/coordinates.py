"""Putting columns on one scale, whatever their units, skew and wildest values."""

import math

import numpy as np

from skoutlier._core.magnitude import ROUNDING
from skoutlier._core.types import Array
from skoutlier._numba.compiling import kernel, read_only

#: Ranks are interpolated between this many quantiles. The search needs a power of two.
_N_QUANTILES = 256
#: Robust z-scores this close are equal, also after a trip through float32.
_EQUAL = 1e-5
#: Robust z-scores stop here, so that no square or sum overflows.
_LIMIT = 1e12
#: A nearly empty column with fewer values has no scale.
_FEWEST_VALUES = 50


class Coordinates:
    """Maps a value to the mean of its rank and the arcsinh of its robust z-score.

    The rank spreads out crowded values, and sets a much repeated one apart from those
    beside it. The arcsinh keeps holes and far values, which ranks alone would lose.
    Both are about 0 at the median. Missing and infinite values become NaN, and so do
    those of a nearly empty column.
    """

    def __init__(self, sample: Array) -> None:
        columns = np.array(sample.T, float, order="C")
        columns[np.isinf(columns)] = np.nan
        self._center = _quantiles(columns, [0.5])[:, 0]
        with np.errstate(over="ignore"):
            deviations = np.minimum(abs(columns - self._center[:, None]), 1e300)
        # Where most values equal the median, the others give the scale.
        rounding = ROUNDING * abs(self._center)
        deviations[deviations <= rounding[:, None]] = np.nan
        scale = 1.48 * _quantiles(deviations, [0.5])[:, 0]
        self._scale = np.where(scale > 0, scale, rounding / _EQUAL + 1e-300)
        n_known = np.count_nonzero(columns == columns, axis=1)
        self._center[n_known < min(_FEWEST_VALUES, len(sample) / 4)] = np.nan
        levels = np.linspace(0, 1, _N_QUANTILES)
        self._quantiles = self.z_scores(_quantiles(columns, levels).T).T.copy()
        self._ranks = _mid_ranks(self._quantiles)

    def z_scores(self, X: Array) -> Array:
        """Return deviations from the median, in units of the median deviation."""
        return _z_scores(read_only(np.ascontiguousarray(X)), self._center, self._scale)

    def transform(self, z_scores: Array) -> Array:
        """Return the coordinates of rows, given their :meth:`z_scores`."""
        return _transform(z_scores, self._quantiles, self._ranks)


def _quantiles(columns: Array, levels: Array | list[float]) -> Array:
    """Return order statistics of each column's known values, or 0 if it has none."""
    columns.sort()
    last = np.count_nonzero(columns == columns, axis=1) - 1
    places = np.rint(np.outer(last, levels)).astype(int)
    return np.nan_to_num(np.take_along_axis(columns, places, axis=1))


def _mid_ranks(quantiles: Array) -> Array:
    """Return the position of each quantile; equal ones share the middle of theirs."""
    sums = [q.searchsorted(q - _EQUAL) + q.searchsorted(q + _EQUAL) for q in quantiles]
    return (np.array(sums) - 1) / 2


@kernel
def _z_scores(X: Array, center: Array, scale: Array) -> Array:
    out = np.empty(X.shape)
    for i in range(len(X)):
        for j in range(X.shape[1]):
            is_known = abs(X[i, j]) < np.inf and not np.isnan(center[j])
            z = min(max((X[i, j] - center[j]) / scale[j], -_LIMIT), _LIMIT)
            out[i, j] = z * (abs(z) > _EQUAL) if is_known else np.nan
    return out


@kernel
def _transform(z_scores: Array, quantiles: Array, ranks: Array) -> Array:
    out = np.empty(z_scores.shape)
    for j in range(z_scores.shape[1]):
        knots = quantiles[j]
        for i in range(len(out)):
            z, at, step = z_scores[i, j], 0, _N_QUANTILES // 2
            while step:  # Finds the first knot that is not below z, without a branch.
                at += step * (knots[at + step - 1] < z - _EQUAL)
                step //= 2
            if abs(knots[at] - z) <= _EQUAL:
                rank, z = ranks[j, at], knots[at]
            elif at == 0 or z > knots[at]:
                rank = at
            else:
                rank = at - (knots[at] - z) / (knots[at] - knots[at - 1])
            # A uniform share has the variance 1/12.
            unit_rank = (rank / (_N_QUANTILES - 1) - 0.5) * math.sqrt(12)
            arcsinh = math.copysign(math.log(abs(z) + math.sqrt(z * z + 1)), z)
            out[i, j] = (unit_rank + arcsinh) / 2
    return out
