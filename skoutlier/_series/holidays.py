"""Columns that name holidays, which are read as marks of 0 and 1."""

import numpy as np
import pandas as pd

from skoutlier._core.types import Array
from skoutlier._tables.dates import DAY
from skoutlier._tables.table import Table


def holiday_columns(
    table: Table, candidates: list[int], time: int | None, keys: list[int]
) -> list[tuple[int, str | None]]:
    """Return each such column's position, and what it holds on an ordinary day.

    Only its name tells it from a status, which must not excuse the days of a fault.
    """
    found: list[tuple[int, str | None]] = []
    if time is None or table.columns[time].kind != "date":
        return found
    for j in candidates:
        if "holiday" in str(table.names[j]).lower() and not _has_only_numbers(table, j):
            codes, texts = table.texts(j)
            days = (table.numbers(time) + table.offsets(time)) // DAY
            groups = [days, *(table.texts(k).codes for k in keys)]
            if pd.Series(codes).groupby(groups).nunique().max() == 1:
                found.append((j, [None, *texts][np.bincount(codes + 1).argmax()]))
    return found


def marks(table: Table, j: int, ordinary: str | None) -> Array:
    """Return 1 for each row of a holiday, and otherwise 0."""
    texts = table.texts(j)
    return texts.spread(1.0 * (texts.distinct != ordinary))


def _has_only_numbers(table: Table, j: int) -> bool:
    return table.columns[j].kind == "number" and not np.isinf(table.numbers(j)).any()
