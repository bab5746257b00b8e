"""When a series' rows were taken, and which row stands at an earlier time."""

from typing import NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._numba.compiling import inlined
from skoutlier._tables.dates import DAY

HOUR = 3600.0
WEEK, YEAR = 7.0 * DAY, 365.25 * DAY


class Clock(NamedTuple):
    """The times of a series' rows, in rising order. Dates are seconds since 1970."""

    times: Array
    #: How far local time is ahead of ``times``. It changes with daylight saving.
    utc_offsets: Array
    #: The usual time between rows.
    step: float


def usual_step(times: Array) -> float:
    """Return the mean time between rows, without repeated times and missing stretches."""
    steps = np.diff(times)
    steps = np.sort(steps[steps > 0])
    if not len(steps):
        return 1.0
    return float(steps[steps < 1.9 * steps[len(steps) * 3 // 4]].mean())


@inlined
def clocks_may_have_changed(time: float) -> bool:
    """Whether it is Saturday to Tuesday, in a week when summer time may start or end."""
    day_of_year, days_since_saturday = time % YEAR / DAY, (time / DAY - 2) % 7
    return days_since_saturday < 4 and (
        64 < day_of_year < 101 or 264 < day_of_year < 315
    )


@inlined
def row_before(clock: Clock, row: int, lag: float) -> int:
    """Return the row that is ``lag`` earlier by the local clock, or -1 if none is near."""
    then = clock.times[row] - lag
    found = _nearest_row(clock, row, then)
    if found >= 0 and clock.utc_offsets[found] != clock.utc_offsets[row]:
        change = clock.utc_offsets[row] - clock.utc_offsets[found]
        return _nearest_row(clock, row, then + change)
    return found


@inlined
def _nearest_row(clock: Clock, stop: int, time: float) -> int:
    times = clock.times
    if stop == 0 or time < times[0] - clock.step:
        return -1
    guess = stop - (times[stop] - time) / clock.step + 0.5
    if 0 <= guess < stop and abs(times[int(guess)] - time) < 0.5 * clock.step:
        return int(guess)
    low, high = 0, stop - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if times[middle] <= time else (low, middle)
    nearest = low if time - times[low] <= times[high] - time else high
    return nearest if abs(times[nearest] - time) < 0.75 * clock.step else -1
