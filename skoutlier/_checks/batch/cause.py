"""What a check of a batch finds."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._findings.finding import Finding
from skoutlier._tables.table import Table


class Cause(NamedTuple):
    """Something about the whole batch, or about some rows that repeat or are empty."""

    finding: Finding
    n_rows: int
    #: The positions of the columns whose values it accounts for.
    explains: tuple[int, ...] = ()
    #: Marks the rows of such a column that it accounts for, unless that is all of them.
    marks: Callable[[Table, int], Array] | None = None
    #: The positions in the batch of the rows to list, if it is about single rows.
    rows: Array | None = None
    #: For each of those, the position of a row that it repeats.
    firsts: Array | None = None

    @property
    def scope(self) -> str:
        """Either "batch" or "rows"."""
        return "batch" if self.rows is None else "rows"

    def explained(self, table: Table) -> list[tuple[int, Array]]:
        """Return the columns and rows of a chunk's cells that need no further word."""
        if self.marks is None:
            return [(j, np.arange(len(table))) for j in self.explains]
        return [(j, np.flatnonzero(self.marks(table, j))) for j in self.explains]

    def row_finding(self, value: Any = None, first: Any = None) -> Finding:
        """Return the finding of one row, given its key and the row that it repeats."""
        return self.finding._replace(value=value, details={"first": first})
