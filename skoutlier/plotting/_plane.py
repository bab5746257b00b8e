"""Placing the rows of any table in a plane."""

from typing import Any

import numpy as np
from scipy import sparse

from skoutlier._any_detector import column_names
from skoutlier._types import Array, Rows, Table
from skoutlier._validation import is_frame, name_columns, select_rows

# The principal components are those of a sample with about this many values.
_SAMPLE_VALUES = 4_000_000


def plane(X: Table, features: Any, highlights: Array) -> tuple[Array, list[Any]]:
    """Return two coordinates for each row, and their names.

    A projection is fitted to a sample that includes the rows in ``highlights``.
    """
    rows, names = numeric_columns(X)
    if features is not None:
        chosen = [_position(feature, X, names) for feature in features]
        if len(chosen) != 2:
            raise ValueError(f"features must name two columns, got {features!r}.")
        rows, names = rows[:, chosen], [names[j] for j in chosen]
    if not names:
        raise ValueError("X has no column of numbers to draw.")
    rows = _without_gaps(rows)
    if len(names) > 2:
        return _principal_components(rows, highlights)
    points = rows.toarray() if sparse.issparse(rows) else rows
    if len(names) == 1:
        return np.column_stack([np.arange(len(points)), points]), ["Row", *names]
    return points, names


def numeric_columns(X: Table) -> tuple[Rows, list[Any]]:
    """Return the columns of ``X`` that hold numbers, and their names."""
    if sparse.issparse(X):
        return sparse.csr_array(X, dtype=float), column_names(X)
    if not is_frame(X):
        rows = np.asanyarray(X)
        if rows.ndim != 2:
            raise ValueError(f"X must have rows and columns, got shape {rows.shape}.")
        if rows.dtype.kind != "O":
            rows = rows if rows.dtype.kind == "f" else rows.astype(float)
            return np.ma.filled(rows, np.nan), column_names(rows)

    import pandas as pd

    if not isinstance(X, pd.DataFrame):
        columns = (c.to_numpy() for c in X) if is_frame(X) else np.transpose(X)
        X = pd.DataFrame(dict(zip(column_names(X), columns, strict=True)))
    frame = X.infer_objects().select_dtypes(["number", "bool"], exclude="timedelta")
    return frame.to_numpy(dtype=float, na_value=np.nan), list(frame.columns)


def _position(feature: Any, X: Table, names: list[Any]) -> int:
    is_position = isinstance(feature, int | np.integer) and feature not in names
    if is_position and -np.shape(X)[1] <= feature < np.shape(X)[1]:
        feature = column_names(X)[feature]
    if feature not in names:
        raise ValueError(f"X has no numeric {name_columns([feature])}.")
    return names.index(feature)


def _without_gaps(rows: Rows) -> Rows:
    """Put each missing value at its column's median."""
    if np.isfinite(rows.data if sparse.issparse(rows) else rows).all():
        return rows
    from sklearn.impute import SimpleImputer

    return SimpleImputer(strategy="median", keep_empty_features=True).fit_transform(
        rows
    )


def _principal_components(rows: Rows, highlights: Array) -> tuple[Array, list[Any]]:
    from sklearn.decomposition import PCA
    from sklearn.preprocessing import StandardScaler

    n_rows, n_columns = rows.shape
    size = min(n_rows, max(200, _SAMPLE_VALUES // n_columns))
    drawn = np.random.default_rng(0).choice(n_rows, size, replace=False)
    sample = select_rows(rows, np.union1d(drawn, highlights[:size])).astype(float)
    is_sparse = sparse.issparse(rows)
    scaler = StandardScaler(with_mean=not is_sparse).fit(sample)
    names = ["Principal component 1", "Principal component 2"]
    if sample.shape[0] < 3 or not scaler.var_.any():
        return np.zeros((n_rows, 2)), names

    pca = PCA(2, random_state=0).fit(scaler.transform(sample))
    directions = (pca.components_ / scaler.scale_).T
    step = max(1, _SAMPLE_VALUES // n_columns)  # float32 rows are widened in parts.
    points = np.vstack(
        [rows[i : i + step] @ directions for i in range(0, n_rows, step)]
    )
    return points - scaler.mean_ @ directions, [
        f"{name} ({share:.0%} of variance)"
        for name, share in zip(names, pca.explained_variance_ratio_, strict=True)
    ]
