"""A column's distribution as a few shares, by which two tables can be compared."""

from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from skoutlier._checks.batch.usual import SURE, Usual
from skoutlier._checks.batch.values import commonest, holds_numbers
from skoutlier._core.types import Array
from skoutlier._tables.table import Table

#: The commonest labels get a bin each. Other text is told apart by its length.
_LABELS, _LENGTHS = 12, np.array([2, 3, 4, 6, 8, 11, 15, 20, 30, 50])
_BLANK, _UNREADABLE, _VALUES = 0, 1, 2
_N_BINS = _VALUES + _LABELS + 2 * (len(_LENGTHS) + 1)


class Bins(NamedTuple):
    """The bins of one column of the reference, and its rows in them."""

    j: int
    #: The numbers between bins, or the labels that have their own.
    edges: Array
    #: The number of rows of each part of the reference in each bin.
    counts: Array

    @classmethod
    def learn(cls, table: Table, j: int, parts: Array) -> Self:
        """Cut numbers at their sextiles. Dates and counters only have a beginning."""
        if holds_numbers(table, j):
            numbers = table.numbers(j)
            known = np.sort(numbers[np.isfinite(numbers)])
            levels = np.arange(1, 6) / 6 if table.columns[j].kind == "number" else [0]
            edges = known[(len(known) * np.array(levels)).astype(int)[: len(known)]]
        else:
            edges = np.array([v for v, _ in commonest(table, j, _LABELS)], object)
        cells = parts * _N_BINS + cls(j, edges, edges).of(table)
        counts = np.bincount(cells, minlength=(parts.max() + 1) * _N_BINS)
        counts = counts.reshape(-1, _N_BINS)
        return cls(j, edges, counts[counts.any(axis=1)])

    def of(self, table: Table) -> Array:
        """Return the bin of each row."""
        if not holds_numbers(table, self.j):
            labels = table.labels(self.j)
            bins = pd.Index(self.edges, object).get_indexer(labels.distinct)
            rest = labels.distinct[bins < 0]
            lengths = np.fromiter(map(len, rest), int, len(rest))
            ends_in_digit = np.array([text[-1:].isdigit() for text in rest], bool)
            bins[bins < 0] = (
                _LABELS + 2 * _LENGTHS.searchsorted(lengths) + ends_in_digit
            )
            return labels.spread(_VALUES + bins, _BLANK)
        numbers = table.numbers(self.j)
        bins = np.full(len(numbers), _VALUES)
        for edge, count in zip(*np.unique(self.edges, return_counts=True), strict=True):
            bins += numbers > edge
            if count > 1:  # A value that many rows share gets a bin of its own.
                bins += numbers >= edge
        bins[np.isinf(numbers)] = _UNREADABLE
        bins[np.isnan(numbers)] = _BLANK
        return bins

    def shares(self, table: Table | None = None) -> Array:
        """Return the share of a table's rows, or the reference's, in each bin."""
        if table is None:
            return self.counts.sum(axis=0) / self.counts.sum()
        return np.bincount(self.of(table), minlength=_N_BINS) / len(table)

    def distance(self, table: Table) -> float:
        """Return the share of a table's rows that must move to match the reference."""
        return float(abs(self.shares(table) - self.shares()).sum() / 2)

    def usual(self) -> Usual:
        """Return the distance of each part of the reference from all the others."""
        sizes, rest = self.counts.sum(axis=1), self.counts.sum(axis=0) - self.counts
        others = rest / np.fmax(rest.sum(axis=1, keepdims=True), 1)
        return Usual(abs(self.counts / sizes[:, None] - others).sum(axis=1) / 2, sizes)

    def noise(self, n_rows: int) -> float:
        """Return the distance that a sample of the reference itself hardly reaches."""
        deviations = np.sqrt(self.shares() * (1 - self.shares()))
        scale = np.sqrt(1 / n_rows + 1 / self.counts.sum())
        return float((0.4 * deviations.sum() + SURE * 0.35) * scale)
