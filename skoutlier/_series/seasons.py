"""Choosing each column's season: the one whose earlier cycles forecast it best."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from skoutlier._core.robust import quantiles
from skoutlier._core.types import Array
from skoutlier._series.clock import HOUR, WEEK, YEAR, Clock
from skoutlier._series.forecast import EXPECTED, FORECASTER, LEEWAY, forecast
from skoutlier._tables.dates import DAY

CALENDAR = 1.0 * DAY, WEEK, YEAR
#: A rival must cut the error by this share, and by some standard errors: fewer for a
#: season from the calendar.
_LEAST_GAIN, _LIKELY, _SURE = 0.05, 2.0, 3.0
#: The rows that are forecast in a trial, and those in which a repeating lag is sought.
_N_TRIAL_ROWS, _N_LAG_ROWS = 384, 8192
_N_SAMPLED, _GOLDEN_RATIO = 1024, (1 + 5**0.5) / 2
#: A far value lies this many times the range of the inner 80% beyond it. Those of a
#: schedule return on time in this share of the cases, and in at least so many cycles.
_FAR, _ON_TIME, _FEWEST_RETURNS = 1.5, 0.6, 2


def choose_periods(
    clock: Clock, values: Array, current: Array, lags: Array, is_dated: bool
) -> Array:
    """Return each column's period, or 0 if none helps.

    The candidates are no season, the calendar's, and the column's own ``lags``.
    """
    n_rows, span = len(clock.times), clock.times[-1] - clock.times[0]
    # An odd stride meets every point of a day or a week.
    stride = (n_rows // 2 // _N_TRIAL_ROWS) | 1
    rows = np.arange(n_rows - 1, -1, -stride)[: 3 * _N_TRIAL_ROWS // 2][::-1].copy()
    calendar = CALENDAR if is_dated else ()
    for period in calendar:
        lags = np.where(abs(lags / period - 1) < 0.05, 0, lags)
    best, least = current.copy(), None
    # Each with the standard errors by which it must beat the best so far.
    candidates: list[tuple[Any, float]] = [
        (0.0, 0),
        *((period, _LIKELY) for period in calendar),
        (lags, _SURE),
    ]
    for candidate, least_t in candidates:
        periods = np.broadcast_to(candidate, best.shape)
        fits = (1.5 * clock.step < periods) & (periods < span / 1.75) | (not least_t)
        if candidate is lags and is_dated:  # Where two seasons meet is no third one.
            fits &= (best == 0) | (lags < 3 * best)
        tried = np.flatnonzero(fits & (abs(periods - best) > best / 2000))
        if not len(tried):
            continue
        if least is None:
            least = _trial_errors(clock, values, rows, current)
        errors = _trial_errors(clock, values[tried], rows, periods[tried])
        wins = _is_better(errors, least[tried], least_t)
        best[tried[wins]], least[tried[wins]] = periods[tried[wins]], errors[wins]
    if is_dated and (best == 0).any():
        best[best == 0] = _scheduled_peaks(clock, values[best == 0])
    return best


def sorted_sample(values: Array) -> Array:
    """Return some values of each column in rising order. No cycle keeps step with them."""
    n_rows = values.shape[1]
    rows = np.arange(_N_SAMPLED) * _GOLDEN_RATIO % 1 * n_rows
    return np.sort(values if n_rows <= _N_SAMPLED else values[:, rows.astype(int)])


def _scheduled_peaks(clock: Clock, values: Array) -> Array:
    """Return the hour, day or week if a column's peaks begin on time, or else 0.

    A nightly backup is too short to count in the errors of a trial.
    """
    low, high = quantiles(sorted_sample(values), [0.1, 0.9])[..., None]
    reach = _FAR * (high - low)
    sides = (values > high + reach).astype(np.int8) - (values < low - reach)
    sides[:, 1:] *= (
        sides[:, 1:] != sides[:, :-1]
    )  # One long fault is no series of peaks.
    local, periods = clock.times + clock.utc_offsets, np.zeros(len(values))
    for j in np.flatnonzero(np.count_nonzero(sides, axis=1) > _FEWEST_RETURNS):
        least = _ON_TIME
        for side, period in product((1, -1), (HOUR, DAY, WEEK)):
            share = _share_on_time(clock, np.sort(local[sides[j] == side]), period)
            if share > least:  # The week holds every day, so it must do clearly better.
                periods[j], least = period, share + 0.1
    return periods


def _share_on_time(clock: Clock, starts: Array, period: float) -> float:
    """Return the share of some times that are a period apart, beyond that by chance."""
    first, last = clock.times[[0, -1]] + clock.utc_offsets[[0, -1]]
    leeway = max(LEEWAY * (period > HOUR), clock.step / 2)
    ends = starts.searchsorted(starts - period + [[-leeway], [leeway]])
    returns = starts[ends[0] < ends[1]]
    if period < 1.5 * clock.step or len(np.unique(returns // period)) < _FEWEST_RETURNS:
        return 0.0
    n_due = (
        np.sum(starts > first + period) + np.sum(starts < last - period) - len(returns)
    )
    by_chance = 2 * leeway * len(starts) / (last - first)
    return float(len(returns) / max(n_due, len(returns)) - by_chance)


def _trial_errors(clock: Clock, values: Array, rows: Array, periods: Array) -> Array:
    """Return the sizes of the later errors, less the bias that a trend gives them."""
    states = np.zeros(len(values), FORECASTER)
    expected = forecast(clock, values, rows, periods, states, True)[EXPECTED]
    errors = (values[:, rows] - expected)[:, len(rows) // 3 :]
    return abs(errors - _quantiles(errors, 0.5)[0])


def _is_better(errors: Array, rival: Array, least_t: float) -> Array:
    """Compare two forecasts on the rows that have both, with gross errors capped."""
    cap = _quantiles(np.maximum(errors, rival), 0.98)[0]
    gains = np.minimum(rival, cap) - np.minimum(errors, cap)
    total = np.where(np.isnan(gains), 0, np.minimum(rival, cap)).sum(axis=1)
    gains = np.nan_to_num(gains)
    gains /= np.maximum(total, abs(gains).sum(axis=1) + 1e-300)[:, None]
    if not least_t:  # Having no season is simpler, and need only be no worse.
        return gains.sum(axis=1) >= 0
    # Neighbouring errors are alike, so they are summed in blocks.
    starts = np.arange(0, gains.shape[1], max(gains.shape[1] // 64, 1))
    chance = least_t * np.linalg.norm(np.add.reduceat(gains, starts, axis=1), axis=1)
    return gains.sum(axis=1) > np.maximum(_LEAST_GAIN, chance)


def _quantiles(values: Array, levels: ArrayLike) -> Array:
    return quantiles(np.sort(values, axis=1), levels)[..., None]


def repeating_lags(clock: Clock, values: Array) -> tuple[Array, Array]:
    """Return the lag at which each column repeats best, or 0, and how badly it does.

    This is the YIN method (de Cheveigné and Kawahara, 2002). Noise has a misfit of 1.
    """
    n = min(len(clock.times), _N_LAG_ROWS)
    grid = clock.times[-1] - clock.step * np.arange(n)[::-1]
    even = values[:, clock.times.searchsorted(grid - clock.step / 2)]
    low, middle, high = _quantiles(even, [0.01, 0.5, 0.99])
    even = (even.clip(low, high) - middle) / np.where(high > low, high - low, 1)
    even = np.nan_to_num(even, copy=False).astype(np.float32)
    size, lags = fft.next_fast_len(3 * n // 2, real=True), np.arange(1, n // 2)
    products = fft.irfft(np.abs(fft.rfft(even, size)) ** 2, size)[:, 1 : n // 2]
    squares = np.cumsum(even**2, axis=1, dtype=float)
    sums = squares[:, n - 1 - lags] + squares[:, -1:] - squares[:, lags - 1]
    differences = (sums - 2 * products) / (n - lags) + 1e-6
    relative = differences * lags / differences.cumsum(axis=1)
    # Multiples of the period fit as well as it does, so the first good dip is taken.
    misfits = relative.min(axis=1)
    is_dip = (relative[:, 1:-1] < 1.1 * misfits[:, None] + 0.02) & (
        relative[:, 2:] > relative[:, 1:-1]
    )
    dips = 1 + is_dip.argmax(axis=1)
    before, at, after = np.take_along_axis(differences, dips[:, None] + [-1, 0, 1], 1).T
    vertices = (before - after) / (2 * np.maximum(before - 2 * at + after, 1e-12))
    periods = (lags[dips] + vertices.clip(-0.5, 0.5)) * clock.step
    return np.where((misfits < 0.7) & is_dip.any(axis=1), periods, 0), misfits
