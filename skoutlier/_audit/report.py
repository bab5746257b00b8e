"""The HTML report: one page with no script, which loads nothing else."""

from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING, Any

import jinja2
import numpy as np
import pandas as pd

import skoutlier
from skoutlier._audit.charts import Chart, batch_charts, series_charts, value_chart
from skoutlier._audit.files import cell_text
from skoutlier._audit.printing import printable
from skoutlier._audit.text import period
from skoutlier._checks.batch.values import is_blank
from skoutlier._findings.causes import BATCH, Cause
from skoutlier._findings.finding import UNUSUAL, WRONG, Finding
from skoutlier._findings.sentences import sentence
from skoutlier._findings.sentences.causes import reason, summary
from skoutlier._findings.words import format_number

if TYPE_CHECKING:
    from skoutlier._audit.result import Audit

#: So many causes of each level get a card, and they share so many findings.
_CARDS, _LINES = 30, 600
#: A series is drawn by matplotlib, which takes far longer for each plot.
_SERIES_PLOTS = 8
#: A card shows this many cells of its first row, and a plot at most this many rows.
_CELLS, _PLOTTED_ROWS = 24, 20_000


def render(audit: "Audit", template: str = "report.html") -> str:
    """Return the page. The template escapes all text."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("skoutlier._audit", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    environment.filters |= {
        "count": "{:,}".format,
        "summary": summary,
        "reason": reason,
    }
    return environment.get_template(template).render(page=_Page(audit))


class _Page:
    """What the templates show. Each part is made only if a template asks for it."""

    version = skoutlier.__version__

    def __init__(self, audit: "Audit") -> None:
        self._audit, self._listing, self._check = audit, audit._listing, audit._check
        self.name, self.key = audit._rows.source.name, audit._rows.source.layout.key
        self.headline, self.notes = audit._headline, [*audit._left_out, *audit.notes]
        self.n_rows, self.n_sampled = audit.n_rows, len(audit._rows.sample)
        self.counts_from_one = audit._rows.is_stored
        self.causes = self._listing.causes
        self.levels = {
            level: [cause for cause in self.causes if cause.level == level]
            for level in (WRONG, UNUSUAL)
        }
        self._n_series_plots = 0

    @cached_property
    def cards(self) -> dict[str, dict[str, Any]]:
        """By a cause's name: its listed findings, its first row's cells, and its plots."""
        causes = [cause for some in self.levels.values() for cause in some[:_CARDS]]
        lines = self._listing.some_of_each(_LINES, [cause.name for cause in causes])
        entries, cards = self._entries(lines), {}
        for number, cause in enumerate(causes, 1):
            own = [entry for entry in entries if entry["cause"] == cause.name]
            cells, charts = [], []
            if cause.scope == BATCH and cause.finding:
                charts = batch_charts(cause.finding, self._batch, self._usual)
            elif own:
                position, finding = own[0]["position"], cause.examples[0]
                cells = self._cells(position, finding)
                charts = self._charts(position, cause, finding)
            cards[cause.name] = {
                "id": f"cause-{number}",
                "cause": cause,
                "entries": own,
                "cells": cells,
                "charts": charts,
            }
        return cards

    @property
    def next_in_line(self) -> list[dict[str, Any]]:
        """The rows that ``top`` asks for, though they are not flagged."""
        lines = self._listing.worst_rows(self._audit._top or 0)
        return self._entries(lines[self._audit.n_suspect :].head(_LINES))

    @property
    def columns(self) -> list[dict[str, Any]]:
        """Each column's kind, its missing values and its findings."""
        blamed = Counter[Any]()
        for cause in self.causes:
            blamed[cause.column] += cause.n_rows * (cause.scope != BATCH)
        columns, not_judged = [], self._audit.not_judged["columns"]
        for j, name in enumerate(self._check.columns):
            if name not in self._audit.column_kinds:
                continue
            is_missing = self._audit._rows.sample[name].isna()
            if self._check.incidents is None:
                is_missing = is_blank(self._batch, j)
            column = {"name": name, "kind": self._audit.column_kinds[name]}
            column |= {"missing": int(is_missing.sum()), "suspect": blamed[name]}
            columns.append(column | {"is_judged": name not in not_judged})
        return columns

    @cached_property
    def _batch(self) -> Any:
        return self._check.judge.read(self._audit._rows.sample)

    @cached_property
    def _usual(self) -> Any:
        usual = self._check.judge.usual
        return usual.take(np.arange(0, len(usual), 1 + len(usual) // _PLOTTED_ROWS))

    @cached_property
    def _clean(self) -> Any:
        return self._check.judge.rulebook.judge(self._usual).cleaned

    @cached_property
    def _bands(self) -> pd.DataFrame:
        return self._check.detector.expected(self._check.table)

    def _entries(self, lines: pd.DataFrame) -> list[dict[str, Any]]:
        entries = lines[["cause"]].assign(position=lines["row"], key="")
        entries["row"] = [*map(str, self._audit._rows.numbers(lines["row"]))]
        if self.key is not None:
            keys = self._listing.rows[self.key].loc[lines["row"]]
            entries["key"] = [*map(cell_text, keys)]
        pairs = zip(
            entries.to_dict("records"), self._listing.findings(lines), strict=True
        )
        return [entry | _texts(finding) for entry, finding in pairs]

    def _cells(self, position: int, finding: Finding) -> list[tuple[Any, str]]:
        """Of a wide table, the columns that the finding names are among those shown."""
        rows, named = self._listing.rows, {finding.column, *finding.others}
        named |= {condition.column for condition in finding.conditions}
        shown = set(sorted(rows.columns, key=lambda name: name not in named)[:_CELLS])
        return [
            (n, cell_text(rows.at[position, n])) for n in rows.columns if n in shown
        ]

    def _charts(self, position: int, cause: Cause, finding: Finding) -> list[Chart]:
        if cause.is_incident and self._n_series_plots < _SERIES_PLOTS:
            self._n_series_plots += 1
            return series_charts(self._bands, self._check.incidents, finding, position)
        if self._check.incidents is not None or cause.finding is not None:
            return []
        row = self._check.judge.read(self._listing.rows.loc[[position]])
        return [*filter(None, [value_chart(finding, row, self._usual, self._clean)])]


def _texts(finding: Finding) -> dict[str, Any]:
    value, expected = cell_text(finding.value), cell_text(finding.expected)
    if isinstance(finding.expected, float) and expected:  # As exact as the value.
        digits = len(value.replace(".", "").strip("-0"))
        expected = format_number(finding.expected, max(digits, 4)).replace(",", "")
    return {
        "column": finding.column,
        "value": value,
        "expected": expected,
        "is_sure": finding.is_sure,
        "period": period(finding),
        "reason": sentence(finding),
    }
