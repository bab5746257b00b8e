"""Recognising columns that only restate the time, or that mark days such as holidays."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from skoutlier._core.types import Array
from skoutlier._series.readings import Readings
from skoutlier._tables.dates import CALENDAR_PARTS, DAY, is_calendar_part

#: What such a column may hold: the row's number, a mark that lasts whole days, the
#: minute, the second, the hour in one of 24 time zones, a part of the date, or the
#: weekday.
ROW_NUMBER, MARK, N_MEANINGS = 0, 1, 4 + 24 + len(CALENDAR_PARTS) + 2


@dataclass
class CalendarColumns:
    """Such a column is not judged for as long as all its values have fitted a meaning."""

    #: The meanings that each column still fits.
    meanings: Array
    #: For a column of marks, the value of an ordinary day. For others, NaN.
    unmarked: Array

    @classmethod
    def new(cls, n_columns: int, is_dated: bool) -> "CalendarColumns":
        """Return the columns before their first row, when each may mean anything."""
        meanings = np.full((n_columns, N_MEANINGS), is_dated)
        meanings[:, ROW_NUMBER], meanings[:, MARK] = True, is_dated and n_columns > 1
        return cls(meanings, np.full(n_columns, np.nan))

    def copy(self) -> "CalendarColumns":
        """Return columns that can move on, and leave these as they are."""
        return CalendarColumns(self.meanings.copy(), self.unmarked)

    def follow(self, rows: Readings, first: int) -> Array:
        """Mark the values from a row on that fit a meaning, as all before them did."""
        fits = np.zeros(rows.values[:, first:].shape, bool)
        for j in np.flatnonzero(self.meanings.any(axis=1)):
            at = np.arange(first - 1, len(rows.times))
            local = rows.times[at] + rows.utc_offsets[at]
            x = np.where(at < 0, np.nan, rows.values[j, at])
            found = _match(local, x, self.meanings[j])
            fits[j], self.meanings[j] = found.any(axis=0), found[:, -1]
        return fits

    def review(self, values: Array) -> Array:
        """Note the columns of marks, and return the values of the judged columns only."""
        self.unmarked = np.full(len(values), np.nan)
        is_marker = self.meanings[:, MARK]
        self.unmarked[is_marker] = (values[is_marker] == 1).mean(axis=1) > 0.5
        is_calendar = self.meanings.any(axis=1, keepdims=True)
        return np.where(is_calendar, np.nan, values) if is_calendar.any() else values

    def marks(self, values: Array) -> Array:
        """Return each row's marks as the bits of a number."""
        markers = np.flatnonzero(~np.isnan(self.unmarked))[:60]
        is_marked = values[markers] == 1 - self.unmarked[markers, None]
        return 2 ** np.arange(len(markers)) @ is_marked


def _match(local: Array, x: Array, meanings: Array) -> Array:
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
