"""What a date says besides its moment: its hour, its weekday and its calendar parts."""

from typing import Any

import numpy as np
import pandas as pd

from skoutlier._core.types import Array

DAY = 86_400
_WEEKDAYS = (
    "Thursday Friday Saturday Sunday Monday Tuesday Wednesday"  # From 1970-01-01.
)
#: Each cycle's step in seconds, and the label of each step.
CYCLES = {
    "hour": (3600, [f"{hour:02}:00-{hour:02}:59" for hour in range(24)]),
    "weekday": (DAY, _WEEKDAYS.split()),
}
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_NAMED_PARTS = {name: i + 1 for i, name in enumerate(_MONTHS)} | {
    f"q{i}": i for i in range(1, 5)
}


def to_seconds(moments: Array) -> Array:
    """Return NumPy's dates as seconds since 1970, or its durations as seconds."""
    micro = moments.astype(f"{moments.dtype.kind}8[us]")
    return np.where(np.isnat(micro), np.nan, micro.view(np.int64) / 1e6)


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
    return seconds + (to_seconds(local.tz_localize(None).to_numpy()) - near)


def cycle_steps(local: Array, cycle: str) -> Array:
    """Return each moment's hour or weekday as an integer, or -1 if it is unknown."""
    step, labels = CYCLES[cycle]
    is_known = abs(local) < 1e15
    steps = np.where(is_known, np.floor(local), 0).astype(np.int64) // step
    return np.where(is_known, steps % len(labels), -1)


def calendar_numbers(labels: list[Any]) -> list[float]:
    """Return the numbers that labels such as "April", "Q2" or "04" stand for, or NaN."""
    texts = (str(label).lower() for label in labels)
    return [
        float(t) if t.isdecimal() else _NAMED_PARTS.get(t[:3], np.nan) for t in texts
    ]


def calendar_parts(seconds: Array) -> dict[str, Array]:
    """Return each date's year, month and so on, in three time zones that span the globe."""
    near = np.nan_to_num(seconds).clip(-(2**32), 2**32).astype(np.int64)
    shifted = np.concatenate([near - DAY // 2, near, near + DAY // 2])
    dates = pd.DatetimeIndex(shifted.astype("M8[s]"))
    parts = {
        "year": dates.year,
        "quarter": dates.quarter,
        "month": dates.month,
        "week": dates.isocalendar().week,
        "day": dates.day,
        "day of year": dates.day_of_year,
        "year and month": 100 * dates.year + dates.month,
    }
    return {
        name: np.asarray(part, float).reshape(3, -1) for name, part in parts.items()
    }
