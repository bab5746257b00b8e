"""Auditing a table whose rows are judged one by one."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skoutlier._audit.judge import Judge, model_columns, raw_table_detector
from skoutlier._audit.listing import Listing
from skoutlier._audit.reading import Rows, require_columns
from skoutlier._audit.scan import Job, Scan, Scanned, highest_significant
from skoutlier._audit.threads import InThreads
from skoutlier._checks.batch import BatchChecks, Header
from skoutlier._core.types import Array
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
        self._rows, self._notes, layout = rows, notes, rows.source.layout
        checks = raw_table_detector(detector)
        known = model_columns(detector) or layout.columns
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
        n_usual = checks._n_training_rows if checks else rows.source.n_rows
        self._batch_checks = BatchChecks(usual, n_usual, key=layout.key)
        self.compares = has_reference and getattr(checks, "_keeps_reference", False)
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
        scanned = self._rows.scan(
            partial(InThreads, partial(Scan, job)), "judging the rows"
        )
        self._add_batch_causes(listing, scanned, job.broken_rows)
        if fdr is not None:
            judge.highest_p = highest_significant(scanned.p_counts, fdr)
        if fdr is not None or judge.explanations:
            job = job._replace(batch_checks=None, counts_p_values=False)
            scanned = self._rows.scan(
                partial(InThreads, partial(Scan, job)), "judging the rows again"
            )
        self.n_rows_not_judged += scanned.n_not_judged
        self._add_scanned(listing, scanned)

    def rate(self, rows: pd.DataFrame) -> tuple[Array, Array]:
        """Return the outlier scores and p-values of some of the source's rows."""
        table = self.judge.read(rows)
        scores = self.judge.judge(table).scores
        return scores, self.judge.p_values(table, scores)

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

    def _add_batch_causes(
        self, listing: Listing, scanned: Scanned, broken: Array
    ) -> None:
        summary, found_so_far = scanned.batch_summary, scanned.kept.causes.values()
        if self.compares:
            rulebook = self.judge.rulebook
            n_wrong = sum(c.n_rows for c in found_so_far if c.level == WRONG)
            causes = self._batch_checks.all_causes(
                summary, self._header, rulebook, n_wrong
            )
        else:
            causes = self._batch_checks.row_causes(summary)
        for found in causes:
            finding = found.finding
            # Without any of the reference's columns, every row looks empty.
            if finding.column in self._left_out or not (
                self.kinds or found.scope == BATCH
            ):
                continue
            kind, column, level = finding.kind, finding.column, finding.level
            cause = Cause(kind, column, level, found.scope, found.n_rows, finding)
            if found.scope == BATCH:
                listing.add_unlisted([cause])
                self.judge.explanations += [found.explained] * bool(found.explains)
            elif len(rows := found.rows[~np.isin(found.rows, broken)]):
                if len(rows) < found.n_rows:  # Broken lines look empty, or alike.
                    details = {**finding.details, "n_rows": len(rows)}
                    cause = cause._replace(finding=finding._replace(details=details))
                self.n_rows_not_judged -= len(rows) * (kind == "empty_row")
                describe = partial(self._describe_rows, listing, found)
                listing.add_rows(
                    cause._replace(n_rows=len(rows)), rows, np.nan, describe
                )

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
