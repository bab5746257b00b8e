"""Finding a column's season, and its values at the same point of earlier cycles."""

from typing import NamedTuple

import numpy as np
from scipy import fft

from skoutlier._core.types import Array
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._tables.dates import DAY

#: A day, a week and a year, in seconds.
CALENDAR = DAY * 1.0, DAY * 7.0, DAY * 365.25
#: A value is compared with those of this many earlier cycles.
N_CYCLES = 9
#: The t statistic by which a period must beat its rivals.
_SIGNIFICANT = 3.0
#: Multiples of the golden ratio spread over all phases, so this share of a period
#: predicts as if there were no season.
_OFF_PHASE = 0.618
_N_TRIAL_ROWS = 128


class Clock(NamedTuple):
    """When the rows of one series were taken, in seconds if the times are dates."""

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


def choose_period(clock: Clock, x: Array, current: float, is_dated: bool) -> float:
    """Return the period whose earlier cycles predict ``x`` best, or 0 if none helps.

    The candidates are the calendar's, and the lag at which the series repeats best.
    """
    span = clock.times[-1] - clock.times[0]
    calendar = CALENDAR if is_dated else ()
    best = current
    if best and _advantage(clock, x, best, _OFF_PHASE * best) <= 0:
        best = 0.0
    lag = _repeating_lag(clock, x)
    is_own = all(abs(lag / period - 1) > 0.05 for period in calendar)
    for period in (*calendar, lag * is_own):
        rivals = (best, _OFF_PHASE * period) if best else (_OFF_PHASE * period,)
        is_new = abs(period - best) > period / 1000
        if (
            is_new
            and 1.5 * clock.step < period < span / 1.75
            and all(
                _advantage(clock, x, period, rival) > _SIGNIFICANT for rival in rivals
            )
        ):
            best = period
    return best


def _repeating_lag(clock: Clock, x: Array) -> float:
    """Return the period by the YIN method (de Cheveigné and Kawahara, 2002), or 0."""
    known = ~np.isnan(x)
    if known.sum() < 8:
        return 0.0
    n = len(x)
    grid = clock.times[-1] - clock.step * np.arange(n)[::-1]
    even = np.interp(grid, clock.times[known], x[known])
    low, middle, high = np.sort(even)[[n // 100, n // 2, -1 - n // 100]]
    if low == high:
        return 0.0
    even = (even.clip(low, high) - middle) / (high - low)
    size, lags = fft.next_fast_len(2 * n, real=True), np.arange(1, n // 2)
    products = fft.irfft(np.abs(fft.rfft(even, size)) ** 2, size)[lags]
    squares = np.cumsum(even**2)
    sums = squares[n - 1 - lags] + squares[-1] - squares[lags - 1] - 2 * products
    differences = sums / (n - lags)
    relative = differences * lags / (differences.cumsum() + 1e-12)
    # Multiples of the period fit as well as it does, so the first good dip is taken.
    is_dip = (relative[1:-1] < 1.1 * relative.min() + 0.02) & (
        np.diff(relative)[1:] > 0
    )
    if relative.min() > 0.7 or not is_dip.any():
        return 0.0
    dip = 1 + is_dip.argmax()
    before, at, after = differences[dip - 1 : dip + 2]
    vertex = (before - after) / (2 * max(before - 2 * at + after, 1e-12))
    return float((lags[dip] + np.clip(vertex, -0.5, 0.5)) * clock.step)


@kernel
def _advantage(clock: Clock, x: Array, period: float, rival: float) -> float:
    """Return a paired t statistic of how much better one period predicts than another.

    They predict the change over a third of a cycle, in which slow drift plays no part.
    So both rows are compared with the same cycles.
    """
    late, early, scratch = np.empty((3, N_CYCLES))
    lag = int(min(len(x) // 4, period / clock.step / 3 + 1))
    total = norm = 0.0
    for row in range(len(x) // 4, len(x), len(x) // (2 * _N_TRIAL_ROWS) + 1):
        gain = 0.0
        for trial, sign in ((rival, 1), (period, -1)):
            earlier_cycles(clock, x, row, trial, late)
            earlier_cycles(clock, x, row - lag, trial, early)
            for k in range(N_CYCLES):
                if np.isnan(late[k] - early[k]):
                    late[k] = early[k] = np.nan
            change = median(late, np.nan, scratch) - median(early, np.nan, scratch)
            gain += sign * abs(x[row] - x[row - lag] - change)
        if not np.isnan(gain):
            total += gain
            norm = np.hypot(norm, gain)
    return total / norm if norm else 0.0


@kernel
def earlier_cycles(clock: Clock, x: Array, row: int, period: float, out: Array) -> None:
    """Write the values one, two, ... periods before a row, or NaN where there is none.

    People follow the local clock and machines may not. So across a change of clock
    both readings are tried, and the one nearer to the row's value is taken.
    """
    offsets = clock.utc_offsets
    for cycle in range(N_CYCLES):
        then = clock.times[row] - (cycle + 1) * period
        at = _row_at(clock, row, then)
        out[cycle] = x[at] if at >= 0 else np.nan
        if at >= 0 and offsets[at] != offsets[row]:
            local = _row_at(clock, row, then + offsets[row] - offsets[at])
            if local >= 0 and abs(x[local] - x[row]) < abs(x[at] - x[row]):
                out[cycle] = x[local]


@inlined
def _row_at(clock: Clock, stop: int, time: float) -> int:
    """Return the row before ``stop`` that is nearest to a time, or -1 if none is near."""
    times = clock.times
    guess = stop - (times[stop] - time) / clock.step + 0.5
    if 0 <= guess < stop and times[int(guess)] == time:
        return int(guess)
    if stop == 0 or time < times[0] - clock.step:
        return -1
    low, high = 0, stop - 1
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if times[middle] <= time else (low, middle)
    nearest = low if time - times[low] <= times[high] - time else high
    return nearest if abs(times[nearest] - time) < 0.75 * clock.step else -1


@kernel
def median(values: Array, near: float, scratch: Array) -> float:
    """Return the median of a few values, NaN aside. It is NaN if all are.

    Of two middle values it is the one nearer to ``near``, or their mean if that is NaN.
    So one odd cycle out of two does not make the next one look odd.
    """
    n = 0
    for value in values:
        if not np.isnan(value):
            insert_sorted(scratch, n, value)
            n += 1
    if n == 0:
        return np.nan
    low, high = scratch[(n - 1) // 2], scratch[n // 2]
    if np.isnan(near):
        return (low + high) / 2
    return low if near - low < high - near else high


@inlined
def insert_sorted(ordered: Array, n: int, value: float) -> None:
    """Insert a value among the first ``n`` of an array, which are in rising order."""
    while n and ordered[n - 1] > value:
        ordered[n] = ordered[n - 1]
        n -= 1
    ordered[n] = value
