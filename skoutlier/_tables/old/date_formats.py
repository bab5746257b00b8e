"""Reading dates from text. pandas parses them, once the order of day and month is known."""

import re
import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from skoutlier._core.types import Array
from skoutlier._tables.old.dates import to_seconds

ISO = "ISO8601"
#: The one common format that pandas neither guesses nor reads: that of servers' logs.
_LOG = "%d/%b/%Y:%H:%M:%S %z"
#: The latest year that two digits stand for, as in pandas.
LAST_YEAR = 2068
#: A day and a month, in either order, and a year of two or four digits.
_NUMERIC = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d\d|\d{4})(?![\d.])")
#: What pandas may read in any format. It would make a date of "May" or "3 h", too.
_DATE = re.compile(
    rf"{_NUMERIC.pattern}|\d\d?/\d{{4}}$|\d\d?[- ][a-z]{{3}}[- ]\d\d\b"
    r"|.{0,20}(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec).{1,15}\b\d{4}\b",
    re.I,
)
_SHORT_YEAR = re.compile(r"(\d\d?([-/. ])(?:\d\d?|[A-Za-z]{3})\2)(\d\d)(?![\d.:])")
_YEAR_FIRST = re.compile(r"\d{4}([-/.])\d\d?\1\d|[12]\d{3}-\d\d$")


def is_date(text: str) -> bool:
    """Whether text has the shape of a date."""
    return len(text) < 50 and bool(_YEAR_FIRST.match(text) or _DATE.match(text))


def parse_dates(texts: Sequence[str], form: str, dayfirst: bool = False) -> Array:
    """Read dates of one format as seconds since 1970, in UTC. NaN for other text."""
    # pandas would read "now" and "today" as the time of the call.
    cells = [None if text.isalpha() else text.removesuffix(" UTC") for text in texts]
    with warnings.catch_warnings(action="ignore"):  # Of unknown time zones.
        moments = pd.to_datetime(
            cells, format=form, dayfirst=dayfirst, errors="coerce", utc=True
        )
    return to_seconds(moments.tz_localize(None).to_numpy())


def read_dates(
    texts: Sequence[str], form: str, dayfirst: bool | None, last_year: int
) -> Array:
    """Read dates in their column's format, which is quick, and the rest in any other.

    Where the column does not tell whether the day is first, 01/02/2024 is NaN.
    """
    texts = [_with_century(text, last_year) for text in texts]
    seconds = parse_dates(texts, form)
    if left := np.flatnonzero(np.isnan(seconds)).tolist():
        seconds[left] = parse_dates([texts[i] for i in left], ISO)
        left = [i for i in left if np.isnan(seconds[i]) and _DATE.match(texts[i])]
        others = [texts[i] for i in left]
        seconds[left] = parse_dates(others, "mixed", bool(dayfirst))
        if dayfirst is None:
            is_same = seconds[left] == parse_dates(others, "mixed", dayfirst=True)
            seconds[left] = np.where(is_same, seconds[left], np.nan)
    return seconds


def guess_format(texts: list[str], dayfirst: bool | None) -> str:
    """Return the format that most of these dates have."""
    some = [_with_century(text, LAST_YEAR) for text in texts[:: 1 + len(texts) // 15]]
    if np.isfinite(parse_dates(some, ISO)).mean() > 0.5:
        return ISO
    with warnings.catch_warnings(action="ignore"):  # That the day cannot come first.
        guesses = [
            guess_datetime_format(text, bool(dayfirst and _NUMERIC.match(text)))
            for text in some
        ]
    forms = Counter(filter(None, guesses))
    return max(forms, key=forms.__getitem__, default=_LOG)


def guess_dayfirst(texts: list[str]) -> tuple[bool | None, str | None]:
    """Tell from numbers over 12 whether the day is first.

    If they leave that open, also return a date that has two readings.
    """
    matches = list(filter(None, map(_NUMERIC.match, texts)))
    n_days_first, n_days_second = (sum(int(m[i]) > 12 for m in matches) for i in (1, 3))
    lead = n_days_first - n_days_second
    if abs(lead) > (n_days_first + n_days_second) / 2:
        return lead > 0, None
    if len(matches) <= len(texts) / 20:  # A few strays are flagged, and not guessed at.
        return None, None
    unclear = (m.string for m in matches if 12 >= int(m[1]) != int(m[3]) <= 12)
    return lead > 0 if lead else matches[0][2] == ".", next(unclear, None)


def guess_last_year(texts: list[str]) -> int:
    """Return the latest year that two digits stand for: 45 may be a year of birth.

    If many years are of the last century, it begins after the longest gap in them.
    """
    years = np.unique([2000 + int(m[3]) for m in map(_SHORT_YEAR.match, texts) if m])
    if np.count_nonzero(years > LAST_YEAR) < 10 or years[0] > LAST_YEAR:
        return LAST_YEAR
    return min(LAST_YEAR, int(years[1 + np.diff(years).argmax()]) - 1)


def _with_century(text: str, last_year: int) -> str:
    if not (match := _SHORT_YEAR.match(text)):
        return text
    century = 20 if 2000 + int(match[3]) <= last_year else 19
    return f"{match[1]}{century}{text[match.end(1) :]}"
