"""Telling measurements from the other things that numbers stand for.

Nothing here needs pandas, and many columns are screened at once.
"""

import re
from typing import Any

import numpy as np

from skoutlier._core.magnitude import largest_size
from skoutlier._core.types import Array

ID_NAME = re.compile(r"(^|[\W_])(?i:id|[gu]uid)$|[a-z](Id|ID)$|^(?i:id)[\W_]")
#: Such a name may be a serial number's, but also that of a count.
SERIAL_NAME = re.compile(r"[\W_](?i:no|nr|num|number|key)\.?$|[a-z](No|Nr|Number|Key)$")
_TIME_NAME = re.compile(r"(?i)(\b|_)(epoch|(time)?stamp|created|updated|ts)(\b|_)|_at$")
#: Such a name may be a moment's, but also that of a duration or of a sum "to date".
_VAGUE_TIME_NAME = re.compile(
    r"(?i:(\b|_)(t|date|time|datetime)(\b|_))|[a-z](At|Date|Time)$"
)
#: Numbers that stand for dates, as 20200131 or as seconds since 1970, are above this.
_LEAST_DATE = 19_000_000
#: The quantiles that tell a column's shape.
_SHARES = 0.02, 0.25, 0.75, 0.98


def is_named(name: Any, pattern: re.Pattern) -> bool:
    """Whether a column's name, or a level of it, fits the pattern."""
    levels = name if isinstance(name, tuple) else [name]
    return any(pattern.search(str(level).strip()) for level in levels)


def is_scarce(n_known: Any, n_rows: int) -> Any:
    """Whether a column has too few values to fill its gaps from."""
    return n_known < max(n_rows / 10, min(30, n_rows / 4))


def need_a_look(numbers: Array, names: Any) -> Array:
    """Mark the columns that may be more than plain measurements.

    Without ``names``, no column is taken for an id, a counter or a date.
    """
    n_known = np.full(numbers.shape[1], len(numbers))
    if np.isnan(largest_size(numbers.T if numbers.flags.f_contiguous else numbers)):
        n_known -= np.count_nonzero(np.isnan(numbers), axis=0)
    marked = is_scarce(n_known, len(numbers))
    if names is None:
        return marked
    high = np.fmax.reduce(numbers).astype(float)
    marked |= high > _LEAST_DATE
    whole = np.flatnonzero(~marked & _may_be_whole(numbers))
    for j in whole:
        marked[j] = is_named(names[j], ID_NAME) or is_named(names[j], SERIAL_NAME)
    columns = numbers.T[whole]
    roomy = high[whole] >= np.fmin.reduce(columns, axis=1) + 0.9 * n_known[whole] - 1
    marked[whole[roomy]] |= counting_steps(columns[roomy]) > 0
    return marked


def highest_of_even(numbers: Array) -> Array:
    """Return the highest value of each column that may count or tell the time.

    Those fill their range evenly. The others get infinity.
    """
    few = np.sort(numbers[:: 1 + len(numbers) // 200].T.astype(float, order="C"))
    with np.errstate(invalid="ignore", over="ignore"):
        even = _are_even(*few[:, (np.array(_SHARES) * len(few.T)).astype(int)].T)
    return np.where(even, np.fmax.reduce(numbers), np.inf)


def _may_be_whole(numbers: Array) -> Array:
    first = numbers[:32]
    return np.count_nonzero(first > np.floor(first), axis=0) == 0


def counting_steps(columns: Array) -> Array:
    """Return the usual step of each row of integers that counts, or else 0.

    They count if they lie so close that, were they measured, many would coincide.
    """
    ordered = np.where(np.isinf(columns), np.nan, columns)
    ordered.sort()
    steps = np.diff(ordered, append=np.nan)
    n_repeats, n_steps = (steps == 0).sum(axis=1), (steps > 0).sum(axis=1)
    steps[steps == 0] = np.nan
    steps.sort()
    usual = steps[np.arange(len(steps)), n_steps // 2]
    expected = 0.35 * (n_repeats + n_steps) / usual
    return np.where((expected >= 6) & (n_repeats < expected / 5), usual, 0)


def has_no_tails(known: Array) -> bool:
    """Whether values fill their range evenly, as those that are dealt out in turn do."""
    return bool(_are_even(*np.quantile(known, _SHARES)))


def is_a_bell(known: Array) -> bool:
    """Whether many values thin out to both sides, as measurements do and ids do not."""
    lowest, low, high, highest = np.quantile(known, _SHARES)
    tails = sorted([low - lowest, highest - high])
    is_bell = 0.6 * (high - low) < tails[0] and tails[1] < 2 * (high - low)
    return bool(is_bell and len(np.unique(known)) >= 10)


def _are_even(lowest: Any, low: Any, high: Any, highest: Any) -> Any:
    return highest - lowest < 2.3 * (high - low)  # It is 1.9 if even, and 3 for a bell.


def date_form(known: Array, name: Any) -> str | float | None:
    """Return how numbers may stand for dates, as ``Column.seconds`` takes it."""
    if known.max() <= _LEAST_DATE:
        return None
    low, high = np.quantile(known, [0.25, 0.75])
    if low > _LEAST_DATE and high < 21_000_000:
        return "%Y%m%d"
    for per_second in 1.0, 1e3, 1e6, 1e9:
        if 6e8 * per_second < low <= high < 2.5e9 * per_second:  # 1989 to 2049.
            if is_named(name, _TIME_NAME):
                return per_second
            if is_named(name, _VAGUE_TIME_NAME):
                return None if is_a_bell(known) else per_second
            runs_on = (
                1.4e9 * per_second < low <= high < 2.1e9 * per_second  # 2014 to 2036.
                and high - low < 1e8 * per_second
                and len(np.unique(known)) >= 100
                and has_no_tails(known)
            )
            return per_second if runs_on else None
    return None
