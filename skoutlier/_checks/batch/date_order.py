"""Dates whose day, month and year have changed places."""

import re
from collections import Counter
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
        changed = [
            order
            for order, count in new.items()
            if count > new.total() / 10 and old and not _allows(old, order)
        ]
        if changed or _is_exchanged(pair, j):
            details = {"order": max(changed, key=len, default="")}
            details["usual"] = max(old, key=len, default="")
            name = pair.reference.names[j]
            finding = Finding("date_order", name, level=WRONG, details=details)
            yield Cause(finding, pair.n_known(j), (j,))


def _orders(table: Table, j: int) -> Counter[str]:
    """Count what the written dates show of their order."""
    rows = np.arange(0, len(table), 1 + len(table) // _CELLS)
    cells = [cell for cell in table.cells(rows, j) if isinstance(cell, str)]
    return Counter(_order(*m.groups()) for m in map(_DATE.match, cells) if m)


def _order(first: str, middle: str, last: str) -> str:
    if len(first) == 4:
        return "year, day, month" if int(middle) > 12 else "year first"
    if int(middle) > 12:
        return "month, day, year"
    return "day, month, year" if int(first) > 12 else "year last"


def _allows(usual: Counter[str], order: str) -> bool:
    """Whether an order occurs among some dates, or may be theirs."""
    seen = {name for name, count in usual.items() if count > usual.total() / 50}
    if order == "year first":
        return any(name.startswith("year") and name != "year last" for name in seen)
    if order == "year last":
        return any(name.endswith(("year", "last")) for name in seen)
    return order in seen or (seen == {"year last"} and order.endswith("year"))


def _is_exchanged(pair: Comparison, j: int) -> bool:
    """Whether many dates follow on from the reference only if they are exchanged."""
    old, new = known_dates(pair.reference, j), pair.batch.numbers(j)
    days, counts = np.unique(new[np.isfinite(new)] // DAY, return_counts=True)
    if not len(old) or not len(days):
        return False
    # A batch of so many days should lie in about as many after the reference.
    start = old[-1] // DAY
    end = start + 2 * len(days) + 2

    def share_inside(days: Array) -> float:
        return float(counts[(days >= start) & (days <= end)].sum() / counts.sum())

    exchanged = share_inside(_exchanged(days))
    return exchanged > 0.9 and exchanged - share_inside(days) > 0.1


def _exchanged(days: Array) -> Array:
    """Exchange the day and the month of the dates that allow it."""
    dates = pd.DatetimeIndex(days.astype("M8[D]"))
    months = (dates.year - 1970) * 12 + dates.day - 1
    other = months.to_numpy().astype("M8[M]").astype("M8[D]").astype(float)
    return np.where(dates.day <= 12, other + dates.month - 1, days)
