"""Writing single values: numbers in their unit, labels, dates and durations."""

import datetime
import math
import re
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from skoutlier._core.types import Array
from skoutlier._findings.finding import Style

#: The last word of a name such as "zip_code" or "customerId".
_CODE_NAME = re.compile(
    r"(?i:(\b|_)(id|no|nr|year|port|zip|(zip|post)?code|phone))$|[a-z](Id|ID|Code|Port)$"
)
#: A value with up to this many digits is written in full, so that it can be looked up.
_EXACT_DIGITS = 8
#: So many digits write a number in full, without the noise of binary fractions.
ALL_DIGITS = 14
_MONEY = re.compile(r"[$€£¥₹₩₽₺₪]|[A-Z]{3}")


def write(value: Any, style: Style, digits: int = 4) -> str:
    """Write a value of any type. A label comes without quotes."""
    if value is None or value != value:
        return "missing"
    if _is_number(value):
        return _in_style(format_number(float(value), digits), style)
    if isinstance(value, datetime.datetime):
        text = value.replace(tzinfo=None).isoformat(" ", "seconds")
        return text.removesuffix(" 00:00:00").removesuffix(":00")
    if isinstance(value, datetime.time):
        return value.isoformat("seconds").removesuffix(":00")
    if isinstance(value, datetime.timedelta):
        return _write_duration(value.total_seconds())
    return str(value)


def show(value: Any, style: Style) -> str:
    """Write a value for a sentence: text in quotes, and a short number in full."""
    return show_apart([value], style)[0]


def show_apart(values: list[Any], style: Style) -> list[str]:
    """Show some values, with as many digits as tell the numbers among them apart."""
    numbers = iter(format_numbers(*filter(_is_number, values)))
    return [
        _in_style(next(numbers), style)
        if _is_number(value)
        else quote(value)
        if isinstance(value, str)
        else write(value, style)
        for value in values
    ]


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def _in_style(number: str, style: Style) -> str:
    if style.is_code:
        return number.replace(",", "")
    if re.search(r"\.\d$", number) and _MONEY.search(style.unit):
        number += "0"
    sign = "-" * number.startswith("-")
    return sign + style.unit.replace("{}", number.removeprefix("-"))


def format_number(value: float, digits: int = 4) -> str:
    """Write a number with its whole part in full, and about ``digits`` digits."""
    if not math.isfinite(value):
        return "missing" if math.isnan(value) else f"{'-' * (value < 0)}infinite"
    if value == 0 or not 1e-4 <= abs(value) < 1e15:
        return f"{value + 0:.{digits}g}"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value))))
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def format_numbers(*values: float) -> list[str]:
    """Write short numbers in full, and others with as many digits as tell them apart."""
    numbers = [float(value) for value in values]
    short = {n for n in numbers if float(f"{n:.{_EXACT_DIGITS}g}") == n}
    for digits in range(4, 18):
        texts = [
            format_number(n, _EXACT_DIGITS if n in short else digits) for n in numbers
        ]
        if len(set(texts)) == len(np.unique(numbers)):
            break
    return texts


def are_codes(names: Iterable[Any], sample: Array) -> Array:
    """Mark the columns whose digits are written with no separators.

    Years, postcodes and ids are whole numbers of one length. Ports show only by their
    name. An amount that is taken for a code loses nothing but its commas.
    """
    ordered = np.sort(sample, axis=0)
    last = np.maximum(np.isfinite(ordered).sum(axis=0) - 1, 0)
    bulk = np.take_along_axis(ordered, np.outer([0.03, 0.97], last).astype(int), axis=0)
    low, high = np.floor(np.log10(np.fmax(bulk, 1)))
    is_named = [bool(_CODE_NAME.search(str(name))) for name in names]
    is_whole = ((sample == np.rint(sample)) | np.isnan(sample)).all(axis=0)
    return is_whole & (((low == high) & (low >= 3)) | is_named)


def quote(label: str) -> str:
    """Put a label in quotes, and cut a long one short."""
    return repr(str(label) if len(label) <= 80 else label[:60] + "...")


def out_of_range(column: Any, value: str, rows: str, low: str, high: str) -> str:
    """Say "distance is 187; rows with dest = LAX have 2,454 to 2,475"."""
    span = low if low == high else f"{low} to {high}"
    return f"{column} is {value}; {rows} have {span}"


def _write_duration(seconds: float) -> str:
    minutes, rest = divmod(round(abs(seconds), 0 if abs(seconds) >= 600 else 6), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    sign = "-" * (seconds < 0)
    if days and not (hours or minutes or rest):
        return f"{sign}{days:,.0f} day{'s' * (days > 1)}"
    amounts = zip((days, hours, minutes, rest), "dhms", strict=True)
    text = " ".join(f"{amount:g}{unit}" for amount, unit in amounts if amount)
    return sign + text if text else "0"
