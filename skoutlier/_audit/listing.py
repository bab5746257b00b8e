"""The findings that an audit has kept. They are lines until someone asks to read them."""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from skoutlier._audit.suspects import NOT_FLAGGED, WHOLE_ROW, fair_share, make_lines
from skoutlier._core.types import Array
from skoutlier._findings.causes import BATCH, Cause, by_importance
from skoutlier._findings.finding import Finding

#: Makes the Findings at some rows and columns, both given by their positions.
Describe = Callable[[Array, Array], list[Finding]]
#: A cause has this many examples.
_N_EXAMPLES = 3


class Listing:
    """Causes and their lines, in which ``row`` is a position in the source.

    Causes are added, then ``close`` is called, and then they can be read.
    """

    #: Ordered by cause, and in each with its examples first and then the worst.
    lines: pd.DataFrame
    #: The rows that ``top`` asks for, though they are not flagged.
    next_in_line: pd.DataFrame
    #: The source's rows by position: at least those of the lines.
    rows: pd.DataFrame

    def __init__(self, accept: Collection[str], size: int) -> None:
        self.accept, self.size = accept, size
        self.causes: list[Cause] = []
        self.accepted: list[Cause] = []
        self._suspect_rows = [np.empty(0, int)]
        self._parts = [make_lines("", [], WHOLE_ROW, [], []).assign(describer=0)]
        self._describers: list[Describe] = []
        self._made: dict[int, Finding] = {}

    def add(
        self,
        causes: list[Cause],
        lines: pd.DataFrame,
        suspect_rows: Any,
        describe: Describe,
    ) -> None:
        """Add causes, their worst lines in order, and all rows that they make suspect."""
        self.add_unlisted(causes)
        self._suspect_rows.append(np.asarray(suspect_rows, int))
        self._parts.append(lines.assign(describer=len(self._describers)))
        self._describers.append(describe)

    def add_rows(
        self, cause: Cause, rows: Array, scores: Any, describe: Describe
    ) -> None:
        """Add a cause that the scan did not find."""
        rows = rows[:0] if cause.name in self.accept else rows
        lines = make_lines(cause.name, rows, WHOLE_ROW, 0, scores)
        self.add([cause], lines.head(self.size), rows, describe)

    def add_unlisted(self, causes: list[Cause]) -> None:
        """Add causes that have no lines, such as those of the batch."""
        for cause in causes:
            (self.accepted if cause.name in self.accept else self.causes).append(cause)

    def close(
        self, rows_at: Callable[[Array], pd.DataFrame], columns: Sequence[Hashable]
    ) -> None:
        """Order the causes and their lines, and give each cause its examples."""
        self.n_suspect = len(pd.unique(np.concatenate(self._suspect_rows)))
        lines = pd.concat(self._parts, ignore_index=True)
        is_flagged = lines["cause"] != NOT_FLAGGED.name
        self.next_in_line = lines[~is_flagged]
        highest = lines.groupby("cause")["score"].max()
        causes = by_importance(self.causes, highest.dropna().to_dict())
        most = fair_share([c.n_rows for c in causes if c.scope != BATCH], self.size)
        lines = lines[is_flagged].groupby("cause", sort=False).head(most)
        self.rows = rows_at(np.union1d(lines["row"], self.next_in_line["row"]))
        self._suspect_rows, self._parts = [], []

        places, ordered, examples = lines.groupby("cause").indices, [lines[:0]], {}
        for cause in causes:
            if cause.name in places:
                own = lines.take(places[cause.name])
                firsts, n_values = self._commonest(own, columns)
                examples[cause.name] = own.take(firsts), n_values
                ordered += [own.take(firsts), own.drop(own.index[firsts])]
        self.lines = pd.concat(ordered)
        self.findings(pd.concat(ordered[:1] + ordered[1::2]))  # All in one judging.
        self.causes = []
        for cause in causes:
            if cause.name in examples:
                own, n_values = examples[cause.name]
                is_whole = len(places[cause.name]) == cause.n_rows
                found = tuple(self._made[number] for number in own.index)
                cause = cause._replace(examples=found, n_values=n_values * is_whole)
            self.causes.append(cause)

    @property
    def n_findings(self) -> int:
        """The number of findings, kept or not."""
        return sum(cause.n_rows for cause in self.causes if cause.scope != BATCH)

    def findings(self, lines: pd.DataFrame) -> list[Finding]:
        """Return the Finding of each of some lines."""
        numbers = lines.index.tolist()
        new = lines.loc[[number not in self._made for number in numbers]]
        for describer, some in new.groupby("describer"):
            rows, columns = some["row"].to_numpy(), some["j"].to_numpy()
            found = self._describers[describer](rows, columns)
            self._made.update(zip(some.index.tolist(), found, strict=True))
        return [self._made[number] for number in numbers]

    def by_row(self) -> pd.DataFrame:
        """Return the lines in the order of the causes, and in each of the rows."""
        lines = self.lines
        return lines.take(np.lexsort([lines["row"], lines["cause"].factorize()[0]]))

    def some_of_each(self, size: int, names: list[str]) -> pd.DataFrame:
        """Return about ``size`` lines, shared fairly among the named causes."""
        groups = self.lines[self.lines["cause"].isin(names)].groupby(
            "cause", sort=False
        )
        return groups.head(fair_share(groups.size().tolist(), size))

    def worst_rows(self, size: int) -> pd.DataFrame:
        """Return one line for each of the worst rows: that of its strongest evidence."""
        lines = self.lines
        order = np.lexsort(
            [lines["j"], -lines["evidence"], lines["row"], -lines["score"]]
        )
        lines = pd.concat([lines.take(order), self.next_in_line])
        return lines.drop_duplicates("row").head(size)

    def _commonest(
        self, lines: pd.DataFrame, columns: Sequence[Hashable]
    ) -> tuple[Array, int]:
        """Return where the commonest values first occur, and how many values there are."""
        j = lines["j"].iloc[0]
        if j == WHOLE_ROW or columns[j] not in self.rows:
            return np.arange(min(_N_EXAMPLES, len(lines))), 0
        cells = self.rows[columns[j]].loc[lines["row"]]
        codes, _ = pd.factorize(
            cells.map(str) if cells.dtype == object else cells, use_na_sentinel=False
        )
        _, firsts, counts = np.unique(codes, return_index=True, return_counts=True)
        return firsts[np.lexsort([firsts, -counts])[:_N_EXAMPLES]], len(firsts)
