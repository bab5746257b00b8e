"""One pass over a batch: a hash of every row, the blanks of every column, and a sample.

The hashes take 8 bytes a row, and 8 more for each key. All else is bounded.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from skoutlier._core.types import Array
from skoutlier._tables.columns import Column
from skoutlier._tables.hashing import hash_floats
from skoutlier._tables.table import Schema, Table

#: The rows of the sample, and the values of that of a wide table.
_SAMPLE_ROWS, _SAMPLE_VALUES = 20_000, 1_000_000


class Summary(NamedTuple):
    """What is known of some consecutive rows."""

    #: Of shape (1 + n_keys, n_rows): the hash of each row without its keys, and then
    #: that of each key. Blanks hash to 0, and a whole row's hash is the sum.
    hashes: Array
    #: The number of blank values in each column.
    n_blank: Array
    #: The distinct rows of the sample, indexed by their hashes, and how often it has each.
    candidates: pd.DataFrame
    copies: Array

    def sample(self) -> pd.DataFrame:
        """Return a uniform sample of the rows that are not empty, or all of a few."""
        order = self.candidates.index.argsort()
        rows = self.candidates.take(order.repeat(self.copies[order]))
        return rows.reset_index(drop=True)


class Summariser:
    """An accumulator, whose result does not depend on how the rows are cut."""

    def __init__(self, keys: Sequence[int], size: int, nothing: Summary) -> None:
        self._keys, self._size, self._nothing = keys, size, nothing
        self._parts: list[Summary] = []

    def add(self, chunk: Table, keys: pd.Series | None = None) -> None:
        """Take in a chunk, and its values of a key that is no column of the Table."""
        contents, n_blank = hash_contents(chunk, self._keys)
        parts = [contents]
        for j in self._keys:
            parts.append(chunk.hashes(j) * _factors(chunk)[j])
            n_blank[j] = len(chunk) - np.count_nonzero(parts[-1])
        if keys is not None:
            key = Table(keys.to_frame("key"), Schema([Column("id")], ["key"]))
            parts.append(key.hashes(0))
        hashes = np.array(parts)
        rows = chunk.frame.set_axis(hashes.sum(axis=0))
        self.merge(_summarise(hashes, n_blank, rows, self._size))

    def merge(self, result: Summary) -> None:
        if result.hashes.size:
            self._parts.append(result)
        n_held = sum(len(part.candidates) for part in self._parts)
        if n_held > 20 * self._size:
            self._parts = [self.finish()]

    def finish(self) -> Summary:
        if len(self._parts) < 2:
            return self._parts[0] if self._parts else self._nothing
        hashes, n_blank, candidates, _ = zip(*self._parts, strict=True)
        total = np.sum(n_blank, axis=0)
        return _summarise(np.hstack(hashes), total, pd.concat(candidates), self._size)


def hash_contents(table: Table, keys: Sequence[int] = ()) -> tuple[Array, Array]:
    """Return a hash of each row without its keys, and the other columns' blanks.

    A date says when something happened, and so counts even if it is a key.
    """
    names = [j for j in keys if table.columns[j].kind != "date"]
    plain = np.setdiff1d(table.schema.plain, names).astype(int)
    block, factors = hash_floats(table.block(plain)), _factors(table)
    hashes, n_blank = block @ factors[plain], np.zeros(len(factors), int)
    n_blank[plain] = (block == 0).sum(axis=0)
    for j in np.setdiff1d(np.arange(len(factors)), [*plain, *names]).tolist():
        column = table.hashes(j)
        hashes += column * factors[j]
        n_blank[j] = len(column) - np.count_nonzero(column)
    return hashes, n_blank


def _factors(table: Table) -> Array:
    """Return odd factors, so that a value in another column gives another hash."""
    return pd.util.hash_array(np.arange(len(table.columns))) | np.uint64(1)


def sample_size(n_columns: int) -> int:
    """Return the number of rows that are set beside a reference."""
    return min(_SAMPLE_ROWS, max(1000, _SAMPLE_VALUES // n_columns))


def _summarise(hashes: Array, n_blank: Array, rows: pd.DataFrame, size: int) -> Summary:
    """Draw the sample from some rows, which are indexed by their hashes.

    A row comes as often as its share of all rows asks, which its hash rounds up or down
    at random. Its share of a whole is at most its share of some part, so a row that is
    in the sample of the whole is in that of some part.
    """
    whole = hashes.sum(axis=0)
    distinct, counts = np.unique(whole[whole != 0], return_counts=True)
    due = counts * (size / max(size, counts.sum()))
    copies = np.ceil(due - (distinct >> np.uint64(40)) / 2**24).astype(int)
    distinct, copies = distinct[copies > 0], copies[copies > 0]
    places = pd.Index(distinct).get_indexer(rows.index)
    drawn = np.flatnonzero(places >= 0)
    drawn = drawn[~pd.Index(places[drawn]).duplicated()]
    return Summary(hashes, n_blank, rows.take(drawn), copies[places[drawn]])
