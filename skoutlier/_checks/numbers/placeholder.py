"""A number or date that stands for "unknown": -99, 999, 9999-12-31, 0 for a height."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from skoutlier._checks.exceptions import explaining_condition
from skoutlier._checks.numbers.ranges import column_ranges, outside
from skoutlier._checks.numbers.scales import finite, measured
from skoutlier._checks.rule import BROKEN, Rule
from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._tables.dates import DAY
from skoutlier._tables.table import Table

_RUNS = [10**k - less for k in range(2, 13) for less in (1, 2, 3)]
_RUNS += [int(digit * k) for k in range(2, 8) for digit in "78"]
_POSITIVE = [*_RUNS, 99.9, 99.99, 999.9, 999.99, 9999.9, 9999.99, 99999.99, 2**31 - 1]
#: The numbers and days that people and programs write for "unknown".
_NUMBERS = np.array([0, -1, -7, -8, -9, -(2**31), *_POSITIVE, *(-n for n in _POSITIVE)])
_DATES = """0001-01-01 1753-01-01 1800-01-01 1899-12-30 1899-12-31 1900-01-01 1901-01-01
1904-01-01 1969-12-31 1970-01-01 2099-01-01 2099-12-31 2100-01-01 2999-12-31 3000-01-01
9999-01-01 9999-09-09 9999-12-31"""
_DAYS = np.array(_DATES.split(), "M8[D]").astype(np.float64)
#: A value that more rows have is how the column records something.
_MOST_SHARE = 0.4
_LEAST_OTHERS, _FEW_PRICES = 15, 20
#: The gap that sets a value apart, in units of the other values' reach from their
#: median: if it has this many rows, and if it has fewer or may be a real 0.
_LEAST_COPIES, _NARROW_GAP, _WIDE_GAP = 5, 0.35, 1.0


@dataclass(frozen=True)
class Placeholder(Rule):
    """Values of a telling form, which a gap or their sign parts from all others."""

    check = "placeholder"
    values: Array
    #: The ``range`` of the other values.
    usual: Array

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        """Yield a rule for each column that has placeholders."""
        columns = measured(table, ("number", "counter", "date"))
        X = finite(table, columns)
        is_telling = np.zeros(X.shape, bool)
        is_round = (abs(X) >= 77) | (np.rint(X) == X)
        is_telling[is_round] = pd.Index(X[is_round]).isin(_NUMBERS)
        is_telling |= (X == 9) & ~(X > 9).any(axis=0)  # Among answers from 1 to 5.
        for j in measured(table, ("date",)):
            days = (X[:, columns.index(j)] + table.offsets(j)) // DAY
            is_telling[:, columns.index(j)] = np.isin(days, _DAYS)
        for place in np.flatnonzero(is_telling.any(axis=0)).tolist():
            j, x = columns[place], X[:, [place]]
            if values := _placeholders(table, j, x[:, 0], is_telling[:, place]):
                # Errors beyond a placeholder must not make it look usual.
                middle = np.nanmedian(x)
                for value in values:
                    x[x >= value if value > middle else x <= value] = np.nan
                usual = column_ranges(x, finite(table.original, [j]))
                yield cls([j], np.array(values), usual[:, 0])

    def judge(self, table: Table) -> Array:
        """Mark the placeholders."""
        return BROKEN * np.isin(table.block(self.columns), self.values)

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        """Set each beside the range of the real values."""
        return [
            outside("placeholder", table, j, value, self.usual)._replace(
                expected=None, level=WRONG
            )
            for value in table.values(rows, j)
        ]


def _placeholders(table: Table, j: int, x: Array, is_telling: Array) -> list[float]:
    others = np.sort(x[~is_telling & (x == x)])
    if len(others) < _LEAST_OTHERS or others[0] == others[-1]:
        return []
    outer, steps = len(others) // 50, np.diff(others)
    low, middle, high = others[[outer, len(others) // 2, -1 - outer]]
    step, found = steps[steps > 0].min(), []
    # Amounts trail off towards a real 0. The ages of adults start at once, far above it.
    starts_at_once = step == 1 and others[0] >= 0.9 * low >= 10
    for value, count in zip(*np.unique(x[is_telling], return_counts=True), strict=True):
        if value % 1 and np.isclose(others % 1, value % 1).mean() > 0.5:
            continue  # 99.99 is a price like 19.99.
        gap, reach = max((low - value, middle - low), (value - high, high - middle))
        # A top-coded value or an idle 0 has neighbours that run up to it.
        is_alone = (
            20 * np.sum(abs(others - value) <= gap / 2) <= count and gap > 3 * step
        )
        is_plain = count >= _LEAST_COPIES if value else starts_at_once
        width = _NARROW_GAP if is_plain else _WIDE_GAP
        is_apart = is_alone and gap > width * reach and (count > 2 or not value)
        is_far = is_alone and gap > 2 * (high - low) and value not in (0, 9)
        # A count may trail off to -1, but does not pile up there.
        is_piled = value != -step or count > 2 * np.sum((x >= 0) & (x <= step))
        # Among a few prices, 999 is one more if a plan or a product accounts for it.
        is_price = value > 0 and np.count_nonzero(steps) < _FEW_PRICES
        is_apart, is_far = is_apart or is_far, is_far and not is_price
        if count <= _MOST_SHARE * (count + len(others)) and (
            is_far
            or (value < 0 <= others[0] and is_piled)
            or (is_apart and not explaining_condition(table, x == value, x == x, [j]))
        ):
            found.append(value)
    return found
