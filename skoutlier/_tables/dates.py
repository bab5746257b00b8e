"""What a date says besides its moment: its hour, its weekday and its calendar parts."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from skoutlier._core.types import Array

DAY = 86_400
#: The start of the year 1 and the end of 9999. Other moments cannot be read.
EARLIEST, LATEST = -62_135_596_800, 253_402_300_799.9999
_WEEKDAYS = "Thursday Friday Saturday Sunday Monday Tuesday Wednesday"  # From 1970.
#: Each cycle's step in seconds, and the label of each step.
CYCLES = {
    "hour": (3600, [f"{hour:02}:00-{hour:02}:59" for hour in range(24)]),
    "weekday": (DAY, _WEEKDAYS.split()),
}
CALENDAR_PARTS = {
    "year": lambda days: days.year,
    "quarter": lambda days: days.quarter,
    "month": lambda days: days.month,
    "week": lambda days: days.isocalendar().week,
    "day": lambda days: days.day,
    "day of year": lambda days: days.day_of_year,
    "year and month": lambda days: 100 * days.year + days.month,
}
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_NAMED_PARTS = {name: i + 1 for i, name in enumerate(_MONTHS)}
_NAMED_PARTS |= {f"q{i}": i for i in range(1, 5)}


def to_seconds(moments: Any) -> Array:
    """Return Arrow's timestamps as seconds since 1970, or its durations as seconds."""
    steps = moments.cast(pa.int64()).fill_null(0).to_numpy()
    if moments.type.unit == "ns":  # Python's own dates stop at microseconds.
        seconds = steps // 1000 / 1e6
    else:
        seconds = steps / {"s": 1, "ms": 1e3, "us": 1e6}[moments.type.unit]
    if moments.null_count:
        seconds[np.asarray(moments.is_null())] = np.nan
    return seconds


def zone_name(zone: Any) -> str | None:
    """Return a name by which pandas finds a time zone again: UTC, if it has none."""
    try:
        return zone and str(pd.DatetimeTZDtype(tz=str(zone)).tz)
    except (KeyError, ValueError, TypeError):
        return "UTC"


def local_seconds(seconds: Array, zone: str | None) -> Array:
    """Return the time on the local clock, by which habits outlast summer time."""
    if zone in (None, "UTC"):
        return seconds
    near = np.nan_to_num(seconds).clip(0, 2**32).astype(np.int64)
    local = pd.DatetimeIndex(near.astype("M8[s]"), tz="UTC").tz_convert(zone)
    return seconds + (local.tz_localize(None).asi8 - near)


def cycle_steps(local: Array, cycle: str) -> Array:
    """Return each moment's hour or weekday as an integer, or -1 if it is unknown."""
    step, labels = CYCLES[cycle]
    is_known = np.isfinite(local)
    steps = np.floor(np.where(is_known, local, 0) / step).astype(np.int64)
    return np.where(is_known, steps % len(labels), -1)


def calendar_part(seconds: Array, part: str) -> Array:
    """Return one of the ``CALENDAR_PARTS`` of each moment, or NaN if it is unknown."""
    codes, days = pd.factorize(
        np.floor(np.where(np.isinf(seconds), np.nan, seconds) / DAY)
    )
    numbers = CALENDAR_PARTS[part](pd.DatetimeIndex(days.astype(int).astype("M8[D]")))
    return np.append(np.asarray(numbers, float), np.nan)[codes]


def is_calendar_part(numbers: Array, seconds: Array, part: str) -> Array:
    """Mark the numbers, with a row for each moment, that are its part in some time zone."""
    west, east = (calendar_part(seconds + shift, part) for shift in (-DAY / 2, DAY / 2))
    return ((west == numbers.T) | (east == numbers.T)).T


def calendar_numbers(labels: Any) -> Array:
    """Return the numbers that labels such as "April", "Q2" or "04" stand for, or NaN."""
    return np.array(
        [
            float(t) if t.isdecimal() else _NAMED_PARTS.get(t[:3].lower(), np.nan)
            for t in labels
        ],
        float,
    )


def in_century_of(seconds: Array, years: Array) -> Array:
    """Move the dates that lie just a century from their row's year into that year."""
    shifts = np.nan_to_num(years, posinf=0, neginf=0) - calendar_part(seconds, "year")
    rows = np.flatnonzero(abs(shifts) == 100)
    months = seconds[rows].astype(np.int64).astype("M8[s]").astype("M8[M]")
    moved = months + (12 * shifts[rows]).astype(int).astype("m8[M]")
    seconds = seconds.copy()
    seconds[rows] += (moved.astype("M8[s]") - months.astype("M8[s]")).astype(float)
    return seconds
