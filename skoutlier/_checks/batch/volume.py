"""A batch with a small part of the rows that its period should have."""

from collections.abc import Iterator

import numpy as np

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison
from skoutlier._checks.batch.periods import known_dates
from skoutlier._checks.batch.usual import SURE
from skoutlier._core.types import Array
from skoutlier._findings.finding import UNUSUAL, WRONG, Finding
from skoutlier._tables.dates import DAY

#: A batch is too small with under this share of the rows of a typical period, and this
#: share of those of a quiet one.
_OF_TYPICAL, _OF_QUIET = 1 / 3, 0.7


def few_rows(pair: Comparison) -> Iterator[Cause]:
    """Count the reference's rows in periods like that of the batch.

    Too few rows for the hours that they cover are wrong. Too few hours of a day are
    only unusual, since nothing tells how long a batch should be.
    """
    if not pair.n_rows:
        yield Cause(Finding("few_rows", None, 0, level=WRONG), 0)
        return
    j = pair.timeline
    if j is None or j not in pair.columns("date") or pair.has("old_rows"):
        return
    old, new = known_dates(pair.reference, j), known_dates(pair.batch, j)
    # Of a batch that is longer than the reference, the beginning is counted.
    first, last = new[0], min(new[-1], new[0] + max(old[-1] - old[0] - DAY, DAY - 1))
    n_rows = round(pair.n_rows * np.mean(new <= last))
    periods = [("few_rows", WRONG, first, last)]
    if last - first < DAY / 2:
        periods.append(("short_batch", UNUSUAL, first, first + DAY - 1))
    for kind, level, start, end in periods:
        counts = _counts(old, start, end) / pair.coverage
        if len(counts) and _is_too_few(n_rows, counts):
            details = {
                "parts": counts.tolist(),
                "measure": "rows in such a period",
                "period": [pair.batch.decode(j, date) for date in (first, last)],
            }
            usual = round(counts.min()), round(counts.max())
            name = pair.reference.names[j]
            finding = Finding(
                kind, name, n_rows, level=level, usual=usual, details=details
            )
            yield Cause(finding, pair.n_rows)
            return


def _counts(dates: Array, first: float, last: float) -> Array:
    """Count the dates in the same period of earlier weeks, or else of earlier days."""
    for step in 7 * DAY, DAY:
        # The first and the last rows of a day may come at any hour.
        latest = np.ceil((last - dates[-1] - DAY / 2) / step)
        earliest = np.floor((first - dates[0] + DAY / 2) / step)
        shifts = np.arange(latest, earliest + 1) * step
        ends = dates.searchsorted(last - shifts, "right")
        counts = ends - dates.searchsorted(first - shifts)
        if np.count_nonzero(counts) >= 2:
            break
    return counts[counts > 0]


def _is_too_few(n_rows: int, counts: Array) -> bool:
    typical, quiet = np.median(counts), np.quantile(counts, 0.02, method="lower")
    is_sure = np.sqrt(typical) - np.sqrt(n_rows) > SURE * 0.5
    return bool(is_sure and n_rows < min(_OF_TYPICAL * typical, _OF_QUIET * quiet))
