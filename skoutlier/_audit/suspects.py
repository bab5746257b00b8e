"""Counting every cause's rows, and keeping a bounded number of them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skoutlier._findings.causes import ROWS, Cause
from skoutlier._findings.finding import UNUSUAL
from skoutlier._tables.sources.sampling import join_rows

#: In place of a column's position, in a line that blames no value.
WHOLE_ROW = -1
#: In place of a cause, for the rows that ``top`` lists though they are not flagged.
NOT_FLAGGED = Cause("", None, UNUSUAL, ROWS, 0)


def make_lines(
    cause: str, rows: Any, j: int, evidence: Any, scores: Any
) -> pd.DataFrame:
    """Return a line for each finding of a cause. A Finding is made from it on demand."""
    numbers = {"evidence": evidence, "score": scores}
    fields = {name: np.asarray(values, float) for name, values in numbers.items()}
    return pd.DataFrame(
        {"row": np.asarray(rows, int), "j": j, **fields, "cause": cause}
    )


class Kept(NamedTuple):
    """The causes by name, the lines that were kept of them, and those lines' rows."""

    causes: dict[str, Cause]
    lines: pd.DataFrame
    rows: pd.DataFrame


class Suspects:
    """Keeps about ``size`` lines, shared fairly: no cause crowds out another.

    Of each cause it keeps the strongest evidence, and of equal evidence the first rows,
    so the result does not depend on how the source is cut.
    """

    def __init__(self, size: int) -> None:
        self._size = size
        self._causes: dict[str, Cause] = {}
        self._lines: list[pd.DataFrame] = []
        self._rows: list[pd.DataFrame] = []

    def merge(self, kept: Kept) -> None:
        for name, cause in kept.causes.items():
            before = self._causes[name].n_rows if name in self._causes else 0
            self._causes[name] = cause._replace(n_rows=before + cause.n_rows)
        if len(kept.lines):
            self._lines.append(kept.lines)
            self._rows.append(kept.rows)
        if sum(map(len, self._lines)) > 2 * self._size:
            _, lines, rows = self.finish()
            self._lines, self._rows = [lines], [rows]

    def finish(self) -> Kept:
        if not self._lines:
            lines = make_lines("", [], WHOLE_ROW, [], [])
            return Kept(self._causes, lines, pd.DataFrame())
        lines = pd.concat(self._lines, ignore_index=True)
        lines = lines.take(np.lexsort([lines["row"], -lines["evidence"]]))
        most = fair_share([cause.n_rows for cause in self._causes.values()], self._size)
        lines = lines.groupby("cause", sort=False).head(most)
        rows = join_rows(self._rows)
        return Kept(self._causes, lines, rows[rows.index.isin(lines["row"])])


def fair_share(counts: list[int], size: int) -> int:
    """Return the most that each count may take, if all together may take ``size``."""
    for n_left, count in zip(range(len(counts), 0, -1), sorted(counts), strict=True):
        if count > size // n_left:
            return max(1, size // n_left)
        size -= count
    return max(counts, default=1)
