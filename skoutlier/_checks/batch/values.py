"""What several checks of a batch ask about a column's values."""

from typing import Any

import numpy as np
import pandas as pd

from skoutlier._core.types import Array
from skoutlier._tables.table import Labels, Table


def holds_numbers(table: Table, j: int) -> bool:
    """Whether a column has numbers or dates. Row numbers are ids, but count here."""
    column = table.columns[j]
    return column.is_numeric or (column.kind == "id" and column.is_code)


def labels_of(table: Table, j: int) -> Labels:
    """Return ``table.labels``, without turning row numbers into text."""
    if table.columns[j].kind != "id" or not holds_numbers(table, j):
        return table.labels(j)
    numbers = table.numbers(j)
    return Labels(*pd.factorize(np.where(np.isinf(numbers), np.nan, numbers)))


def is_blank(table: Table, j: int) -> Array:
    """Mark a column's missing values. Those that cannot be read are not missing."""
    if holds_numbers(table, j):
        return np.isnan(table.numbers(j))
    return table.labels(j).codes < 0


def holds(value: Any, table: Table, j: int) -> Array:
    """Mark the rows that have a value in a column."""
    if holds_numbers(table, j):
        return table.numbers(j) == value
    labels = table.labels(j)
    return labels.spread(labels.distinct == value, False)


def known_values(table: Table, j: int) -> pd.Index:
    """Return the distinct values that a column has."""
    labels = table.labels(j)
    return pd.Index(labels.distinct[labels.counts() > 0])


def is_new(known: pd.Index, table: Table, j: int) -> Array:
    """Mark the rows with a value that is not among some known ones."""
    labels = table.labels(j)
    return (labels.codes >= 0) & (labels.positions_in(known) < 0)


def commonest(table: Table, j: int, n_values: int) -> list[tuple[Any, float]]:
    """Return a column's commonest values, each with its share of the rows."""
    labels = labels_of(table, j)
    counts = labels.counts()
    common = np.flatnonzero(counts > max(1, len(table) / 100))
    codes = common[np.argsort(-counts[common], kind="stable")[:n_values]]
    shares = counts[codes] / len(table)
    return list(zip(labels.distinct[codes].tolist(), shares.tolist(), strict=True))


def thinned(table: Table, size: int) -> Table:
    """Return at most so many evenly spaced rows."""
    if len(table) <= size:
        return table
    return table.take(np.arange(size) * len(table) // size)
