"""Laying a DataFrame's columns out as features."""

import numpy as np

from skoutlier._core.types import Array, TableLike
from skoutlier._tables.old import dates
from skoutlier._tables.old.columns import UNSEEN, Column
from skoutlier._tables.old.features import cycle_order
from skoutlier._tables.old.values import Values


def encode_frame(
    frame: TableLike, columns: list[Column], sources: Array, read: dict[int, Array]
) -> Array:
    """Return the features, in the order of ``features_of``.

    ``sources`` has each feature's column, and ``read`` the floats already parsed.
    """
    rows = np.empty((len(frame), len(sources)))
    starts = np.searchsorted(sources, np.arange(len(columns)))
    is_left = np.bincount(sources, minlength=len(columns)) > 0
    together = np.array([column.is_plain for column in columns])
    if together.sum() > 30:  # One by one, they would take longer than to score them.
        together &= [dtype.kind in "biuf" for dtype in frame.dtypes]
        block = frame.iloc[:, together].to_numpy(float, na_value=np.nan)
        rows[:, starts[together]], is_left[together] = block, False
    left = {j: columns[j] for j in np.flatnonzero(is_left).tolist()}
    for j, column in left.items():
        floats = read.pop(j) if j in read else column.read(Values(frame.iloc[:, j]))
        rows[:, starts[j]] = floats
        for k, codes in enumerate(_cycle_codes(column, floats), starts[j] + 1):
            rows[:, k] = codes

    for j, column in left.items():
        if column.follows is None:
            continue
        floats, seconds = rows[:, starts[j]], rows[:, starts[column.follows]]
        if column.kind == "date":
            lags = np.where(np.isinf(seconds), np.nan, -seconds) + floats
            lags[np.isinf(lags)] = np.nan  # The date itself raises that alarm.
            rows[:, starts[j] + 1 + len(column.cycles)] = lags
        elif (later := columns[column.follows].has_moved_on(seconds)).any():
            numbers, parts = floats, dates.calendar_parts(seconds)
            if column.kind == "category":
                numbers = Values(frame.iloc[:, j]).map(dates.calendar_numbers)
            for part in column.calendar_parts:
                floats[later & (parts[part] == numbers).any(axis=0)] = np.nan

    # Last, since lags and calendar parts need the dates.
    for j, column in left.items():
        if column.future:
            floats = rows[:, starts[j]]
            floats[column.has_moved_on(floats)] = np.nan
    return rows


def _cycle_codes(column: Column, seconds: Array) -> list[Array]:
    """Return the codes of a date's hour and weekday, if it has those features."""
    local, features = dates.local_seconds(seconds, column.zone), []
    for cycle, counts in column.cycles.items():
        codes, seen = (
            np.append(np.full(len(counts), UNSEEN), np.nan),
            cycle_order(counts),
        )
        codes[seen] = range(len(seen))
        features.append(codes[dates.cycle_steps(local, cycle)])
    return features
