"""A column that has gone wholly or partly blank."""

from collections.abc import Iterator

import numpy as np

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison
from skoutlier._checks.batch.usual import could_be_high
from skoutlier._checks.batch.values import is_blank
from skoutlier._findings.finding import UNUSUAL

_MEASURE = "share of blanks"
#: How likely it may be that all blanks fell into the batch, and none into the reference.
_BY_CHANCE = 1e-6


def blanks(pair: Comparison) -> Iterator[Cause]:
    """Compare each column's share of blanks, which is counted in all rows."""
    for j in np.flatnonzero(pair.summary.n_blank).tolist():
        share = 1 - pair.n_known(j) / pair.n_rows
        if pair.is_settled(j) or not could_be_high(share, pair.n_rows):
            continue
        usual = pair.usual(is_blank(pair.reference, j))
        if usual.is_passed_by(share, pair.n_rows):
            details = {"measure": _MEASURE, "sample": 0}
            cause = pair.share_cause("blank", j, share, usual, details)
            yield cause._replace(explains=())


def first_blanks(pair: Comparison) -> Iterator[Cause]:
    """Find a few blanks in a column that never had any. They are only unusual."""
    of_all_rows = pair.n_rows / (pair.n_rows + len(pair.reference))
    for j in np.flatnonzero(pair.summary.n_blank).tolist():
        n_blank = pair.n_rows - pair.n_known(j)
        if pair.is_settled(j) or of_all_rows**n_blank > _BY_CHANCE:
            continue
        if not (was_blank := is_blank(pair.reference, j)).any():
            share, details = n_blank / pair.n_rows, {"measure": _MEASURE, "sample": 0}
            cause = pair.share_cause("drift", j, share, pair.usual(was_blank), details)
            yield Cause(cause.finding._replace(level=UNUSUAL), n_blank)
