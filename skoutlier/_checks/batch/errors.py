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
    batch, n_rows = pair.batch, len(pair.batch)
    for cause in pair.causes:
        for j, rows in cause.explained(pair.batch):
            batch = batch.corrected(rows, j)
    # A constant that has changed, such as the day of loading, is left to drift.
    columns = [j for j in pair.columns() if not _is_constant(pair, j)]
    new = _is_wrong(pair.rulebook.judge(batch))[:, columns]
    if not could_be_high(new.any(axis=1).mean(), n_rows):
        return
    old = _is_wrong(pair.rulebook.judge(pair.reference))[:, columns]
    candidates = [(j, old[:, place], new[:, place]) for place, j in enumerate(columns)]
    n_causes = len(pair.causes)
    for j, was_wrong, is_wrong in [
        *candidates,
        (None, old.any(axis=1), new.any(axis=1)),
    ]:
        share = is_wrong.mean()
        if not could_be_high(share, n_rows) or (
            j is None and len(pair.causes) > n_causes
        ):
            continue
        if (usual := pair.usual(was_wrong)).is_passed_by(share, n_rows):
            cause = pair.share_cause(
                "more_errors", j, share, usual, measure="share of wrong values"
            )
            if j is not None:
                label = batch.cells(np.flatnonzero(is_wrong)[:1], j)[0]
                cause.finding.details["label"] = label
            yield cause if share > 0.5 else cause._replace(explains=())


def _is_constant(pair: Comparison, j: int) -> bool:
    tables = pair.batch, pair.reference
    return all(
        (t.labels(j).codes == t.labels(j).codes[0]).all() and t.labels(j).codes[0] >= 0
        for t in tables
    )


def _is_wrong(judgement: Judgement) -> Array:
    marks = np.zeros(judgement.evidence.shape, bool)
    for _, level, j, rows in judgement.groups():
        marks[rows, j] = level == WRONG
    return marks
