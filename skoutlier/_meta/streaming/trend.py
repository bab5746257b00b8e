"""Bringing a drifting window's rows up to date."""

import warnings

import numpy as np
from scipy import sparse

from skoutlier._core.types import Table
from skoutlier._tables.frames import is_frame

#: Rows are moved to times from this share of their span before the last row, to after.
_EARLIEST, _LATEST = -0.15, 0.35
#: A trend counts from this many standard errors.
_SIGNIFICANT = 4.0
#: No trend is exact, so values are blurred by this many standard deviations.
_BLUR = 0.2


def carry_forward(X: Table) -> Table:
    """Move each measurement along its column's linear trend, to a time around the present.

    Under drift, new rows would otherwise all lie beyond the edge of the training rows.
    Each value gets its own time, or a detector would learn the trends as ties between
    columns. Counts, labels and dates stay as they are, and so does a table with no trend.
    """
    if is_frame(X):
        moved, floats = X.copy(), np.flatnonzero(X.dtypes == np.float64)
        moved.iloc[:, floats] = carry_forward(X.iloc[:, floats].to_numpy(float))
        return moved
    if sparse.issparse(X) or X.dtype.kind != "f" or not X.size:
        return X
    times, rng = np.linspace(-1, 0, len(X))[:, None], np.random.default_rng(0)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
        clipped = X.clip(*np.nanquantile(X, [0.01, 0.99], axis=0))
        centred = np.nan_to_num(clipped - np.nanmean(clipped, axis=0))
        slopes = 12 * (centred * times).mean(axis=0)
        spreads = centred.std(axis=0)
        errors = np.sqrt(12 / len(X)) * spreads
        is_measured = (X % 1 > 0).any(axis=0) & np.isfinite(slopes + errors)
        if not (abs(slopes) > _SIGNIFICANT * errors)[is_measured].any():
            return X
        steps = slopes * (rng.uniform(_EARLIEST, _LATEST, X.shape) - times)
        steps += _BLUR * spreads * rng.standard_normal(X.shape)
    return X + np.where(is_measured, steps, 0).astype(X.dtype)
