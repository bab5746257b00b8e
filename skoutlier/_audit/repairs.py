"""A copy of a source in which the sure repairs are made."""

import datetime
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from skoutlier._audit.files import write_table
from skoutlier._audit.listing import Listing
from skoutlier._audit.reading import Reading, Rows
from skoutlier._core.frames import is_frame, to_pandas
from skoutlier._findings.causes import VALUES
from skoutlier._findings.finding import WRONG
from skoutlier._tables.sources import sample_rows

#: For each column, the ``old`` and ``new`` cells of its repairs, indexed by position.
Changes = dict[Hashable, pd.DataFrame]


class Repairs:
    """The sure repairs among an audit's findings."""

    def __init__(
        self, rows: Rows, reading: Reading, check: Any, listing: Listing
    ) -> None:
        self._rows, self._reading = rows, reading
        names = [
            c.name for c in listing.causes if (c.scope, c.level) == (VALUES, WRONG)
        ]
        lines = listing.lines[listing.lines["cause"].isin(names)]
        findings = listing.findings(lines)
        expected = pd.Series([f.expected for f in findings], lines.index, dtype=object)
        #: The lines of the listing that are repaired.
        self.lines = lines.loc[[finding.is_sure for finding in findings]]
        self._changes: Changes = {}
        for j, some in self.lines.groupby("j"):
            name, table = check.columns[j], check.judge.usual
            old = listing.rows[name].loc[some["row"]].astype(object)
            pairs = zip(old, expected[some.index], strict=True)
            new = [_like(cell, value, table, j) for cell, value in pairs]
            self._changes[name] = pd.DataFrame(
                {"old": old, "new": pd.Series(new, old.index, dtype=object)}
            )

    def table(self) -> Any:
        """Return the repaired table, of the source's own type where it is a table."""
        given = self._rows.given
        if isinstance(given, pd.DataFrame):
            return _repair_frame(given, 0, self._changes)
        if hasattr(given, "map_partitions"):
            starts = np.cumsum([0, *given.map_partitions(len).compute()])
            return given.map_partitions(
                _Partitions(starts, self._changes),
                meta=given._meta,
                enforce_metadata=False,
            )
        if is_frame(given):
            return self._repair_columns(nw.from_native(given)).to_native()
        if isinstance(given, np.ndarray) and given.ndim == 2:
            frame = _repair_frame(pd.DataFrame(given), 0, self._changes)
            # Whole numbers beside a missing value become floats.
            is_same = (
                frame.dtypes == given.dtype
            ).all() or given.dtype.kind not in "iu"
            return frame.to_numpy(given.dtype if is_same else float, na_value=np.nan)
        with self._open() as source:
            return _repair_frame(sample_rows(source, 10**12), 0, self._changes)

    def write(self, path: Path) -> None:
        """Write the repaired copy. That of a text file keeps every other byte."""
        source = self._rows.source
        if hasattr(source, "write_copy"):
            cells = {
                (row, name): "" if new is None else new
                for name, change in self._changes.items()
                for row, new in change["new"].items()
            }
            source.write_copy(path, cells)
        else:
            write_table([self.table()], path)

    def _open(self) -> Any:
        names = self._rows.source.layout.names
        return self._reading.open(self._rows.given, ignore=(), columns=names)

    def _repair_columns(self, frame: Any) -> Any:
        for name, change in self._changes.items():
            positions, column = change.index.to_list(), frame[name]
            _check_unchanged(
                to_pandas(frame[positions, [name]].to_native())[name], change
            )
            dtype = column.dtype
            column = column.cast(nw.String) if dtype == nw.Categorical else column
            new = nw.new_series(
                name, change["new"].tolist(), column.dtype, backend=frame.implementation
            )
            frame = frame.with_columns(column.scatter(positions, new).cast(dtype))
        return frame


def _like(cell: Any, value: Any, table: Any, j: int) -> Any:
    """Return a repair in the type or the spelling of the cell that it replaces."""
    if value is None or isinstance(cell, str):
        return value if value is None else table.spell(j, value)
    if isinstance(cell, int | np.integer) and isinstance(value, float):
        return int(value) if value.is_integer() else value
    is_day = isinstance(cell, datetime.date) and not isinstance(cell, datetime.datetime)
    return value.date() if is_day else value


class _Partitions:
    """Repairs a partition of a Dask DataFrame, which tells its number."""

    def __init__(self, starts: Any, changes: Changes) -> None:
        self._starts, self._changes = starts, changes

    def __call__(self, frame: pd.DataFrame, partition_info: Any = None) -> pd.DataFrame:
        start = self._starts[partition_info["number"]]
        return _repair_frame(frame, start, self._changes)


def _repair_frame(frame: pd.DataFrame, start: int, changes: Changes) -> pd.DataFrame:
    """Return a repaired copy of the source's rows from position ``start`` on."""
    frame = frame.copy()
    for name, change in changes.items():
        change = change[(change.index >= start) & (change.index < start + len(frame))]
        places = change.index.to_numpy() - start
        _check_unchanged(frame[name].iloc[places], change)
        frame[name] = _with_cells(frame[name], places, change["new"]).array
    return frame


def _with_cells(column: pd.Series, places: Any, new: pd.Series) -> pd.Series:
    """Set some cells. The column keeps its type, unless that cannot hold them."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        column = column.cat.add_categories(
            pd.Index(new.dropna()).difference(dtype.categories)
        )
    elif dtype.kind in "iu" and any(isinstance(value, float) for value in new):
        column = column.astype(float)
    elif dtype.kind in "iub" and new.hasnans:
        column = column.convert_dtypes()
    column = column.copy()
    column.iloc[places] = pd.array(new.to_numpy(), column.dtype)
    return column


def _check_unchanged(cells: pd.Series, change: pd.DataFrame) -> None:
    if [*map(str, cells.astype(object))] != [*map(str, change["old"])]:
        raise ValueError("The table has changed since it was audited: audit it again.")
