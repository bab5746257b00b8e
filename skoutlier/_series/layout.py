"""Reading a table as series: its times, its keys and its value columns."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skoutlier._core.frames import name_columns
from skoutlier._core.types import Array
from skoutlier._series.holidays import holiday_columns, marks
from skoutlier._series.readings import Readings
from skoutlier._tables.columns import Column
from skoutlier._tables.table import Schema, Table

#: Sums of values up to this size cannot overflow.
_LARGEST = 1e290
#: A series' values in the columns of ``by``, as text, so that 101 and "101" are one.
Key = tuple[str | None, ...]


class Observations(NamedTuple):
    """A table's rows. A value that cannot be read is missing, and is marked."""

    #: The user's table, and the same with the levels of its index as further columns.
    frame: Any
    table: Table
    readings: Readings
    is_unreadable: Array
    #: Each row's position among ``keys``, and the keys as the table holds them.
    series: Array
    keys: list[Key]
    key_cells: list[tuple[Any, ...]]

    def each_series(self, has_time: Array) -> Iterator[tuple[Key, Array]]:
        """Yield each series' key, and those of its rows that have a time, in its order."""
        rows = np.flatnonzero(has_time)
        rows = rows[np.lexsort((self.readings.times[rows], self.series[rows]))]
        for part in np.split(rows, np.flatnonzero(np.diff(self.series[rows])) + 1):
            if len(part):
                yield self.keys[self.series[part[0]]], part


@dataclass
class Layout:
    """Where the columns are, and how to read them. The index's levels come last."""

    time_position: int | None
    key_positions: list[int]
    value_positions: list[int]
    #: The labels of the columns and then of the levels, if any is used.
    names: list[Any]
    schema: Schema
    #: The last value columns, which name holidays, each with an ordinary day's text.
    holidays: list[Any] = field(default_factory=list)

    @classmethod
    def learn(cls, frame: Any, time: Any, by: Any) -> tuple["Layout", Observations]:
        """Find the columns in the first rows, and read these."""
        by = [] if by is None else by if isinstance(by, list) else [by]
        keys = [_position(frame, name, "by") for name in by]
        time = (
            _find_time(frame, keys) if time is None else _position(frame, time, "time")
        )
        flat = _flat(frame, [time, *keys])
        roles = {flat.columns[j]: "series" for j in keys}
        if time is not None:
            roles[flat.columns[time]] = "time"
        table = Table.learn(flat, roles=roles)
        names = [*frame.columns, *frame.index.names][: flat.shape[1]]
        if time is not None and not table.columns[time].is_numeric:
            cells = flat.iloc[:, time].dropna()[:3].tolist()
            raise ValueError(
                f"time must be a column of dates or numbers, but {names[time]!r} holds "
                f"{', '.join(map(repr, cells)) or 'no values'}."
            )
        others = [j for j in range(frame.shape[1]) if j != time and j not in keys]
        values = [j for j in others if _has_numbers(table.columns[j])]
        holidays = holiday_columns(table, others, time, keys)
        if not (values := [j for j in values if j not in dict(holidays)]):
            raise ValueError("X has no column of numbers, besides its time and keys.")
        values += dict(holidays)
        if left_out := [names[j] for j in sorted({*others} - {*values})]:
            warnings.warn(
                f"Only numbers are judged, which leaves out {name_columns(left_out)}. "
                "A column that tells series apart belongs in the parameter by.",
                stacklevel=2,
            )
        layout = cls(time, keys, values, names, table.schema, holidays)
        return layout, layout._observe(frame, table)

    @property
    def time_column(self) -> Column:
        """How the times are read. Positions are plain numbers."""
        position = self.time_position
        return Column() if position is None else self.schema.columns[position]

    @property
    def is_dated(self) -> bool:
        """Whether the times are dates, and so have days and weeks."""
        return self.time_column.kind == "date"

    def read(self, frame: Any) -> Observations:
        """Return a table's rows. With no column of times, they are the positions."""
        flat = _flat(frame, [self.time_position, *self.key_positions])
        is_lost = isinstance(frame.index, pd.RangeIndex) and not frame.index.name
        if flat.shape[1] != len(self.names) or (flat is not frame and is_lost):
            raise ValueError("X lacks the index that held its times or keys in fit.")
        return self._observe(frame, Table(flat, self.schema))

    def key_of(self, cells: tuple[Any, ...]) -> Key:
        """Return the key of a series, given its cells in the columns of ``by``."""
        columns = (self.schema.columns[j] for j in self.key_positions)
        return tuple(map(Column.label, columns, cells))

    def as_times(self, seconds: Array) -> Any:
        """Return times as dates in the column's zone, or else as the numbers they are."""
        if not self.is_dated:
            return seconds
        times = pd.DatetimeIndex(np.round(seconds * 1e6).astype("M8[us]"))
        zone = self.time_column.zone
        return times.tz_localize("UTC").tz_convert(zone) if zone else times

    def _observe(self, frame: Any, table: Table) -> Observations:
        times, offsets = np.arange(float(len(table))), np.zeros(len(table))
        if self.time_position is not None:
            times = table.numbers(self.time_position)
            times = np.where(np.isinf(times), np.nan, times)
            if self.is_dated:
                offsets = np.nan_to_num(table.offsets(self.time_position))
        n_numeric = len(self.value_positions) - len(self.holidays)
        values = table.block(self.value_positions[:n_numeric]).T
        if self.holidays:
            values = np.vstack([values, *(marks(table, *one) for one in self.holidays)])
        is_unreadable = np.isinf(values)
        values = np.where(is_unreadable, np.nan, values.clip(-_LARGEST, _LARGEST))
        series = np.zeros(len(table), int)
        keys: list[Key] = [()]
        for j in self.key_positions:
            codes, distinct = table.texts(j)
            texts = [None, *distinct]
            series, pairs = pd.factorize(series * len(texts) + codes + 1)
            keys = [(*keys[p // len(texts)], texts[p % len(texts)]) for p in pairs]
        firsts = np.unique(series, return_index=True)[1]
        cells = list(
            zip(*(table.cells(firsts, j) for j in self.key_positions), strict=True)
        )
        readings = Readings(times, offsets, values)
        return Observations(
            frame, table, readings, is_unreadable, series, keys, cells or keys
        )

    def definition(self) -> dict[str, Any]:
        """Return the fields as plain values."""
        return vars(self) | {"schema": self.schema.definition()}

    @classmethod
    def from_definition(cls, definition: dict[str, Any]) -> "Layout":
        """Undo :meth:`definition`."""
        schema: dict[str, Any] = {
            "schema": Schema.from_definition(definition["schema"])
        }
        return cls(**definition | schema)


def _flat(frame: Any, positions: list[int | None]) -> Any:
    """Return a table with its index's levels as further columns, if one of them is used."""
    if all(j is None or j < frame.shape[1] for j in positions):
        return frame
    return pd.concat([frame.reset_index(drop=True), _levels(frame)], axis=1)


def _levels(frame: Any) -> Any:
    names = [f"index level {level}" for level in range(frame.index.nlevels)]
    return frame.index.set_names(names).to_frame(index=False)


def _has_numbers(column: Column) -> bool:
    is_row_number = column.kind == "id" and column.is_code
    return column.kind in ("number", "counter", "empty") or is_row_number


def _find_time(frame: Any, keys: list[int]) -> int | None:
    """Return the position of the index's times, or else of the one column of dates."""
    times, names = [], [*frame.columns, *frame.index.names]
    if not isinstance(frame.index, pd.RangeIndex):
        levels = enumerate(Table.learn(_levels(frame)).columns, frame.shape[1])
        times = [j for j, c in levels if c.kind == "date" or c.form == "duration"]
    if not set(times) - set(keys):
        times = np.flatnonzero(Table.learn(frame).schema.is_date).tolist()
    times = [j for j in times if j not in keys]
    if len(times) > 1:
        listed = name_columns(names[j] for j in times)
        raise ValueError(f"There are dates in {listed}: give one of them as time.")
    return times[0] if times else None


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
