"""The columns of the encoded matrix, and how their values are shown to a user."""

import datetime
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from skoutlier._findings.words import (
    _write_duration,
    format_number,
    format_numbers,
    out_of_range,
)
from skoutlier._tables.old.columns import Column
from skoutlier._tables.old.dates import CYCLES, DAY
from skoutlier._tables.old.parsing import CURRENCY

#: So many digits write a number in full, without the noise of binary fractions.
ALL_DIGITS = 14


@dataclass(frozen=True, slots=True)
class Feature:
    """One column of the encoded matrix."""

    #: The position of the table's column that it comes from, and that column's label.
    column: int
    column_label: Any
    #: What a sentence calls it: "price", "the hour of placed", "shipped minus placed".
    name: str
    #: "value", or what is derived from a date: "hour", "weekday" or "lag".
    part: str
    #: The label of each code and its number of training rows; None for a number.
    labels: list[str] | None
    counts: list[int] | None
    #: Whether new values are expected: later dates, higher counts, new customers.
    #: They are encoded as NaN, so a NaN here must raise no alarm.
    is_open: bool
    reading: Column

    @property
    def kind(self) -> str:
        """The kind of the table's column."""
        return self.reading.kind

    def decode(self, value: float) -> Any:
        """Return an encoded value as the table would hold it; None if it is unknown."""
        value, form = float(value), self._form
        if self.labels is not None:
            return self.labels[int(value)] if 0 <= value < len(self.labels) else None
        if not math.isfinite(value):
            return None if math.isnan(value) else value
        if form == "date" and -6e10 < value < 2.5e11:  # The years 69 to 9892.
            moment = pd.Timestamp(np.datetime64(round(value * 1e3), "ms"))
            zone = self.reading.zone
            return moment.tz_localize("UTC").tz_convert(zone) if zone else moment
        if form == "clock" and 0 <= value < DAY:
            return (datetime.datetime.min + datetime.timedelta(seconds=value)).time()
        if form in ("clock", "duration") and abs(value) < 9e9:
            return pd.Timedelta(seconds=value).round("us")
        return bool(value) if form == "flag" and value in (0, 1) else value

    def text(self, value: float, digits: int = 4) -> str:
        """Write an encoded value for a sentence. A label comes without quotes."""
        return self._write(value, format_number(float(value), digits))

    def texts(self, *values: float) -> list[str]:
        """Write encoded values, with as many digits as tell them apart."""
        numbers = format_numbers(*values)
        return [self._write(*pair) for pair in zip(values, numbers, strict=True)]

    def outside(self, value: float, rows: str, low: float, high: float) -> str:
        """Say that a value lies outside some rows' range, whose bounds are not rounded."""
        bounds = (self.text(bound, ALL_DIGITS) for bound in (low, high))
        return out_of_range(self.name, self.texts(value, low, high)[0], rows, *bounds)

    @property
    def _form(self) -> str:
        if self.kind == "date":
            return "duration" if self.part == "lag" else "date"
        return self.reading.form

    def _write(self, value: float, number: str) -> str:
        decoded = self.decode(value)
        if decoded is None:
            return "missing" if math.isnan(value) else "a new label"
        if isinstance(decoded, pd.Timestamp):
            text = decoded.tz_localize(None).isoformat(" ", "seconds")
            return text.removesuffix(" 00:00:00").removesuffix(":00")
        if self._form == "clock" and math.isfinite(value):
            minutes, seconds = divmod(round(abs(value)), 60)
            text = f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
            return "-" * bool(value < 0) + text.removesuffix(":00")
        if isinstance(decoded, pd.Timedelta):
            return _write_duration(float(value))
        if not isinstance(decoded, float):
            return str(decoded)
        if self.reading.is_code:
            return number.replace(",", "")
        if re.search(r"\.\d$", number) and re.search(CURRENCY, self.reading.unit):
            number += "0"
        sign = "-" * number.startswith("-")
        return sign + self.reading.unit.replace("{}", number.removeprefix("-"))


def features_of(columns: list[Column], names: list[Any]) -> list[Feature]:
    """List the features of a table's columns, in the order of the encoded matrix."""
    features = []
    for j, (column, label) in enumerate(zip(columns, names, strict=True)):
        if column.kind in ("id", "empty"):
            continue
        is_open = column.is_open or bool(column.future or column.calendar_parts)
        known: tuple[Any, Any] = (
            (column.labels, column.counts) if column.labels else (None, None)
        )
        features.append(Feature(j, label, str(label), "value", *known, is_open, column))
        for cycle, counts in column.cycles.items():
            steps = cycle_order(counts)
            known = [CYCLES[cycle][1][i] for i in steps], [counts[i] for i in steps]
            name = f"the {cycle} of {label}"
            features.append(Feature(j, label, name, cycle, *known, False, column))
        if column.kind == "date" and column.follows is not None:
            name = f"{label} minus {names[column.follows]}"
            features.append(Feature(j, label, name, "lag", None, None, False, column))
    return features


def cycle_order(counts: list[int]) -> list[int]:
    """Return the hours or weekdays that training saw, commonest first."""
    return sorted((i for i, n in enumerate(counts) if n), key=lambda i: -counts[i])
