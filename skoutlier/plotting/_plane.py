"""Placing the rows of any table in a plane."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import gen_batches

from skoutlier._core.frames import (
    column_names,
    is_frame,
    name_columns,
    plain_numbers,
    to_pandas,
)
from skoutlier._core.magnitude import largest_size
from skoutlier._core.types import Array, Rows, TableLike

# The principal components are those of a sample with about this many values.
_SAMPLE_VALUES = 4_000_000
# Beyond this, the length of an axis would overflow.
_LARGEST = 1e300


def plane(X: TableLike, features: Any, highlights: Array) -> tuple[Array, list[Any]]:
    """Return two coordinates for each row, and their names.

    A projection is fitted to a sample that includes the rows in ``highlights``.
    """
    rows, positions = numeric_columns(X)
    names = column_names(X)
    if features is not None:
        pair = two_columns(features, names)
        if others := [names[j] for j in pair if j not in positions]:
            raise ValueError(f"X has no numeric {name_columns(others)}.")
        rows, positions = rows[:, [positions.index(j) for j in pair]], pair
    names = [names[j] for j in positions]
    if not names:
        raise ValueError("X has no column of numbers to draw.")
    rows = _drawable(rows)
    if len(names) > 2:
        return _principal_components(rows, highlights)
    points = rows.toarray() if sparse.issparse(rows) else rows
    if len(names) == 1:
        return np.column_stack([np.arange(len(points)), points]), ["Row", *names]
    return points, names


def two_columns(features: Any, names: list[Any]) -> list[int]:
    """Return the positions of the two columns that are given by name or position."""
    if len(names) < 2 or isinstance(features, str) or len(features) != 2:
        raise ValueError(
            f"The plot is drawn in two columns, but features is {features!r} and X has "
            f"{name_columns(names)}."
        )
    places = range(-len(names), len(names))
    if unknown := [f for f in features if f not in names and f not in places]:
        raise ValueError(f"X has no {name_columns(unknown)}.")
    return [names.index(f) if f in names else int(f) % len(names) for f in features]


def numeric_columns(X: TableLike) -> tuple[Rows, list[int]]:
    """Return the columns of ``X`` that hold numbers, also as text, and their places."""
    if sparse.issparse(X):
        return sparse.csr_array(X, dtype=float), list(range(X.shape[1]))
    if (rows := plain_numbers(X)) is not None:
        floats = rows.astype(np.result_type(rows, np.float32), copy=False)
        return floats, list(range(rows.shape[1]))
    if np.ndim(X) != 2 and not is_frame(X):
        raise ValueError(f"X must have rows and columns, got shape {np.shape(X)}.")
    import pandas as pd

    found, frame = {}, to_pandas(X)
    for position, (_, column) in enumerate(frame.items()):
        if column.dtype.kind in "mM" or column.dtype == "category":
            continue
        is_number = pd.to_numeric(column, errors="coerce").astype(float).notna()
        if 2 * is_number.sum() > column.count():
            # pandas 2 rounds the last digit of a text otherwise than Python does.
            found[position] = np.full(len(column), np.nan)
            found[position][is_number] = column[is_number].astype(float)
    return np.reshape(list(found.values()), (len(found), len(frame))).T, list(found)


def _drawable(rows: Rows) -> Rows:
    """Put NaN at its column's median, and infinity beyond the column's other values."""
    if largest_size(rows) <= _LARGEST:
        return rows
    if sparse.issparse(rows):  # Its median is taken to be 0.
        rows = rows.copy()
        rows.data = np.nan_to_num(rows.data).clip(-_LARGEST, _LARGEST)
        return rows
    columns = np.array(rows.T, float, order="C")
    for values in columns:
        known = values[np.isfinite(values)].clip(-_LARGEST, _LARGEST)
        low, median, high = np.quantile(known if len(known) else 0.0, [0, 0.5, 1])
        beyond = (high - low) / 2 or abs(high) or 1
        values[np.isnan(values)] = median
        values.clip(low - beyond, high + beyond, out=values)
    return columns.T


def _principal_components(rows: Rows, highlights: Array) -> tuple[Array, list[Any]]:
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import StandardScaler

    n_rows, is_sparse = rows.shape[0], sparse.issparse(rows)
    size = min(n_rows, max(200, _SAMPLE_VALUES // rows.shape[1]))
    drawn = np.random.default_rng(0).choice(n_rows, size, replace=False)
    sample = rows[np.union1d(drawn, highlights[:size])].astype(float)
    # In units of each column's largest size, no variance overflows.
    sizes = abs(sample).max(axis=0)
    sizes = sizes.toarray().ravel() if is_sparse else sizes
    weights = 1 / np.where(sizes > 1 / _LARGEST, sizes, 1)
    scaler = StandardScaler(with_mean=not is_sparse)
    sample = scaler.fit_transform(sample * weights)
    if sample.shape[0] < 3 or not scaler.var_.any():
        return np.zeros((n_rows, 2)), ["Principal component 1", "Principal component 2"]

    pca = PCA(2, random_state=0).fit(sample)
    points = [
        pca.transform(scaler.transform(rows[batch] * weights))
        for batch in gen_batches(n_rows, size)
    ]
    return np.vstack(points), [
        f"Principal component {number} ({share:.0%} of variance)"
        for number, share in enumerate(pca.explained_variance_ratio_, 1)
    ]
