"""The table that a detector sees, as numbers that a wrapper can learn from."""

from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.utils import get_tags

from skoutlier._core.types import Array, Rows, TableLike
from skoutlier._core.validation import as_floats
from skoutlier._tables.table import Schema, Table

#: Steps that need dense values use at most this many columns of a sparse table.
MAX_DENSE_COLUMNS = 256


class Features(NamedTuple):
    """Reads a raw table by a schema, and a table of numbers as it is."""

    schema: Schema | None

    @classmethod
    def fit_transform(cls, detector: Any, X: TableLike) -> tuple[Self, Rows]:
        """Return the reader for what ``detector`` was given, and a copy of the rows."""
        if get_tags(detector).input_tags.string:
            column_kinds = getattr(detector, "column_kinds", None)
            table = Table.learn(X, column_kinds)
            return cls(table.schema), table.features().copy()
        return cls(None), as_floats(X).copy()

    def transform(self, X: TableLike) -> Rows:
        return as_floats(X) if self.schema is None else Table(X, self.schema).features()

    def sources(self, n_features: int) -> Array:
        """Return the position of the table's column that each feature comes from."""
        if self.schema is None:
            return np.arange(n_features)
        return self.schema.sources

    def labelled(self) -> list[int]:
        """Return the features that hold the codes of labels."""
        features = self.schema.features if self.schema else []
        return [j for j, feature in enumerate(features) if feature.labels is not None]

    def open_ended(self) -> list[int]:
        """Return the features in which NaN stands for an expected new value."""
        features = self.schema.features if self.schema else []
        return [j for j, feature in enumerate(features) if feature.is_open]

    def definition(self) -> dict[str, Any] | None:
        return self.schema.definition() if self.schema else None

    @classmethod
    def from_definition(cls, definition: dict[str, Any] | None) -> Self:
        return cls(Schema.from_definition(definition) if definition else None)


def fullest_columns(rows: Rows) -> Array:
    """Return the ``MAX_DENSE_COLUMNS`` columns with the most values other than zero."""
    n_values = np.asarray((rows != 0).sum(axis=0))
    return np.sort(np.argsort(-n_values, kind="stable")[:MAX_DENSE_COLUMNS])


def dense_columns(rows: Rows, columns: Array) -> Array:
    """Return some columns, listed in rising order, as C-ordered float64."""
    if len(columns) < rows.shape[1]:
        rows = rows[:, columns]
    return np.ascontiguousarray(
        rows.toarray() if sparse.issparse(rows) else rows, float
    )
