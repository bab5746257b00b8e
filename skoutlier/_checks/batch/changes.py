"""A quick look at all columns, so that only those that have changed are checked."""

import numpy as np
import pyarrow.compute as pc

from skoutlier._checks.batch.values import holds_numbers, thinned
from skoutlier._core.types import Array
from skoutlier._tables.table import Table

#: The look is at this many rows of each table.
_ROWS = 2000
_TEXT_TRAITS = pc.binary_length, pc.utf8_is_upper, pc.utf8_is_lower


def changed_columns(reference: Table, batch: Table) -> list[int]:
    """Return the columns that may have changed. Labels and dates are always among them."""
    kinds = np.array([column.kind for column in reference.columns])
    numbers = np.flatnonzero(kinds == "number")
    old, new = thinned(reference, _ROWS), thinned(batch, _ROWS)
    may_differ = np.ones(len(kinds), bool)
    may_differ[numbers] = _differ(old.block(numbers), new.block(numbers))
    for j in np.flatnonzero(np.isin(kinds, ["id", "counter"])).tolist():
        may_differ[j] = _differ(_traits(old, j, old), _traits(new, j, old)).any()
    return np.flatnonzero(may_differ).tolist()


def _traits(table: Table, j: int, reference: Table) -> Array:
    """Describe ids and counters, which are bound to change, by numbers that are not."""
    if holds_numbers(table, j):
        numbers, known = table.numbers(j), reference.numbers(j)
        known = known[np.isfinite(known)]
        traits = [
            numbers < known.min(initial=np.inf),
            numbers > 5 * known.max(initial=0),
        ]
    else:
        strings = table.strings(j).fill_null("")
        traits = [trait(strings) for trait in _TEXT_TRAITS]
    return np.array([table.hashes(j), *traits], float).T


def _differ(old: Array, new: Array) -> Array:
    """Mark the columns whose cumulative distributions are somewhere well apart.

    This is the test of Kolmogorov and Smirnov, at a level that one column in all, or
    one in ten, passes by chance.
    """
    level = np.log(2 * max(10, old.shape[1])) / 2
    return largest_gaps(old, new) > np.sqrt(level * (1 / len(old) + 1 / len(new)))


def largest_gaps(old: Array, new: Array) -> Array:
    """Return how far apart each column's two cumulative distributions get."""
    values = np.hstack([old.T, new.T])
    values[np.isnan(values)] = -np.inf
    order = values.argsort(axis=1)
    steps = np.repeat([1 / len(old), -1 / len(new)], [len(old), len(new)])
    values = np.take_along_axis(values, order, axis=1)
    gaps = steps[order].cumsum(axis=1)[:, :-1] * (values[:, 1:] != values[:, :-1])
    return abs(gaps).max(axis=1)
