"""Writing a number or a date as the other cells of its column are written."""

import re
from typing import Any

import numpy as np

from skoutlier._findings.words import write
from skoutlier._tables.columns import EPOCHS, SERIAL, Column
from skoutlier._tables.date_parsing import ISO
from skoutlier._tables.dates import DAY
from skoutlier._tables.number_parsing import AMOUNT


def spell(value: float, column: Column, examples: list[str]) -> str:
    """Return a text that the column reads as ``value``, if possible like some examples."""
    decoded = column.decode(value)
    if column.kind == "date":
        candidates = _dates(value, column, examples)
    elif isinstance(decoded, float):
        candidates = [_amount(value, column, examples), f"{value:.15g}"]
    else:
        candidates = [write(decoded, column.style)]
    exact = (
        text for text in candidates if np.isclose(column.read(text), value, 1e-14, 0)
    )
    return next(exact, str(decoded))


def _dates(seconds: float, column: Column, examples: list[str]) -> list[str]:
    if column.form in EPOCHS:
        return [f"{seconds * EPOCHS[column.form]:.19g}"]
    if column.form == SERIAL:
        return [f"{seconds / DAY + 25_569:.15g}"]
    moment: Any = Column("date", zone="UTC").decode(seconds)
    if column.form not in ("", ISO):
        return [moment.strftime(column.form)]
    example = examples[0] if examples else ""
    if example.isdecimal():
        return [moment.strftime("%Y%m%d")]
    text = moment.isoformat("T" if "T" in example else " ").removesuffix("+00:00")
    zone = "Z" if example.endswith("Z") else "+00:00" * column.has_offsets
    return [text[: len(example)] + zone, text + zone]


def _amount(value: float, column: Column, examples: list[str]) -> str:
    amounts = [match for match in map(AMOUNT.fullmatch, examples) if match]
    parts = [amount["digits"].partition(column.decimal) for amount in amounts]
    group = re.search(r"\D", "".join(whole for whole, _, _ in parts))
    whole, _, fraction = np.format_float_positional(
        abs(value), 15, fractional=False
    ).partition(".")
    fraction = fraction.ljust(min((len(part[2]) for part in parts), default=0), "0")
    digits = f"{int(whole):,}".replace(",", group[0] if group else "")
    digits += column.decimal + fraction if fraction else ""
    for amount in amounts:
        if not (
            amount["sign"] or amount["minus"] or amount["end"] or amount["exponent"]
        ):
            digits = amount.string.replace(amount["digits"], digits, 1)
            break
    return "-" * (value < 0) + digits
