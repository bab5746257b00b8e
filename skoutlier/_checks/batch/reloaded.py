"""A batch that was loaded twice, or that holds the reference's own rows again."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison
from skoutlier._checks.batch.usual import Usual

#: From this share of its rows, it is the batch that is wrong, and not some rows.
_LEAST_SHARE = 0.2


def old_rows(pair: Comparison) -> Iterator[Cause]:
    """Look up the batch's rows in the reference, whatever their keys."""
    old, new = pair.reference_hashes, pair.summary.hashes[0]
    n_found = int(pd.Index(new[new != 0]).isin(old).sum())
    # Of a long reference only a sample is known, so only so many rows can be found.
    coverage = len(old) / pair.n_reference_rows
    if n_found < _LEAST_SHARE * coverage * pair.n_rows:
        return
    # Where rows have few possible values, any part shares some with the others.
    in_parts = pd.Series(pair.parts).groupby(old).transform("nunique").to_numpy()
    usual, share = pair.usual(in_parts > 1), n_found / pair.n_rows
    in_all = usual.mean() + (share - usual.mean()) / (
        coverage if share > 2 * usual.mean() else 1
    )
    if usual.is_passed_by(in_all, pair.n_rows * coverage):
        cause = pair.share_cause(
            "old_rows",
            None,
            share,
            usual,
            measure="share of rows seen before",
            sample=0,
        )
        yield cause._replace(
            finding=cause.finding._replace(n_sampled=len(old) * (coverage < 1))
        )


def loaded_twice(pair: Comparison) -> Iterator[Cause]:
    """Take over the repeated rows, if far more repeat than in the reference."""
    repeats = [c for c in pair.row_causes if c.finding.kind in _REPEATS]
    if not repeats:
        return
    rows = np.concatenate([cause.rows for cause in repeats])
    firsts = np.unique(np.concatenate([cause.firsts for cause in repeats]))
    # Counting distinct rows, so that fifty equal tickets are one repeat.
    n_distinct = pair.n_rows - len(rows)
    share = len(firsts) / n_distinct
    old = pd.Index(pair.reference_hashes)
    usual = pair.usual(old.duplicated(keep=False), ~old.duplicated())
    usual = Usual(
        np.fmin(usual.parts * pair.n_reference_rows / len(old), 1), usual.sizes
    )
    if share >= _LEAST_SHARE and usual.is_passed_by(share, n_distinct):
        pair.row_causes = [c for c in pair.row_causes if c.finding.kind not in _REPEATS]
        cause = pair.share_cause(
            "loaded_twice", None, share, usual, n_rows=len(rows), sample=0,
            measure="share of distinct rows that repeat",
        )  # fmt: skip
        yield cause._replace(n_rows=len(rows))


_REPEATS = "repeated_row", "possible_repeat"
