"""Dates whose day, month and year have changed places."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison
from skoutlier._checks.batch.periods import known_dates
from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._tables.dates import DAY
from skoutlier._tables.table import Table

_DATE = re.compile(r"\s*(\d{1,4})[-/.](\d\d?)[-/.](\d{1,4})(?!\d)")
#: So many cells of each table are read for their order.
_CELLS = 300


def date_order(pair: Comparison) -> Iterator[Cause]:
    """Compare how dates are written, and try them with day and month exchanged."""
    for j in pair.columns("date"):
        old, new = _orders(pair.reference, j), _orders(pair.batch, j)
        usual = {
            order
            for order in set().union(*old)
            if sum(order in o for o in old) > len(old) / 20
        }
        changed = [orders for orders in new if usual and not usual & orders]
        if len(changed) > len(new) / 10:
            details = {"order": min(map(min, changed)), "usual": min(usual)}
        elif _is_exchanged(pair, j):
            details = {}
        else:
            continue
        finding = Finding(
            "date_order", pair.batch.names[j], level=WRONG, details=details
        )
        yield Cause(finding, pair.n_known(j), (j,))


def _orders(table: Table, j: int) -> list[set[str]]:
    """Return, for some written dates, the orders in which they may be."""
    rows = np.arange(0, len(table), 1 + len(table) // _CELLS)
    cells = table.cells(rows, j)
    cells = [cell for cell in cells if isinstance(cell, str)]
    orders = [_order(*match.groups()) for match in map(_DATE.match, cells) if match]
    # The dates that have one reading settle the others.
    clear = [one for one in orders if len(one) == 1]
    return clear if len(clear) > len(orders) / 10 else orders


def _order(first: str, middle: str, _: str) -> set[str]:
    if len(first) == 4:
        return {"year, day, month" if int(middle) > 12 else "year, month, day"}
    if max(int(first), int(middle)) <= 12:
        return {"day, month, year", "month, day, year"}
    return {"day, month, year" if int(first) > 12 else "month, day, year"}


def _is_exchanged(pair: Comparison, j: int) -> bool:
    """Whether the dates follow on from the reference only if they are exchanged."""
    old = np.unique(known_dates(pair.reference, j) // DAY)
    new = pair.batch.numbers(j)
    days, counts = np.unique(new[np.isfinite(new)] // DAY, return_counts=True)
    # The firsts of several months would also become days in a row.
    is_monthly = len(old) > 1 and np.median(np.diff(old)) >= 28
    if not len(old) or not len(days) or is_monthly:
        return False

    def share_in_a_row(days: Array) -> float:
        """Several days in a row show themselves, however old the reference is."""
        start = old[-1] if len(days) < 3 else max(old[-1], np.median(days) - len(days))
        is_inside = (days >= start) & (days <= start + 2 * len(days) + 2)
        return float(counts[is_inside].sum() / counts.sum())

    exchanged = share_in_a_row(_exchanged(days))
    return exchanged > 0.9 and exchanged - share_in_a_row(days) > 0.1


def _exchanged(days: Array) -> Array:
    """Exchange the day and the month of the dates that allow it."""
    dates = pd.DatetimeIndex(days.astype("M8[D]"))
    months = (dates.year - 1970) * 12 + dates.day - 1
    other = months.to_numpy().astype("M8[M]").astype("M8[D]").astype(float)
    return np.where(dates.day <= 12, other + dates.month - 1, days)
