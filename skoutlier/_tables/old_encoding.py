"""Turning a raw table into numbers, and parts of those back into its columns.

The modules that read single columns import pandas, so they are loaded on demand.
"""

import warnings
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_array

from skoutlier._core.types import Array, Table
from skoutlier._core.validation import check_column_order, check_columns
from skoutlier._numba.compiling import read_only
from skoutlier._tables.frames import is_frame, name_columns, to_pandas
from skoutlier._tables.numbers import highest_of_even, need_a_look
from skoutlier._tables.series import as_series, numeric_block


class Encoding:
    """How each column of a table becomes features.

    It is built from the objects of ``_kinds`` for the columns, by position, that
    are more than plain numbers.
    """

    def __init__(self, n_columns: int, special: dict[int, Any]) -> None:
        #: The name of each column's kind.
        self.kinds = ["number"] * n_columns
        self._special, self._widths = special, np.ones(n_columns, int)
        for position, reader in special.items():
            self.kinds[position], self._widths[position] = reader.kind, reader.width
        self._starts = self._widths.cumsum() - self._widths
        #: The highest usual value of each column of a DataFrame that may count.
        self._highest = np.full(n_columns, np.inf)

    def feature_names(self, names: list[Any]) -> list[Any]:
        """Repeat each column's name for each of its features."""
        widths = zip(names, self._widths.tolist(), strict=True)
        return [name for name, width in widths for _ in range(width)]

    def by_column(self, parts: Array, features: Array) -> Array:
        """Add up the parts of each column's features."""
        counted = ~np.isnan(features)
        for position, reader in self._special.items():
            if getattr(reader, "gaps_are_zero", False):
                feature = self._starts[position]
                counted[:, feature] = features[:, feature] != 0
                parts[:, feature] *= counted[:, feature]
        # Where nothing stands out, the values that counted share alike.
        blank = ~parts.any(axis=1)
        parts[blank] = counted[blank]
        if not self._special:
            return parts
        sums, used = np.zeros((len(parts), len(self.kinds))), self._widths > 0
        sums[:, used] = np.add.reduceat(parts, self._starts[used], axis=1)
        return sums

    def _join(self, positions: Array, numbers: Array, read: dict[int, Array]) -> Array:
        """Lay out the features: those in ``read``, and the other columns' numbers."""
        if not read:
            return np.ascontiguousarray(numbers)
        is_plain = np.ones(len(self.kinds), bool)
        is_plain[list(read)] = False
        sources = np.flatnonzero(is_plain[positions])
        targets = self._starts[positions[sources]]
        features = np.empty((len(numbers), self._widths.sum()))
        step = 1 + 2**16 // features.shape[1]  # So many rows stay in the cache.
        for first in range(0, len(features), step):
            rows = slice(first, first + step)
            features[rows, targets] = numbers[rows, sources]
            for position, block in read.items():
                start = self._starts[position]
                features[rows, start : start + block.shape[1]] = block[rows]
        return features


def encode_table(
    detector: Any, X: Table, encoding: Encoding | None
) -> tuple[Array, Encoding]:
    """Validate ``X`` and return its features. Without an encoding, learn one."""
    if is_frame(X):
        X = to_pandas(X)
    if not is_frame(X):
        check_column_order(detector, X, reset=encoding is None)
        X = _as_array(detector, X)
    elif 0 in X.shape:
        raise ValueError(f"X needs at least a row and a column, got shape {X.shape}.")
    check_columns(detector, X, reset=encoding is None)
    positions, numbers = numeric_block(X)
    if encoding is None:
        encoding, read = _learn(X, positions, numbers)
        if is_frame(X):
            encoding._highest[positions] = highest_of_even(numbers)
            for j, reader in encoding._special.items():
                encoding._highest[j] = getattr(reader, "highest", np.inf)
    else:
        if is_frame(X) and len(numbers) >= 50:
            _warn_of_rising(X, positions, numbers, encoding._highest[positions])
        read = _read(X, positions, encoding._special)
    return read_only(encoding._join(positions, numbers, read)), encoding


def _as_array(detector: Any, X: Table) -> Array:
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return X
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(
            X.mask, np.nan, X.data if X.dtype.kind in "biuf" else X.astype("O")
        )
    elif not sparse.issparse(X) and np.asarray(X).dtype.kind in "SU":
        X = np.array(X, object)  # Or a list's numbers and gaps would turn into text.
    return check_array(X, dtype=None, ensure_all_finite=False, estimator=detector)


def _learn(
    X: Table, positions: Array, numbers: Array
) -> tuple[Encoding, dict[int, Array]]:
    """Return an encoding, and the features of the columns that were read one by one."""
    # A column of an array, or one that stands alone, is there to be looked at.
    may_be_code = is_frame(X) and X.shape[1] > 1
    names = np.fromiter(X.columns, object)[positions] if may_be_code else None
    is_plain = np.zeros(X.shape[1], bool)
    is_plain[positions] = ~need_a_look(numbers, names)
    if is_plain.all():
        return Encoding(X.shape[1], {}), {}

    from skoutlier._tables.cells import Column
    from skoutlier._tables.choice import learn_column
    from skoutlier._tables.kinds import Number

    special, read = {}, {}
    for j in np.flatnonzero(~is_plain).tolist():
        reader, read[j] = learn_column(Column(as_series(X, j)), may_be_code)
        if type(reader) is not Number or reader.unread:
            special[j] = reader
    if not any(block.shape[1] for block in read.values()) and not is_plain.any():
        raise ValueError(
            "X has nothing to judge rows by: each column is empty, or holds ids (values "
            "that hardly repeat)."
        )
    return Encoding(X.shape[1], special), read


def _warn_of_rising(X: Table, positions: Array, numbers: Array, highest: Array) -> None:
    """Name the columns that have all moved on, as only a new batch can show."""
    rising = (numbers[:: len(numbers) // 50] > highest).mean(axis=0) > 0.8
    if rising.any():
        names = name_columns(X.columns[j] for j in positions[rising].tolist())
        warnings.warn(
            f"Nearly all rows are higher in {names} than any was in training, which can "
            "make them outliers. Drop a column that holds ids or counts the time.",
            stacklevel=2,
        )


def _read(X: Table, positions: Array, special: dict[int, Any]) -> dict[int, Array]:
    """Return the features of the columns that need more than a copy."""
    if not special and len(positions) == X.shape[1]:
        return {}

    from skoutlier._tables.cells import Column
    from skoutlier._tables.kinds import Number

    is_other = np.ones(X.shape[1], bool)
    is_other[positions] = False
    readers = dict.fromkeys(np.flatnonzero(is_other).tolist(), Number()) | special
    return {
        j: np.empty((X.shape[0], 0))
        if reader.kind == "id"
        else reader(Column(as_series(X, j)))
        for j, reader in readers.items()
    }
