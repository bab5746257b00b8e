"""Numbers that are no measurements: row numbers, counters, and dates."""

from dataclasses import replace

import numpy as np

from skoutlier._core.types import Array
from skoutlier._tables.old.columns import EPOCHS, SERIAL, Column
from skoutlier._tables.old.date_formats import parse_dates


def may_be_coded(sample: Array) -> Array:
    """Mark the columns of a sample of numbers that :func:`infer_code` should look at."""
    ordered = np.sort(sample, axis=0)
    last = np.maximum(np.isfinite(ordered).sum(axis=0) - 1, 0)
    low, q1, q3, high = np.take_along_axis(
        ordered, np.rint(np.outer([0.03, 0.25, 0.75, 0.97], last)).astype(int), axis=0
    )
    with np.errstate(invalid="ignore", over="ignore"):
        is_whole = ~(abs(sample - np.rint(sample)) > 0).any(axis=0)
        # This ratio is 1.9 for uniform values, and 2.8 for normal ones.
        is_even = (high - low < 2.5 * (q3 - q1)) & (last >= 9)
        n_repeats = (np.diff(ordered, axis=0) == 0).sum(axis=0)
        n_falls = (np.diff(sample, axis=0) < 0).sum(axis=0)
    may_count = is_whole & is_even & (np.minimum(n_repeats, n_falls) <= last / 20)
    return may_count | (is_whole & (q1 > 18e6) & (q1 < 22e6)) | (is_even & (q1 > 9e8))


def infer_code(column: Column, floats: Array, kind: str | None) -> Column:
    """Tell whether evenly spread numbers stand for dates, row numbers or a counter.

    A ``kind`` of "date" is the user's word that they are dates.
    """
    known = floats[np.isfinite(floats)]
    ordered = np.sort(known)
    low, q1, q3, high = np.quantile(ordered, [0.03, 0.25, 0.75, 0.97], method="nearest")
    if 18e6 < q1 < 22e6:  # Such as 20240131.
        days = [f"{day:.0f}" for day in np.unique(ordered[:: 1 + len(known) // 300])]
        are_days = np.isfinite(parse_dates(days, "%Y%m%d"))
        if kind or (len(days) > 1 and are_days.sum() >= max(0.9 * len(days), 2)):
            return Column("date", form="%Y%m%d")
    if kind and 10_000 < q1 < 80_000:  # 1927 to 2119.
        return Column("date", form=SERIAL)
    for form, steps in EPOCHS.items():
        is_recent = 9.4e8 * steps < low and high < 2.2e9 * steps  # 2000 to 2039.
        is_period = len(known) >= 30 and high - low > 3600 * steps
        if (is_recent and is_period) or (kind and abs(q3) < 1e10 * steps):
            return Column("date", form=form)
    if kind or (known != np.rint(known)).any():
        return column
    gaps = np.diff(ordered[(ordered >= low) & (ordered <= high)])
    n_repeats = np.count_nonzero(gaps == 0)
    # Drawn at random, integers this close together would often coincide.
    by_chance = len(gaps) * min(0.3, len(gaps) / (2 * (high - low + 1)))
    if by_chance >= 5 and n_repeats <= by_chance / 20:
        has_strays = max(low - ordered[0], ordered[-1] - high) > (high - low) / 2
        is_id = np.median(gaps) == 1 and not has_strays
        return Column("id") if is_id else replace(column, kind="counter")
    n_steps = len(gaps) - n_repeats
    is_rising = n_steps >= 4 and np.count_nonzero(np.diff(known) < 0) <= n_steps / 50
    return replace(column, kind="counter") if is_rising else column
