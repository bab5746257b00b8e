"""Auditing a table whose rows are judged one by one."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skoutlier._audit.judge import Judge, model_columns
from skoutlier._audit.listing import Listing
from skoutlier._audit.reading import Rows, require_columns
from skoutlier._audit.scan import Job, Scan, Scanned
from skoutlier._audit.threads import InThreads
from skoutlier._checks.batch import BatchChecks, Header
from skoutlier._core.calibration import highest_significant
from skoutlier._core.types import Array
from skoutlier._detectors.raw_table_base import raw_table_detector
from skoutlier._findings.causes import BATCH, Cause
from skoutlier._findings.finding import WRONG, Finding


class TableCheck:
    """Judges every row of a source, and adds what it finds to a listing.

    ``has_reference`` says that the detector has learnt from other rows than these.
    """

    incidents = None
    n_rows_not_judged = 0

    def __init__(
        self, rows: Rows, detector: Any, has_reference: bool, notes: list[str]
    ) -> None:
        self._rows, layout = rows, rows.source.layout
        checks = raw_table_detector(detector)
        known = model_columns(detector) or layout.columns
        if len(known) != detector.n_features_in_:
            raise ValueError(
                f"The model knows its {detector.n_features_in_} columns only by their "
                f"order, but the table has {len(known)}. ignore= leaves some out."
            )
        if checks is None:
            require_columns(known, layout.needed)
        # A column that the user leaves out is not missing.
        given = [name for name in layout.needed if name != layout.key or name in known]
        left_out = [name for name in layout.ignored if name in known]
        self._header = Header.match(given + left_out, known)
        own_name = {theirs: ours for ours, theirs in self._header.renamed.items()}
        self.columns = [own_name.get(name, name) for name in known]
        self.judge = Judge(detector, self.columns, rows.sample)
        self._left_out = left_out

        usual = self.judge.usual
        n_usual = checks._n_training_rows if checks else rows.n_rows
        self.compares = has_reference and getattr(checks, "_keeps_reference", False)
        self._batch_checks = BatchChecks(
            usual, n_usual, key=layout.key, compares=self.compares
        )
        if has_reference and not self.compares:
            notes.append(
                "The batch as a whole was not checked, as the model lacks what that "
                "needs. A new model from 'skoutlier fit' or AutoDetector has it."
            )
        self.kinds = {
            name: column.kind
            for name, column in zip(self.columns, usual.columns, strict=True)
            if name in given
        }
        judged = {self.columns[j] for j in self.judge.judged_columns()}
        self.columns_not_judged = [name for name in given if name not in judged]

    def run(self, listing: Listing, fdr: float | None, top: int) -> None:
        """Scan once. A broken batch or a false discovery rate needs a second scan."""
        source, judge = self._rows.source, self.judge
        job = Job(
            judge,
            self._batch_checks,
            source.layout.key,
            listing.accept,
            np.array([line.row for line in source.broken_lines], int),
            listing.size,
            top,
            counts_p_values=fdr is not None,
        )
        scanned = self._scan(job, "judging the rows")
        for found in self._batch_causes(scanned):
            if found.finding.column not in self._left_out:
                self._add_batch_cause(listing, found, job.broken_rows)
        if fdr is not None:
            judge.highest_p = highest_significant(scanned.p_counts, fdr)
        if fdr is not None or judge.explanations:
            job = job._replace(batch_checks=None, counts_p_values=False)
            scanned = self._scan(job, "judging the rows again")
        self.n_rows_not_judged += scanned.n_not_judged
        self._add_scanned(listing, scanned)

    def rate(self, rows: pd.DataFrame) -> tuple[Array, Array]:
        """Return the outlier scores and p-values of some of the source's rows."""
        table = self.judge.read(rows)
        scores = self.judge.judge(table).scores
        return scores, self.judge.p_values(table, scores)

    def _scan(self, job: Job, purpose: str) -> Scanned:
        return self._rows.scan(partial(InThreads, partial(Scan, job)), purpose)

    def _add_scanned(self, listing: Listing, scanned: Scanned) -> None:
        def describe(rows: Array, columns: Array) -> list[Finding]:
            return self.judge.findings(listing.rows, rows, columns)

        positions = self._rows.positions
        for kept in scanned.kept, scanned.next_in_line:
            self._rows.hold(kept.rows.set_axis(positions(kept.rows.index)))
        lines = pd.concat([scanned.kept.lines, scanned.next_in_line.lines])
        listing.add(
            [*scanned.kept.causes.values()],
            lines.assign(row=positions(lines["row"])),
            positions(scanned.suspect_rows),
            describe,
        )

    def _batch_causes(self, scanned: Scanned) -> list[Any]:
        checks, summary = self._batch_checks, scanned.batch_summary
        if self.compares:
            found = scanned.kept.causes.values()
            n_wrong = sum(cause.n_rows for cause in found if cause.level == WRONG)
            return checks.all_causes(
                summary, self._header, self.judge.rulebook, n_wrong
            )
        # A missing column is a cause even if the model has no rows to compare with.
        missing = self._header._replace(new=[]).causes(self._rows.n_rows)
        return [*missing, *checks.row_causes(summary)]

    def _add_batch_cause(self, listing: Listing, found: Any, broken: Array) -> None:
        finding = found.finding
        kind, column, level = finding.kind, finding.column, finding.level
        cause = Cause(kind, column, level, found.scope, found.n_rows, finding)
        if found.scope == BATCH:
            listing.add_unlisted([cause])
            self.judge.explanations += [found.explained] * bool(found.explains)
            return
        # Broken lines look empty, as do all rows if none of the columns is there.
        rows = found.rows[~np.isin(found.rows, broken)]
        if len(rows) and self.kinds:
            finding = finding._replace(details={**finding.details, "n_rows": len(rows)})
            cause = cause._replace(n_rows=len(rows), finding=finding)
            describe = partial(self._describe_rows, listing, found)
            listing.add_rows(cause, rows, np.nan, describe)
            self.n_rows_not_judged -= len(rows) * (kind == "empty_row")

    def _describe_rows(
        self, listing: Listing, found: Any, rows: Array, _: Array
    ) -> list[Finding]:
        values = firsts = [None] * len(rows)
        if found.finding.column in listing.rows:
            values = listing.rows[found.finding.column].loc[rows].tolist()
        if found.firsts is not None:
            places = pd.Index(found.rows).get_indexer(rows)
            firsts = self._rows.numbers(found.firsts[places]).tolist()
        return [
            found.row_finding(value=value, first=first)
            for value, first in zip(values, firsts, strict=True)
        ]
