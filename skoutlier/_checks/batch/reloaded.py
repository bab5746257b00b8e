"""A batch that was loaded twice, or that holds the reference's own rows again."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison
from skoutlier._checks.batch.usual import Usual

#: From this share of its rows, it is the batch that is wrong, and not some rows.
_LEAST_SHARE = 0.2
_REPEATS = "repeated_row", "possible_repeat"


def old_rows(pair: Comparison) -> Iterator[Cause]:
    """Look up the batch's rows in the reference, whatever their keys."""
    old, new = pair.reference_hashes, pair.summary.hashes[0]
    share = pd.Index(new[new != 0]).isin(old).sum() / pair.n_rows
    # Of a long reference only a sample is known, so only so many rows can be found.
    if share < _LEAST_SHARE * pair.coverage:
        return
    # Where rows have few possible values, any part shares some with the others.
    usual = pair.usual(pair.is_in_other_parts(old))
    in_all = share / pair.coverage if share > 2 * usual.mean() else share
    if usual.is_passed_by(in_all, pair.n_rows * pair.coverage):
        details = {"measure": "share of rows seen before", "sample": 0}
        yield pair.share_cause("old_rows", None, share, usual, details)


def loaded_twice(pair: Comparison) -> Iterator[Cause]:
    """Take over the repeated rows, if far more repeat than in the reference."""
    repeats = [cause for cause in pair.row_causes if cause.finding.kind in _REPEATS]
    n_repeats = sum(cause.n_rows for cause in repeats)
    n_distinct = pair.n_rows - n_repeats
    # Distinct rows are counted, so that fifty equal tickets weigh as one.
    share = sum(len(pd.unique(cause.firsts)) for cause in repeats) / n_distinct
    if share < _LEAST_SHARE:
        return
    old = pd.Index(pair.reference_hashes)
    parts, sizes = pair.usual(old.duplicated(keep=False), ~old.duplicated())
    usual = Usual(np.fmin(parts / pair.coverage, 1), sizes)
    if usual.is_passed_by(share, n_distinct):
        pair.row_causes = [c for c in pair.row_causes if c.finding.kind not in _REPEATS]
        details = {"measure": "share of distinct rows that repeat", "n_rows": n_repeats}
        cause = pair.share_cause("loaded_twice", None, min(share, 1), usual, details)
        yield cause._replace(n_rows=n_repeats)
