"""Dates that have not moved on from those of the reference."""

from collections.abc import Iterator

import numpy as np

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison
from skoutlier._checks.batch.periods import known_dates, moves_on
from skoutlier._findings.finding import WRONG, Finding


def stale_dates(pair: Comparison) -> Iterator[Cause]:
    """Name the first date column that should have moved on, and has not."""
    stale = [j for j in pair.columns("date") if _is_stale(pair, j)]
    if stale and not pair.has("old_rows"):
        j, names = stale[0], pair.reference.names
        last, end = (
            known_dates(table, j)[-1] for table in (pair.batch, pair.reference)
        )
        finding = Finding(
            "stale_dates",
            names[j],
            pair.batch.decode(j, last),
            pair.batch.decode(j, end),
            WRONG,
            others=tuple(names[other] for other in stale[1:]),
        )
        yield Cause(finding, pair.n_known(j), tuple(stale))


def _is_stale(pair: Comparison, j: int) -> bool:
    if not moves_on(pair.reference, pair.batch, j):
        return False
    old, new = known_dates(pair.reference, j), known_dates(pair.batch, j)
    end, last = old[-1], new[-1 - len(new) // 20]
    # Dates such as those of delivery trail off, and overlap those of the next batch.
    if np.mean(old >= end - (end - old[0]) / 20) < 0.02:
        end = old[-1 - len(old) // 20]
    if last > end or new[len(new) // 2] < old[-1]:
        return bool(last <= end)
    # The batch may hold the rest of the reference's last day.
    counts = np.unique(old, return_counts=True)[1] / pair.coverage
    n_last = counts[-1] + pair.n_rows * np.mean(new == old[-1])
    return bool(n_last > 1.2 * counts.max())
