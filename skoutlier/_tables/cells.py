"""Reading the cells of one column as numbers, as moments or as labels."""

import datetime
import re
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from skoutlier._core.types import Array

ISO = "ISO8601"
# Text counts as numbers or dates if this many cells read so for each that does not.
_ODDS = 9
#: What ``read_csv`` takes for a gap, in any case, and the marks that people type.
_GAP_WORDS = {"", "?", "-", "na", "n/a", "#na", "#n/a", "<na>", "nan", "-nan"}
_GAP_WORDS |= {"nat", "none", "null"}
_FLAG_WORDS = {"true": 1.0, "false": 0.0}
_WHOLE_NUMBER = re.compile(r"0*(\d+?)(\.0*)?")
#: A duration or a time of day, as pandas and Python write them.
_CLOCK = re.compile(r"(-?\d{1,4} days?,? )?[+-]?\d{1,5}:\d\d:\d\d(\.\d+)?")
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class Column:
    """A column's cells, read in whichever way is asked for, and in each way once.

    A cell reads the same whatever its neighbours are, and so whichever dtype they give
    to a batch.
    """

    def __init__(self, values: pd.Series) -> None:
        if values.dtype.kind == "c":
            raise ValueError(f"Complex data not supported, in column {values.name!r}.")
        if isinstance(values.dtype, pd.PeriodDtype):
            values = values.dt.to_timestamp()
        self.values, self.name, self.dtype = values, values.name, values.dtype
        self._seconds: dict[str, Array] = {}

    @cached_property
    def distinct(self) -> tuple[Array, Any]:
        """Each cell's code, or -1 for a gap, and the distinct cells."""
        cells = self.values
        if self.dtype.kind == "O" and _is_mixed(cells):
            # Lists and dicts have no hash, and True has that of 1.
            cells = cells.astype(object).map(as_label, na_action="ignore")
        is_numpy = isinstance(cells.dtype, np.dtype) and cells.dtype.kind not in "mM"
        return pd.factorize(cells.to_numpy() if is_numpy else cells.array)

    @cached_property
    def some_labels(self) -> list[str]:
        """A sample of the cells and of the distinct ones, to spare reading them all."""
        codes, distinct = self.distinct
        chosen = np.r_[some(codes[codes >= 0]), some(np.arange(len(distinct)))]
        return [text for text in map(as_label, distinct[chosen].tolist()) if text]

    @cached_property
    def labels(self) -> tuple[Array, list[str]]:
        """Each cell's code, or -1 for a gap, and the distinct labels as text."""
        codes, distinct = self.distinct
        places: dict[str, int] = {}
        merged = [
            -1 if label is None else places.setdefault(label, len(places))
            for label in map(as_label, distinct.tolist())
        ]
        return np.array([*merged, -1])[codes], list(places)

    @cached_property
    def numbers(self) -> Array:
        """Floats, with NaN for a gap and for whatever is not a number."""
        if self.dtype.kind in "biuf":
            return self.values.to_numpy(float, na_value=np.nan)
        if self.dtype.kind == "m":
            return np.asarray(pd.to_timedelta(self.values)) / np.timedelta64(1, "s")
        if self.dtype.kind == "M":
            return np.full(len(self.values), np.nan)
        # NumPy would take its own dates and durations for counts of their unit.
        if not types.infer_dtype(self.values).startswith(("date", "time")):
            try:
                return self.values.to_numpy(object, na_value=np.nan).astype(float)
            except (TypeError, ValueError, OverflowError):
                pass
        codes, distinct = self.distinct
        return np.array([*map(as_number, distinct.tolist()), np.nan])[codes]

    def seconds(self, form: str | float = ISO) -> Array:
        """Return seconds since 1970 in UTC, with NaN for whatever is not a date.

        ``form`` is the format of text, or else how many of the numbers make a second.
        """
        if not isinstance(form, str) and self.dtype.kind != "M":
            return self.numbers / form
        if str(form) not in self._seconds:
            self._seconds[str(form)] = self._read_seconds(str(form))
        return self._seconds[str(form)]

    def _read_seconds(self, form: str) -> Array:
        if self.dtype.kind == "M":
            return parse_dates(self.values, ISO)
        if form != ISO or not types.is_string_dtype(self.dtype):
            return self._seconds_of_labels(form)
        # Most cells need no tidying, and are spared Python's loop over the labels.
        seconds = parse_dates(self.values, ISO)
        if len(rest := self._unread_rows(seconds)):
            seconds[rest] = Column(self.values.iloc[rest])._seconds_of_labels(ISO)
        return seconds

    def _seconds_of_labels(self, form: str) -> Array:
        codes, labels = self.labels
        texts = pd.Series(labels, dtype=object)
        seconds = parse_dates(texts, form)
        # Whatever the format, a batch may come with dates that are objects.
        if rest := [
            j for j in np.flatnonzero(np.isnan(seconds)) if _DAY.match(labels[j])
        ]:
            seconds[rest] = parse_dates(texts[rest], ISO)
            far = [j for j in rest if np.isnan(seconds[j])]
            seconds[far] = [_far_day(labels[j]) for j in far]
        return np.append(seconds, np.nan)[codes]

    def holds_numbers(self) -> bool:
        """Whether the cells, whatever their dtype, mostly read as numbers."""
        n_numbers = sum(not np.isnan(as_number(text)) for text in self.some_labels)
        return 4 * n_numbers >= len(self.some_labels) and self.mostly_read(self.numbers)

    def holds_clock_times(self) -> bool:
        """Whether the numbers are durations or times of day."""
        return any(_CLOCK.fullmatch(text) for text in self.some_labels)

    def mostly_read(self, read: Array) -> bool:
        """Whether most cells were read, or most distinct ones: "unknown" may be common."""
        known, unread = read[~np.isnan(read)], self.unread(read)
        return bool(np.isfinite(known).any()) and (
            len(known) >= _ODDS * sum(unread.values())
            or len(np.unique(known)) >= _ODDS * len(unread)
        )

    def unread(self, read: Array) -> dict[str, int]:
        """Count the labels of the cells that are NaN in ``read``, but are no gaps."""
        if not len(rows := self._unread_rows(read)):
            return {}
        codes, labels = Column(self.values.iloc[rows]).labels
        return dict(zip(labels, count_codes(codes).tolist(), strict=True))

    def _unread_rows(self, read: Array) -> Array:
        rows = np.flatnonzero(np.isnan(read))
        return rows[~np.asarray(self.values.array[rows].isna())] if len(rows) else rows


def some(values: Any) -> Any:
    """Draw at random, since a stride could fall in step with a pattern in the rows."""
    rng = np.random.default_rng(0)
    return values.take(rng.choice(len(values), min(50, len(values)), replace=False))


def count_codes(codes: Array) -> Array:
    """Return how often each code but the gaps' occurs."""
    return np.bincount(codes + 1)[1:]


def as_label(cell: Any) -> str | None:
    """Return a cell as text, or None for a gap. 7, 7.0 and "007" are one label."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    elif isinstance(cell, np.ndarray):
        cell = cell.tolist()
    elif isinstance(cell, np.timedelta64):
        cell = pd.Timedelta(cell)
    elif isinstance(cell, float) and cell.is_integer():
        cell = int(cell)
    text = str(cell).strip()
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return whole[1]
    return None if text.lower() in _GAP_WORDS else text


def as_number(cell: Any) -> float:
    """Return a cell as a float, or NaN. A duration or a time of day is in seconds."""
    if isinstance(cell, datetime.timedelta):
        return cell / datetime.timedelta(seconds=1)
    if isinstance(cell, np.timedelta64):
        return float(cell / np.timedelta64(1, "s"))
    if isinstance(cell, datetime.time):
        return (
            3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
        )
    try:
        return float(str(cell) if isinstance(cell, int | np.datetime64) else cell)
    except (TypeError, ValueError):
        text = as_label(cell) or ""
    if _CLOCK.fullmatch(text):
        return as_number(pd.Timedelta(text))
    return _FLAG_WORDS.get(text.lower(), np.nan)


def parse_dates(cells: pd.Series, form: str) -> Array:
    """Return seconds since 1970, with NaN for a cell that is no date in this format."""
    if cells.dtype.kind != "M":
        cells = pd.to_datetime(cells, utc=True, format=form, errors="coerce")
    elif cells.dtype.type is datetime.date:
        cells = cells.astype("timestamp[us][pyarrow]")
    moments = cells.to_numpy("datetime64[us]", na_value=np.datetime64("NaT", "us"))
    return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def _far_day(text: str) -> float:
    """pandas 2 reads only the years 1677 to 2262, yet 9999-12-31 is just what to find."""
    if "1678" <= text[:4] <= "2261":
        return np.nan
    try:
        return float(np.datetime64(text[:10], "s").astype(np.int64))
    except ValueError:
        return np.nan


def _is_mixed(cells: pd.Series) -> bool:
    if isinstance(cells.dtype, pd.ArrowDtype):
        return cells.dtype.type in (list, dict)
    return cells.dtype == object and types.infer_dtype(cells).startswith(
        ("mixed", "unknown")
    )
