"""Writing values and findings so that a reader who is no statistician follows them."""

import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.types import Array

#: The last word of a name such as "zip_code" or "customerId".
_CODE_NAME = re.compile(
    r"(?i:(\b|_)(id|no|nr|year|port|zip|(zip|post)?code|phone))$|[a-z](Id|ID|Code|Port)$"
)
#: A value with up to this many digits is written in full, so that it can be looked up.
_EXACT_DIGITS = 8


class Finding(NamedTuple):
    """What is wrong with one row, in the table's own units and labels."""

    #: The label of the column that is most to blame.
    column: Any
    value: Any
    #: The value that comparable training rows would have there.
    expected: Any
    #: A sentence. Each figure in it is true of the training rows.
    reason: str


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
    return repr(label if len(label) <= 80 else label[:60] + "...")


def out_of_range(column: Any, value: str, rows: str, low: str, high: str) -> str:
    """Say "distance is 187; rows with dest = LAX have 2,454 to 2,475"."""
    span = low if low == high else f"{low} to {high}"
    return f"{column} is {value}; {rows} have {span}"
