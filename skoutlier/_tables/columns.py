"""What was learnt about a column, and how that turns its cells into floats and back."""

import datetime
import math
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skoutlier._core.types import Array
from skoutlier._findings.finding import Style
from skoutlier._tables import number_parsing as parsing
from skoutlier._tables.date_parsing import ISO, LAST_YEAR, read_date, read_dates
from skoutlier._tables.dates import DAY, EARLIEST, LATEST, to_seconds
from skoutlier._tables.texts import as_list, as_text, dictionary

KINDS = ("number", "counter", "date", "category", "id", "empty")
#: The float of a value that cannot be read.
UNREADABLE = np.inf
#: The formats of dates that are written as a count since 1970, and its steps a second.
EPOCHS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
#: The format of spreadsheets' dates: days since 1899-12-30, so that 1970 begins at 25569.
SERIAL = "serial"
_COUNTED = (*EPOCHS, SERIAL)


@dataclass(frozen=True)
class Column:
    """How to read a column. The fields and their defaults are part of the model file."""

    kind: str = "number"
    #: "key", "time" or "series" if the user says that it names, orders or groups rows.
    role: str = ""
    #: For a number, "", "flag", "duration", "clock" or "qualified" (<0.5, 105a). For a
    #: date, a format of ``strptime``, ``ISO``, ``SERIAL`` or one of ``EPOCHS``. For an
    #: id, "binary" if it is no text.
    form: str = ""
    decimal: str = "."
    #: What surrounds a number, such as "${}" or "{} kg".
    unit: str = "{}"
    #: Whether numbers are years, postcodes or the like, whose digits are not grouped.
    is_code: bool = False
    #: Words, such as "pending", that say why a row has no value.
    states: list[str] = field(default_factory=list)
    #: For dates in text, whether the day is first (None if nothing tells), the latest
    #: year that two digits stand for, and the position of a column that knows better.
    dayfirst: bool | None = None
    last_year: int = LAST_YEAR
    year_column: int | None = None
    #: The time zone in which a date is shown, and its hour and weekday are taken.
    zone: str | None = None
    #: Whether dates in text end in their offset from UTC.
    has_offsets: bool = False
    #: A category's labels, commonest first, and their numbers of training rows.
    labels: list[str] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    #: Whether a category keeps getting new labels, as customers or sessions do.
    is_open: bool = False
    #: The range into which a date or counter is expected to move on, followed by any
    #: training values inside it, such as a date that was mistyped as next year's.
    future: list[float] = field(default_factory=list)
    #: A date's "hour" and "weekday", each with the rows of every hour or weekday.
    cycles: dict[str, list[int]] = field(default_factory=dict)
    #: The position of a date column that this one follows: as another date soon after
    #: it, or as the ``calendar_parts`` of it, such as "month".
    follows: int | None = None
    calendar_parts: list[str] = field(default_factory=list)

    @cached_property
    def is_plain(self) -> bool:
        """Whether it holds numbers that are judged just as they are."""
        is_tied = self.role == "key" or self.follows is not None
        return self.kind == "number" and not is_tied

    @property
    def is_numeric(self) -> bool:
        """Whether its values are numbers, or dates, which count as seconds."""
        return self.kind in ("number", "counter", "date")

    @property
    def style(self) -> Style:
        """How its numbers are written."""
        return Style(self.unit, self.is_code)

    @cached_property
    def code_of(self) -> dict[str, int]:
        """The position of each of a category's labels."""
        return {label: code for code, label in enumerate(self.labels)}

    def has_moved_on(self, floats: Array) -> Array:
        """Mark the values that a date or a counter was expected to reach."""
        later = (floats > self.future[0]) & (floats <= self.future[1])
        if len(self.future) > 2:
            later[later] = ~np.isin(floats[later], self.future[2:])
        return later

    def label(self, cell: Any) -> str | None:
        """Return a cell as text. A CSV reader may have made 7 of the label "007"."""
        text = as_text(cell)
        if text is None or isinstance(cell, str) or text in self.code_of:
            return text
        return self._label_of_number.get(_number_in(text), text)

    def read(self, cell: Any) -> float:
        """Return a cell as a float: NaN if missing, and infinite if unreadable."""
        if self.kind != "date":
            if isinstance(cell, datetime.timedelta):
                return (
                    (cell.days * DAY + cell.seconds) * 10**6 + cell.microseconds
                ) / 1e6
            if isinstance(cell, float | int | np.floating | np.bool_ | Decimal):
                with suppress(OverflowError, ValueError):
                    return float(cell)
        if (text := as_text(cell)) is None or text in self.states:
            return math.nan
        value = self._read_text(text) if len(text) <= parsing.LONGEST else math.nan
        return UNREADABLE if math.isnan(value) else value

    def read_all(self, cells: Any) -> Array:
        """Apply :meth:`read` to an Arrow array, in bulk as far as Arrow can."""
        if (floats := self.cast(cells)) is not None:
            if self.kind != "date":
                return floats
            return np.where((floats < EARLIEST) | (floats > LATEST), UNREADABLE, floats)
        codes, distinct = dictionary(cells)
        is_worth_it = is_text(cells) and len(distinct) > 100
        floats = (
            self.read_usual(distinct) if is_worth_it else np.full(len(distinct), np.nan)
        )
        left = np.flatnonzero(np.isnan(floats))
        floats[left] = [*map(self.read, as_list(distinct.take(left)))]
        return np.append(floats, np.nan)[codes]

    def read_usual(self, texts: Any) -> Array:
        """Read the texts of an Arrow array that have the usual spelling. Others are NaN."""
        texts = pc.ascii_trim(texts, " ")
        if self.kind == "date" and (self.form == ISO or "%" in self.form):
            return read_dates(texts, self.form, self.last_year)
        if self._holds_amounts:
            return parsing.read_numbers(texts, self.decimal, self.unit)
        return np.full(len(texts), np.nan)

    def decode(self, value: float) -> Any:
        """Return a float as the column's type, such as a Timestamp; None for NaN."""
        value = float(value)
        if not math.isfinite(value):
            return None if math.isnan(value) else value
        if self.kind == "date" and EARLIEST <= value <= LATEST:
            moment = pd.Timestamp(np.datetime64(round(value * 1e6), "us"))
            is_local = self.zone and EARLIEST + DAY < value < LATEST - DAY
            return (
                moment.tz_localize("UTC").tz_convert(self.zone) if is_local else moment
            )
        if self.form == "clock" and 0 <= value < DAY:
            return (datetime.datetime.min + datetime.timedelta(seconds=value)).time()
        if self.form in ("clock", "duration") and abs(value) < 9e9:
            return pd.Timedelta(seconds=value).round("us")
        return bool(value) if self.form == "flag" and value in (0, 1) else value

    def _read_text(self, text: str) -> float:
        if self.kind == "date":
            seconds = math.nan
            if self.form in _COUNTED:
                seconds = float(self._counted_seconds(parsing.read_number(text)))
            if math.isnan(seconds):
                seconds = read_date(text, self.form, self.dayfirst, self.last_year)
            return seconds if EARLIEST <= seconds <= LATEST else math.nan
        if self.form in ("duration", "clock"):
            return parsing.read_duration(text)
        if self.form == "flag":
            return _number_in(text)
        if self.form == "qualified" and (match := parsing.QUALIFIED.fullmatch(text)):
            text = next(filter(None, match.groups()))
        return parsing.read_number(text, self.decimal, self.unit)

    def cast(self, cells: Any) -> Array | None:
        """Return the floats of an Arrow array, if one cast gives them all."""
        if self.kind != "date":
            if pa.types.is_duration(cells.type):
                return to_seconds(cells)
            has_points = is_text(cells) and self._holds_amounts and self.decimal == "."
            floats = (
                _cast(cells, pa.float64()) if has_points or is_number(cells) else None
            )
            return None if floats is None else floats.to_numpy()
        if pa.types.is_timestamp(cells.type):
            return to_seconds(cells)
        if self.form in _COUNTED and (counts := PLAIN.cast(cells)) is not None:
            return self._counted_seconds(counts)
        for zone in (None, "UTC") if is_text(cells) and self.form == ISO else ():
            if (moments := _cast(cells, pa.timestamp("us", zone))) is not None:
                return to_seconds(moments)
        return None

    @property
    def _holds_amounts(self) -> bool:
        return self.kind != "date" and self.form in ("", "qualified")

    def _counted_seconds(self, counts: Any) -> Any:
        if self.form == SERIAL:
            return np.rint((np.clip(counts, -1e9, 1e9) - 25_569) * DAY)
        return counts / EPOCHS[self.form]

    @cached_property
    def _label_of_number(self) -> dict[float, str]:
        return {_number_in(label): label for label in reversed(self.labels)}


#: A column of plain numbers. Wide tables share this one object.
PLAIN = Column()


def is_text(cells: Any) -> bool:
    """Whether an Arrow array holds strings."""
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def is_number(cells: Any) -> bool:
    """Whether an Arrow array holds numbers or booleans."""
    checks = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
    return any(check(cells.type) for check in checks)


def _cast(cells: Any, target: Any) -> Any:
    with suppress(pa.ArrowInvalid):
        cells[:100].cast(target, safe=False)  # A cast that fails on many rows is slow.
        return cells.cast(target, safe=False)
    return None


def _number_in(text: str) -> float:
    number = parsing.read_number(text[: parsing.LONGEST])
    return parsing.FLAGS.get(text.lower(), number)
