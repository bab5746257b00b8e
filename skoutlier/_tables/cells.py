"""A user's table, whatever its dtypes, as floats and as text. Each is worked out once."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from skoutlier._core.frames import select_rows, takeable, to_pandas
from skoutlier._core.types import Array, TableLike
from skoutlier._numba.compiling import read_only
from skoutlier._tables.columns import Column, is_text
from skoutlier._tables.dates import in_century_of
from skoutlier._tables.texts import FEW, Labels, as_list, as_texts, dictionary

#: What pandas infers of objects that Arrow converts without loss.
_UNMIXED = ("string", "integer", "floating", "mixed-integer-float", "boolean")


class Cells:
    """Some rows (by default all) of a DataFrame, or of an array of numbers or objects."""

    def __init__(self, X: TableLike, rows: Array | None = None) -> None:
        self.is_array = isinstance(X, np.ndarray) and X.dtype.kind in "biufO"
        self._X, self._rows = X if self.is_array else to_pandas(X), rows
        self.n_rows, self.n_columns = self._X.shape
        self.n_rows = self.n_rows if rows is None else len(rows)
        # By position and by how they were read, which changes while a table is learnt.
        self._floats: dict[tuple[int, bool, int | None], Array] = {}
        self._texts: dict[int, Labels] = {}

    def take(self, rows: Array) -> "Cells":
        """Return some rows, with what has been parsed of them."""
        cells = Cells(self._X, rows if self._rows is None else self._rows[rows])
        cells._floats = {key: floats[rows] for key, floats in self._floats.items()}
        cells._texts = {j: texts.take(rows) for j, texts in self._texts.items()}
        return cells

    def between(self, start: int, stop: int) -> "Cells":
        """Return a run of rows, at a cost that does not grow with the other rows."""
        if self._rows is not None:
            cells = Cells(self._X, self._rows[start:stop])
        else:
            cells = Cells((self._X if self.is_array else self._X.iloc)[start:stop])
        cells._floats = {key: x[start:stop] for key, x in self._floats.items()}
        cells._texts = {
            j: Labels(codes[start:stop], distinct)
            for j, (codes, distinct) in self._texts.items()
            if len(distinct) <= stop - start
        }
        return cells

    @cached_property
    def table(self) -> TableLike:
        """The DataFrame or the array. That of some rows shares no memory with the whole."""
        if self._rows is None:
            return self._X
        if self.is_array:
            return self._X[self._rows]
        frame = select_rows(self._X, self._rows).copy()
        for j, dtype in enumerate(self.dtypes):
            if isinstance(dtype, pd.CategoricalDtype):
                frame.isetitem(j, frame.iloc[:, j].cat.remove_unused_categories())
        return frame

    @cached_property
    def dtypes(self) -> list[Any]:
        """The dtype of each column."""
        return [self._X.dtype] * self.n_columns if self.is_array else [*self._X.dtypes]

    @cached_property
    def has_numbers(self) -> Array:
        """Mark the columns that have a dtype of numbers."""
        if self.is_array:
            return np.full(self.n_columns, self._X.dtype.kind in "iuf")
        return np.array([dtype.kind in "iuf" for dtype in self.dtypes], bool)

    def stored(self, j: int, rows: Array | None = None) -> Any:
        """Return (some rows of) a column as the user gave it: a Series or an array."""
        if self._rows is not None:
            rows = self._rows if rows is None else self._rows[rows]
        column = self._X[:, j] if self.is_array else takeable(self._X.iloc[:, j])
        return column if rows is None else column.take(rows)

    def column(self, j: int) -> Any:
        """Return a column as a chunked Arrow array, or if its types are mixed as a list."""
        stored = self.stored(j)
        if stored.dtype.kind == "c":
            raise ValueError(f"Complex data not supported, in column {stored.name!r}.")
        is_typed = (
            stored.dtype != object or pd.api.types.infer_dtype(stored) in _UNMIXED
        )
        if is_typed and len(stored):
            with suppress(pa.ArrowException, ValueError, TypeError, OverflowError):
                if (array := _simple(pa.array(stored, from_pandas=True))) is not None:
                    return array
        return stored.tolist()

    def numbers(self, positions: Any) -> Array:
        """Return, as float64, some columns that have a dtype of numbers."""
        if self.is_array:
            return self.table[:, positions].astype(float, copy=False)
        if len(positions) == 1:
            return self.stored(positions[0]).to_numpy(float, na_value=np.nan)[:, None]
        some = self._X.iloc[:, positions]
        some = some if self._rows is None else some.take(self._rows)
        return some.to_numpy(float, na_value=np.nan)

    def floats(self, j: int, columns: list[Column]) -> Array:
        """Return a column as :meth:`Column.read` reads each cell."""
        column = columns[j]
        key = j, column.kind == "date", column.year_column
        if key not in self._floats:
            if self.n_rows > FEW and self.has_numbers[j] and column.kind != "date":
                floats = self.numbers([j])[:, 0]
            elif isinstance(cells := self._cells(j), list):
                floats = np.array([*map(column.read, cells)], float)
            else:
                floats = column.read_all(cells)
            if column.year_column is not None:
                floats = in_century_of(floats, self.floats(column.year_column, columns))
            self._floats[key] = read_only(floats)
        return self._floats[key]

    def texts(self, j: int, column: Column) -> Labels:
        """Return a column as :meth:`Column.label` reads each cell."""
        if j not in self._texts:
            if isinstance(cells := self._cells(j), list):
                self._texts[j] = Labels.of([*map(column.label, cells)])
                return self._texts[j]
            codes, distinct = dictionary(cells)
            if _is_spelt_by_arrow(cells, column) and len(distinct) > FEW:
                merged, texts = dictionary(as_texts(distinct.cast(pa.large_string())))
                texts = texts.to_numpy(zero_copy_only=False)
            else:
                merged, texts = Labels.of([*map(column.label, as_list(distinct))])
            if len(texts) < len(distinct):
                codes = np.append(merged, -1)[codes]
            self._texts[j] = Labels(codes, texts)
        return self._texts[j]

    def strings(self, j: int, column: Column) -> Any:
        """Return the same as an Arrow array with a text for each row."""
        cells = self._cells(j)
        if not isinstance(cells, list) and _is_spelt_by_arrow(cells, column):
            return as_texts(cells.cast(pa.large_string()).combine_chunks())
        codes, texts = self.texts(j, column)
        return pa.array(texts, pa.large_string()).take(pa.array(codes, mask=codes < 0))

    def _cells(self, j: int) -> Any:
        if self.n_rows <= FEW and self._rows is None:
            # pandas fails on Arrow's views, and on dates after the year 9999.
            with suppress(NotImplementedError, OverflowError):
                return self._objects[:, j].tolist()
        return self.column(j)

    @cached_property
    def _objects(self) -> Array:
        return self._X if self.is_array else self._X.to_numpy(object)


def _is_spelt_by_arrow(cells: Any, column: Column) -> bool:
    return is_text(cells) or (pa.types.is_integer(cells.type) and not column.labels)


def _simple(array: Any) -> Any:
    """Return an Arrow array as text, numbers, timestamps or durations, or else None."""
    array = array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])
    if pa.types.is_dictionary(array.type):
        array = array.cast(array.type.value_type)
    types, stored = pa.types, array.type
    if types.is_date(stored):
        return array.cast(pa.timestamp("ms"))
    if types.is_decimal(stored):  # Arrow's own cast to floats is not exact.
        texts = array.cast(pa.string())
        return texts.cast(pa.float64()) if stored.scale else texts
    if types.is_float16(stored):
        return array.cast(pa.float32())
    is_odd = types.is_null(stored) or types.is_time(stored) or types.is_interval(stored)
    return (
        array if is_text(array) or (types.is_primitive(stored) and not is_odd) else None
    )
