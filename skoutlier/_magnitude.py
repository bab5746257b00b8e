"""The largest size among a table's values, in one pass and with no copy."""

import numpy as np

from skoutlier._parallel import kernel, read_only
from skoutlier._types import Array, Rows


def largest_size(X: Rows) -> float:
    """Return the greatest absolute value, or NaN if there is one."""
    return _largest_size(
        read_only((X if isinstance(X, np.ndarray) else X.data).ravel())
    )


@kernel
def _largest_size(values: Array) -> float:
    """Sizes, with NaN above all, order as their bits do; and integers vectorise."""
    largest = 0
    for i in range(len(values)):
        largest = max(largest, np.float64(abs(values[i])).view(np.int64))
    return np.int64(largest).view(np.float64)
