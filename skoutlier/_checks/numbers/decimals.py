"""A number with more decimals than its column has: 6.75 among years of school."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from skoutlier._checks.numbers.scales import finite, measured, n_known, rounding_steps
from skoutlier._checks.rule import SUSPECT, Rule
from skoutlier._core.types import Array
from skoutlier._findings.finding import Finding
from skoutlier._tables.table import Table

_SEARCH_ROWS = 500
#: The evidence, as a multiple of minus the logarithm of the share of such values.
_RARITY_WEIGHT = 2.2


@dataclass(frozen=True)
class Decimals(Rule):
    """Nearly all values of a column are multiples of a power of ten."""

    check = "decimals"
    steps: Array
    #: For each column, the rows that keep to its step, and those with any value.
    n_kept: Array
    n_compared: Array

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        """Yield one rule for the columns in which a finer value is rare."""
        columns = np.array(measured(table), int)
        X = finite(table.original, columns.tolist())
        steps = rounding_steps(X[table.sample(_SEARCH_ROWS)])
        n_values = n_known(X)
        n_kept = n_values - _is_finer(X, steps).sum(axis=0)
        at = (steps > 0) & (_evidence(n_kept, n_values) >= SUSPECT / 2)
        if at.any():
            yield cls(columns[at].tolist(), steps[at], n_kept[at], n_values[at])

    def judge(self, table: Table) -> Array:
        """A finer value is the more suspect the fewer there are."""
        is_finer = _is_finer(finite(table, self.columns), self.steps)
        return is_finer * _evidence(self.n_kept, self.n_compared)

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        """Count the rows that keep to the step."""
        place = self.columns.index(j)
        n = round(-np.log10(self.steps[place]))
        shared = Finding(
            "decimals",
            table.names[j],
            rule=f"at most {n} decimal{'s' * (n > 1)}" if n else "a whole number",
            n_usual=int(self.n_kept[place]),
            n_compared=int(self.n_compared[place]),
            style=table.columns[j].style,
        )
        return [shared._replace(value=value) for value in table.values(rows, j)]


def _is_finer(X: Array, steps: Array) -> Array:
    multiples = X / np.where(steps > 0, steps, np.inf)
    return abs(multiples - np.rint(multiples)) > 1e-6 * abs(multiples) + 1e-6


def _evidence(n_kept: Array, n_values: Array) -> Array:
    return _RARITY_WEIGHT * np.log((n_values + 1) / (n_values - n_kept + 1))
