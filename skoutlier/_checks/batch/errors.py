"""Far more wrong values than the reference has."""

from collections.abc import Iterator

import numpy as np

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison
from skoutlier._checks.batch.usual import could_be_high
from skoutlier._checks.rulebook import Judgement
from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG


def more_errors(pair: Comparison) -> Iterator[Cause]:
    """Compare the shares of wrong values: in each column, or else in whole rows.

    The values are still listed, unless most of a column is wrong.
    """
    n_wrong, n_rows = pair.n_wrong, pair.n_rows
    if n_wrong is not None and not could_be_high(n_wrong / n_rows, n_rows):
        return
    batch = pair.batch
    for cause in pair.causes:
        for j, rows in cause.explained(pair.batch):
            batch = batch.corrected(rows, j)
    old, new = (_is_wrong(pair.rulebook.judge(t)) for t in (pair.reference, batch))
    blamed = np.flatnonzero(new.any(axis=0)).tolist()
    unsettled = [j for j in blamed if not pair.is_settled(j)]
    columns = [j for j in unsettled if not _may_be_new(pair, j, new[:, j])]
    causes = [_compare(pair, j, old[:, j], new[:, j]) for j in columns]
    if not any(causes):
        causes = [
            _compare(pair, None, old.sum(axis=1) > 0, new[:, columns].sum(axis=1) > 0)
        ]
    yield from filter(None, causes)


def _compare(pair: Comparison, j: int | None, old: Array, new: Array) -> Cause | None:
    share, usual = new.mean(), pair.usual(old)
    if not usual.is_passed_by(share, len(new)):
        return None
    details = {"measure": "share of wrong values"}
    if j is not None:
        details["label"] = pair.batch.cells(np.flatnonzero(new)[:1], j)[0]
    cause = pair.share_cause("more_errors", j, share, usual, details)
    return cause if share > 0.5 else cause._replace(explains=())


def _may_be_new(pair: Comparison, j: int, is_wrong: Array) -> bool:
    """Whether values may be called wrong only because time has moved on.

    So are those of a constant that has changed, such as a version, and one or
    two new labels that resemble older ones. They are left to the check of drift.
    """
    old, new = pair.reference.hashes(j), pair.batch.hashes(j)
    is_constant = (old == old[0]).all() and (new == new[0]).all()
    is_label = pair.batch.columns[j].kind == "category"
    are_few = is_label and is_wrong.mean() < 0.2 and len(np.unique(new[is_wrong])) <= 2
    return bool(is_constant or are_few)


def _is_wrong(judgement: Judgement) -> Array:
    marks = np.zeros(judgement.evidence.shape, bool)
    for _, level, j, rows in judgement.groups():
        marks[rows, j] = level == WRONG
    return marks
