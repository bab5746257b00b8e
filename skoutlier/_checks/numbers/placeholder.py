"""A number or date that stands for "unknown": -99, 999, 9999-12-31, 0 for a height."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from skoutlier._checks.exceptions import explaining_condition
from skoutlier._checks.numbers.extreme import outside, usual_ranges
from skoutlier._checks.numbers.scales import finite, measured
from skoutlier._checks.rule import BROKEN, Rule
from skoutlier._core.robust import quantiles, sorted_columns
from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._tables.dates import DAY, local_seconds
from skoutlier._tables.table import Table

_NINES = [10**k - less for k in range(2, 13) for less in (1, 2, 3)]
_NINES += [float(f"{10**k - 1}.{'9' * d}") for k in range(2, 8) for d in (1, 2, 3)]
_NINES += [digit * (10**k - 1) // 9 for k in range(2, 8) for digit in (7, 8)]
#: The values that people and programs write for "unknown".
_NUMBERS = np.array(
    [0, -1, -9, -8, -7, 2**31 - 1, -(2**31), *_NINES, *(-n for n in _NINES)]
)
_DAYS = np.array(
    "0001-01-01 1753-01-01 1800-01-01 1899-12-30 1899-12-31 1900-01-01 1901-01-01 "  # noqa: SIM905
    "1904-01-01 1969-12-31 1970-01-01 2099-01-01 2099-12-31 2100-01-01 2999-12-31 "
    "3000-01-01 9999-01-01 9999-09-09 9999-12-31".split(),
    "M8[D]",
).astype(np.float64)
#: A value that more rows have is how the column records something.
_MOST_SHARE = 0.4
_LEAST_OTHERS = 15


@dataclass(frozen=True)
class Placeholder(Rule):
    """Values of a telling form, which a gap parts from the rest of their column."""

    check = "placeholder"
    values: Array
    #: The other values' range and counts, as in ``Extreme``.
    usual: Array

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        """Yield a rule for each column that has placeholders."""
        columns = measured(table, ("number", "counter", "date"))
        X = finite(table, columns)
        ends = np.array(
            [np.fmin.reduce(X, initial=np.inf), np.fmax.reduce(X, initial=-np.inf)]
        )
        is_candidate = np.isin(ends, _NUMBERS).any(axis=0) | (abs(ends) > 90).any(
            axis=0
        )
        for place, j in enumerate(columns):
            if is_candidate[place] or table.columns[j].kind == "date":
                values = _placeholders(table, j, X[:, place])
                if len(values):
                    others = np.where(
                        np.isin(X[:, [place]], values), np.nan, X[:, [place]]
                    )
                    usual = usual_ranges(others, finite(table.original, [j]))
                    yield cls([j], values, usual[:, 0])

    def judge(self, table: Table) -> Array:
        """Mark the placeholders."""
        return BROKEN * np.isin(table.block(self.columns), self.values)

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        """Set each beside the range of the real values."""
        found = (
            outside("placeholder", table, j, v, self.usual)
            for v in table.values(rows, j)
        )
        return [finding._replace(expected=None, level=WRONG) for finding in found]


def _placeholders(table: Table, j: int, x: Array) -> Array:
    column = table.columns[j]
    if column.kind == "date":
        is_telling = np.isin(x // DAY, _DAYS) | np.isin(
            local_seconds(x, column.zone) // DAY, _DAYS
        )
    else:
        is_telling = np.isin(x, _NUMBERS)
    if not is_telling.any():
        return np.empty(0)
    others = np.sort(x[~is_telling & (x == x)])
    if len(others) < _LEAST_OTHERS or others[0] == others[-1]:
        return np.empty(0)
    least, low, middle, high, most = quantiles(others[None], [0, 0.02, 0.5, 0.98, 1])[
        :, 0
    ]
    step, found = np.diff(np.unique(others)).min(), []
    for value, count in zip(*np.unique(x[is_telling], return_counts=True), strict=True):
        # Its distance from the nearest values, and how many lie within as much of those.
        edge = low if value < middle else high
        gap = (low - value) if value < middle else (value - high)
        n_between = np.sum((others > min(value, edge)) & (others < max(value, edge)))
        n_near = np.sum(abs(others - value) <= gap / 2)
        if gap <= 0 or count > _MOST_SHARE * (count + len(others)):
            continue
        is_far = gap > 2 * (high - low) and n_near <= count / 10
        is_apart = (
            gap
            > max(abs(edge - middle) * (0.35 if value and count >= 5 else 1), 3 * step)
            and n_near <= count / 20
        )
        is_unsigned = value < 0 <= least and (
            value != -step or count > 2 * np.sum((x >= 0) & (x <= step))
        )
        if not value:
            is_far = False
        if (
            is_far
            or is_unsigned
            or (
                is_apart
                and (count >= 3 or not value)
                and not explaining_condition(table, x == value, x == x, [j])
            )
        ):
            found.append(value)
    return np.array(found)
