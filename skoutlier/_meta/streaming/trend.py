"""Following the columns that drift, so that the detector need not be fitted again."""

import warnings
from typing import NamedTuple

import numpy as np
from scipy import sparse

from skoutlier._core.frames import is_frame
from skoutlier._core.types import Array, TableLike

#: A trend counts from this many standard errors.
_SIGNIFICANT = 4.0
#: No trend is exact. So training values are blurred by this many standard deviations, and
#: by the drift of up to this many strides.
_BLUR, _JITTER = 0.2, 2.0
#: The gains of Holt's linear smoothing.
_LEVEL_GAIN, _SLOPE_GAIN = 0.7, 0.2


class Trend(NamedTuple):
    """How far some columns have moved since a fit, and how fast they move."""

    columns: Array
    #: The training rows' range without its extremes, and their mean within that range.
    bounds: Array
    means: Array
    shifts: Array
    slopes: Array

    def after(self, rows: TableLike, n_rows: int) -> "Trend":
        """Return the trend for the next ``n_rows``, given the inliers among the last."""
        values = (_floats(rows, self.columns) - self.shifts).clip(*self.bounds)
        errors = np.nansum(values - self.means, axis=0) / n_rows
        slopes = self.slopes + _SLOPE_GAIN * errors / n_rows
        shifts = self.shifts + _LEVEL_GAIN * errors + slopes * n_rows
        return self._replace(shifts=shifts, slopes=slopes)


def carry_forward(X: TableLike, stride: int) -> tuple[TableLike, Trend | None]:
    """Move each measurement along its column's linear trend, into the next ``stride`` rows.

    Counts, labels and dates stay as they are, and so does a table with no trend.
    """
    if sparse.issparse(X) or not (is_frame(X) or X.dtype.kind == "f"):
        return X, None
    is_float = X.dtypes == np.float64 if is_frame(X) else np.ones(X.shape[1])
    columns, times = np.flatnonzero(is_float), np.arange(-len(X), 0.0)[:, None]
    if not len(columns):
        return X, None
    values = _floats(X, columns)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        clipped = values.clip(*np.nanquantile(values, [0.01, 0.99], axis=0))
        centred = np.nan_to_num(clipped - np.nanmean(clipped, axis=0))
        slopes = (centred * (times - times.mean())).mean(axis=0) / times.var()
        spreads = centred.std(axis=0)
        errors = spreads / np.sqrt(len(X) * times.var())
        is_measured = (values % 1 > 0).any(axis=0) & np.isfinite(slopes + errors)
    if not (abs(slopes) > _SIGNIFICANT * errors)[is_measured].any():
        return X, None
    columns, slopes, spreads = (a[is_measured] for a in (columns, slopes, spreads))
    rng, shape = np.random.default_rng(0), (len(X), len(columns))
    steps = slopes * (stride * (0.5 + rng.uniform(-_JITTER, _JITTER, shape)) - times)
    X = move(X, columns, steps + rng.normal(0, _BLUR * spreads, shape))
    values = _floats(X, columns)
    bounds = np.nanquantile(values, [0.01, 0.99], axis=0)
    means = np.nanmean(values.clip(*bounds), axis=0)
    return X, Trend(columns, bounds, means, np.zeros(len(columns)), slopes)


def move(X: TableLike, columns: Array, steps: Array) -> TableLike:
    """Return a copy of a table with steps added to the numbers in some columns."""
    X = X.toarray() if sparse.issparse(X) else X
    values = _floats(X, columns) + steps
    if np.isnan(values).any():  # What is no number is left for the detector to judge.
        values = np.where(np.isnan(values), _cells(X, columns), values)
    if is_frame(X):
        moved = X.copy()
        for j, column in zip(columns, values.T, strict=True):
            moved.isetitem(j, column)
    else:
        moved = X.astype(X.dtype if X.dtype.kind in "fO" else float)
        moved[:, columns] = values
    return moved


def _cells(X: TableLike, columns: Array) -> Array:
    cells = X.iloc[:, columns] if is_frame(X) else X[:, columns]
    return cells.toarray() if sparse.issparse(cells) else np.asarray(cells)


def _floats(X: TableLike, columns: Array) -> Array:
    cells = _cells(X, columns)
    if cells.dtype == object:
        import pandas as pd

        cells = pd.to_numeric(cells.ravel(), errors="coerce").reshape(cells.shape)
    return cells.astype(float)
