"""How large a table's values are, and how far they differ in each column."""

import numpy as np

from skoutlier._core.types import Array, Rows
from skoutlier._numba.compiling import inlined, kernel, read_only
from skoutlier._numba.threads import map_chunks

#: Values this close, relative to their size, differ by rounding alone.
ROUNDING = 4 * 2.0**-52
_CHUNK = 2**21


def largest_size(X: Rows, n_jobs: int | None = 1) -> float:
    """Return the greatest absolute value, or NaN if there is one."""
    values = read_only((X if isinstance(X, np.ndarray) else X.data).ravel())
    if len(values) <= _CHUNK:
        return _largest_size(values)
    sizes = map_chunks(
        lambda a, b: _largest_size(values[a:b]), len(values), _CHUNK, n_jobs
    )
    return float(np.max(sizes))


@kernel
def _largest_size(values: Array) -> float:
    """Sizes, with NaN above all, order as their bits do; and integers vectorise."""
    largest = np.int64(0)
    for i in range(len(values)):
        largest = max(largest, np.float64(abs(values[i])).view(np.int64))
    return np.int64(largest).view(np.float64)


@inlined
def differ(a: float, b: float) -> bool:
    """Whether two values differ by more than rounding. NaN differs from nothing."""
    return abs(a - b) > ROUNDING * max(abs(a), abs(b))


@kernel
def varying_columns(X: Array) -> Array:
    """Mark the columns of a dense table that hold two values which differ."""
    firsts, varies = np.full(X.shape[1], np.nan), np.zeros(X.shape[1], np.bool_)
    for row in range(len(X)):
        for column in range(X.shape[1]):
            value, first = X[row, column], firsts[column]
            varies[column] |= differ(value, first)
            firsts[column] = value if np.isnan(first) else first
        if row % 16 == 2 and varies.all():
            break
    return varies


def middle_spans(sample: Array, outer: int) -> Array:
    """Return each column's range, without its ``outer`` values at each end."""
    columns = sample.T.astype(np.float64, order="C")
    columns.sort()
    return columns[:, -1 - outer] - columns[:, outer]
