"""Writing values and findings so that a reader who is no statistician follows them."""

import math
from typing import Any, NamedTuple

import numpy as np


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
    """Write numbers with the fewest digits, four at least, that tell them apart."""
    n_distinct = len(np.unique(values))
    for digits in range(4, 18):
        texts = [format_number(float(value), digits) for value in values]
        if len(set(texts)) == n_distinct:
            break
    return texts


def out_of_range(column: Any, value: str, rows: str, low: str, high: str) -> str:
    """Say "distance is 187; rows with dest = LAX have 2,454 to 2,475"."""
    span = low if low == high else f"{low} to {high}"
    return f"{column} is {value}; {rows} have {span}"
