"""A raw table, read: each column's cells, their parsed values, its kind and its role."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from skoutlier._core.frames import as_table, column_names, to_pandas
from skoutlier._core.types import Array, TableLike
from skoutlier._core.validation import check_columns
from skoutlier._tables.columns import Column
from skoutlier._tables.encoding import _two_dimensional
from skoutlier._tables.features import Feature
from skoutlier._tables.schema import Schema
from skoutlier._tables.values import Values


class Labels(NamedTuple):
    """A column as a dictionary, so that each distinct value is compared once."""

    #: Each row's position in ``distinct``, or -1 if its value is missing.
    codes: Array
    #: No value twice: floats for a numeric column, and else text without outer spaces.
    distinct: Array

    def counts(self) -> Array:
        """Return the number of rows of each distinct value."""
        return np.bincount(self.codes + 1, minlength=len(self.distinct) + 1)[1:]

    def spread(self, results: Array, missing: Any = 0) -> Array:
        """Give each row the result of its distinct value."""
        return np.append(results, np.array(missing, results.dtype))[self.codes]

    def positions_in(self, known: pd.Index) -> Array:
        """Return each row's position among some known values, or else -1."""
        return self.spread(known.get_indexer(self.distinct), -1)


class Table:
    """A user's rows, read by a schema. Columns are parsed on first use, and only once."""

    def __init__(self, X: TableLike, schema: Schema) -> None:
        self.schema = schema
        self.names: list[Any] = schema._names
        self.columns: list[Column] = schema._columns
        #: The cells as the user gave them, indexed like the user's table.
        self.frame = to_pandas(as_table(X, schema._labels))
        self._numbers: dict[int, Array] = {}
        self._labels: dict[int, Labels] = {}

    @classmethod
    def learn(
        cls,
        X: TableLike,
        column_kinds: Any = None,
        roles: Mapping[Any, str] | None = None,
    ) -> Self:
        """Decide what each column is, unless ``column_kinds`` or ``roles`` say so."""
        X = as_table(X)
        schema = Schema.fit(X, column_kinds)
        for j, name in enumerate(column_names(X)):
            if roles and name in roles:
                schema._columns[j] = replace(schema._columns[j], role=roles[name])
        return cls(X, schema)

    @classmethod
    def matching(cls, X: TableLike, schema: Schema) -> Self:
        """Read the schema's columns by name. One that ``X`` lacks is all missing."""
        frame = to_pandas(as_table(X))
        return cls(frame.reindex(columns=schema.names), schema)

    def __len__(self) -> int:
        return len(self.frame)

    def numbers(self, j: int) -> Array:
        """Return a numeric column as floats: NaN if missing, infinite if unreadable."""
        if j not in self._numbers:
            self._numbers[j] = self.columns[j].read(Values(self.frame.iloc[:, j]))
        return self._numbers[j]

    def block(self, positions: Sequence[int]) -> Array:
        """Return several numeric columns at once, of shape (n_rows, n_positions)."""
        block = np.empty((len(self), len(positions)), order="F")
        for place, j in enumerate(positions):
            block[:, place] = self.numbers(j)
        return block

    def labels(self, j: int) -> Labels:
        """Return a column of any kind as a dictionary. An unreadable value is missing."""
        if j not in self._labels:
            if self.columns[j].is_numeric:
                numbers = self.numbers(j)
                known = np.where(np.isinf(numbers), np.nan, numbers)
                self._labels[j] = Labels(*pd.factorize(known))
            else:
                self._labels[j] = self.texts(j)
        return self._labels[j]

    def texts(self, j: int) -> Labels:
        """Return a column of any kind as it is spelt: "5 kg" and "5kg" differ."""
        codes, values = Values(self.frame.iloc[:, j]).distinct
        merged, distinct = pd.factorize(np.array([*map(str, values)], object))
        return Labels(np.append(merged, -1)[codes], distinct)

    def cells(self, rows: Array, j: int) -> list[Any]:
        """Return what the user's table holds in some rows of a column."""
        return self.frame.iloc[:, j].take(rows).tolist()

    def values(self, rows: Array, j: int) -> list[Any]:
        """Return some cells as their column's type, if they can be read as such."""
        cells = self.cells(rows, j)
        if not self.columns[j].is_numeric:
            return cells
        pairs = zip(self.numbers(j)[rows].tolist(), cells, strict=True)
        return [self.decode(j, x) if np.isfinite(x) else cell for x, cell in pairs]

    def decode(self, j: int, value: Any) -> Any:
        """Return a float as its column's type, such as a Timestamp. A label stays."""
        if isinstance(value, str):
            return value
        return Feature(j, None, "", "value", None, None, False, self.columns[j]).decode(
            value
        )

    def take(self, rows: Array) -> "Table":
        """Return some rows, without parsing them again."""
        table = Table(self.frame.take(rows), self.schema)
        table._numbers = {j: numbers[rows] for j, numbers in self._numbers.items()}
        for j, (codes, distinct) in self._labels.items():
            table._labels[j] = Labels(codes[rows], distinct)
        return table

    def corrected(self, rows: Array, j: int, values: Array | None = None) -> "Table":
        """Return the table as if some cells held other values, or by default none.

        This shows in ``numbers``, ``labels`` and ``features``, but not in the cells.
        """
        table = Table(self.frame, self.schema)
        table._numbers, table._labels = dict(self._numbers), dict(self._labels)
        if self.columns[j].is_numeric:
            table._numbers[j] = self.numbers(j).copy()
            table._numbers[j][rows] = np.nan if values is None else values
            table._labels.pop(j, None)
            return table
        codes, distinct = self.labels(j)
        codes = codes.copy()
        codes[rows] = -1
        if values is not None:
            merged, distinct = pd.factorize(np.append(distinct, values))
            codes[rows] = merged[-len(rows) :]
        table._labels[j] = Labels(codes, distinct)
        return table

    def features(self) -> Array:
        """Return the floats that detectors of whole rows judge: ``schema.features``."""
        read = dict(self._numbers)
        for j, (codes, distinct) in self._labels.items():
            if self.columns[j].kind == "category":
                read[j] = np.append(self.columns[j]._codes(distinct), np.nan)[codes]
        return self.schema._encode(self.frame, read)


def read_table(detector: Any, X: TableLike, *, reset: bool) -> Table:
    """Validate and read a table, for a detector's ``_check_rows``.

    With ``reset`` it sets the detector's ``_schema`` and ``column_kinds_``, following
    its parameter ``column_kinds``, if it has one. A Table is not parsed again.
    """
    table = X if isinstance(X, Table) else None
    if table is not None and not reset and table.schema is detector._schema:
        return table
    if table is not None:
        X = table.frame if table.schema.labels else table.frame.to_numpy()
    is_blank = X == [] if isinstance(X, list) else getattr(X, "shape", 0) == (0, 0)
    if is_blank and not reset:
        return Table.matching(pd.DataFrame(), detector._schema)
    X = as_table(X, None if reset else detector._schema.labels)
    X = _two_dimensional(X, detector, min_rows=int(reset))
    check_columns(detector, X, reset=reset)
    if not reset:
        return Table(X, detector._schema)
    if table is None:
        table = Table.learn(X, getattr(detector, "column_kinds", None))
    detector._schema, detector.column_kinds_ = table.schema, list(table.schema.kinds)
    return table
