"""Text where a number or a date belongs."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from skoutlier._checks.rule import BROKEN, Rule
from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._tables.table import Table


@dataclass(frozen=True)
class Unreadable(Rule):
    """Every value of a numeric column can be read, and is finite."""

    check = "unreadable"

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        if columns := [
            j for j, column in enumerate(table.columns) if column.is_numeric
        ]:
            yield cls(columns)

    def judge(self, table: Table) -> Array:
        # No other finding is as certain, so these come first.
        return 2 * BROKEN * np.isinf(table.block(self.columns))

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        column = table.columns[j]
        about = {"type": "date" if column.kind == "date" else column.form or "number"}
        finding = Finding(
            "unreadable", table.names[j], level=WRONG, style=column.style, details=about
        )
        return [finding._replace(value=cell) for cell in table.cells(rows, j)]
