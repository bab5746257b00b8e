"""Reading one value as people write it: a label, an amount, a duration or a date."""

import datetime
import math
import re
import warnings
from collections.abc import Sequence
from decimal import Decimal
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

from skoutlier._core.types import Array

ISO = "ISO8601"
_MISSING = frozenset(
    ["", "?", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "#n/a", "<na>"]
    + ["nan", "nat", "none", "null", "\\n"]
)
_FLAGS = {"true": 1.0, "false": 0.0}
#: Full-width forms and the minus sign, as the ASCII characters that they stand for.
_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x2212: 0x2D}
_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|[SND][EOK]K"
_AMOUNT = re.compile(
    rf"(?P<sign>[-+(]?)\s*(?P<currency>{_CURRENCY})?\s*(?P<minus>[-(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’\s]*\d)?)(?P<exponent>[eE][-+]?\d+)?"
    r"\s*(?P<unit>[^\d\s.,()+:-][^\d\s()]{0,7})?(?P<end>[-)]?)"
)
#: For each decimal mark: digits, perhaps in groups of three (or two, as in India).
_DIGITS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{group}'’\s]\d\d\d?)*[{group}'’\s]\d{{3}})([{mark}]\d+)?"
    )
    for mark, group in (".,", ",.")
}
_CLOCK = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s*(?:([ap])m)?", re.I)
_DURATION = re.compile(r"-?(PT?\d.*[A-Z]|\d[\d.]*\s*[a-zA-Z].*)")


def plain_value(cell: Any) -> str | float | None:
    """Return a cell as stripped text or as a number, or None if it is missing."""
    if not isinstance(cell, str):
        if isinstance(cell, bool | np.bool_):
            return str(cell)
        if isinstance(cell, datetime.timedelta | np.timedelta64):
            cell = pd.Timedelta(cell)
        elif isinstance(cell, Real | Decimal):
            is_whole = math.isfinite(cell) and cell == int(cell)  # type: ignore[arg-type]
            return int(cell) if is_whole else float(cell)  # type: ignore[arg-type]
        elif isinstance(cell, pd.Period):
            cell = cell.start_time
        cell = cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)
    if not cell.isascii():
        cell = normalize("NFC", cell).translate(_TO_ASCII)
    text = cell.rstrip("\0").strip()
    return None if text.lower() in _MISSING else text


def split_amount(text: str) -> tuple[str, str] | None:
    """Return an amount's digits, and its unit as a template such as ``"${}"``."""
    match = _AMOUNT.fullmatch(text)
    return (match["digits"], _unit_of(match)) if match else None


def fits_decimal_mark(digits: str, mark: str) -> bool:
    """Whether digits and separators make a number with this decimal mark."""
    return bool(_DIGITS[mark].fullmatch(digits))


def read_number(value: str | float, decimal: str = ".", unit: str = "{}") -> float:
    """Read a number, which may carry its column's unit. NaN if it is none.

    The column's decimal mark decides only where the text has two readings.
    """
    if not isinstance(value, str):
        return float(value)
    if decimal == "." or "." not in value:
        try:
            return float(value)
        except ValueError:
            pass
    match = _AMOUNT.fullmatch(value)
    if not match or _unit_of(match) not in ("{}", unit):
        return _FLAGS.get(value.lower(), math.nan)
    for mark in decimal, ",."[decimal == ","]:
        if fits_decimal_mark(match["digits"], mark):
            digits = re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(",", ".")
            is_negative = match["sign"] in ("-", "(") or match["minus"] or match["end"]
            return float("-" * bool(is_negative) + digits + (match["exponent"] or ""))
    return math.nan


def is_clock_time(text: str) -> bool:
    """Whether text is a time of day, such as ``9:30`` or ``9:30:15 pm``."""
    match = _CLOCK.fullmatch(text)
    return match is not None and int(match[1]) < 24


def read_duration(value: str | float) -> float:
    """Read a duration, or a time of day, as seconds. NaN if it is neither."""
    if not isinstance(value, str):
        return float(value)
    if match := _CLOCK.fullmatch(value):
        hours = int(match[1])
        if match[4]:
            hours = hours % 12 + 12 * (match[4] in "pP")
        return 3600 * hours + 60 * int(match[2]) + float(match[3] or 0)
    if _DURATION.fullmatch(value):
        try:
            with warnings.catch_warnings(action="ignore"):  # Of units spelt "H" or "d".
                return pd.Timedelta(value).total_seconds()
        except (ValueError, OverflowError):
            pass
    return math.nan


def to_seconds(moments: Array) -> Array:
    """Return NumPy's dates as seconds since 1970, or its durations as seconds."""
    micro = moments.astype(f"{moments.dtype.kind}8[us]")
    return np.where(np.isnat(micro), np.nan, micro.view(np.int64) / 1e6)


def parse_dates(texts: Sequence[str], form: str, dayfirst: bool = False) -> Array:
    """Read dates of one format as seconds since 1970, in UTC. NaN for other text."""
    # pandas would read "now" and "today" as the time of the call.
    cells = np.array([None if text.isalpha() else text for text in texts], object)
    if form == ISO and any(text.endswith(" UTC") for text in texts):
        cells[:] = [cell and cell.removesuffix(" UTC") for cell in cells]
    with warnings.catch_warnings(action="ignore"):  # Of unknown time zones.
        moments = pd.to_datetime(
            cells, format=form, dayfirst=dayfirst, errors="coerce", utc=True
        )
    return to_seconds(moments.tz_localize(None).to_numpy())


def read_dates(texts: Sequence[str], form: str) -> Array:
    """Read dates in their column's format, or in any other with a single meaning."""
    seconds = parse_dates(texts, form)
    if left := np.flatnonzero(np.isnan(seconds)).tolist():
        seconds[left] = parse_dates([texts[i] for i in left], ISO)
        # With the year first, pandas would mend 2024-13-01 by swapping day and month.
        left = [i for i in left if re.match(r"(?!\d{4}).*\d.*\D\d{4}\b", texts[i])]
        others = [texts[i] for i in left]
        one, other = (parse_dates(others, "mixed", first) for first in (False, True))
        seconds[left] = np.where(one == other, one, np.nan)
    return seconds


def _unit_of(match: re.Match[str]) -> str:
    currency, unit = match["currency"] or "", match["unit"] or ""
    space = " " * (unit not in ("", "%"))
    return f"{currency}{' ' * currency.isalpha()}{{}}{space}{unit}"
