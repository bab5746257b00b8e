"""The pass over a source, in which each chunk is judged once by everything."""

from collections.abc import Collection, Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skoutlier._audit.judge import Judge, Judged
from skoutlier._audit.suspects import NOT_FLAGGED, WHOLE_ROW, Kept, Suspects, make_lines
from skoutlier._checks.batch.values import is_blank
from skoutlier._core.types import Array
from skoutlier._findings.causes import ROWS, UNUSUAL_ROW, VALUES, Cause
from skoutlier._findings.finding import UNUSUAL
from skoutlier._tables.table import Table


class Job(NamedTuple):
    """What a scan is asked for. On Dask, each worker gets a copy."""

    judge: Judge
    batch_checks: Any
    key: Hashable | None
    #: The names of the causes that are counted, but not listed.
    accept: Collection[str]
    #: Rows that are already known to be broken lines.
    broken_rows: Array
    max_findings: int
    top: int
    counts_p_values: bool


class Scanned(NamedTuple):
    """What a scan found. Rows go by their ids in the source."""

    kept: Kept
    next_in_line: Kept
    #: Every row that has a finding, kept or not.
    suspect_rows: Array
    n_not_judged: int
    #: The number of rows with each p-value. They take few distinct values.
    p_counts: pd.Series
    batch_summary: Any


class Scan:
    """The accumulator of the pass."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._suspects, self._next = Suspects(job.max_findings), Suspects(job.top)
        self._suspect_rows = [np.empty(0, int)]
        self._n_not_judged = 0
        self._p_counts = pd.Series(index=pd.Index([], float), dtype=float)
        self._batch = job.batch_checks and job.batch_checks.start()

    def add(self, chunk: pd.DataFrame) -> None:
        job = self._job
        table = job.judge.read(chunk)
        if self._batch:
            self._batch.add(table, None if job.key is None else chunk[job.key])
        judged = job.judge.judge(table)
        is_whole = ~chunk.index.isin(job.broken_rows)
        is_judged = (
            is_whole & ~np.isnan(judged.scores) & ~_is_empty(judged.judgement.table)
        )
        self._n_not_judged += int(np.sum(is_whole & ~is_judged))
        self._add_suspects(chunk, judged, is_judged & judged.is_flagged)
        if job.top:
            rows = np.flatnonzero(is_judged & ~judged.is_flagged)
            rows = rows[np.argsort(-judged.scores[rows], kind="stable")[: job.top]]
            found = [(NOT_FLAGGED, rows, WHOLE_ROW, judged.scores[rows])]
            self._next.merge(self._kept(chunk, found, judged.scores))
        if job.counts_p_values:
            p_values = job.judge.p_values(table, judged.scores)[is_judged]
            self._count(pd.Series(p_values).value_counts(sort=False))

    def merge(self, result: Scanned) -> None:
        self._suspects.merge(result.kept)
        self._next.merge(result.next_in_line)
        self._suspect_rows.append(result.suspect_rows)
        self._n_not_judged += result.n_not_judged
        self._count(result.p_counts)
        if self._batch:
            self._batch.merge(result.batch_summary)

    def finish(self) -> Scanned:
        return Scanned(
            self._suspects.finish(),
            self._next.finish(),
            np.concatenate(self._suspect_rows),
            self._n_not_judged,
            self._p_counts,
            self._batch and self._batch.finish(),
        )

    def _add_suspects(self, chunk: pd.DataFrame, judged: Judged, listed: Array) -> None:
        """The detector decides which rows are listed. The rules say why, if they can."""
        judgement, is_unexplained, found = judged.judgement, listed.copy(), []
        for kind, level, j, rows in judgement.groups():
            is_unexplained[rows] = False
            rows = rows[listed[rows]]
            cause = Cause(kind, judgement.table.names[j], level, VALUES, 0)
            found.append((cause, rows, j, judgement.evidence[rows, j]))
        rows = np.flatnonzero(is_unexplained)
        cause = Cause(UNUSUAL_ROW, None, UNUSUAL, ROWS, 0)
        found.append((cause, rows, WHOLE_ROW, judged.scores[rows]))
        kept = self._kept(chunk, found, judged.scores)
        self._suspect_rows.append(kept.rows.index.to_numpy())
        self._suspects.merge(kept)

    def _kept(
        self,
        chunk: pd.DataFrame,
        found: list[tuple[Cause, Array, int, Array]],
        scores: Array,
    ) -> Kept:
        causes: dict[str, Cause] = {}
        ids, is_kept, lines = chunk.index.to_numpy(), np.zeros(len(chunk), bool), []
        for cause, rows, j, evidence in found:
            if not len(rows):
                continue
            # Several rules may blame one column for one kind of problem.
            n_rows = causes.get(cause.name, cause).n_rows + len(rows)
            causes[cause.name] = cause._replace(n_rows=n_rows)
            if cause.name not in self._job.accept:
                lines.append(
                    make_lines(cause.name, ids[rows], j, evidence, scores[rows])
                )
                is_kept[rows] = True
        return Kept(
            causes, pd.concat(lines) if lines else pd.DataFrame(), chunk[is_kept]
        )

    def _count(self, p_counts: pd.Series) -> None:
        if len(p_counts):
            self._p_counts = self._p_counts.add(p_counts.sort_index(), fill_value=0)


def _is_empty(table: Table) -> Array:
    """Mark the rows without any value. The checks of the batch speak of those."""
    is_empty = np.ones(len(table), bool)
    for j in sorted(
        range(len(table.columns)), key=lambda j: table.columns[j].kind == "id"
    ):
        if is_empty.any():
            is_empty &= is_blank(table, j)
    return is_empty
