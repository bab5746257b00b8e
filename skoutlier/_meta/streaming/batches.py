"""Keeping, cutting and joining a stream's batches: arrays, DataFrames or sparse arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from skoutlier._core.frames import is_frame, to_pandas
from skoutlier._core.types import TableLike


def own_copy(X: TableLike, labels: list[Any] | None) -> TableLike:
    """Copy a batch: as a pandas DataFrame if the stream's columns have labels."""
    if labels is not None:
        return to_pandas(X).set_axis(labels, axis=1).reset_index(drop=True).copy()
    if type(X) is np.ndarray:
        return X.copy()
    if sparse.issparse(X):
        return sparse.csr_array(X, copy=True)
    rows = np.array(to_pandas(X) if is_frame(X) else X)
    # Beside text, NumPy would turn numbers into text too.
    return np.array(X, object) if rows.dtype.kind in "US" else rows


def cut(X: TableLike, start: int, stop: int | None) -> TableLike:
    """Return consecutive rows of a copied batch."""
    return X.iloc[start:stop] if is_frame(X) else X[start:stop]


def join(batches: Sequence[TableLike]) -> TableLike:
    """Return the rows of copied batches as one new table."""
    first = batches[0]
    if any(map(sparse.issparse, batches)):
        return sparse.vstack(list(map(sparse.csr_array, batches)), "csr")
    if not is_frame(first):
        return np.concatenate(batches)
    import pandas as pd

    # Categoricals whose categories differ would come out as plain values.
    categorical = first.select_dtypes("category").columns
    joined = pd.concat(batches, ignore_index=True).infer_objects()
    return joined.astype(dict.fromkeys(categorical, "category"))


def are_equal(X: TableLike, other: TableLike) -> bool:
    """Whether two copied batches hold the same rows."""
    if X is other:
        return True
    if type(X) is not type(other) or X.shape != other.shape:
        return False
    if is_frame(X):
        return bool(X.equals(other))
    if sparse.issparse(X):
        return not (other != X).nnz
    return bool(((other == X) | ((X != X) & (other != other))).all())
