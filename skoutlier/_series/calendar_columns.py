"""Recognising columns that only restate the time, such as ``month`` or ``hour``."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._tables.dates import DAY

#: What such a column may hold: the row's number, the minute, the second, the hour in one
#: of 24 time zones, or one of 10 parts of the date.
N_MEANINGS = 3 + 24 + 10


def match_calendar(local: Array, x: Array, previous: float) -> Array:
    """Return whether each value fits each meaning, with a row for each meaning.

    The column may be in another time zone than the ``local`` times, and may have summer
    time. ``previous`` is the value before ``x``. A missing value fits everything.
    """
    seconds = local.clip(-1e15, 1e15).astype(np.int64)
    counts = [~(abs(np.diff(x, prepend=previous) - 1) > 0)]
    counts += [x == seconds // 60 % 60, x == seconds % 60]
    hours = (seconds // 3600 + np.arange(24)[:, None]) % 24
    is_hour = (x == hours) | (x == (hours + 1) % 24)
    days = (seconds + np.array([[-DAY // 2], [0], [DAY // 2]])) // DAY
    is_date = (x == _date_parts(days)).any(axis=1)
    return np.vstack([counts, is_hour, is_date]) | np.isnan(x)


def _date_parts(days: Array) -> Array:
    """Return the parts of dates that are given as days since 1970."""
    dates, weekday = days.astype("M8[D]"), (days + 3) % 7
    months = dates.astype("M8[M]").astype(int)
    thursdays = (days - weekday + 3).astype("M8[D]")  # They decide a week's year.
    return np.array(
        [
            1970 + months // 12,
            1 + months % 12 // 3,
            1 + months % 12,
            1 + _days_into(thursdays, "Y") // 7,
            1 + _days_into(dates, "Y"),
            1 + _days_into(dates, "M"),
            # Weeks start on Monday or on Sunday, and count from 0 or from 1.
            *((weekday + start) % 7 + first for start in (0, 1) for first in (0, 1)),
        ]
    )


def _days_into(dates: Array, unit: str) -> Array:
    return (dates - dates.astype(f"M8[{unit}]")).astype(int)
