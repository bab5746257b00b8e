"""Days that the calendar makes special: the first of the month, Christmas, a holiday.

A day's *precedents* are earlier days of the same kind. If the ordinary forecast failed on
them, and always in the same way, it is corrected in that way.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from skoutlier._core.types import Array
from skoutlier._numba.compiling import inlined, kernel
from skoutlier._series.clock import Clock, row_before
from skoutlier._series.forecast import DOUBT, EXPECTED, MEAN_ERROR
from skoutlier._tables.dates import DAY

_N_PRECEDENTS, _N_FORMS = 4, 3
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
    dates = new_days.astype("M8[D]")[:, None]
    back, month = np.arange(1, _N_PRECEDENTS + 1), dates.astype("M8[M]")
    start, end = _day(month), _day(month + 1)
    years_back = _day(month - 12 * back)
    weeks, weekday = (
        (dates - start).astype(int) // 7,
        (dates - years_back).astype(int) % 7,
    )
    kinds = [
        (_day(month - back) + (dates - start), month - back),
        (_day(month - back + 1) - (end - dates), month - back),
        (years_back + (dates - start), month - 12 * back),
        # Such as the fourth Thursday of November.
        (years_back + 7 * weeks + weekday, month - 12 * back),
    ]
    lags = [
        np.where(then.astype("M8[M]") == its_month, (dates - then).astype(int), 0)
        for then, its_month in kinds
    ]
    return Precedents(np.stack([_marked_lags(days, marks, new_days), *lags], 1), places)


def _day(months: Array) -> Array:
    return months.astype("M8[D]")


def _marked_lags(days: Array, marks: Array, new_days: Array) -> Array:
    if not marks.any():
        return np.zeros((len(new_days), _N_PRECEDENTS), int)
    all_days, firsts = np.unique(days, return_index=True)
    marked = pd.Series(all_days, all_days)[marks[firsts] != 0]
    alike = marked.groupby(marks[firsts][marks[firsts] != 0])
    lags = pd.concat([alike.diff(k + 1) for k in range(_N_PRECEDENTS)], axis=1)
    return lags.reindex(new_days).fillna(0).to_numpy(int)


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
                        n_fitting, is_demanded = (
                            n_fitting + 1,
                            is_demanded or n_failed > 1,
                        )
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
    return ordinary + effect if form == 0 else effect * (
        ordinary if form == 2 else 1
    ), left
