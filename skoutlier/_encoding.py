"""Turning a raw table into numbers, and parts of those back into its columns."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array, validate_data

from skoutlier._parallel import read_only
from skoutlier._types import Array, Table
from skoutlier._validation import check_column_order, is_frame


class Encoding(NamedTuple):
    """How each column of a table becomes features."""

    #: The name of each column's kind.
    kinds: list[str]
    #: An object of ``_column_kinds`` for each column; None if all are plain numbers.
    readers: list[Any] | None

    def feature_names(self, names: list[Any]) -> list[Any]:
        """Repeat each column's name for each of its features."""
        if self.readers is None:
            return names
        readers = zip(names, self.readers, strict=True)
        return [name for name, reader in readers for _ in range(reader.width)]

    def by_column(self, parts: Array, features: Array) -> Array:
        """Add up the parts of each column's features."""
        # Where nothing stands out, the values that counted share alike.
        blank = ~parts.any(axis=1)
        parts[blank] = ~np.isnan(features[blank])
        if self.readers is None:
            return parts
        ends = np.cumsum([reader.width for reader in self.readers])
        columns = np.split(parts, ends, axis=1)[:-1]
        return np.column_stack([column.sum(axis=1) for column in columns])


def encode_table(
    detector: Any, X: Table, encoding: Encoding | None
) -> tuple[Array, Encoding]:
    """Validate ``X`` and return its features. Without an encoding, learn one."""
    reset = encoding is None
    check_column_order(detector, X, reset=reset)
    if not is_frame(X):
        X = _as_array(detector, X)
    elif 0 in X.shape:
        raise ValueError(f"X needs at least a row and a column, got shape {X.shape}.")
    validate_data(detector, X, reset=reset, skip_check_array=True)

    is_plain = not is_frame(X) and X.dtype.kind in "biuf"
    if is_plain and (encoding is None or encoding.readers is None):
        dtype = np.float32 if X.dtype == np.float32 else np.float64
        features = np.ascontiguousarray(X, dtype)
        encoding = encoding or Encoding(["number"] * X.shape[1], None)
    else:
        features, encoding = _encode_columns(X, encoding)
    return read_only(features), encoding


def _as_array(detector: Any, X: Table) -> Array:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind == "f":
        return X
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(
            X.mask, np.nan, X.data if X.dtype.kind in "biuf" else X.astype("O")
        )
    elif not sparse.issparse(X) and np.asarray(X).dtype.kind in "SU":
        X = np.array(X, object)  # Or a list's numbers and gaps would turn into text.
    return check_array(X, dtype=None, ensure_all_finite=False, estimator=detector)


def _encode_columns(X: Table, encoding: Encoding | None) -> tuple[Array, Encoding]:
    from skoutlier._column_kinds import Number, read_column  # It imports pandas.

    columns = _as_series(X)
    if encoding is None:
        # A column of an array, or one that stands alone, is there to be looked at.
        ids = is_frame(X) and len(columns) > 1
        readers = [read_column(column, ids) for column in columns]
        encoding = Encoding([reader.kind for reader in readers], readers)
    readers = encoding.readers or [Number()] * len(columns)
    width = sum(reader.width for reader in readers)
    if width == 0:
        raise ValueError(
            "X has nothing to judge rows by: each column is empty, or holds ids (values "
            "that hardly repeat)."
        )
    features, start = np.empty((X.shape[0], width)), 0
    for reader, column in zip(readers, columns, strict=True):
        features[:, start : start + reader.width] = reader(column)
        start += reader.width
    return features, encoding


def _as_series(X: Table) -> list[Any]:
    """Return the columns of an array or of any DataFrame as pandas Series."""
    import pandas as pd

    if isinstance(X, pd.DataFrame):
        return [column for _, column in X.items()]
    if not is_frame(X):
        return [pd.Series(x, name=j, dtype=x.dtype) for j, x in enumerate(X.T)]
    columns = []
    for column in X.get_columns():
        values = column.to_list() if column.dtype.is_nested() else column.to_numpy()
        is_category = str(column.dtype).startswith(("Categorical", "Enum"))
        dtype = "category" if is_category else getattr(values, "dtype", object)
        columns.append(pd.Series(values, name=column.name, dtype=dtype))
    return columns
