"""Hashes of values and of rows, which are the same in every chunk, dtype and process."""

from typing import TYPE_CHECKING, Any

import numpy as np
from pandas.util import hash_array

from skoutlier._core.types import Array

if TYPE_CHECKING:
    from skoutlier._tables.table import Table

#: From here on, floats no longer tell all integers apart.
_EXACT = 2**53


def hash_values(table: "Table", j: int) -> Array:
    """Return a hash of each value of a column, or 0 if it is missing."""
    column = table.columns[j]
    if column.kind == "category":
        labels = table.texts(j)
        return labels.spread(hash_array(labels.distinct, categorize=False))
    if not (column.is_numeric or column.is_code):
        return _hash_strings(table.strings(j))
    numbers = table.numbers(j)
    hashes = hash_floats(numbers)
    if len(rows := np.flatnonzero(abs(numbers) >= _EXACT)):  # Or unreadable.
        hashes[rows] = _hash_strings(table.take(rows).strings(j))
    return hashes


def hash_rows(table: "Table") -> Array:
    """Return a hash of each row."""
    # Odd factors, so that the same value in another column gives another hash.
    factors = hash_array(np.arange(len(table.columns))) | np.uint64(1)
    plain = table.schema.plain
    hashes = hash_floats(table.block(plain)) @ factors[plain]
    for j in np.setdiff1d(np.arange(len(factors)), plain).tolist():
        hashes += hash_values(table, j) * factors[j]
    return hashes


def hash_floats(floats: Array) -> Array:
    """Return a hash of each float of an array of any shape, or 0 for NaN."""
    # -0.0 is 0.0, but not missing.
    bits = (floats + 0.0).view(np.uint64) + np.uint64(1)
    hashes = hash_array(bits.ravel("F")).reshape(bits.shape, order="F")
    hashes[np.isnan(floats)] = 0
    return hashes


def _hash_strings(strings: Any) -> Array:
    texts = strings.fill_null("").to_numpy(zero_copy_only=False)
    return hash_array(texts, categorize=False) * np.asarray(strings.is_valid())
