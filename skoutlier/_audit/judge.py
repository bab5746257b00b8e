"""Any fitted detector as an audit uses it: each chunk is read once and judged once."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.utils import get_tags

from skoutlier._audit.suspects import WHOLE_ROW
from skoutlier._checks.rule import SUSPECT
from skoutlier._checks.rulebook import Judgement, Rulebook
from skoutlier._checks.unreadable import Unreadable
from skoutlier._core.adapters import (
    detector_and_rows,
    outlier_scores,
    score_threshold,
    unwrap,
)
from skoutlier._core.types import Array, TableLike
from skoutlier._detectors.raw_table_base import raw_table_detector
from skoutlier._findings.finding import Finding
from skoutlier._tables.columns import PLAIN
from skoutlier._tables.schema import Schema
from skoutlier._tables.table import Table

#: So many rows are described at a time, which bounds the memory of their judgement.
_BLOCK = 30_000


class Judged(NamedTuple):
    """What a detector says of some rows."""

    judgement: Judgement
    #: Outlier scores, which are NaN for the rows that it cannot judge.
    scores: Array
    is_flagged: Array


def model_columns(detector: Any) -> list[Hashable] | None:
    """Return the labels of the columns that a detector was fitted to, if they had any."""
    names = getattr(detector, "feature_names_in_", None)
    return getattr(detector, "_column_labels", None) if names is None else list(names)


class Judge:
    """Judges a source's rows by a detector.

    ``columns`` has the source's label for each of the detector's columns. One that the
    source lacks is read as blank.
    """

    def __init__(
        self, detector: Any, columns: list[Hashable], sample: pd.DataFrame
    ) -> None:
        self.detector, self.columns = detector, columns
        self.checks = raw_table_detector(detector)
        #: The rows that say what is usual: the detector's, or else the source's own.
        self.usual: Table
        if self.checks:
            self.usual, self.rulebook = self.checks._sample, self.checks._rulebook
        else:
            self.usual = Table.learn(sample[columns])
            if not self._is_pipeline:  # Only a Pipeline may have a way to read text.
                read = [c if c.kind == "number" else PLAIN for c in self.usual.columns]
                self.usual = Table(self.usual.frame, Schema(read, columns))
            self.rulebook = Rulebook([*Unreadable.learn(self.usual)])
        #: With a false discovery rate, rows are flagged up to this p-value.
        self.highest_p: float | None = None
        #: Each gives the cells of a table that a cause of the batch explains, as pairs of
        #: a column's position and rows. They are judged as if they were blank.
        self.explanations: list[Callable[[Table], list[tuple[int, Array]]]] = []

    def read(self, rows: pd.DataFrame) -> Table:
        """Return some of the source's rows as the detector's Table."""
        frame = rows.reindex(columns=self.columns).set_axis(self.usual.names, axis=1)
        return Table(frame, self.usual.schema)

    def judged_columns(self) -> set[int]:
        """Return the positions of the columns that a rule or the ranking looks at."""
        judged = {feature.column for feature in self.usual.schema.features}
        for rule in self.rulebook.rules:
            judged.update(rule.columns if rule.is_thorough else ())
        return judged

    def judge_values(self, table: Table) -> Judgement:
        """Apply the rules alone, which is quicker."""
        return self.rulebook.judge(self._unexplained(table))

    def judge(self, table: Table) -> Judged:
        """Apply the rules, and score the rows."""
        if self.checks is self.detector:
            judgement, scores = self.detector._judge(self._unexplained(table))
        else:
            judgement, scores = self.judge_values(table), np.full(len(table), np.nan)
            X, rows = self._input(judgement.table)
            scores[judgement.highest() >= SUSPECT] = np.inf
            if len(rows):
                scores[rows] = outlier_scores(self.detector, X)
        if self.highest_p is None:
            return Judged(judgement, scores, scores > score_threshold(self.detector))
        return Judged(judgement, scores, self.p_values(table, scores) <= self.highest_p)

    def p_values(self, table: Table, scores: Array) -> Array:
        """Return the p-values of rows with these scores."""
        p_values = np.where(np.isinf(scores), 0, np.nan)
        X, rows = self._input(self._unexplained(table))
        if len(rows):
            detector, X = detector_and_rows(self.detector, X)
            p_values[rows] = detector._p_values_at(
                X, np.arange(len(rows)), scores[rows]
            )
        return p_values

    def findings(
        self, rows: pd.DataFrame, places: Array, columns: Array
    ) -> list[Finding]:
        """Judge some of the source's rows again, and describe values or whole rows."""
        found: dict[int, Finding] = {}
        blocks = np.unique(places, return_inverse=True)[1] // _BLOCK
        parts = pd.DataFrame({"block": blocks, "is_whole": columns == WHOLE_ROW})
        for (_, is_whole_row), own in parts.groupby([*parts]).indices.items():
            distinct, among = np.unique(places[own], return_inverse=True)
            table = self.read(rows.loc[distinct])
            if is_whole_row:
                some = self._row_findings(table.take(among))
            else:
                some = self.judge_values(table).findings(among, columns[own])
            found.update(zip(own.tolist(), some, strict=True))
        return [found[place] for place in range(len(places))]

    def _row_findings(self, table: Table) -> list[Finding]:
        X, rows = self._input(self._unexplained(table))
        if not self._is_pipeline:
            return self.detector._findings_at(X, np.arange(len(rows)))
        return self._explainer.findings(X)

    @property
    def _is_pipeline(self) -> bool:
        return unwrap(self.detector)[1] is not self.detector

    @cached_property
    def _explainer(self) -> Any:
        """Quotes the table's own units, where a Pipeline has scaled them."""
        from skoutlier._findings.explainer import Explainer

        X, _ = self._input(self.usual)
        is_inlier = outlier_scores(self.detector, X) <= score_threshold(self.detector)
        return Explainer(self.detector, X, is_inlier)

    def _unexplained(self, table: Table) -> Table:
        if not self.explanations:
            return table
        frame = table.frame.copy()
        for j, rows in (pair for cells in self.explanations for pair in cells(table)):
            is_explained = np.zeros(len(table), bool)
            is_explained[rows] = True
            frame.isetitem(j, frame.iloc[:, j].mask(is_explained))
        return Table(frame, table.schema)

    def _input(self, table: Table) -> tuple[TableLike, Array]:
        """Return the rows that the detector can take, as it takes them, and their places.

        A detector of numbers gets them parsed, since a file's cells are text.
        """
        X, rows = table.frame.reset_index(drop=True), np.arange(len(table))
        if not self.checks:
            kinds = [column.kind for column in table.columns]
            numeric = np.flatnonzero(np.isin(kinds, ["number", "counter"])).tolist()
            numbers = table.block(numeric)
            X.isetitem(numeric, numbers)
            allows_nan = get_tags(unwrap(self.detector)[1]).input_tags.allow_nan
            is_refused = np.isinf(numbers) if allows_nan else ~np.isfinite(numbers)
            rows = np.flatnonzero(~is_refused.any(axis=1))
            X = X.take(rows)
        return X if model_columns(self.detector) else X.to_numpy(), rows
