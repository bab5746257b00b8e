"""Auditing a time series. It is held whole, since a row is judged by those before it."""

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
        self.incidents = incidents = self.detector.incidents(self.table)
        self.n_rows_not_judged = int(np.sum(~self.detector._is_judged(self.table)))
        rows, scores = incidents.index.to_numpy(), incidents["outlier_score"].to_numpy()
        findings, groups = self._describe(rows), {}
        for place, finding in enumerate(findings):
            kind = incidents["kind"].iloc[place]
            cause = Cause(
                kind, finding.column, finding.level, ROWS, 0, is_incident=True
            )
            groups.setdefault(cause.name, (cause, []))[1].append(place)
        for cause, places in groups.values():
            found = dict(
                zip(rows[places], map(findings.__getitem__, places), strict=True)
            )
            listing.add_rows(
                cause._replace(n_rows=len(places)),
                rows[places],
                scores[places],
                lambda rows, _, found=found: [found[row] for row in rows],
            )
        if top:
            others = self._scores().drop(rows).nlargest(top)
            lines = make_lines(NOT_FLAGGED.name, others.index, WHOLE_ROW, 0, others)
            listing.add([], lines, [], lambda rows, _: self._describe(rows))

    def rate(self, rows: pd.DataFrame) -> tuple[Array, Array]:
        """Return the outlier scores and p-values of some of the source's rows."""
        alarms = self.incidents["outlier_score"].groupby(level=0).max()
        scores = alarms.combine_first(self._scores()).reindex(rows.index).to_numpy()
        return scores, np.where(
            np.isnan(scores), np.nan, self.detector._p_values(scores)
        )

    def _scores(self) -> pd.Series:
        return pd.Series(-self.detector.score_samples(self.table), self.table.index)

    def _describe(self, rows: Array) -> list[Finding]:
        places = self.table.index.get_indexer(rows)
        return self.detector._findings_at(self.table, places) if len(rows) else []
