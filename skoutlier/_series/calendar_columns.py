"""Recognising columns that only restate the time, or that mark days such as holidays."""

import numpy as np
import pandas as pd

from skoutlier._core.types import Array
from skoutlier._tables.dates import CALENDAR_PARTS, DAY, is_calendar_part

#: What such a column may hold: the row's number, a mark that lasts whole days, the
#: minute, the second, the hour in one of 24 time zones, a part of the date, or the
#: weekday.
ROW_NUMBER, MARK, N_MEANINGS = 0, 1, 4 + 24 + len(CALENDAR_PARTS) + 2


def match_calendar(local: Array, x: Array, meanings: Array) -> Array:
    """Return whether each value but the first fits each meaning that is still possible.

    The column may be in another time zone than the ``local`` times, and may have summer
    time. A missing value fits everything.
    """
    changes, is_missing, x = np.diff(x), np.isnan(x[1:]), x[1:]
    fits = np.zeros((N_MEANINGS, len(x)), bool)
    fits[ROW_NUMBER] = ~(abs(changes - 1) > 0)
    is_new_day = np.diff(np.floor(local / DAY)) != 0
    fits[MARK] = ((x == 0) | (x == 1)) & (is_new_day | ~(abs(changes) > 0))
    if meanings[MARK + 1 :].any() and not (x[0] % 1 > 0 or x[0] < 0):
        seconds = local[1:].clip(-(2**33), 2**33)
        times = pd.DatetimeIndex(seconds.astype(int).astype("M8[s]"))
        hours = (times.hour.to_numpy() + np.arange(24)[:, None]) % 24
        # Weeks start on Monday or on Sunday, and count from 0 or from 1.
        weekdays = times.day_of_week.to_numpy() + np.arange(-1, 3)[:, None]
        fits[MARK + 1 :] = np.vstack(
            [
                x == times.minute,
                x == times.second,
                (x == hours) | (x == (hours + 1) % 24),
                *(is_calendar_part(x, seconds, part) for part in CALENDAR_PARTS),
                *((x - first == weekdays % 7).any(axis=0) for first in (0, 1)),
            ]
        )
    return np.logical_and.accumulate(fits | is_missing, axis=1) & meanings[:, None]
