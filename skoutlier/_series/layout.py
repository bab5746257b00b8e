"""Reading a table as series: its times, its keys and its value columns."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skoutlier._core.frames import name_columns
from skoutlier._core.types import Array
from skoutlier._series.state import Readings
from skoutlier._tables.dates import local_seconds
from skoutlier._tables.old.columns import EPOCHS, Column
from skoutlier._tables.old.inference import infer_column
from skoutlier._tables.values import Values

#: Differences of values up to this size cannot overflow.
_LARGEST = 1e290
_COMPACT_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"


class Observations(NamedTuple):
    """A table's rows. A value that cannot be read is missing, and is marked."""

    frame: Any
    readings: Readings
    is_unreadable: Array
    #: Each row's position among ``keys``.
    series: Array
    keys: list[tuple[Any, ...]]

    def each_series(self) -> Iterator[tuple[tuple[Any, ...], Array]]:
        """Yield each series' key and its rows in order of time, but those with no time."""
        times = self.readings.times
        rows = np.flatnonzero(np.isfinite(times))
        rows = rows[np.lexsort((times[rows], self.series[rows]))]
        for part in np.split(rows, np.flatnonzero(np.diff(self.series[rows])) + 1):
            if len(part):
                yield self.keys[self.series[part[0]]], part


@dataclass
class Layout:
    """Where the columns are and how to read them. The index's levels come last."""

    time_position: int | None
    key_positions: list[int]
    value_positions: list[int]
    time_column: Column
    value_columns: list[Column]

    @classmethod
    def of(cls, frame: Any, time: Any, by: Any) -> "Layout":
        """Find the columns in the first rows."""
        by = [] if by is None else by if isinstance(by, list) else [by]
        keys = [_position(frame, name, "by") for name in by]
        found = {
            j: infer_column(column_at(frame, j), None)[0]
            for j in range(frame.shape[1])
            if j not in keys
        }
        if time is None:
            time_position = _find_time(frame, found, keys)
        else:
            time_position = _position(frame, time, "time")
        time_column = Column()
        if time_position is not None:
            time_column = _time_column(
                column_at(frame, time_position), found.pop(time_position, None)
            )
        values = {
            j: Column() if column.kind == "empty" else column
            for j, column in found.items()
            if column.kind in ("number", "empty")
        }
        if not values:
            raise ValueError("X has no column of numbers, besides its time and keys.")
        if others := [frame.columns[j] for j in found if j not in values]:
            warnings.warn(
                f"Only numbers are judged, which leaves out {name_columns(others)}. "
                "A column that tells series apart belongs in the parameter by.",
                stacklevel=2,
            )
        return cls(
            time_position, keys, list(values), time_column, list(values.values())
        )

    @property
    def is_dated(self) -> bool:
        """Whether the times are dates, and so have days and weeks."""
        return self.time_column.kind == "date"

    def read(self, frame: Any) -> Observations:
        """Return a table's rows. With no column of times, they are the positions."""
        uses_index = (
            max([self.time_position or 0, *self.key_positions]) >= frame.shape[1]
        )
        if (
            uses_index
            and isinstance(frame.index, pd.RangeIndex)
            and not frame.index.name
        ):
            raise ValueError("X lacks the index that held its times or keys in fit.")
        times, offsets = np.arange(float(len(frame))), np.zeros(len(frame))
        if self.time_position is not None:
            cells = column_at(frame, self.time_position)
            times = np.array(self.time_column.read(cells))
            times[~np.isfinite(times)] = np.nan
            offsets = local_seconds(times, self.time_column.zone) - times
            if self.is_dated and cells.dtype_kind not in "Miuf":
                offsets = cells.map(lambda texts: list(map(_written_offset, texts)))
        values = np.array(
            [
                column.read(column_at(frame, j))
                for j, column in zip(
                    self.value_positions, self.value_columns, strict=True
                )
            ]
        )
        is_unreadable = np.isinf(values)
        values = np.where(is_unreadable, np.nan, values.clip(-_LARGEST, _LARGEST))
        readings = Readings(times, offsets, values)
        return Observations(frame, readings, is_unreadable, *self._series(frame))

    def _series(self, frame: Any) -> tuple[Array, list[tuple[Any, ...]]]:
        series, keys = np.zeros(len(frame), int), [()]
        for j in self.key_positions:
            codes, cells = column_at(frame, j).factorized
            labels = [None, *cells.tolist()]
            series, pairs = pd.factorize(series * len(labels) + codes + 1)
            keys = [(*keys[p // len(labels)], labels[p % len(labels)]) for p in pairs]
        return series, keys

    def definition(self) -> dict[str, Any]:
        """Return the layout as plain values."""
        return asdict(self)

    @classmethod
    def from_definition(cls, definition: dict[str, Any]) -> "Layout":
        """Undo :meth:`definition`."""
        columns: dict[str, Any] = {
            "time_column": Column(**definition["time_column"]),
            "value_columns": [Column(**c) for c in definition["value_columns"]],
        }
        return cls(**definition | columns)


def column_at(frame: Any, position: int) -> Values:
    """Return a column, or past the last one a level of the index."""
    if position < frame.shape[1]:
        cells = frame.iloc[:, position]
    else:
        cells = pd.Series(frame.index.get_level_values(position - frame.shape[1]))
    is_period = isinstance(cells.dtype, pd.PeriodDtype)
    return Values(cells.dt.to_timestamp() if is_period else cells)


def _find_time(frame: Any, found: dict[int, Column], keys: list[int]) -> int | None:
    """Return the position of the index's times, or else of the one column of dates."""
    levels = frame.shape[1] + np.arange(frame.index.nlevels)
    times = [
        j for j in levels.tolist() if j not in keys and _has_times(column_at(frame, j))
    ]
    times = times or [j for j, column in found.items() if column.kind == "date"]
    if len(times) > 1:
        names = name_columns(column_at(frame, j).name for j in times)
        raise ValueError(f"There are dates in {names}: give one of them as time.")
    return times[0] if times else None


def _has_times(level: Values) -> bool:
    with warnings.catch_warnings(action="ignore"):  # Other levels are never read.
        return level.dtype_kind == "m" or infer_column(level, None)[0].kind == "date"


def _position(frame: Any, name: Any, parameter: str) -> int:
    names = [*frame.columns, *frame.index.names]
    if name in names:
        return names.index(name)
    if isinstance(name, int | np.integer) and 0 <= name < frame.shape[1]:
        return int(name)
    raise ValueError(
        f"{parameter}={name!r} names no column of X, which has "
        f"{name_columns(frame.columns)}."
    )


def _time_column(cells: Values, column: Column | None) -> Column:
    column = column or infer_column(cells, None)[0]
    if column.kind not in ("date", "number"):
        raise ValueError(
            f"time must be a column of dates or numbers, but {cells.name!r} holds "
            f"{', '.join(map(repr, cells.sample[:3])) or 'no values'}."
        )
    if cells.dtype_kind in "iuf":
        first = next(iter(cells.series.dropna()), 0)
        for form, steps in EPOCHS.items():
            if 9.4e8 * steps < first < 2.2e9 * steps:  # From 2000 to 2039.
                return Column("date", form)
        if cells.dtype_kind in "iu" and re.fullmatch(_COMPACT_DATE, str(first)):
            return Column("date", "%Y%m%d")
    return column


def _written_offset(text: Any) -> float:
    """Return the seconds of a "+02:00" at the end of a date and time."""
    match = re.search(r":\d\d[.\d]* ?([+-])(\d\d):?(\d\d)?$", str(text))
    if not match:
        return 0.0
    return int(match[1] + "1") * (3600.0 * int(match[2]) + 60 * int(match[3] or 0))
