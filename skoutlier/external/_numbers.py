"""A source as rows of finite numbers, checked to be the same in every pass."""

from collections.abc import Callable, Hashable
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from skoutlier._core.chunks import Accumulator, Result
from skoutlier._core.frames import name_columns
from skoutlier._core.lookup import fingerprints
from skoutlier._core.types import Array
from skoutlier._detectors.cells.source import Chunk
from skoutlier._tables.sources.base import PARTITION_STRIDE, Source, changed
from skoutlier._tables.sources.file import FileSource
from skoutlier._tables.sources.layout import Layout
from skoutlier._tables.sources.lines import BrokenLine
from skoutlier.external._files import TextNumbers, is_broken


class NumberSource:
    """Wraps a source, so that accumulators get a ``Chunk`` in place of each DataFrame."""

    def __init__(self, source: Source, n_jobs: int | None) -> None:
        self._source, self._n_jobs = source, n_jobs
        self.n_columns = len(source.layout.columns)
        self._checksum: int | None = None
        self._as_numbers = TextNumbers() if isinstance(source, FileSource) else None

    @property
    def n_rows(self) -> int | None:
        n_rows = self._source.n_rows
        return n_rows and n_rows - len(self._source.broken_lines)

    def scan(self, start: Callable[[], Accumulator[Result]], purpose: str) -> Result:
        checked = partial(
            _Converter,
            start,
            self._source.layout,
            self._source.broken_lines,
            self._as_numbers,
            self._n_jobs,
        )
        result, checksum = self._source.scan(checked, purpose)
        if self._checksum not in (None, checksum):
            raise changed("it has as many rows as before, but other values")
        self._checksum = checksum
        return result


class _Converter:
    """Converts the chunks for another accumulator, and sums their rows' hashes."""

    def __init__(
        self,
        start: Callable[[], Accumulator[Any]],
        layout: Layout,
        broken_lines: list[BrokenLine],
        as_numbers: TextNumbers | None,
        n_jobs: int | None,
    ) -> None:
        self._inner, self._layout, self._n_jobs = start(), layout, n_jobs
        self._broken_lines, self._as_numbers = broken_lines, as_numbers
        self._checksum = 0

    def add(self, frame: pd.DataFrame) -> None:
        if self._as_numbers:
            measured = self._layout.columns
            numbers = self._as_numbers(frame.loc[:, measured])
            # A cell that is no number stays, so that the error can show it.
            if (is_text := numbers.isin([np.inf, -np.inf])).any(axis=None):
                numbers = numbers.astype(object).mask(is_text, frame)
            frame = pd.concat([numbers, frame.drop(columns=measured)], axis=1)
        gaps = np.flatnonzero(is_broken(frame, self._broken_lines))
        for start, stop in zip([0, *(gaps + 1)], [*gaps, len(frame)], strict=True):
            if start < stop:  # The rows of a Chunk have consecutive ids.
                self._add_run(frame.iloc[start:stop])

    def _add_run(self, frame: pd.DataFrame) -> None:
        first_id = int(frame.index[0])
        if self._layout.may_hold_ids and first_id == 0:
            _refuse_ids(frame)
        rows = _finite_numbers(frame, self._layout)
        self._checksum += int(fingerprints(rows, self._n_jobs).sum(dtype=np.uint64))
        self._inner.add(Chunk(rows, first_id, frame))

    def merge(self, result: tuple[Any, int]) -> None:
        inner_result, checksum = result
        self._inner.merge(inner_result)
        self._checksum += checksum

    def finish(self) -> tuple[Any, int]:
        return self._inner.finish(), self._checksum % 2**64


def _refuse_ids(frame: pd.DataFrame) -> None:
    """Refuse whole numbers that tell all of the first rows apart, as ids would."""
    whole = frame.select_dtypes("integer")
    if whole.shape[1] and not whole.duplicated().any():
        raise ValueError(
            f"The view's {name_columns(whole.columns)} may be ids, which would swamp "
            "the distances. Name the id with key=, or what to measure with columns=."
        )


def _finite_numbers(frame: pd.DataFrame, layout: Layout) -> Array:
    def refuse(column: Hashable, row: Any, what: str, advice: str) -> ValueError:
        where = f"row {frame.index[row] % PARTITION_STRIDE}"
        if layout.key is not None:
            where = (
                f"the row whose {layout.key!r} is {frame[layout.key].tolist()[row]!r}"
            )
        return ValueError(
            f"The {name_columns([column])} holds {what} in {where}. {advice}"
        )

    measured = frame.iloc[:, : len(layout.columns)]  # The key comes last.
    for position, dtype in enumerate(measured.dtypes):
        if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
            continue
        column = measured.iloc[:, position]
        if (row := _first_non_number(column)) is not None:
            raise refuse(
                column.name,
                row,
                f"{column.tolist()[row]!r:.60}, which is no number,",
                "Distances need numbers: choose the columns that hold them with columns=.",
            )
        measured.isetitem(position, column.to_numpy(np.float64, na_value=np.nan))
    rows = np.ascontiguousarray(measured.to_numpy(np.float64))
    if not np.isfinite(rows).all():
        row, position = np.argwhere(~np.isfinite(rows))[0]
        is_missing = np.isnan(rows[row, position])
        raise refuse(
            layout.columns[position],
            row,
            "a missing value (NULL or NaN)" if is_missing else "infinity",
            "Fill or filter out such rows first, or leave the column out.",
        )
    return rows


def _first_non_number(column: pd.Series) -> int | None:
    if column.dtype.kind in "biuf":
        return None
    values, numbers = column.tolist(), (Real, Decimal, np.bool_)
    if all(issubclass(kind, numbers) for kind in set(map(type, values))):
        return None  # The usual case, without a loop in Python.
    is_other = column.notna() & np.array([not isinstance(v, numbers) for v in values])
    return int(is_other.argmax()) if is_other.any() else None
