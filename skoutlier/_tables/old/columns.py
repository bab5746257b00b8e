"""What was learnt about a column, and how that turns its values into floats."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from skoutlier._core.types import Array
from skoutlier._findings.finding import Style
from skoutlier._tables.old.date_formats import ISO, LAST_YEAR, read_dates
from skoutlier._tables.old.parsing import read_duration, read_number
from skoutlier._tables.old.values import Values

KINDS = ("number", "counter", "date", "category", "id", "empty")
#: The code of a label that training did not see.
UNSEEN = -1.0
#: The code of a value that cannot be read.
UNREADABLE = np.inf
#: The formats of dates that are written as a count since 1970, and its steps a second.
EPOCHS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
#: The format of spreadsheets' dates: days since 1899-12-30, so that 1970 begins at 25569.
SERIAL = "serial"


@dataclass
class Column:
    """How to read a column. The fields and their defaults are part of the model file."""

    kind: str = "number"
    #: "key", "time" or "series" if the user says that it names, orders or groups rows.
    role: str = ""
    #: For a number, "", "flag", "duration" or "clock". For a date, its format.
    form: str = ""
    decimal: str = "."
    #: What surrounds a number, such as "${}" or "{} kg".
    unit: str = "{}"
    #: Whether numbers are years, postcodes or the like, whose digits are not grouped.
    is_code: bool = False
    #: For dates in text, whether the day is first (None if nothing tells), and the latest
    #: year that two digits stand for.
    dayfirst: bool | None = None
    last_year: int = LAST_YEAR
    #: The time zone in which a date is shown, and its hour and weekday are taken.
    zone: str | None = None
    #: Words, such as "pending", that were common among the numbers and mean missing.
    placeholders: list[str] = field(default_factory=list)
    #: A category's labels, commonest first, and their numbers of training rows.
    labels: list[str] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)
    #: Whether a category keeps getting new labels, as customers or sessions do.
    is_open: bool = False
    #: The values from which and up to which a date or counter is expected to move on,
    #: and then the training values between those, which were ahead of their time.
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
        return replace(self, is_code=False) == Column()

    @property
    def is_numeric(self) -> bool:
        """Whether its values are numbers, or dates, which count as seconds."""
        return self.kind in ("number", "counter", "date")

    @property
    def style(self) -> Style:
        """How its numbers are written."""
        return Style(self.unit, self.is_code)

    def read(self, values: Values) -> Array:
        """Return a float for each row: a number, seconds, or a label's code."""
        if self.kind == "category":
            return values.map(self._codes)
        if self.kind == "date":
            if values.dtype_kind == "M":
                return values.floats()
            if values.dtype_kind in "iuf" and self.form in (*EPOCHS, SERIAL):
                return self._counts_as_seconds(values.floats())
        elif values.dtype_kind in "biufm":
            return values.floats()
        return values.map(self.parse)

    def parse(self, values: list[Any]) -> Array:
        """Read plain values as numbers or seconds."""
        if self.kind == "date":
            floats = self._seconds(values)
        elif self.form in ("duration", "clock"):
            floats = np.array([read_duration(value) for value in values])
        else:
            floats = np.array([read_number(v, self.decimal, self.unit) for v in values])
        for i in np.flatnonzero(np.isnan(floats)):
            floats[i] = np.nan if str(values[i]) in self.placeholders else UNREADABLE
        return floats

    def has_moved_on(self, floats: Array) -> Array:
        """Mark the values that a date or a counter was expected to reach."""
        later = (floats > self.future[0]) & (floats <= self.future[1])
        if later.any():
            later[later] = ~np.isin(floats[later], self.future[2:])
        return later

    def _seconds(self, values: list[Any]) -> Array:
        seconds, form = np.full(len(values), np.nan), self.form or ISO
        if form in (*EPOCHS, SERIAL):
            seconds = self._counts_as_seconds(np.array([*map(read_number, values)]))
            form = ISO
        left = np.flatnonzero(np.isnan(seconds))
        texts = [str(values[i]) for i in left.tolist()]
        seconds[left] = read_dates(texts, form, self.dayfirst, self.last_year)
        return seconds

    def _counts_as_seconds(self, counts: Array) -> Array:
        if self.form == SERIAL:
            return np.rint((counts - 25_569) * 86_400)
        return counts / EPOCHS[self.form]

    def _codes(self, values: list[Any]) -> list[float]:
        unseen, codes = np.nan if self.is_open else UNSEEN, self._code_of
        return [codes.get(str(value), codes.get(value, unseen)) for value in values]

    @cached_property
    def _code_of(self) -> dict[Any, int]:
        codes: dict[Any, int] = {label: code for code, label in enumerate(self.labels)}
        for code, label in enumerate(self.labels):
            # In a file of its own, the label "007" is loaded as the number 7.
            if label[0] in "0123456789+-.TFtf" and (n := read_number(label)) == n:
                codes.setdefault(n, code)
        return codes
