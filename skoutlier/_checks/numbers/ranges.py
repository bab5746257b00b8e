"""The figures that a reason sets beside a number.

A *range* is five numbers: the least, middle and greatest usual value, the number of rows
from the least to the greatest, and the number of rows that have any value.
"""

from typing import Any

import numpy as np

from skoutlier._checks.numbers.scales import n_known
from skoutlier._core.robust import quantiles, sorted_columns
from skoutlier._core.types import Array
from skoutlier._findings.finding import Finding
from skoutlier._tables.table import Table


def column_ranges(usual: Array, everything: Array) -> Array:
    """Return the range of each column, from its usual values and from all."""
    low, middle, high = quantiles(sorted_columns(usual), [0, 0.5, 1])
    n_inside = np.count_nonzero((everything >= low) & (everything <= high), axis=0)
    return np.array([low, middle, high, n_inside, n_known(everything)])


def group_ranges(x: Array, groups: Array, is_usual: Array, n_groups: int) -> Array:
    """Return the range of one column in each group, but for its middle. -1 is no group."""
    is_known = (groups >= 0) & np.isfinite(x)
    x, groups, is_usual = x[is_known], groups[is_known], is_usual[is_known]
    low, middle, high = np.full((3, n_groups), np.nan)
    np.fmin.at(low, groups[is_usual], x[is_usual])
    np.fmax.at(high, groups[is_usual], x[is_usual])
    n_inside = np.bincount(groups, (x >= low[groups]) & (x <= high[groups]), n_groups)
    return np.array([low, middle, high, n_inside, np.bincount(groups, None, n_groups)])


def outside(kind: str, table: Table, j: int, value: Any, usual: Array) -> Finding:
    """Return the finding of a value that lies outside a range."""
    low, middle, high = (table.decode(j, x) for x in usual[:3])
    return Finding(
        kind,
        table.names[j],
        value,
        middle,
        usual=(low, high),
        n_usual=int(usual[3]),
        n_compared=int(usual[4]),
        style=table.columns[j].style,
    )
