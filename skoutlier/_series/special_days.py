"""Days that the calendar makes special: the first of the month, Christmas, a holiday.

A day's *precedents* are earlier days of the same kind. If the ordinary forecast failed on
them, and always in the same way, it is corrected in that way.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from dateutil.easter import easter

from skoutlier._core.types import Array
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._series.clock import Clock, row_before
from skoutlier._series.forecast import DOUBT, EXPECTED, MEAN_ERROR
from skoutlier._tables.dates import DAY

_N_PRECEDENTS, _N_FORMS = 4, 3
#: The calendar's kinds of day, and how many of the first can demand a correction. The
#: others only excuse a value, since they often coincide: a first working day is a 1st.
_N_KINDS, _N_DEMANDING, _NO_KIND = 10, 4, -1000
#: A forecast has failed if it is off by this many mean errors.
_FAILED = 6.0
#: A correction counts if it leaves this share of the precedents' errors at most.
_MOST_LEFT = 0.4
#: It is taken to be uncertain by this share of its size.
_UNCERTAINTY = 0.05


class Precedents(NamedTuple):
    """The earlier days that are like those of some rows."""

    #: The days back to each, or 0 for none, of shape (n_days, n_kinds, n_precedents). The
    #: first kind is that of marked days.
    lags: Array
    #: Each row's position among these days.
    places: Array


def find_precedents(clock: Clock, marks: Array, first: int) -> Precedents | None:
    """Return the precedents of the rows from ``first`` on, if there can be any.

    ``marks`` tells each row's kind of marked day: 0 is none.
    """
    is_short = clock.times[-1] - clock.times[0] < 50 * DAY
    if clock.step > 1.5 * DAY or (is_short and not marks.any()):
        return None
    days = ((clock.times + clock.utc_offsets) // DAY).astype(int)
    new_days, places = np.unique(days[first:], return_inverse=True)
    years = new_days.astype("M8[D]").astype("M8[Y]")
    day_of_year = new_days - years.astype("M8[D]").astype(int)
    lags = np.zeros((len(new_days), 1 + _N_KINDS, _N_PRECEDENTS), int)
    for year in np.unique(years):
        lags[years == year, 1:] = _calendar_lags(year)[day_of_year[years == year]]
    if marks.any():
        all_days, firsts = np.unique(days, return_index=True)
        kinds = np.where(marks[firsts] != 0, marks[firsts], _NO_KIND)
        lags[:, 0] = _lags(all_days, kinds)[all_days.searchsorted(new_days)]
    return Precedents(lags, places)


@lru_cache(32)
def _calendar_lags(year: np.datetime64) -> Array:
    """Return the ``lags`` of a year's days, for each kind of day but the marked ones."""
    dates = np.arange(year - _N_PRECEDENTS, year + 1, dtype="M8[D]")
    months, years = dates.astype("M8[M]"), dates.astype("M8[Y]")
    starts, ends = months.astype("M8[D]"), (months + 1).astype("M8[D]")
    day, days_left = (dates - starts).astype(int), (ends - dates).astype(int) - 1
    month, weekday = 100 * (months - years).astype(int), dates.astype(int) % 7
    nth_weekday = 7 * (day // 7) + weekday
    last_weekday = np.where(days_left < 7, weekday, _NO_KIND)
    distinct, of_day = np.unique(years.astype(int) + 1970, return_inverse=True)
    easters = np.array([easter(y) for y in distinct.clip(1, 9999).tolist()], "M8[D]")
    after_easter = (dates - easters[of_day]).astype(int)
    is_working = np.is_busday(dates)
    kinds = [
        day,
        days_left,
        month + day,
        month + nth_weekday,  # Such as the fourth Thursday of November.
        np.where(days_left < 7, month + weekday, _NO_KIND),
        np.where(abs(after_easter) <= 60, after_easter, _NO_KIND),
        nth_weekday,
        last_weekday,
        np.where(is_working, np.busday_count(starts, dates), _NO_KIND),
        np.where(is_working, np.busday_count(dates, ends), _NO_KIND),
    ]
    lags = [_lags(dates.astype(int), kind) for kind in kinds]
    return np.stack(lags, axis=1)[years == year]


def _lags(days: Array, kinds: Array) -> Array:
    """Return the days back from each day to the latest ones of its kind, or 0 for none."""
    order = kinds.argsort(kind="stable")
    lags = np.zeros((len(days), _N_PRECEDENTS), int)
    for k in range(1, _N_PRECEDENTS + 1):
        later, earlier = order[k:], order[:-k]
        is_alike = (kinds[later] == kinds[earlier]) & (kinds[later] != _NO_KIND)
        lags[later, k - 1] = (days[later] - days[earlier]) * is_alike
    return lags


@kernel
def correct_forecasts(
    clock: Clock,
    values: Array,
    errors: Array,
    lags: Array,
    places: Array,
    fields: Array,
) -> Array:
    """Correct the forecasts of the last rows in place, and mark those that changed.

    ``errors`` are those of the ordinary forecasts. Of the corrections that fit about as
    well as the best, the one nearest to the value counts. A failure that was seen only
    once may excuse a value, but is never demanded of it.
    """
    n_columns, n_rows = fields.shape[1:]
    is_special = np.zeros((n_columns, n_rows), np.bool_)
    found, pairs = np.empty(lags.shape[1:], np.int64), np.empty((3, _N_PRECEDENTS))
    forecasts, misfits = np.empty((2, _N_FORMS * len(found)))
    for i in range(n_rows):
        row = values.shape[1] - n_rows + i
        for kind, k in np.ndindex(found.shape):
            lag = lags[places[i], kind, k] * DAY
            found[kind, k] = row_before(clock, row, lag) if lag else -1
        for j in range(n_columns):
            value, ordinary = values[j, row], fields[EXPECTED, j, i]
            usual, n_fitting, is_demanded = fields[MEAN_ERROR, j, i], 0, False
            for kind in range(len(found)):
                n = n_failed = 0
                for then in found[kind]:
                    if then >= 0 and not np.isnan(errors[j, then]):
                        pairs[0, n], pairs[1, n] = values[j, then], errors[j, then]
                        n_failed += abs(pairs[1, n]) > _FAILED * usual
                        n += 1
                # Where a column marks the day, one precedent is enough.
                for form in range(_N_FORMS if n_failed and n > (kind > 0) else 0):
                    corrected, left = _corrected(form, ordinary, pairs, n)
                    if left < _MOST_LEFT * np.abs(pairs[1, :n]).sum():
                        forecasts[n_fitting], misfits[n_fitting] = corrected, left / n
                        n_fitting += 1
                        is_demanded |= n_failed > 1 and kind <= _N_DEMANDING
            best, misfit = np.inf if is_demanded else ordinary, np.nan
            for k in range(n_fitting):
                is_good = misfits[k] <= 2 * (misfits[:n_fitting].min() + usual)
                if is_good and abs(value - forecasts[k]) < abs(value - best):
                    best, misfit = forecasts[k], misfits[k]
            if not np.isnan(misfit):
                doubt = max(misfit, _UNCERTAINTY * abs(best - ordinary)) / (
                    usual + 1e-300
                )
                is_special[j, i], fields[EXPECTED, j, i] = True, best
                fields[DOUBT, j, i] = max(fields[DOUBT, j, i], min(doubt, 1e12))
    return is_special


@inlined
def _corrected(form: int, ordinary: float, pairs: Array, n: int) -> tuple[float, float]:
    """Return the forecast in one form, and the sum of its errors on the precedents.

    Such a day may add an amount (form 0), have a level of its own (1), or multiply (2).
    """
    values, errors, effects = pairs[0, :n], pairs[1, :n], pairs[2, :n]
    for k in range(n):
        factor = values[k] / (values[k] - errors[k])
        effects[k] = errors[k] if form == 0 else values[k] if form == 1 else factor
    effect, left = np.median(effects), 0.0
    for k in range(n):
        left += abs(effects[k] - effect) * (
            abs(values[k] - errors[k]) if form == 2 else 1
        )
    return (ordinary + effect, effect, ordinary * effect)[form], left
