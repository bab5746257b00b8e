"""Reasons for any detector of numbers, from a sample of its normal training rows."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skoutlier._core.lookup import fingerprints
from skoutlier._core.types import Array, Rows
from skoutlier._findings.finding import Finding, worded
from skoutlier._findings.words import are_codes, format_numbers, out_of_range
from skoutlier._numba.compiling import kernel

_N_SIMILAR = 20
#: The sample holds at most this many rows and values, but always the similar rows.
_MOST_ROWS, _MOST_VALUES = 1000, 50_000
#: So many of a row's highest contributions are looked at for an unusual value.
_N_SUSPECTS = 3


class InlierSample(NamedTuple):
    """What a detector keeps of the training rows that it passed, to give reasons."""

    rows: Rows
    #: Each column's extremes over all of those rows.
    low: Array
    high: Array

    @classmethod
    def of(cls, X: Rows, is_inlier: Array) -> "InlierSample":
        """Take evenly spread inliers, or any rows if all are flagged."""
        inliers = np.flatnonzero(is_inlier if is_inlier.any() else ~is_inlier)
        size = np.clip(
            _MOST_VALUES * X.shape[0] // (X.size + 1), _N_SIMILAR, _MOST_ROWS
        )
        sample = X[inliers[:: -(-len(inliers) // size)]]
        if not sparse.issparse(X):
            return cls(sample, *_extremes(X, inliers))
        rows = X[inliers]
        low, high = rows.nanmin(axis=0), rows.nanmax(axis=0)
        return cls(sample, low.toarray().ravel(), high.toarray().ravel())

    def findings(self, X: Rows, shares: Rows, names: list[Any]) -> list[Finding]:
        """Blame, for each row, a column with a high share whose value is unusual."""
        sample, prints = self.rows, fingerprints(self.rows, 1)
        spans = self.high / 2 - self.low / 2
        weights = np.divide(0.5, spans, out=np.zeros(len(spans)), where=spans > 1e-300)
        found = []
        for i, row_print in enumerate(fingerprints(X, 1)):
            row, row_shares = _dense(X[[i]])[0], _dense(shares[[i]])[0]
            suspects = np.argsort(-row_shares, kind="stable")[:_N_SUSPECTS]
            suspects = suspects[row_shares[suspects] >= row_shares.max() / 2]
            # A training row is not compared with itself.
            others = np.flatnonzero((prints != row_print) | (prints == row_print).all())
            offsets = _squared_offsets(sample[others], row, weights)
            found.append(self._finding(row, suspects, others, offsets, names))
        return found

    def _finding(
        self,
        row: Array,
        suspects: Array,
        others: Array,
        offsets: Rows,
        names: list[Any],
    ) -> Finding:
        totals, medians = offsets.sum(axis=1), []
        for column in suspects:
            name, value = names[column], float(row[column])
            elsewhere = np.ones(len(row))
            elsewhere[column] = 0
            distances = offsets @ elsewhere if len(row) > 1 else totals
            nearest = others[np.argsort(distances, kind="stable")[:_N_SIMILAR]]
            values = _dense(self.rows[nearest][:, [column]])
            values = np.sort(values[~np.isnan(values)])
            if not len(values):
                medians.append(np.nan)
                continue
            medians.append(float(values[len(values) // 2]))
            for rows, low, high in (
                ("normal rows", self.low[column], self.high[column]),
                (f"{len(values)} similar rows", values[0], values[-1]),
            ):
                if not low <= value <= high:
                    written, *span = self._write(column, name, value, low, high)
                    reason = out_of_range(name, written, rows, *span)
                    return worded(name, value, medians[-1], reason)
        listed = " and ".join(
            f"{names[j]} is {self._write(j, names[j], row[j])[0]}" for j in suspects
        )
        reason = f"no single value is unusual; what counts most is that {listed}"
        return worded(names[suspects[0]], float(row[suspects[0]]), medians[0], reason)

    def _write(self, column: int, name: Any, *values: float) -> list[str]:
        is_code = are_codes([name], _dense(self.rows[:, [column]]))[0]
        return [t.replace(",", "") if is_code else t for t in format_numbers(*values)]


def _dense(rows: Rows) -> Array:
    return rows.toarray() if sparse.issparse(rows) else rows


def _squared_offsets(sample: Rows, row: Array, weights: Array) -> Rows:
    """Return each sampled row's squared offsets from a row, in units of the ranges.

    An offset counts as one range at most, and a missing value as none.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        if sparse.issparse(sample):
            repeated = sparse.csr_array(row[None])[np.zeros(sample.shape[0], int)]
            offsets = sparse.csr_array((sample - repeated) * weights)
            offsets.data = np.minimum(np.nan_to_num(offsets.data**2), 1)
            return offsets
        return np.minimum(np.nan_to_num(((sample - row) * weights) ** 2), 1)


@kernel
def _extremes(X: Array, rows: Array) -> tuple[Array, Array]:
    """Return each column's least and greatest value in some rows, NaN aside."""
    low, high = np.full(X.shape[1], np.inf), np.full(X.shape[1], -np.inf)
    for row in rows:
        for column in range(X.shape[1]):
            value = X[row, column]
            low[column] = value if value < low[column] else low[column]
            high[column] = value if value > high[column] else high[column]
    return low, high
