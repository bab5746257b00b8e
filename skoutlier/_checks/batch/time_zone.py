"""Moments that have lost their time zone, and so may be hours off."""

from collections.abc import Iterator

import pandas as pd

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison
from skoutlier._findings.finding import Finding


def time_zone(pair: Comparison) -> Iterator[Cause]:
    """Find dates without a zone, which are read as UTC, where the reference had another."""
    for j in pair.columns("date"):
        zone, cells = pair.batch.columns[j].zone, pair.batch.frame.iloc[:, j].dropna()
        is_naive = (
            cells.dtype.kind == "M"
            and len(cells)
            and not pd.Timestamp(cells.iloc[0]).tz
        )
        if zone not in (None, "UTC") and is_naive:
            yield Cause(
                Finding("time_zone", pair.batch.names[j], None, zone), pair.n_known(j)
            )
