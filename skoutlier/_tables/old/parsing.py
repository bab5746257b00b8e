"""Reading one value as people write it: a label, an amount or a duration."""

import datetime
import math
import re
import warnings
from collections.abc import Iterable
from decimal import Decimal
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

#: The texts, in lower case, that stand for a missing value.
MISSING = frozenset(
    ["", "?", "-", "--", "–", "—", ".", "na", "n/a", "n.a.", "#n/a", "<na>"]
    + ["nan", "nat", "none", "null", "\\n"]
)
FLAGS = {"true": 1.0, "false": 0.0}
CLOCK = re.compile(r"(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?\s*(?:([ap])m)?", re.I)
CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|[SND][EOK]K"
#: Full-width forms, the minus sign and no-break spaces, as the ASCII that they stand for.
_TO_ASCII = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_TO_ASCII |= str.maketrans("\u2212\xa0\u202f", "-  ")
_AMOUNT = re.compile(
    rf"(?P<sign>[-+(]?)\s*(?P<currency>{CURRENCY}|(?:Rs|Rp|Fr|kr)\.?)?\s*(?P<minus>[-(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’\s]*\d)?)(?P<exponent>[eE][-+]?\d+)?"
    r"\s*(?P<unit>[^\d\s.,()+:-][^\d\s()]{0,7}(?:(?<=m)[23])?)?(?P<end>[-)]?)"
)
#: For each decimal mark: digits, perhaps in groups of three (or two, as in India).
_DIGITS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{group}'’\s]\d\d\d?)*[{group}'’\s]\d{{3}})([{mark}]\d+)?"
    )
    for mark, group in (".,", ",.")
}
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
    return None if text.lower() in MISSING else text


def split_amount(text: str) -> tuple[str, str] | None:
    """Return an amount's digits, and its unit as a template such as ``"${}"``."""
    match = _AMOUNT.fullmatch(text)
    return (match["digits"], _unit_of(match)) if match else None


def decimal_mark(numbers: Iterable[str]) -> str | None:
    """Return the decimal mark that reads more of these digits, or None in a tie."""
    lead = sum(
        bool(_DIGITS[","].fullmatch(digits)) - bool(_DIGITS["."].fullmatch(digits))
        for digits in numbers
    )
    return ".,"[lead > 0] if lead else None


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
    if not match or _singular(_unit_of(match)) not in ("{}", _singular(unit)):
        return FLAGS.get(value.lower(), math.nan)
    for mark in decimal, ",."[decimal == ","]:
        if _DIGITS[mark].fullmatch(match["digits"]):
            digits = re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(",", ".")
            is_negative = match["sign"] in ("-", "(") or match["minus"] or match["end"]
            return float("-" * bool(is_negative) + digits + (match["exponent"] or ""))
    return math.nan


def read_duration(value: str | float) -> float:
    """Read a duration, or a time of day, as seconds. NaN if it is neither."""
    if not isinstance(value, str):
        return float(value)
    if match := CLOCK.fullmatch(value):
        hours = int(match[1])
        if match[4]:
            hours = hours % 12 + 12 * (match[4] in "pP")
        return 3600 * hours + 60 * int(match[2]) + float(match[3] or 0)
    if _DURATION.fullmatch(value):
        try:
            with warnings.catch_warnings(action="ignore"):  # Of units spelt "H" or "d".
                return pd.Timedelta(_singular(value)).total_seconds()
        except (ValueError, OverflowError):
            pass
    return math.nan


def _unit_of(match: re.Match[str]) -> str:
    currency, unit = match["currency"] or "", match["unit"] or ""
    before = " " * currency.rstrip(".").isalpha()
    return f"{currency}{before}{{}}{' ' * (unit not in ('', '%'))}{unit}"


def _singular(units: str) -> str:
    """Make "days" and "hrs" singular, but not "ms"."""
    return re.sub(r"(?<=[a-z]{2})s\b", "", units) if "s" in units else units
