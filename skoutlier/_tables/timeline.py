"""How columns move on in time: what follows a date, and how far new rows may go."""

from dataclasses import replace

import numpy as np
import pandas as pd

from skoutlier._core.robust import quantiles, sorted_columns
from skoutlier._core.types import Array
from skoutlier._tables import dates
from skoutlier._tables.columns import Column

#: Only so many date columns are compared with all others, which bounds the time.
_MOST_DATES = 10


def link_to_dates(columns: list[Column], sample: Array, may_count: Array) -> None:
    """Note in ``columns`` what follows a date: calendar parts, counters, later dates.

    ``sample`` has some rows as floats, with 4 for a label such as "April".
    """
    moments = [j for j, column in enumerate(columns) if column.kind == "date"]
    # A lag is from the earlier date. The medians of two close dates may tie.
    middles = quantiles(sorted_columns(sample[:, moments]), np.linspace(0.1, 0.9))
    moments = [moments[i] for i in np.argsort(middles.mean(axis=0), kind="stable")]
    for place, date in enumerate(moments[:_MOST_DATES]):
        rows = sample[np.isfinite(sample[:, date])]
        if not len(rows):
            continue
        seconds, most = rows[:, date], 0.9 * np.isfinite(rows).sum(axis=0)
        if "%y" in columns[date].form:
            shifts = rows - dates.calendar_part(seconds, "year")[:, None]
            for j in _positions(np.isin(shifts, [-100, 0, 100]).sum(axis=0) > most):
                if columns[j].kind == "number":
                    columns[date] = replace(columns[date], year_column=j)
                    seconds = dates.in_century_of(seconds, rows[:, j])
        for part in dates.CALENDAR_PARTS:
            for j in _positions(
                dates.is_calendar_part(rows, seconds, part).sum(0) > most
            ):
                if columns[j].follows in (None, date):
                    parts = [*columns[j].calendar_parts, part]
                    columns[j] = replace(columns[j], follows=date, calendar_parts=parts)
        for j in _positions(may_count & _rise_with(rows, seconds)):
            if columns[j].is_plain and not columns[j].form:
                columns[j] = replace(columns[j], kind="counter")
        for j in moments[place + 1 :]:
            if columns[j].follows is None and _comes_soon_after(rows[:, j], seconds):
                columns[j] = replace(columns[j], follows=date)


def with_future(column: Column, floats: Array) -> Column:
    """Note how far a date or counter may move on, and a date's hours and weekdays."""
    is_date = column.kind == "date"
    # The last day of 9999 means "no end".
    known = floats[abs(floats) < (dates.LATEST - 2 * dates.DAY if is_date else 1e300)]
    if not len(known):
        return column
    low, high = np.quantile(known, [0.05, 0.95], method="nearest").tolist()
    span = high - low
    # Training ends at its highest value, but for any that lie far beyond the others.
    start = float(known.max(where=known <= high + span / 8, initial=high))
    end = high + (max(span, 5 * 365 * dates.DAY) if is_date else 5 * span)
    early = np.unique(known[(known > start) & (known <= end)]).tolist()
    cycles = _cycles(dates.local_seconds(known, column.zone), span) if is_date else {}
    return replace(column, future=[start, end, *early], cycles=cycles)


def _cycles(local: Array, span: float) -> dict[str, list[int]]:
    """Count the rows of each hour and weekday, if all have had their chance."""
    cycles, n_moments, days = {}, len(pd.unique(local)), local / dates.DAY
    for cycle, (step, labels) in dates.CYCLES.items():
        is_covered = span >= 3 * step * len(labels) and n_moments >= 8 * len(labels)
        if is_covered and (cycle == "weekday" or (days != np.rint(days)).any()):
            steps = dates.cycle_steps(local, cycle)
            cycles[cycle] = np.bincount(steps, minlength=len(labels)).tolist()
    return cycles


def _rise_with(rows: Array, seconds: Array) -> Array:
    """Mark the columns that, in each fifth of the period, lie above the fifth before."""
    fifth = np.searchsorted(np.quantile(seconds, [0.2, 0.4, 0.6, 0.8]), seconds)
    if np.bincount(fifth, minlength=5).min() < 6:
        return np.zeros(rows.shape[1], bool)
    ranges = [quantiles(sorted_columns(rows[fifth == i]), [0.1, 0.9]) for i in range(5)]
    low, high = np.swapaxes(ranges, 0, 1)
    return (low[1:] > high[:-1]).all(axis=0)


def _comes_soon_after(later: Array, earlier: Array) -> bool:
    """Whether the lag between two dates varies much less than the dates do."""
    both = np.array([later - earlier, later])[:, np.isfinite(later)]
    if both.shape[1] < 20:
        return False
    of_lags, of_dates = np.ptp(np.quantile(both, [0.1, 0.9], axis=1), axis=0)
    return bool(of_lags < of_dates / 3)


def _positions(marks: Array) -> list[int]:
    return np.flatnonzero(marks).tolist()
