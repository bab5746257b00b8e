"""Auditing a time series. It is held whole, since a row is judged by those before it."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skoutlier._audit.judge import model_columns
from skoutlier._audit.learning import column_kinds
from skoutlier._audit.listing import Listing
from skoutlier._audit.reading import Rows, require_columns
from skoutlier._audit.suspects import NOT_FLAGGED, WHOLE_ROW, make_lines
from skoutlier._core.types import Array
from skoutlier._findings.causes import ROWS, Cause
from skoutlier._findings.finding import Finding


class SeriesCheck:
    """Lists the incidents of a source, each by the row that raised its alarm."""

    def __init__(self, rows: Rows, detector: Any) -> None:
        layout = rows.source.layout
        self.columns = model_columns(detector) or layout.columns
        require_columns(self.columns, layout.needed)
        broken = [line.row for line in rows.source.broken_lines]
        self.detector, self.table = detector, rows.sample[self.columns].drop(broken)
        self.kinds = column_kinds(detector)
        self.columns_not_judged = [
            name for name in layout.columns if self.kinds.get(name, "id") == "id"
        ]

    def run(self, listing: Listing, fdr: float | None, top: int) -> None:
        """Find the incidents."""
        if fdr is not None:
            raise ValueError("fdr= cannot be combined with a time series.")
        detector, table = self.detector, self.table
        self.incidents, findings = detector._incidents(table)
        self.n_rows_not_judged = int(np.sum(~detector._is_judged(table)))
        self._scores = self.incidents["outlier_score"]
        periods = self.incidents[["start", "end", "is_open"]].itertuples(index=False)
        found = defaultdict[Cause, dict[int, Finding]](dict)
        for row, finding, period in zip(
            self._scores.index, findings, periods, strict=True
        ):
            kind, column, level = finding.kind, finding.column, finding.level
            cause = Cause(kind, column, level, ROWS, 0, is_incident=True)
            details = {**finding.details, "incident": tuple(period)}
            found[cause].setdefault(row, finding._replace(details=details))
        self._scores = self._scores.groupby(level=0).max()
        for cause, by_row in found.items():
            rows, describe = np.array([*by_row]), partial(_look_up, by_row)
            cause = cause._replace(n_rows=len(rows))
            listing.add_rows(cause, rows, self._scores[rows], describe)
        if top:
            scores = pd.Series(-detector.score_samples(table), table.index)
            others = scores.drop(self._scores.index).nlargest(top)
            self._scores = pd.concat([self._scores, others])
            lines = make_lines(NOT_FLAGGED.name, others.index, WHOLE_ROW, 0, others)
            listing.add([], lines, [], self._describe)

    def rate(self, rows: pd.DataFrame) -> tuple[Array, Array]:
        """Return the outlier scores and p-values of some listed rows."""
        p_values = self.detector._p_values(self._scores.to_numpy())
        p_values = pd.Series(p_values, self._scores.index)
        return self._scores.reindex(rows.index).array, p_values.reindex(
            rows.index
        ).array

    def _describe(self, rows: Array, _: Array) -> list[Finding]:
        return self.detector._findings_at(
            self.table, self.table.index.get_indexer(rows)
        )


def _look_up(found: dict[int, Finding], rows: Array, _: Array) -> list[Finding]:
    return [found[row] for row in rows.tolist()]
