"""A copy of a source in which the sure repairs are made."""

import datetime
import operator
from collections.abc import Callable, Hashable
from functools import cache, partial
from pathlib import Path
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd

from skoutlier._audit.files import FORMATS, TableWriter
from skoutlier._audit.listing import Listing
from skoutlier._audit.reading import Reading, Rows
from skoutlier._core.files import atomic_path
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
        lines = lines.loc[[finding.is_sure for finding in findings]]
        self._changes: Changes = {}
        #: The labels of the listing's lines that are repaired.
        self.lines = lines.index[:0]
        for j, some in lines.groupby("j"):
            name, spell = check.columns[j], cache(partial(check.judge.usual.spell, j))
            old = listing.rows[name].loc[some["row"]].astype(object)
            new = [*map(partial(_like, spell), old, expected[some.index])]
            change = pd.DataFrame(
                {"old": old, "new": pd.Series(new, old.index, object)}
            )
            is_changed = np.array([*map(operator.is_not, old, new)])
            self._changes[name] = change[is_changed]
            self.lines = self.lines.append(some.index[is_changed])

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
        """Write the repaired copy. In the source's own format, nothing else changes."""
        source, wanted = self._rows.source, _format_of(path.name)
        cells = {
            (row, name): new
            for name, change in self._changes.items()
            for row, new in change["new"].items()
        }
        is_own = (
            wanted in (None, _format_of(source.name) or wanted) and wanted != ".parquet"
        )
        if hasattr(source, "write_copy") and is_own:
            source.write_copy(path, cells)
        elif hasattr(source, "write_parquet") and wanted == ".parquet":
            source.write_parquet(path, cells)
        elif path.suffix.lower() in FORMATS:
            with self._open() as whole, atomic_path(path) as draft:
                writer = _Writer(draft, self._changes)
                whole.scan(lambda: writer, "writing the repaired copy")
        else:
            raise ValueError(
                f"The repaired copy of {source.name} must end in .csv, .tsv, .parquet or "
                ".jsonl."
            )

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
                str(name),
                change["new"].tolist(),
                column.dtype,
                backend=frame.implementation,
            )
            frame = frame.with_columns(column.scatter(positions, new).cast(dtype))
        return frame


def _like(spell: Callable[[Any], str], cell: Any, value: Any) -> Any:
    """Return a repair in the type or the spelling of the cell that it replaces.

    A cell that no label can replace, such as bytes or a list, is returned as it is.
    """
    if value is None or isinstance(cell, str):
        return value if value is None else spell(value)
    if isinstance(value, str):  # A category's labels are text, whatever its cells are.
        number = (
            pd.to_numeric(value, errors="coerce")
            if type(cell) in (int, float)
            else np.nan
        )
        return cell if np.isnan(number) else np.array(number).item()
    if isinstance(cell, int | np.integer) and isinstance(value, float):
        return int(value) if value.is_integer() else value
    is_day = isinstance(cell, datetime.date) and not isinstance(cell, datetime.datetime)
    return value.date() if is_day else value


def _format_of(name: str) -> str | None:
    """Return the ending that tells a file's format, even if it is compressed."""
    known = dict(zip(FORMATS, FORMATS, strict=True)) | {".xlsx": ".xlsx"}
    known |= dict.fromkeys([".json", ".ndjson"], ".jsonl")
    return next(filter(None, map(known.get, Path(name.lower()).suffixes[::-1])), None)


class _Writer(TableWriter):
    """Repairs the chunks of a pass, and writes them."""

    def __init__(self, path: Path, changes: Changes) -> None:
        super().__init__(path)
        self._changes = changes

    def add(self, chunk: pd.DataFrame) -> None:
        super().add(_repair_frame(chunk, chunk.index[0], self._changes))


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
        column = _with_cells(frame[name], places, change["new"])
        frame.isetitem(frame.columns.get_loc(name), column)
    return frame


def _with_cells(column: pd.Series, places: Any, new: pd.Series) -> pd.Series:
    """Set some cells. The column keeps its type, unless that cannot hold them."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        added = [
            label for label in new.dropna().unique() if label not in dtype.categories
        ]
        column = column.cat.add_categories(added) if added else column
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
