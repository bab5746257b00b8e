"""Reading dates from text, as seconds since 1970 in UTC, and guessing their format."""

import datetime
import math
import re
import warnings
from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser
from pandas.tseries.api import guess_datetime_format

from skoutlier._core.types import Array
from skoutlier._tables.dates import to_seconds

ISO = "ISO8601"
#: The latest year that two digits stand for, as in ``strptime``.
LAST_YEAR = 2068
#: The end of a date that gives its offset from UTC.
OFFSET = re.compile(
    r":\d\d[.\d]* ?(?:GMT|UTC)?([+-])(\d\d|(?<=[TC].)\d):?(\d\d)?(?: \(\w+\))?$"
)
#: A day and a month, in either order, and a year of two or four digits.
_NUMERIC = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d\d|\d{4})(?![\d.])")
_YEAR_FIRST = re.compile(r"\d{4}([-/.])\d\d?\1\d|[12]\d{3}-\d\d$")
_MONTH = "(jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec)"
#: What dateutil may read in any format. It would make a date of "May" or "3 h", too.
_DATE = re.compile(
    rf"{_NUMERIC.pattern}|[12]\d{{3}}[- ]{_MONTH}$|\d\d?/\d{{4}}$"
    rf"|\d\d?[- ]{_MONTH}[- ]\d\d\b|.{{0,20}}{_MONTH}.{{1,15}}\b\d{{4}}\b",
    re.I,
)
_PERIOD = re.compile(r"(.{6,}?\d)(?: [-–] | to |(?<=/\d{4}) *- *)(.{6,})")
_SHORT_YEAR = re.compile(r"(\d\d?([-/. ])(?:\d\d?|[A-Za-z]{3})\2)(\d\d)(?![\d.:])")
#: ISO dates that exist in every month, since one bad date fails Arrow's whole cast.
_SURE_ISO = (
    r"^[1-9]\d{3}-(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])"
    r"([T ]([01]\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d{1,6})?)?"
)
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)


def is_date(text: str) -> bool:
    """Whether text has the shape of a date."""
    return len(text) < 50 and bool(_YEAR_FIRST.match(text) or _DATE.match(text))


def read_date(text: str, form: str, dayfirst: bool | None, last_year: int) -> float:
    """Read a date in its column's format, or in any other. NaN if it is none.

    Where the column does not tell whether the day is first, 01/02/2024 is NaN. A
    period from one date to another is read as its start.
    """
    if (period := _PERIOD.fullmatch(text)) and all(map(is_date, period.groups())):
        text = period[1]
    try:
        moment = _parse(
            _with_century(text, last_year), form.replace("%y", "%Y"), dayfirst
        )
        moment = moment.replace(tzinfo=moment.tzinfo or datetime.UTC)
        return (moment - _EPOCH).total_seconds()
    except (ValueError, ArithmeticError):
        return math.nan


def read_dates(texts: Any, form: str, last_year: int) -> Array:
    """Read the texts of an Arrow array that have just this format. Others are NaN."""
    if form == ISO:
        seconds = np.full(len(texts), np.nan)
        for zone, ending in (None, ")?$"), ("UTC", r"(Z|[+-][01]\d:[0-5]\d))$"):
            pattern = _SURE_ISO + ending
            sure = pc.if_else(pc.match_substring_regex(texts, pattern), texts, None)
            seconds = np.fmin(seconds, to_seconds(sure.cast(pa.timestamp("us", zone))))
        return seconds
    moments = pc.strptime(texts, form, "s", error_is_null=True).cast(pa.timestamp("s"))
    year, day = (part(moments).fill_null(0).to_numpy() for part in (pc.year, pc.day))
    # Arrow takes "24" for a whole year. In old versions, a 30th of February or
    # a 60th second runs over.
    is_sure = (year >= 1000) & (year <= (last_year if "%y" in form else 9999))
    first = np.flatnonzero((day <= 3) | (to_seconds(moments) % 60 < 2) & ("%S" in form))
    ran_over = pc.match_substring_regex(texts.take(first), r"(^|[^:])(29|3[01])|:6")
    is_sure[first] &= ~np.asarray(ran_over.fill_null(False))
    return np.where(is_sure, to_seconds(moments), np.nan)


def written_offset(text: str) -> float:
    """Return the seconds of a "+02:00" at the end of a date and time."""
    sign, hours, minutes = m.groups() if (m := OFFSET.search(text)) else "+00"
    return int(sign + "1") * (3600.0 * int(hours) + 60 * int(minutes or 0))


def guess_format(texts: list[str], dayfirst: bool | None) -> str:
    """Return the format that most of the first dates have."""
    forms: Counter[str] = Counter()
    for text in texts[:15]:
        full = _with_century(text, LAST_YEAR)
        with warnings.catch_warnings(action="ignore"):  # That the day cannot be first.
            form = guess_datetime_format(full, bool(dayfirst and _NUMERIC.match(text)))
        if form and re.match(r"\d{4}-\d\d-\d\d", text) and "%Z" not in form:
            form = ISO
        if re.match(r"\d\d/\w{3}/\d{4}:", text):  # A server's log, unknown to pandas.
            form = "%d/%b/%Y:%H:%M:%S %z"
        if form:
            form = form.replace("%Z", "UTC")
            forms[form if full == text else form.replace("%Y", "%y")] += 1
    return max(forms, key=forms.__getitem__, default="")


def guess_dayfirst(n_rows: dict[str, int]) -> tuple[bool | None, str | None]:
    """Tell from numbers over 12 whether the day is first, given the rows of each date.

    If they leave that open, also return a date that has two readings.
    """
    pairs = {t: (int(m[1]), int(m[3])) for t in n_rows if (m := _NUMERIC.match(t))}
    lead = sum(n_rows[t] * ((a > 12) - (b > 12)) for t, (a, b) in pairs.items())
    unclear = [t for t, (a, b) in pairs.items() if a != b and max(a, b) <= 12]
    n_unclear, n_all = sum(map(n_rows.__getitem__, unclear)), sum(n_rows.values())
    if abs(lead) > n_unclear / 10:
        return lead > 0, None
    if n_unclear <= n_all / 3:  # Strays are flagged, and not guessed at.
        return None, None
    return lead > 0 if lead else "." in unclear[0][:3], unclear[0]


def guess_last_year(texts: list[str]) -> int:
    """Return the latest year that two digits stand for: 45 may be a year of birth.

    If many years are of the last century, it begins after the longest gap in them.
    With no gap, the dates are taken to lie in the past.
    """
    years = np.unique([2000 + int(m[3]) for m in map(_SHORT_YEAR.match, texts) if m])
    if np.count_nonzero(years > LAST_YEAR) < 10 or years[0] > LAST_YEAR:
        return LAST_YEAR
    if (gaps := np.diff(years)).max() <= 3:
        return datetime.date.today().year
    return min(LAST_YEAR, int(years[1 + gaps.argmax()]) - 1)


def _with_century(text: str, last_year: int) -> str:
    if not (match := _SHORT_YEAR.match(text)):
        return text
    century = 20 if 2000 + int(match[3]) <= last_year else 19
    return f"{match[1]}{century}{text[match.end(1) :]}"


def _parse(text: str, form: str, dayfirst: bool | None) -> datetime.datetime:
    """Try the parsers from the quickest to the most lenient."""
    with suppress(ValueError):
        if re.match(r"\d{4}-\d\d-\d\d($|[T ])|\d{8}($|T)", text):
            return datetime.datetime.fromisoformat(text.removesuffix(" UTC"))
        return datetime.datetime.strptime(text, form)
    if not is_date(text):
        raise ValueError(f"{text!r} is no date.")
    # dateutil would take "GMT+2" for two hours west, as POSIX does.
    text = re.sub(r"(GMT|UTC)(?=[+-]\d)", " ", text)
    orders = [False, True] if dayfirst is None else [dayfirst]
    moment, *others = {
        parser.parse(text, default=_EPOCH, dayfirst=order, tzinfos=_zone)
        for order in (orders if _NUMERIC.match(text) else [False])
    }
    if others:
        raise ValueError(f"{text!r} has two readings.")
    return moment


def _zone(name: str | None, offset: int | None) -> int:
    """Take a zone such as EST for UTC. dateutil would ask the machine's own settings."""
    return offset or 0
