"""Numbers that are no measurements: row numbers, counters, and dates."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from skoutlier._core.types import Array
from skoutlier._tables.columns import EPOCHS, SERIAL, Column
from skoutlier._tables.date_parsing import ISO

#: Evenly spread numbers span at most so many interquartile ranges, without the outer 3%.
#: Uniform ones span 1.9, and normal ones 2.8.
_EVEN = 2.5
#: A spreadsheet's numbers for the days of 2009 to 2034.
_SERIAL_DAYS = 40_000, 49_000
_DATE_NAME = re.compile(
    r"(?<![a-z])date(?![a-z])|Date(?![a-z])|(?<![A-Z])DATE(?![A-Z])"
)


def may_be_coded(sample: Array) -> Array:
    """Mark the columns of a sample of numbers that may be dates or counters."""
    ordered = np.sort(sample, axis=0)
    last = np.maximum(np.isfinite(ordered).sum(axis=0) - 1, 0)
    low, q1, q3, high = np.take_along_axis(
        ordered, np.rint(np.outer([0.03, 0.25, 0.75, 0.97], last)).astype(int), axis=0
    )
    with np.errstate(invalid="ignore", over="ignore"):
        is_even = (high - low < _EVEN * (q3 - q1)) & (last >= 9)
        n_repeats = (np.diff(ordered, axis=0) == 0).sum(axis=0)
        n_falls = (np.diff(sample, axis=0) < 0).sum(axis=0)
    may_count = is_even & (np.minimum(n_repeats, n_falls) <= last / 20)
    may_be_days = (q1 > 18e6) & (q1 < 22e6)
    may_be_serial = (low > _SERIAL_DAYS[0]) & (high < _SERIAL_DAYS[1])
    may_be_time = may_be_serial | (is_even & (q1 > 9e8))
    return (are_whole(sample) & (may_count | may_be_days)) | may_be_time


def are_whole(sample: Array) -> Array:
    """Mark the columns that hold no fractions."""
    return ((sample == np.rint(sample)) | np.isnan(sample)).all(axis=0)


def as_date(name: Any, known: Array, is_time: bool, is_date: bool) -> Column | None:
    """Return how to read some numbers as dates, or None if they are none.

    The user may have said that they are the table's time, which needs less evidence, or
    dates. A spreadsheet's days look just like salaries, so for them the name decides.
    """
    low, q1, q3, high = np.quantile(known, [0.03, 0.25, 0.75, 0.97], method="nearest")
    if 18e6 < q1 < 22e6:  # Such as 20240131.
        dates, days = Column("date", form=ISO), np.unique(known)
        days = days[:: 1 + len(days) // 300]
        n_dates = np.isfinite([*map(dates.read, days.tolist())]).sum()
        if is_date or n_dates >= max(0.8 * len(days), 1 if is_time else 2):
            return dates
    if _SERIAL_DAYS[0] < low and high < _SERIAL_DAYS[1]:
        is_date = is_date or bool(_DATE_NAME.search(str(name)))
    if is_date and 10_000 < q1 < 80_000:  # 1927 to 2119.
        return Column("date", form=SERIAL)
    for form, steps in EPOCHS.items():
        is_recent = 9.4e8 * steps < low and high < 2.2e9 * steps  # 2000 to 2039.
        is_period = is_time or (len(known) >= 30 and high - low > 3600 * steps)
        if (is_recent and is_period) or (is_date and abs(q3) < 1e10 * steps):
            return Column("date", form=form)
    return None


def as_counter(known: Array, column: Column) -> Column:
    """Tell whether evenly spread numbers are row numbers or a counter."""
    ordered = np.sort(known)
    low, q1, q3, high = np.quantile(ordered, [0.03, 0.25, 0.75, 0.97], method="nearest")
    if not (are_whole(known) and high - low < _EVEN * (q3 - q1)):
        return column
    bulk = ordered[(ordered >= low) & (ordered <= high)]
    gaps = np.diff(bulk)
    # Drawn at random, integers this close together would often coincide.
    by_chance = len(gaps) * min(0.3, len(gaps) / (2 * (high - low + 1)))
    if by_chance >= 5 and np.count_nonzero(gaps == 0) <= by_chance / 20:
        has_strays = max(low - ordered[0], ordered[-1] - high) > (high - low) / 2
        is_id = np.median(gaps) == 1 and not has_strays
        return Column("id", is_code=True) if is_id else replace(column, kind="counter")
    return replace(column, kind="counter") if _counts_up(known, bulk) else column


def _counts_up(known: Array, bulk: Array) -> bool:
    """Whether numbers rise down the table more steadily than sorted measurements do."""
    values, counts = np.unique(bulk, return_counts=True)
    steps = np.diff(values)
    if len(steps) < 4 or np.count_nonzero(np.diff(known) < 0) > len(steps) / 50:
        return False
    # By chance, the steps' deviation is about their mean, as is the counts' variance.
    is_steady = steps.std() < steps.mean() / 2 and counts.var() < counts.mean() / 4
    # Ages and days of the month leave out no number either, but are fewer.
    is_numbering = steps.max() == 1 and len(steps) > (31 if known.min() == 1 else 200)
    return bool(is_steady or is_numbering)
