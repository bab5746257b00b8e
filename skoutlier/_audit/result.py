"""What ``skoutlier.audit`` returns."""

import os
import warnings
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import pandas as pd

from skoutlier._audit.files import check_targets
from skoutlier._audit.listing import Listing
from skoutlier._audit.printing import printable
from skoutlier._audit.reading import Reading, Rows
from skoutlier._audit.repairs import Repairs
from skoutlier._audit.text import describe
from skoutlier._core.files import atomic_path
from skoutlier._core.frames import name_columns
from skoutlier._findings.causes import BATCH, BROKEN_LINE, Cause
from skoutlier._findings.finding import WRONG
from skoutlier._findings.sentences import sentence
from skoutlier._findings.sentences.causes import counted, reason

_CAUSE_COLUMNS = ["cause", "scope", "kind", "level", "column", "n_rows", "reason"]


class Audit:
    """The result of :func:`audit`. Printed or in a notebook, it shows the causes.

    A ``level`` is ``"wrong"`` if the data shows a rule and this breaks it, and
    ``"unusual"`` if it is only rare or changed.

    Attributes
    ----------
    n_rows : int
        The number of rows in the source.
    n_suspect : int
        The number of rows that have a finding.
    column_kinds : dict
        How each column was read.
    not_judged : dict
        The ``columns`` that nothing judged, and the numbers of ``rows`` that could not be
        judged and of ``broken_lines``.
    incidents : pandas.DataFrame or None
        For a time series, as :meth:`TimeSeriesDetector.incidents` gives them.
    notes : list of str
        How the source was read, and what was passed over.
    """

    def __init__(
        self,
        rows: Rows,
        reading: Reading,
        check: Any,
        listing: Listing,
        notes: list[str],
        top: int | None,
        inputs: list[Any],
    ) -> None:
        self._inputs = [path for path in inputs if isinstance(path, str | os.PathLike)]
        self._rows, self._reading, self._check = rows, reading, check
        self._listing, self._top, source = listing, top, rows.source
        self.n_rows, self.n_suspect = source.n_rows, listing.n_suspect
        self.column_kinds: dict[Hashable, str] = check.kinds
        self.not_judged: dict[str, Any] = {
            "columns": [*check.columns_not_judged, *source.layout.ignored],
            "rows": check.n_rows_not_judged,
            "broken_lines": len(source.broken_lines),
        }
        self.incidents = check.incidents
        if self.incidents is not None:
            self.incidents = self.incidents.set_axis(rows.index(self.incidents.index))
        self.notes = notes + [self._cut_note] * bool(self._cut_note)

    @cached_property
    def causes(self) -> pd.DataFrame:
        """Each thing that is wrong or unusual, once, the most important first.

        ``cause`` is a name that stays the same from run to run, and ``scope`` is
        ``"values"``, ``"rows"`` or ``"batch"``. The other columns are ``kind``,
        ``level``, ``column``, ``n_rows`` and ``reason``.
        """
        return _cause_table(self._listing.causes)

    @cached_property
    def findings(self) -> pd.DataFrame:
        """A line for each suspect value, or row where no value is to blame.

        It is indexed like a pandas table, and else by position from 0. The columns are
        ``cause``, ``kind``, ``level``, ``column``, ``value``, ``expected`` and
        ``reason``. The lines come in the order of the causes, and then of the rows.
        """
        if self._cut_note:
            warnings.warn(self._cut_note, stacklevel=3)
        table = self._finding_table(self._listing.by_row())
        return table.set_axis(self._rows.index(table.index))

    def repaired(self) -> Any:
        """Return a copy in which the sure repairs are made, and all else is as it was.

        Returns
        -------
        table : DataFrame or array
            Of the source's own type if that is a table or a Dask DataFrame. Any other
            source is read again, into a pandas DataFrame. A text file's cells stay text.
        """
        if self._cut_note:
            warnings.warn(f"{self._cut_note} Only those are repaired.", stacklevel=2)
        return self._repairs.table()

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """Write the report: one page, which has no script and loads nothing else.

        Parameters
        ----------
        path : str or path-like, default=None
            The file to write or replace.

        Returns
        -------
        page : str or None
            The page, if no path is given.
        """
        from skoutlier._audit.report import render

        if path is None:
            return render(self)
        check_targets([path], self._inputs)
        with atomic_path(path) as draft:
            draft.write_text(render(self), "utf-8")
        return None

    def __repr__(self) -> str:
        lines = describe(self) + [("Note: ", note) for note in self.notes]
        return "\n".join(printable(start + text) for start, text in lines)

    def _repr_html_(self) -> str:
        from skoutlier._audit.report import render

        return render(self, "notebook.html")

    @cached_property
    def _repairs(self) -> Repairs:
        return Repairs(self._rows, self._reading, self._check, self._listing)

    @property
    def _headline(self) -> str:
        """Such as "6 of 2,000 rows are suspect". It calls nothing clean but the judged."""
        causes, n = self._listing.causes, self.n_suspect
        n_judged = self.n_rows - self.not_judged["rows"]
        if not n and not (
            n_judged and {*self.column_kinds} - {*self.not_judged["columns"]}
        ):
            text = f"none of {self.n_rows:,} rows could be judged"
        elif self.incidents is not None and n:
            n = sum(cause.n_rows for cause in causes if cause.kind != BROKEN_LINE)
            text = f"{counted(n, 'incident')} among {self.n_rows:,} rows"
        elif n:
            text = f"{n:,} of {self.n_rows:,} rows {'is' if n == 1 else 'are'} suspect"
        else:
            rows = "judged rows" if n_judged < self.n_rows else "rows"
            text = f"none of {n_judged:,} {rows} is suspect"
        levels = [cause.level for cause in causes if cause.scope == BATCH]
        if WRONG in levels or (levels and self._check.compares):
            what = "is broken" if WRONG in levels else "has changed"
            if not n:
                return f"The batch of {self.n_rows:,} rows {what}"
            return f"The batch {what}, and {text}"
        return text[0].upper() + text[1:]

    @property
    def _left_out(self) -> list[str]:
        """Sentences on what was not judged, and on the accepted causes."""
        columns, n_rows, n_lines = self.not_judged.values()
        why = "too many values are blank"
        if self.incidents is not None:
            why = "blank, or too early in their series"
        parts = [name_columns(columns)] * bool(columns)
        parts += [f"{counted(n_rows, 'row')} ({why})"] * bool(n_rows)
        parts += [counted(n_lines, "broken line")] * bool(n_lines)
        accepted = [
            f"{cause.name} ({counted(cause.n_rows, 'row')})"
            for cause in self._listing.accepted
        ]
        starts = {"Not judged": parts, "Accepted": accepted}
        return [
            f"{start}: {'; '.join(some)}." for start, some in starts.items() if some
        ]

    @property
    def _cut_note(self) -> str:
        n_kept, n_all = len(self._listing.lines), self._listing.n_findings
        return (n_kept < n_all) * (
            f"{n_kept:,} of the {n_all:,} findings are kept, some of every cause; "
            "max_findings= keeps more."
        )

    def _finding_table(self, lines: pd.DataFrame) -> pd.DataFrame:
        """Return some lines with the columns of ``findings``, indexed by position."""
        findings = self._listing.findings(lines)
        table = pd.DataFrame({"cause": lines["cause"].to_numpy(object)})
        for field in "kind", "level":
            of_cause = {c.name: getattr(c, field) for c in self._listing.causes}
            table[field] = table["cause"].map(of_cause)
        table["column"] = pd.Series([f.column for f in findings], dtype=object)
        for field in "value", "expected":
            cells = [_plain(getattr(finding, field)) for finding in findings]
            table[field] = pd.Series(cells, dtype=object)
        table["reason"] = [*map(sentence, findings)]
        table = table.astype(dict.fromkeys(["kind", "level", "reason"], object))
        return table.set_axis(lines["row"].to_numpy())


def _cause_table(causes: list[Cause]) -> pd.DataFrame:
    lines = [
        (c.name, c.scope, c.kind, c.level, c.column, c.n_rows, reason(c))
        for c in causes
    ]
    table = pd.DataFrame(lines, columns=_CAUSE_COLUMNS, dtype=object)
    return table.astype({"n_rows": int})


def _plain(value: Any) -> Any:
    """The checks see every number as a float, but 999 should not show as 999.0."""
    is_whole = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if is_whole else value
