"""A stray value in a column that is meant to hold one number, such as a report's year."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from skoutlier._checks.exceptions import explaining_condition
from skoutlier._checks.numbers.extreme import outside, usual_ranges
from skoutlier._checks.numbers.scales import (
    MOST_WRONG,
    finite,
    measured,
    medians,
    n_known,
)
from skoutlier._checks.rule import BROKEN, Rule
from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._tables.table import Table

_LEAST_ROWS = 30


@dataclass(frozen=True)
class Constant(Rule):
    """One value, which is no default such as 0 or 1, and strays that hardly repeat."""

    check = "constant"
    #: The value and its counts, as the ``ranges`` of ``Extreme``.
    usual: Array

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        """Yield a rule for each such column that has strays."""
        columns = measured(table)
        X = finite(table, columns)
        middles = medians(X)
        n_values, n_same = n_known(X), np.count_nonzero(X == middles, axis=0)
        is_candidate = (
            n_same >= np.maximum((1 - MOST_WRONG) * n_values, _LEAST_ROWS)
        ) & (n_same < n_values)
        for place in np.flatnonzero(is_candidate & (middles != 0)).tolist():
            x, value, j = X[:, place], middles[place], columns[place]
            is_stray = (x != value) & (x == x)
            counts = np.unique(x[is_stray], return_counts=True)[1]
            is_scattered = (counts * (counts - 1)).sum() <= 0.05 * counts.sum() ** 2
            is_default = (
                float(f"{value:.1g}") == value or float(f"{value:.2g}") == value
            )
            if (
                is_scattered
                and not (is_default and len(counts) < 10)
                and not explaining_condition(table, is_stray, x == x, [j])
            ):
                usual = usual_ranges(np.array([[value]]), finite(table.original, [j]))
                yield cls([j], usual[:, 0])

    def judge(self, table: Table) -> Array:
        """Mark the other values."""
        return BROKEN * (abs(finite(table, self.columns) - self.usual[0]) > 0)

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        """Expect the constant."""
        found = (
            outside("constant", table, j, v, self.usual) for v in table.values(rows, j)
        )
        return [finding._replace(level=WRONG, is_sure=True) for finding in found]
