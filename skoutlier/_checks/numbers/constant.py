"""A stray value in a column that is meant to hold one number, such as a report's year."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from skoutlier._checks.exceptions import explaining_condition
from skoutlier._checks.numbers.ranges import column_ranges, outside
from skoutlier._checks.numbers.scales import MOST_WRONG, finite, measured, medians
from skoutlier._checks.rule import BROKEN, Rule
from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._tables.table import Table

_LEAST_ROWS = 30
#: Strays are scattered if two of them are equal at most this often.
_MOST_ALIKE = 0.05


@dataclass(frozen=True)
class Constant(Rule):
    """One value, with more digits than a default has, and strays that hardly repeat."""

    check = "constant"
    #: The value's ``range``.
    usual: Array

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        """Yield a rule for each such column that has strays."""
        columns = measured(table)
        X = finite(table, columns)
        middles = medians(X)
        is_stray = abs(X - middles) > 0
        n_strays, n_same = is_stray.sum(axis=0), np.equal(X, middles).sum(axis=0)
        is_steady = (n_strays <= MOST_WRONG * (n_same + n_strays)) & (
            n_same >= _LEAST_ROWS
        )
        for place in np.flatnonzero(
            is_steady & (n_strays > 0) & (middles != 0)
        ).tolist():
            x, value, j = X[:, place], middles[place], columns[place]
            counts = np.unique(x[is_stray[:, place]], return_counts=True)[1]
            # A floor or a cap, such as an idle reading, has all other values on one side.
            is_inside = (x < value).any() and (x > value).any()
            if (
                float(f"{value:.2g}") != value
                and (is_inside or table.columns[j].is_code)
                and counts @ (counts - 1) <= _MOST_ALIKE * counts.sum() ** 2
                and not explaining_condition(table, is_stray[:, place], x == x, [j])
            ):
                usual = column_ranges(np.array([[value]]), finite(table.original, [j]))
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
