"""Checking users' tables and parameters, with errors that name the cause."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, check_scalar, get_tags
from sklearn.utils.validation import validate_data

from skoutlier._core.frames import (
    column_labels,
    is_frame,
    name_columns,
    plain_numbers,
    select_rows,
    to_pandas,
)
from skoutlier._core.magnitude import largest_size
from skoutlier._core.types import Array, Rows, TableLike
from skoutlier._numba.compiling import read_only


def check_count(value: Any, name: str, minimum: int = 1) -> None:
    """Require an integer of at least ``minimum``."""
    check_scalar(value, name, Integral, min_val=minimum)


def check_number(value: Any, name: str, **bounds: Any) -> None:
    """Require a finite number, within bounds as ``check_scalar`` takes them."""
    check_scalar(value, name, Real, **bounds)
    if not np.isfinite(value):
        raise ValueError(f"{name} must be finite, got {value!r}.")


def check_choice(value: Any, name: str, choices: Collection[Any]) -> None:
    """Require one of ``choices``."""
    if not np.isscalar(value) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, got {value!r}.")


def check_n_jobs(n_jobs: Any) -> None:
    """Require ``None`` or an integer other than 0."""
    if n_jobs is not None and check_scalar(n_jobs, "n_jobs", Integral) == 0:
        raise ValueError("n_jobs must be None, positive or negative, not 0.")


def check_rows(detector: Any, X: TableLike, *, reset: bool) -> Rows:
    """Return ``as_floats(X)``, once its columns and values suit the detector.

    The detector's tags say whether sparse input and NaN are accepted.
    """
    rows = as_floats(X, detector)
    check_columns(detector, X if is_frame(X) else rows, reset=reset)
    if not math.isfinite(largest_size(rows, detector.n_jobs)):
        _refuse_non_finite(detector, X, rows)
    return rows


def as_floats(X: TableLike, detector: Any = None) -> Rows:
    """Return ``X`` as read-only C-ordered floats, or as a canonical CSR array.

    The result may share memory with ``X``: a caller copies what it keeps.
    """
    if (numbers := plain_numbers(X)) is not None:
        dtype = np.float32 if numbers.dtype.char == "f" else np.float64
        return read_only(np.ascontiguousarray(numbers, dtype))
    if is_frame(X):
        X = to_pandas(X)
        _refuse_non_numbers(detector, X)
    takes_sparse = detector is None or get_tags(detector).input_tags.sparse
    rows = check_array(
        X,
        accept_sparse="csr" if takes_sparse else False,
        dtype=[np.float64, np.float32],
        order="C",
        ensure_all_finite=False,
        estimator=detector,
        input_name="X",
    )
    if not sparse.issparse(rows):
        return read_only(np.asarray(rows))
    rows = sparse.csr_array(rows, copy=True)
    rows.sum_duplicates()
    return rows


def two_dimensional(X: TableLike, detector: Any = None, min_rows: int = 0) -> TableLike:
    """Return a table of any values as a DataFrame, or a dense array with two axes."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.char in "df":
        # check_array takes longer than a row.
        return X.astype(X.dtype.char, copy=False)
    if is_frame(X):
        return to_pandas(X)
    if not sparse.issparse(X) and np.asarray(X).dtype.kind in "SU":
        X = np.array(X, object)  # Or a list's numbers would turn into text.
    X = check_array(
        X,
        dtype=None,
        ensure_all_finite=False,
        ensure_min_samples=min_rows,
        estimator=detector,
    )
    return X.astype(X.dtype.newbyteorder("="), copy=False)  # As pandas needs it.


def check_columns(detector: Any, X: TableLike, *, reset: bool) -> None:
    """Note the training columns, or require them. ``X`` must have two axes."""
    if reset or not (
        X.shape[1] == detector.n_features_in_
        and column_labels(X) == detector._column_labels
    ):
        check_column_order(detector, X, reset=reset)
        if is_frame(X):  # Not every scikit-learn reads an Arrow table's names.
            X = to_pandas(select_rows(X, np.arange(0)))
        validate_data(detector, X, reset=reset, skip_check_array=True)


def check_column_order(detector: Any, X: TableLike, *, reset: bool) -> None:
    """Refuse a DataFrame with the training columns in another order.

    scikit-learn does not say which columns moved, and checks only text labels.
    """
    labels = column_labels(X)
    if reset:
        detector._column_labels = labels
        return
    expected = detector._column_labels
    if not (labels and expected and len(labels) == len(expected)) or labels == expected:
        return
    given = set(labels)
    pairs = zip(expected, labels, strict=True)
    moved = [old for old, new in pairs if old != new and old in given]
    if moved and (given == set(expected) or not isinstance(moved[0], str)):
        raise ValueError(
            "The feature names should match those that were passed during fit.\n"
            "Feature names must be in the same order as they were in fit.\n"
            f"Out of place: {name_columns(moved)}."
        )


def _refuse_non_numbers(detector: Any, frame: TableLike) -> None:
    unusable = [
        frame.columns[position]
        for position, dtype in enumerate(frame.dtypes)
        if getattr(dtype, "kind", "O") not in "biufc"
        and not _holds_numbers(frame.iloc[:, position])
    ]
    if unusable:
        name = "The detector" if detector is None else type(detector).__name__
        raise ValueError(
            f"{name} needs numbers, and cannot use "
            f"{name_columns(unusable)}. Drop or encode text, categories and dates, or "
            "use AutoDetector, which takes them as they are."
        )


def _holds_numbers(column: Any) -> bool:
    values = column.to_numpy()
    try:
        values.astype(float)
    except (TypeError, ValueError):
        return False
    return values.dtype.kind not in "mM"


def _refuse_non_finite(detector: Any, X: TableLike, rows: Rows) -> None:
    values = rows.data if sparse.issparse(rows) else rows

    def columns_with(bad: Array) -> str:
        found = np.unique(
            rows.indices[bad] if sparse.issparse(rows) else bad.nonzero()[1]
        )
        labels = column_labels(X)
        return name_columns([labels[j] for j in found] if labels else found)

    name = type(detector).__name__
    if not get_tags(detector).input_tags.allow_nan and np.isnan(values).any():
        raise ValueError(
            f"Input X contains NaN in {columns_with(np.isnan(values))}. {name} does "
            "not accept missing values: impute them, or use IsolationForest or "
            "AutoDetector, which do."
        )
    if np.isinf(values).any():
        raise ValueError(
            f"Input X contains infinity in {columns_with(np.isinf(values))}. {name} "
            "needs finite numbers: clip such values, or replace them with NaN and use "
            "IsolationForest or AutoDetector, which accept missing values."
        )
