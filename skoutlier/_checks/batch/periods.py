"""The dates that tell which period a table covers."""

import numpy as np

from skoutlier._core.types import Array
from skoutlier._tables.dates import DAY, calendar_numbers, is_calendar_part
from skoutlier._tables.table import Table

#: The reference is cut into this many parts, or more, for a short batch, up to this many.
_FEWEST_PARTS, _MOST_PARTS = 8, 400
#: A reference that is longer than this is no single batch.
_MONTH = 35 * DAY


def known_dates(table: Table, j: int) -> Array:
    """Return a column's dates in order, without those far from all others."""
    dates = table.numbers(j)
    dates = np.sort(dates[np.isfinite(dates)])
    if not len(dates):
        return dates
    low, high = dates[len(dates) // 20], dates[-1 - len(dates) // 20]
    reach = max((high - low) / 4, DAY)
    return dates[(dates >= low - reach) & (dates <= high + reach)]


def moves_on(reference: Table, batch: Table, j: int) -> bool:
    """Whether a date column tells periods apart, as dates of birth do not.

    Those are spread over the same years in the batch as in the reference.
    """
    old, new = known_dates(reference, j), known_dates(batch, j)
    if len(old) < len(reference) / 2 or len(new) < len(batch) / 2 or not len(new):
        return False
    (old_low, old_high), (low, high) = _bulk(old), _bulk(new)
    shared = min(high, old_high) - max(low, old_low)
    return bool(old[-1] - old[0] <= _MONTH or shared < 0.7 * (old_high - old_low))


def find_timeline(reference: Table, batch: Table) -> int | None:
    """Return the date column in which the batch is shortest, of those that move on."""
    dated = [j for j, column in enumerate(reference.columns) if column.kind == "date"]
    moving = [j for j in dated if moves_on(reference, batch, j)]
    return min(moving, key=lambda j: _length(known_dates(batch, j)), default=None)


def tells_the_time(reference: Table, batch: Table, j: int) -> bool:
    """Whether a column is one such as the month, or the year, which is bound to change.

    It repeats part of a date, or it rises through the reference and goes on in the batch.
    """
    column = reference.columns[j]
    if column.calendar_parts and column.follows is not None:
        dates, labels = batch.numbers(column.follows), batch.labels(j)
        meanings = (
            labels.distinct if column.is_numeric else calendar_numbers(labels.distinct)
        )
        values, n_dated = labels.spread(meanings, np.nan), np.isfinite(dates).sum()
        return any(
            is_calendar_part(values, dates, part).sum() >= 0.9 * n_dated
            for part in column.calendar_parts
        )
    if column.kind != "number":
        return False
    old, new = reference.numbers(j), batch.numbers(j)
    if not old[-1] <= new.min() or not (old[1:] >= old[:-1]).all():
        return False
    # One or two values show no rise, unless they are years.
    has_risen = np.count_nonzero(np.diff(old)) > 1 or 1900 < old[0] < 2200
    return bool(has_risen and new.max() - old[-1] <= max(old[-1] - old[0], 1))


def cut_by_time(
    reference: Table, batch: Table, timeline: int | None, n_batches: float
) -> Array:
    """Give each row of the reference the number of its part.

    Parts are as long as the batch where they can be, since days differ more than
    months do. Without dates, the order of the rows stands for time. The reference has
    ``n_batches`` times as many rows as the batch.
    """
    n_parts = int(np.clip(n_batches, _FEWEST_PARTS, _MOST_PARTS // 8))
    by_order = np.arange(len(reference)) * n_parts // len(reference)
    if timeline is None:
        return by_order
    old = known_dates(reference, timeline)
    span = old[-1] - old[0]
    length = min(_length(known_dates(batch, timeline)), span / _FEWEST_PARTS)
    length = max(length, span / _MOST_PARTS, 3600)
    # A working day stands for a day.
    if DAY / 4 < length < DAY <= span / _FEWEST_PARTS:
        length = DAY
    dates = np.clip(np.nan_to_num(reference.numbers(timeline)), old[0], old[-1])
    parts = ((dates - old[0]) // length).astype(int)
    return parts if np.count_nonzero(np.bincount(parts)) >= 4 else by_order


def _bulk(dates: Array) -> tuple[float, float]:
    return dates[len(dates) // 10], dates[-1 - len(dates) // 10]


def _length(dates: Array) -> float:
    return float(dates[-1] - dates[0])
