"""Moments that have lost their time of day, or all carry that of the load."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison
from skoutlier._core.types import Array
from skoutlier._tables.dates import DAY
from skoutlier._tables.table import Table


def same_time(pair: Comparison) -> Iterator[Cause]:
    """Look at the commonest time of day, where the reference's rows each have their own."""
    for j in pair.columns("date"):
        old, new = _times(pair.reference, j), _times(pair.batch, j)
        counts = pd.Series(new).value_counts()
        # A batch of readings that share their times may well have just one.
        if len(counts) and 2 * len(pair.reference.labels(j).distinct) > len(old):
            time, share = counts.index[0], counts.iloc[0] / len(new)
            usual = pair.usual(old == time)
            if share > 0.5 and usual.is_passed_by(share, len(new)):
                clock = pd.Timestamp(time, unit="s").strftime("%H:%M:%S")
                details = {"label": clock, "measure": f"share at {clock}"}
                yield pair.share_cause("same_time", j, share, usual, details)


def _times(table: Table, j: int) -> Array:
    seconds = table.numbers(j) + table.offsets(j)
    return np.where(np.isfinite(seconds), seconds, np.nan) % DAY
