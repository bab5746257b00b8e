"""A raw table, read: each column's cells, their parsed values, its kind and its role."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from skoutlier._core.frames import (
    as_table,
    column_labels,
    column_names,
    is_frame,
    plain_numbers,
    to_pandas,
)
from skoutlier._core.types import Array, TableLike
from skoutlier._core.validation import check_columns, two_dimensional
from skoutlier._numba.compiling import read_only
from skoutlier._tables.cells import Cells
from skoutlier._tables.date_parsing import written_offset
from skoutlier._tables.dates import local_seconds
from skoutlier._tables.features import feature_matrix
from skoutlier._tables.hashing import hash_rows, hash_values
from skoutlier._tables.learning import chosen_kinds, learn_columns
from skoutlier._tables.schema import Schema
from skoutlier._tables.spelling import spell
from skoutlier._tables.texts import FEW, Labels, as_list

__all__ = ["Labels", "Schema", "Table", "read_table"]


class Table:
    """A user's rows, read by a schema. Columns are parsed on first use, and only once."""

    def __init__(self, X: TableLike | Cells, schema: Schema) -> None:
        self.schema, self.names, self.columns = schema, schema.names, schema.columns
        if not isinstance(X, Cells):
            X = Cells(two_dimensional(as_table(X, schema.labels)))
        if X.n_columns != len(self.columns):
            raise ValueError(f"X has {X.n_columns} columns, not {len(self.columns)}.")
        self._cells = X
        self._original: Table | None = None
        # By position: the corrected columns, and the dictionaries of numbers.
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
        X = two_dimensional(as_table(X))
        if 0 in X.shape:
            raise ValueError(f"X needs at least a row and a column, got {X.shape}.")
        cells, names = Cells(X), column_names(X)
        roles = roles or {}
        role_of = {j: roles[name] for j, name in enumerate(names) if name in roles}
        chosen = chosen_kinds(column_kinds, names, by_label=is_frame(X))
        columns = learn_columns(cells, names, chosen, role_of)
        return cls(cells, Schema(columns, column_labels(X)))

    @classmethod
    def matching(cls, X: TableLike, schema: Schema) -> Self:
        """Read the schema's columns by name. One that ``X`` lacks is all missing."""
        frame = to_pandas(as_table(X))
        if column_labels(frame) != schema.names:
            frame = frame.loc[:, ~frame.columns.duplicated()].reindex(
                columns=schema.names
            )
        return cls(frame, schema)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the rows' own cells: nothing parsed, and no corrections."""
        return Table, (self._cells.table, self.schema)

    def __len__(self) -> int:
        return self._cells.n_rows

    @property
    def original(self) -> "Table":
        """The table before any correction."""
        return self if self._original is None else self._original

    @property
    def frame(self) -> Any:
        """The cells as the user gave them, indexed like the user's table."""
        return to_pandas(self._cells.table)

    def numbers(self, j: int) -> Array:
        """Return a numeric column as floats: NaN if missing, infinite if unreadable."""
        if j in self._numbers:
            return self._numbers[j]
        return self._cells.floats(j, self.columns)

    def block(self, positions: Sequence[int] | Array) -> Array:
        """Return several numeric columns at once, of shape (n_rows, n_positions)."""
        positions = np.asarray(positions, int)
        block = np.empty((len(self), len(positions)), order="F")
        is_direct = np.zeros(len(positions), bool)
        if self._cells.is_array or len(positions) > FEW:
            is_number = self._cells.has_numbers & ~self.schema.is_date
            is_number[list(self._numbers)] = False
            is_direct = is_number[positions]
            block[:, is_direct] = self._cells.numbers(positions[is_direct])
        for place in np.flatnonzero(~is_direct).tolist():
            block[:, place] = self.numbers(int(positions[place]))
        return block

    def labels(self, j: int) -> Labels:
        """Return a column of any kind as a dictionary. An unreadable value is missing."""
        if j not in self._labels:
            if not self.columns[j].is_numeric:
                return self.texts(j)
            numbers = self.numbers(j)
            known = np.where(np.isinf(numbers), np.nan, numbers)
            self._labels[j] = Labels(*pd.factorize(known))
        return self._labels[j]

    def texts(self, j: int) -> Labels:
        """Return a column of any kind as it is spelt: "5 kg" and "5kg" differ."""
        return self._cells.texts(j, self.columns[j])

    def strings(self, j: int) -> Any:
        """Return each row's text in an Arrow array, which for ids is quicker than texts."""
        return self._cells.strings(j, self.columns[j])

    def offsets(self, j: int) -> Array:
        """Return the seconds from UTC to each date's local clock."""
        if self.columns[j].has_offsets:
            texts = self.texts(j)
            return texts.spread(np.array([*map(written_offset, texts.distinct)], float))
        seconds = np.nan_to_num(self.numbers(j), posinf=0, neginf=0)
        return np.rint(local_seconds(seconds, self.columns[j].zone) - seconds)

    def cells(self, rows: Array, j: int) -> list[Any]:
        """Return what the user's table holds in some rows of a column."""
        return as_list(self._cells.stored(j, rows))

    def values(self, rows: Array, j: int) -> list[Any]:
        """Return some cells as their column's type, if they can be read as such."""
        cells, column = self.cells(rows, j), self.columns[j]
        if not column.is_numeric:
            return cells
        floats = self._cells.floats(j, self.columns)[rows].tolist()
        return [
            column.decode(x) if np.isfinite(x) else cell
            for x, cell in zip(floats, cells, strict=True)
        ]

    def decode(self, j: int, value: Any) -> Any:
        """Return a float as its column's type, such as a Timestamp. A label stays."""
        return value if isinstance(value, str) else self.columns[j].decode(value)

    def spell(self, j: int, value: Any) -> str:
        """Write a decoded value as the column's other cells are written."""
        column = self.columns[j]
        if isinstance(value, str) or not column.is_numeric:
            return str(value)
        value, floats = column.read(value), self._cells.floats(j, self.columns)
        same = np.flatnonzero(floats == value)[:FEW]
        rows = same if len(same) else np.flatnonzero(np.isfinite(floats))[:500]
        texts = Counter(map(column.label, self.cells(rows, j))).most_common()
        examples = [str(text) for text, _ in texts]
        return examples[0] if len(same) else spell(value, column, examples)

    def features(self) -> Array:
        """Return the floats that detectors of whole rows judge: ``schema.features``.

        A date is in seconds, and a label is a code from 0 up, by falling frequency. A
        missing value is NaN, an unseen label -1, and an unreadable value infinite.
        """
        is_plain = len(self.schema.plain) == len(self.columns) and not self._numbers
        if is_plain and (numbers := plain_numbers(self._cells.table)) is not None:
            dtype = np.float32 if numbers.dtype.char == "f" else np.float64
            return read_only(np.ascontiguousarray(numbers, dtype))
        return read_only(feature_matrix(self))

    def take(self, rows: Array) -> "Table":
        """Return some rows, by their positions, without parsing them again."""
        rows = np.asarray(rows, np.intp)
        table = Table(self._cells.take(rows), self.schema)
        if self._original is not None:
            table._original = Table(table._cells, self.schema)
        table._numbers = {j: numbers[rows] for j, numbers in self._numbers.items()}
        table._labels = {j: labels.take(rows) for j, labels in self._labels.items()}
        return table

    def between(self, start: int, stop: int) -> "Table":
        """Return a run of rows. Unless they are corrected, nothing is copied."""
        if stop - start == len(self):
            return self
        if self._original is not None:
            return self.take(np.arange(start, stop))
        return Table(self._cells.between(start, stop), self.schema)

    def detached(self) -> "Table":
        """Return some rows from ``take`` as a table that a model may keep.

        It shares no memory with the table that they came from, and is not corrected.
        """
        cells = self._cells.table
        if self._cells.is_array:  # The checks read it column by column.
            cells = np.asfortranarray(cells)
        return Table(Cells(cells), self.schema)

    def hashes(self, j: int) -> Array:
        """Return a uint64 for each cell, 0 if missing, and the same for 5, 5.0 and "5"."""
        return hash_values(self.original, j)

    def sample(self, size: int) -> Array:
        """Return the positions of up to ``size`` rows, as if drawn at random.

        The rows and their order depend on their values, and not on the table's order.
        """
        size = min(size, len(self))
        return self.original._shuffled[np.arange(size) * len(self) // max(size, 1)]

    def corrected(self, rows: Array, j: int, values: Array | None = None) -> "Table":
        """Return the table as if some cells held other values, or by default none.

        This shows in ``numbers``, ``labels`` and ``features``, but not in the cells.
        """
        table = Table(self._cells, self.schema)
        table._original = self.original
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
            merged, more = pd.factorize(np.append(distinct, np.asarray(values, object)))
            codes[rows], distinct = merged[len(distinct) :], more
        table._labels[j] = Labels(codes, distinct)
        return table

    @cached_property
    def _shuffled(self) -> Array:
        return np.argsort(hash_rows(self))


def read_table(detector: Any, X: TableLike, *, reset: bool) -> Table:
    """Validate and read a table, for a detector's ``_check_rows``.

    With ``reset`` it sets the detector's ``_schema`` and ``column_kinds_``, following
    its parameter ``column_kinds``, if it has one. A Table is not parsed again.
    """
    table = X if isinstance(X, Table) else None
    if table is not None:
        if not reset and table.schema is detector._schema:
            return table
        X = table._cells.table
    is_blank = X == [] if isinstance(X, list) else getattr(X, "shape", 0) == (0, 0)
    if is_blank and not reset:
        return Table.matching(pd.DataFrame(), detector._schema)
    X = as_table(X, None if reset else detector._schema.labels)
    X = two_dimensional(X, detector, min_rows=int(reset))
    check_columns(detector, X, reset=reset)
    if not reset:
        return Table(Cells(X), detector._schema)
    if table is None:
        table = Table.learn(X, getattr(detector, "column_kinds", None))
    detector._schema, detector.column_kinds_ = table.schema, list(table.schema.kinds)
    return table
