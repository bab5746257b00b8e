"""Turning a raw table into a matrix of floats that any detector can judge."""

import warnings
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.utils.validation import check_array

from skoutlier._core.frames import (
    as_table,
    column_labels,
    column_names,
    is_frame,
    name_columns,
    plain_numbers,
    select_rows,
    to_pandas,
)
from skoutlier._core.types import Array, TableLike
from skoutlier._core.validation import check_columns
from skoutlier._findings.finding import Finding, worded
from skoutlier._findings.words import quote
from skoutlier._numba.compiling import read_only
from skoutlier._tables.old.columns import UNREADABLE, UNSEEN, Column
from skoutlier._tables.old.features import Feature, features_of
from skoutlier._tables.old.inference import warn
from skoutlier._tables.old.learning import PLAIN, chosen_kinds, learn_columns
from skoutlier._tables.old.matrix import encode_frame
from skoutlier._tables.old.values import Values

__all__ = [
    "UNREADABLE",
    "UNSEEN",
    "EncodedTable",
    "Feature",
    "TableEncoder",
    "encode_rows",
]

#: A batch needs this many rows to show that a column has moved.
_BATCH = 20
_FLOATS = np.dtype(np.float64), np.dtype(np.float32)


class TableEncoder:
    """How each column of a table becomes features. Make one with :meth:`fit`.

    In the encoded matrix a number is in its own unit, a date or duration in seconds,
    and a label is a code from 0 up, by falling frequency. A missing value is NaN, an
    unseen label is -1, and a value that cannot be read is infinite.
    """

    def __init__(self, columns: list[Column], labels: list[Any] | None) -> None:
        self._columns, self._labels = columns, labels
        self._names = labels or [f"x{j}" for j in range(len(columns))]
        self.columns, self.labels, self.names = columns, labels, self._names
        #: The kind of each column of the table.
        self.kinds = [column.kind for column in columns]
        #: What each column of the encoded matrix holds.
        self.features = features_of(columns, self._names)
        self._sources = np.array([feature.column for feature in self.features], int)
        self._all_plain = all(column.is_plain for column in columns)
        #: The lowest and highest value of each feature in a training DataFrame.
        self._ranges = np.full((2, len(self.features)), np.nan)

    @classmethod
    def fit(cls, X: TableLike, column_kinds: Any = None) -> Self:
        """Learn each column's kind. ``column_kinds`` maps columns to kinds, to overrule."""
        return cls.fit_transform(X, column_kinds)[0]

    @classmethod
    def fit_transform(
        cls, X: TableLike, column_kinds: Any = None
    ) -> tuple[Self, Array]:
        """Return an encoder and the encoded table, which is parsed only once."""
        X = _two_dimensional(as_table(X))
        if 0 in X.shape:
            raise ValueError(f"X needs at least a row and a column, got {X.shape}.")
        names = column_names(X)
        chosen = chosen_kinds(column_kinds, names, by_label=is_frame(X))
        columns, read = learn_columns(X, chosen)
        encoder = cls(columns, column_labels(X))
        rows = encoder._encode(X, read)
        if is_frame(X):
            known: Any = {"axis": 0, "where": np.isfinite(rows)}
            encoder._ranges[0] = rows.min(initial=np.inf, **known)
            encoder._ranges[1] = rows.max(initial=-np.inf, **known)
        return encoder, rows

    def transform(self, X: TableLike) -> Array:
        """Return a table with the training columns as read-only, C-ordered floats."""
        if isinstance(X, EncodedTable):
            return X.rows
        return self._encode(_two_dimensional(as_table(X, self._labels)), {})

    def by_column(self, contributions: Array) -> Array:
        """Add up the features' contributions for each column of the table."""
        if self._all_plain:
            return contributions
        used, starts = np.unique(self._sources, return_index=True)
        sums = np.zeros((len(contributions), len(self.kinds)))
        sums[:, used] = np.add.reduceat(contributions, starts, axis=1)
        return sums

    def cell(self, X: TableLike, row: int, feature: int) -> Any:
        """Return what the user's table holds where a feature of a row comes from."""
        one = to_pandas(select_rows(as_table(X, self._labels), np.array([row])))
        value = one.iloc[0, self.features[feature].column]
        return value.item() if isinstance(value, np.number | np.bool_) else value

    def unreadable(self, X: TableLike, row: int, feature: int) -> Finding:
        """Say why a value is encoded as infinite. The expected value is left as None."""
        value, about = self.cell(X, row, feature), self.features[feature]
        what = "a date" if about.kind == "date" else "a number"
        if about.reading.form in ("duration", "clock"):
            what = "a time"
        elif about.reading.form == "flag":
            what = "true or false"
        elif about.reading.unit != "{}":
            what += f" in {about.reading.unit.replace('{}', '').strip()}"
        shown = quote(value) if isinstance(value, str) else value
        reason = f"{about.column_label} is {shown}, which cannot be read as {what}"
        if isinstance(value, float) and np.isinf(value):
            reason = f"{about.column_label} is infinite"
        return worded(about.column_label, value, None, reason)

    def definition(self) -> dict[str, Any]:
        """Return the encoder as plain values, for a model file.

        ``labels`` are a frame's, or None. ``columns`` has, for each, the fields of its
        ``Column`` that are not the default. ``ranges`` has each feature's lowest and
        highest training value, or NaN if the table was an array.
        """
        defaults = asdict(PLAIN)
        columns = [
            {key: v for key in defaults if (v := getattr(column, key)) != defaults[key]}
            for column in self._columns
        ]
        return {"labels": self._labels, "columns": columns, "ranges": self._ranges}

    @classmethod
    def from_definition(cls, definition: dict[str, Any]) -> Self:
        """Rebuild an encoder from its :meth:`definition`."""
        columns = [Column(**c) if c else PLAIN for c in definition["columns"]]
        encoder = cls(columns, definition["labels"])
        encoder._ranges = np.asarray(definition["ranges"])
        return encoder

    def _encode(self, X: TableLike, read: dict[int, Array]) -> Array:
        """Lay out the features. ``read`` has the floats of the columns already parsed."""
        if self._all_plain and (numbers := plain_numbers(X)) is not None:
            dtype = np.float32 if numbers.dtype.char == "f" else np.float64
            return read_only(np.ascontiguousarray(numbers, dtype))
        return read_only(encode_frame(to_pandas(X), self._columns, self._sources, read))

    def warn_of_changes(self, frame: TableLike, rows: Array) -> None:
        """Name the columns that differ from training in ways that no row's score shows."""
        for j, column in enumerate([] if self._all_plain else self._columns):
            if column.kind == "empty" or column.zone not in (None, "UTC"):
                _warn_of_change(Values(frame.iloc[:, j]), column)
        if len(rows) < _BATCH:
            return
        sample, (low, high) = rows[:: 1 + len(rows) // 200], self._ranges
        has_moved = ((sample < low) | (sample > high)).mean(axis=0) > 0.5
        if has_moved.any():
            moved = [self._names[j] for j in np.unique(self._sources[has_moved])]
            warnings.warn(
                f"Most rows have values in {name_columns(moved)} that are unlike any in "
                "training, which can make them all outliers. If that is expected, as of "
                "ids or a clock, give it the kind 'id' or 'counter', or leave it out.",
                stacklevel=2,
            )


@dataclass(frozen=True, slots=True)
class EncodedTable:
    """Rows that an ensemble has encoded, for a base detector to take as they are."""

    encoder: TableEncoder
    rows: Array

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the table that was encoded."""
        return len(self.rows), len(self.encoder.kinds)


def encode_rows(detector: Any, X: TableLike, *, reset: bool) -> Array:
    """Validate and encode a table, for a detector's ``_check_rows``.

    With ``reset`` it sets the detector's ``_encoder`` and ``column_kinds_``, following
    its parameter ``column_kinds``, if it has one.
    """
    if isinstance(X, EncodedTable):
        if reset:
            labels, empty = X.encoder._labels, np.empty((0, X.shape[1]))
            header = pd.DataFrame(empty, columns=labels) if labels else empty
            check_columns(detector, header, reset=True)
            detector._encoder, detector.column_kinds_ = X.encoder, list(X.encoder.kinds)
        return X.rows
    has_no_columns = (
        X == [] if isinstance(X, list) else getattr(X, "shape", 0) == (0, 0)
    )
    if has_no_columns and not reset:
        return read_only(np.empty((0, len(detector._encoder.features))))
    X = _two_dimensional(X, detector, min_rows=int(reset))
    check_columns(detector, X, reset=reset)
    if reset:
        column_kinds = getattr(detector, "column_kinds", None)
        detector._encoder, rows = TableEncoder.fit_transform(X, column_kinds)
        detector.column_kinds_ = list(detector._encoder.kinds)
        return rows
    rows = detector._encoder._encode(X, {})
    if is_frame(X):
        detector._encoder.warn_of_changes(X, rows)
    return rows


def _warn_of_change(values: Values, column: Column) -> None:
    if column.kind == "empty" and len(values.sample) >= 10:
        warn(values.name, "is not judged: it was empty in training.")
    is_naive = values.dtype_kind == "M" and not values.zone
    if column.zone and is_naive and values.series.count():
        warn(
            values.name,
            f"was in the time zone {column.zone} in training, but now has none and is "
            "taken to be in UTC.",
        )


def _two_dimensional(
    X: TableLike, detector: Any = None, min_rows: int = 0
) -> TableLike:
    """Return a pandas DataFrame, or a dense array with two axes."""
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype in _FLOATS:
        return X  # check_array would take longer than to score a row.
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
