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


def find_gaps(
    all_times: Array, has_value: Array, since: float, until: float, is_dated: bool
) -> list[Gap]:
    """List the gaps from ``since`` on, between rising times and up to ``until``."""
    times = all_times[has_value]
    steps = np.diff(times)
    if np.count_nonzero(steps) < _FEWEST_STEPS:
        return []
    step = np.quantile(steps[steps > 0], 0.5, method="lower")
    resumed = np.append(times[1:], until + step)
    starts, ends, lengths = times + step, resumed - step, resumed - times
    is_closed, is_habit = np.zeros((2, len(times)), bool)
    if is_dated and len(at := np.flatnonzero(lengths > 1.5 * step)):
        is_closed[at], is_habit[at] = _habits(times, starts[at], ends[at], step)
    # A weekend is no irregular step. And blank rows count, however irregular the steps.
    is_counted = (steps > 0) & ~is_closed[:-1]
    n_rows = np.diff(np.flatnonzero(has_value), append=len(has_value))
    ratios = np.maximum(*(x / _longest(x[:-1][is_counted]) for x in (lengths, n_rows)))
    is_gap = (ratios > 1) & ~is_habit & (resumed >= since) & (ends >= starts)
    return [
        Gap(
            starts[i],
            ends[i],
            i == len(steps),
            ratios[i],
            round(lengths[i] / step) - 1,
            step,
        )
        for i in np.flatnonzero(is_gap).tolist()
    ]


def _longest(steps: Array) -> float:
    """Return the longest step that is no gap."""
    step, long_step = np.quantile(steps, [0.5, 0.9], method="lower")
    return (_FEWEST_MISSING + 0.5) * step + _IRREGULARITY * (long_step - step)


def _habits(times: Array, starts: Array, ends: Array, step: float) -> Array:
    """Compare stretches with the same ones on other days, or in other weeks.

    Mark those that are always empty there, and those that mostly have too few rows to miss.
    """
    marks = np.zeros((2, len(starts)), bool)
    few = np.maximum((ends - starts) / step / 10, _FEWEST_MISSING)
    for period in (DAY, WEEK) if step < DAY else (WEEK,):
        shifts = period * np.array([-3, -2, -1, 1, 2, 3])[:, None]
        firsts, lasts = starts + shifts - step / 2, ends + shifts + step / 2
        is_seen = (
            (firsts >= times[0]) & (lasts <= times[-1]) & (abs(shifts) > ends - starts)
        )
        counts = times.searchsorted(lasts) - times.searchsorted(firsts)
        marks[0] |= (is_seen.sum(axis=0) > 2) & ~(is_seen & (counts > 0)).any(axis=0)
        marks[1] |= 2 * (is_seen & (counts < few)).sum(axis=0) > is_seen.sum(axis=0)
    return marks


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
