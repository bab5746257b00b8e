"""Rows that repeat the header, as they do where several files were joined."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from skoutlier._checks.rule import BROKEN, Rule
from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._tables.table import Table
from skoutlier._tables.texts import as_text


@dataclass(frozen=True)
class HeaderRows(Rule):
    """No row holds the names of its columns."""

    check, is_thorough = "header_rows", False
    #: A column of numbers or dates. Its name cannot be read, and takes the blame.
    blamed: int

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        named = [j for j, name in enumerate(table.names) if isinstance(name, str)]
        numeric = [j for j in named if table.columns[j].is_numeric]
        if numeric and len(named) > 1:
            yield cls(named, numeric[0])

    def judge(self, table: Table) -> Array:
        """Vouch for the row's other cells, so that it is named once."""
        rows = np.flatnonzero(np.isinf(table.numbers(self.blamed)))
        evidence = np.zeros((len(table), len(self.columns)), order="F")
        for j in self.columns:
            if not len(rows):
                return evidence
            name = as_text(table.names[j])
            rows = rows[[as_text(cell) == name for cell in table.cells(rows, j)]]
        evidence[rows] = np.where(np.equal(self.columns, self.blamed), BROKEN, -1)
        return evidence

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        return [
            Finding("header_row", table.names[j], cell, level=WRONG)
            for cell in table.cells(rows, j)
        ]
