"""Rows in which every value is missing."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from skoutlier._checks.rule import BROKEN, Rule
from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._tables.table import Table


@dataclass(frozen=True)
class NoValues(Rule):
    """A row has at least one value, unless so many are missing that chance explains it."""

    check = "no_values"
    #: The columns that count. The first takes the blame.
    judged: list[int]

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        judged = [
            j for j, c in enumerate(table.columns) if c.kind not in ("id", "empty")
        ]
        if (
            judged
            and np.prod([_is_missing(table, j).mean() for j in judged[:20]]) < 0.01
        ):
            yield cls(judged[:1], judged)

    def judge(self, table: Table) -> Array:
        is_empty = np.ones(len(table), bool)
        for j in self.judged:
            is_empty &= _is_missing(table, j)
            if not is_empty.any():
                break
        return BROKEN * is_empty[:, None]

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        name = table.names[j]
        return [
            Finding("no_values", name, cell, level=WRONG)
            for cell in table.cells(rows, j)
        ]


def _is_missing(table: Table, j: int) -> Array:
    if table.columns[j].is_numeric:
        return np.isnan(table.numbers(j))
    return table.labels(j).codes < 0
