"""How an audit opens its sources, and which of their rows it holds."""

import os
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skoutlier._core.chunks import Accumulator, Result
from skoutlier._core.frames import name_columns
from skoutlier._core.types import Array
from skoutlier._detectors.raw_table_base import sample_size
from skoutlier._tables.sources import Source, open_source, sample_rows
from skoutlier._tables.sources.sampling import join_rows


class Reading(NamedTuple):
    """The keywords that say what to read. They hold for a source and its reference."""

    table: str | None = None
    sheet: str | None = None
    encoding: str | None = None
    separator: str | None = None
    key: Hashable | None = None
    ignore: Sequence[Hashable] = ()
    keep: Sequence[Hashable] = ()

    def check(self, *sources: Any) -> None:
        """Refuse what cannot be read so."""
        if self.table is not None and not any(map(_is_database, sources)):
            raise ValueError("table= is for a database URL, such as sqlite:///shop.db.")
        if sum(isinstance(source, str) and source == "-" for source in sources) > 1:
            raise ValueError("Standard input can be read only once.")

    def open(self, source: Any, **more: Any) -> AbstractContextManager[Source]:
        """Open a source. Only a database is asked for ``table``."""
        options: dict[str, Any] = self._asdict() | {"table": None} | more
        if self.table is not None and _is_database(source):
            options["table"] = self.table
        return open_source(source, **options)


class Rows:
    """An opened source, and a sample that holds all of a small table or a time series.

    Rows go by their positions. A table that the sample holds is not read again.
    """

    def __init__(self, given: Any, source: Source, is_series: bool) -> None:
        self.given, self.source = given, source
        size = 10**12 if is_series else sample_size(len(source.layout.columns))
        self.sample = sample_rows(source, size)
        self.n_rows = source.n_rows or 0
        self.is_whole = len(self.sample) == self.n_rows
        self.is_stored = isinstance(given, str | os.PathLike) or _is_database(given)
        self._held = [self.sample]
        self._index = given.index if isinstance(given, pd.DataFrame) else None

    def scan(self, start: Callable[[], Accumulator[Result]], purpose: str) -> Result:
        """Run one pass, as a Source does."""
        if not self.is_whole:
            return self.source.scan(start, purpose)
        accumulator = start()
        accumulator.add(self.sample)
        return accumulator.finish()

    def positions(self, ids: Any) -> Array:
        """Turn the row ids of a pass into positions."""
        ids = np.asarray(ids, int)
        return ids if self.is_whole else self.source.positions(ids)

    def pick(self, is_wanted: Callable[[pd.DataFrame], Array]) -> pd.DataFrame:
        """Return the rows that a function marks. Its chunks are indexed by position."""
        positions = np.asarray if self.is_whole else self.source.positions
        return self.scan(partial(_Picker, is_wanted, positions), "finding some rows")

    def hold(self, rows: pd.DataFrame) -> None:
        """Keep some rows that a pass has met, to spare ``at`` another."""
        self._held += [rows] * (len(rows) > 0 and not self.is_whole)

    def at(self, positions: Array) -> pd.DataFrame:
        """Return the rows at some positions, and forget the others that were held."""
        parts = []
        for rows in self._held:
            parts.append(rows[rows.index.isin(positions)])
            positions = np.setdiff1d(positions, parts[-1].index, assume_unique=True)
        if len(positions):
            parts.append(self.pick(lambda chunk: chunk.index.isin(positions)))
        self._held = [self.sample]
        return join_rows(parts)

    def index(self, positions: Any) -> pd.Index:
        """Return a DataFrame's own labels for some rows, and else their positions."""
        return pd.Index(positions) if self._index is None else self._index[positions]

    def numbers(self, positions: Any) -> pd.Index:
        """Return what a reader calls some rows: in a file or a database, 1 is the first."""
        return self.index(np.asarray(positions, int) + self.is_stored)


def require_columns(needed: list[Hashable], given: list[Hashable]) -> None:
    """Refuse a source that lacks columns without which a model cannot judge at all."""
    if missing := [name for name in needed if name not in given]:
        raise ValueError(f"The table lacks the model's {name_columns(missing)}.")


def _is_database(source: Any) -> bool:
    is_url = isinstance(source, str) and "://" in source
    return is_url or type(source).__module__.startswith("sqlalchemy")


class _Picker:
    def __init__(self, is_wanted: Callable[..., Array], positions: Any) -> None:
        self._is_wanted, self._positions = is_wanted, positions
        self._rows: list[pd.DataFrame] = []

    def add(self, chunk: pd.DataFrame) -> None:
        chunk = chunk.set_axis(self._positions(chunk.index.to_numpy()))
        self.merge(chunk[self._is_wanted(chunk)])

    def merge(self, result: pd.DataFrame) -> None:
        self._rows += [result] * bool(result.shape[1])  # An empty partition has none.

    def finish(self) -> pd.DataFrame:
        return join_rows(self._rows) if self._rows else pd.DataFrame()
