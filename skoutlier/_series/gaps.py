"""What is wrong with the times themselves: stretches with no values, and stray dates."""

from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._series.clock import WEEK, YEAR
from skoutlier._tables.dates import DAY

#: A gap lacks this many rows at least. Where steps are irregular it is longer, by this
#: many times the distance from the median step to the 90th percentile.
_FEWEST_MISSING, _IRREGULARITY = 3, 8
_FEWEST_STEPS = 8
#: Dates are stray if at most so many lie beyond a gap of over a year, and of this many
#: times the span of the others, of which there are twice as many.
_MOST_STRAYS, _STRAY_GAP = 10, 10


class Gap(NamedTuple):
    """A stretch of a series in which some columns have no values."""

    #: When the first missing value was due, and the last.
    start: float
    end: float
    is_open: bool
    #: Its length over the longest that passes, and the values that it lacks.
    ratio: float
    n_missing: int
    step: float


def find_gaps(times: Array, since: float, until: float, is_dated: bool) -> list[Gap]:
    """List the gaps from ``since`` on, between rising times and up to ``until``."""
    steps = np.diff(times)
    if np.count_nonzero(steps) < _FEWEST_STEPS:
        return []
    step, long_step = np.quantile(steps[steps > 0], [0.5, 0.9], method="lower")
    longest = (_FEWEST_MISSING + 0.5) * step + _IRREGULARITY * (long_step - step)
    resumed = np.append(times[1:], until + step)
    at = np.flatnonzero((resumed - times > longest) & (resumed >= since))
    starts, ends = times[at] + step, resumed[at] - step
    is_odd = (
        ~_is_habit(times, starts, ends, step) if is_dated else np.ones(len(at), bool)
    )
    lengths = resumed[at] - times[at]
    return [
        Gap(
            start,
            end,
            row == len(steps),
            length / longest,
            round(length / step) - 1,
            step,
        )
        for row, start, end, length in zip(
            at[is_odd], starts[is_odd], ends[is_odd], lengths[is_odd], strict=True
        )
    ]


def _is_habit(times: Array, starts: Array, ends: Array, step: float) -> Array:
    """Mark the stretches that are mostly empty on other days or in other weeks too."""
    is_habit = np.zeros(len(starts), bool)
    for period in DAY, WEEK:
        shifts = period * np.array([-3, -2, -1, 1, 2, 3])[:, None]
        firsts, lasts = starts + shifts, ends + shifts
        is_seen = (
            (firsts >= times[0]) & (lasts <= times[-1]) & (abs(shifts) > ends - starts)
        )
        counts = times.searchsorted(lasts, "right") - times.searchsorted(firsts)
        is_empty = counts < np.maximum((ends - starts) / step / 10, 1)
        is_habit |= 2 * (is_empty & is_seen).sum(axis=0) > is_seen.sum(axis=0)
    return is_habit


def mark_strays(times: Array, known: Array) -> tuple[Array, Array]:
    """Mark the dates that lie years from all others, such as 1970 for a lost clock.

    Also returns the dates to know next time: the earliest and the latest few.
    """
    distinct = np.union1d(known, times[~np.isnan(times)])
    low, high, n = -np.inf, np.inf, min(_MOST_STRAYS, len(distinct) // 4)
    if len(distinct) >= 2 * _MOST_STRAYS:
        reach = max(_STRAY_GAP * (distinct[-1 - n] - distinct[n]), YEAR)
        breaks = np.flatnonzero(np.diff(distinct) > reach)
        low = distinct[breaks[breaks < n]].max(initial=low)
        high = distinct[breaks[breaks >= n] + 1].min(initial=high)
    kept = np.union1d(distinct[: 4 * _MOST_STRAYS], distinct[-4 * _MOST_STRAYS :])
    return (times <= low) | (times >= high), kept
