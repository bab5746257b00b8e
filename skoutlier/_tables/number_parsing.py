"""Reading amounts and durations as people write them.

A function of one text defines what is read. Its twin for Arrow arrays is a shortcut
for the usual spelling, and leaves NaN for the rest.
"""

import math
import re
import warnings
from collections.abc import Iterable
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skoutlier._core.types import Array

FLAGS = {"true": 1.0, "false": 0.0}
CLOCK = re.compile(
    r"(\d{1,9}):([0-5]\d(?:\.\d+)?)(?::([0-5]\d(?:\.\d+)?))?\s*(?:([ap])\.?m\.?)?", re.I
)
#: A bound (<0.5, 65+), or a whole number with a letter or an extension (105a, 10001-4321).
QUALIFIED = re.compile(
    r"[<>≤≥]=? ?(-?[\d.,]+)|([\d.,]+)\+|(\d+)(?: ?[a-j]|[-/]\d+)|[a-z](\d+)", re.I
)
#: No number, duration or date has more characters. It bounds the time that one takes.
LONGEST = 100
_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|[SND][EOK]K"
AMOUNT = re.compile(
    rf"(?P<sign>[-+(]?) *(?P<currency>{_CURRENCY}|(?:Rs|Rp|Fr|kr)\.?)? *(?P<minus>[-(]?)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’\s]*\d)?)(?P<exponent>[eE][-+]?\d+)?"
    r"\s*(?P<unit>[^\d\s.,()+:{-][^\d\s()]{0,7}(?:(?<=m)[23])?)?(?P<end>[-)]?)"
)
#: For each decimal mark: digits, perhaps in groups of three (or two, as in India).
_DIGITS = {
    mark: re.compile(
        rf"(\d*|[1-9]\d{{0,2}}([{group}'’\s]\d\d\d?)*[{group}'’\s]\d{{3}})([{mark}]\d+)?"
    )
    for mark, group in (".,", ",.")
}
_DURATION = re.compile(r"-?(PT?\d.*[A-Z]|\d[\d.]*\s*[a-zA-Z].*)", re.ASCII)


def read_number(text: str, decimal: str = ".", unit: str = "{}") -> float:
    """Read a number, which may carry its column's unit. NaN if it is none.

    The column's decimal mark decides only where the text has two readings.
    """
    if "_" not in text and (decimal == "." or "." not in text):
        try:
            return float(text)
        except ValueError:
            pass
    match = AMOUNT.fullmatch(text)
    if not match or _singular(unit_of(match)) not in ("{}", _singular(unit)):
        return math.nan
    for mark in decimal, ",."[decimal == ","]:
        if _DIGITS[mark].fullmatch(match["digits"]):
            digits = re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(",", ".")
            is_negative = match["sign"] in ("-", "(") or match["minus"] or match["end"]
            return float("-" * bool(is_negative) + digits + (match["exponent"] or ""))
    return math.nan


def read_numbers(texts: Any, decimal: str, unit: str) -> Array:
    """Read the texts that have just this decimal mark, and this unit or none."""
    groups = ",."[decimal == ","] + " \xa0'"
    before, _, after = (part.strip() for part in unit.partition("{}"))
    digits = (
        rf"(\d{{1,20}}|[1-9]\d?\d?([{groups}]\d{{3}}){{1,6}})([{decimal}]\d{{1,30}})?"
    )
    amount = f"{re.escape(before)}[ \xa0]?{digits}[ \xa0]?{re.escape(after)}"
    is_usual = pc.match_substring_regex(texts, f"^-?({digits}|{amount})$")
    texts = pc.if_else(is_usual, texts, None)
    for mark in filter(None, [before, after, *groups]):
        texts = pc.replace_substring(texts, mark, "")
    floats = pc.replace_substring(texts, decimal, ".").cast(pa.float64())
    return floats.to_numpy(zero_copy_only=False, writable=True)


def read_duration(text: str) -> float:
    """Read a duration, or a time of day, as seconds. NaN if it is neither."""
    if match := CLOCK.fullmatch(text):
        hours = float(match[1])
        if match[4]:
            hours = hours % 12 + 12 * (match[4] in "pP") if hours <= 12 else math.nan
        return 3600 * hours + 60 * float(match[2]) + float(match[3] or 0)
    if _DURATION.fullmatch(text):
        try:
            with warnings.catch_warnings(action="ignore"):  # Of units spelt "H" or "d".
                return pd.Timedelta(_singular(text)).total_seconds()
        except (ValueError, OverflowError):
            pass
    return math.nan


def unit_of(amount: re.Match[str]) -> str:
    """Return what surrounds the digits of an ``AMOUNT``, such as "${}" or "{} kg"."""
    currency, unit = amount["currency"] or "", amount["unit"] or ""
    before = " " * currency.rstrip(".").isalpha()
    return f"{currency}{before}{{}}{' ' * (unit not in ('', '%'))}{unit}"


def decimal_mark(amounts: Iterable[re.Match[str]]) -> str | None:
    """Return the decimal mark that reads more of these amounts, or None in a tie."""
    lead = sum(
        bool(_DIGITS[","].fullmatch(digits)) - bool(_DIGITS["."].fullmatch(digits))
        for digits in (amount["digits"] for amount in amounts)
    )
    return ".,"[lead > 0] if lead else None


def _singular(units: str) -> str:
    """Make "days" and "hrs" singular, but not "ms"."""
    return re.sub(r"(?<=[a-z]{2})s\b", "", units) if "s" in units else units
