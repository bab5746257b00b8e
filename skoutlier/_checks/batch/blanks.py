"""A column that has gone wholly or partly blank."""

from collections.abc import Iterator

import numpy as np

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison
from skoutlier._checks.batch.usual import could_be_high
from skoutlier._checks.batch.values import is_blank


def blanks(pair: Comparison) -> Iterator[Cause]:
    """Compare each column's share of blanks, which is counted in all rows."""
    for j in np.flatnonzero(pair.summary.n_blank).tolist():
        share = 1 - pair.n_known(j) / pair.n_rows
        if pair.is_settled(j) or not could_be_high(share, pair.n_rows):
            continue
        usual = pair.usual(is_blank(pair.reference, j))
        if usual.is_passed_by(share, pair.n_rows):
            details = {"measure": "share of blanks", "sample": 0}
            cause = pair.share_cause("blank", j, share, usual, details)
            yield cause._replace(explains=())
