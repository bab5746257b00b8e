"""Reasons for any detector of whole rows, from a sample of its normal training rows."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from skoutlier._core.types import Array, Rows
from skoutlier._findings.finding import Finding, Style
from skoutlier._findings.words import are_codes
from skoutlier._numba.compiling import kernel

_N_SIMILAR = 20
#: The sample holds at most this many rows and values, but always the similar rows.
_MOST_ROWS, _MOST_VALUES = 1000, 50_000
#: So many of a row's highest contributions are looked at for an unusual value.
_N_SUSPECTS = 3
#: A value is rare if at most this share of the rows has it, or one further out.
_RARE = 0.02


def spread_evenly(
    is_inlier: Array, row_size: float, most_rows: int = _MOST_ROWS
) -> Array:
    """Return the positions of some inliers, or of any rows if all are flagged."""
    inliers = np.flatnonzero(is_inlier if is_inlier.any() else ~is_inlier)
    size = max(min(int(_MOST_VALUES / max(row_size, 1)), most_rows), _N_SIMILAR)
    return inliers[:: -(-len(inliers) // size)]


class InlierSample(NamedTuple):
    """What a detector keeps of the training rows that it passed, to give reasons."""

    rows: Rows
    #: Each column's extremes over all of those rows, or None if they were not measured.
    low: Array | None = None
    high: Array | None = None

    @classmethod
    def of(cls, X: Rows, is_inlier: Array) -> "InlierSample":
        """Sample a table's inliers, and measure their extremes."""
        sample = X[spread_evenly(is_inlier, X.size / X.shape[0])]
        inliers = np.flatnonzero(is_inlier if is_inlier.any() else ~is_inlier)
        if not sparse.issparse(X):
            return cls(sample, *_extremes(X, inliers))
        rows = X[inliers]
        low, high = rows.nanmin(axis=0), rows.nanmax(axis=0)
        return cls(sample, low.toarray().ravel(), high.toarray().ravel())

    def weights(self) -> Array:
        """Return one over each column's range, or 0 if it has none."""
        low = np.fmin.reduce(self.rows) if self.low is None else self.low
        high = np.fmax.reduce(self.rows) if self.high is None else self.high
        halves = high / 2 - low / 2
        return np.divide(0.5, halves, out=np.zeros(len(halves)), where=halves > 1e-300)

    def findings(
        self,
        X: Rows,
        shares: Rows,
        names: Sequence[Any],
        labelled: Collection[int] = (),
    ) -> list[Finding]:
        """Blame, for each row, a column with a high share whose value is unusual.

        The findings are of the kind "row". The ``labelled`` columns hold codes of labels.
        """
        weights = self.weights()
        return [
            self._finding(
                _dense(X[[i]])[0], _dense(shares[[i]])[0], weights, names, labelled
            )
            for i in range(X.shape[0])
        ]

    def _finding(
        self,
        row: Array,
        shares: Array,
        weights: Array,
        names: Sequence[Any],
        labelled: Collection[int],
    ) -> Finding:
        suspects = np.argsort(-shares, kind="stable")[:_N_SUSPECTS].tolist()
        suspects = [j for j in suspects if shares[j] >= shares.max() / 2]
        offsets = _squared_offsets(self.rows, row, weights)
        # A training row is not compared with itself, but with its duplicates.
        itself = np.flatnonzero(offsets.sum(axis=1) == 0)[: int(offsets.shape[0] > 1)]
        plain = []
        for j in suspects:
            values, value = _dense(self.rows[:, [j]])[:, 0], float(row[j])
            distances = offsets @ ((np.arange(len(row)) != j) | (len(row) == 1))
            distances[itself] = np.inf
            nearest = values[np.argsort(distances, kind="stable")]
            similar = np.sort(nearest[np.isfinite(nearest)][:_N_SIMILAR])
            style = Style(is_code=bool(are_codes([names[j]], values[:, None])[0]))
            expected = _typical(similar, j in labelled)
            plain.append(Finding("row", names[j], value, expected, style=style))
            if len(similar) and not np.isnan(value):
                known = np.sort(values[np.isfinite(values)])
                if fields := (
                    _compare_label(value, known, similar)
                    if j in labelled
                    else self._compare_number(j, value, known, similar)
                ):
                    return plain[-1]._replace(**fields)
        return plain[0]._replace(
            others=tuple(finding.column for finding in plain[1:]),
            details={"values": [finding.value for finding in plain[1:]]},
        )

    def _compare_number(
        self, j: int, value: float, known: Array, similar: Array
    ) -> dict[str, Any] | None:
        """Return the fields of a finding for the first range that leaves a value out."""
        if self.low is not None and self.high is not None:
            low, high = float(self.low[j]), float(self.high[j])
            if not low <= value <= high:
                return {"usual": (low, high), "details": {"among": "normal"}}
        n_rare = int(_RARE * len(known))
        inner = (
            known[n_rare:] if value < known[n_rare] else known[: len(known) - n_rare]
        )
        for among, values, usual in (
            ("normal", known, known),
            ("normal", known, inner),
            ("similar", similar, similar),
        ):
            low, high = float(usual[0]), float(usual[-1])
            if not low <= value <= high:
                n_usual = int(np.count_nonzero((values >= low) & (values <= high)))
                return _counted(among, values, n_usual) | {"usual": (low, high)}
        return _compare_label(value, known, known)


def _compare_label(value: float, known: Array, similar: Array) -> dict[str, Any] | None:
    """Return the fields of a finding if few rows have a value, or no similar row has."""
    counts = np.unique(known, return_counts=True)[1]
    n_equal = int(np.count_nonzero(known == value))
    # It is rare if most rows have a value that is far more common.
    if max(n_equal, 1) <= 2 * _RARE * np.median(counts.repeat(counts)):
        return _counted("normal", known, n_equal)
    # Similar rows say something only if by chance several of them would have it.
    if n_equal * len(similar) >= 3 * len(known) and value not in similar:
        return _counted("similar", similar, 0)
    return None


def _counted(among: str, values: Array, n_usual: int) -> dict[str, Any]:
    return {"n_compared": len(values), "n_usual": n_usual, "details": {"among": among}}


def _typical(ordered: Array, is_label: bool) -> float:
    if not len(ordered):
        return np.nan
    if is_label:
        labels, counts = np.unique(ordered, return_counts=True)
        return float(labels[counts.argmax()])
    return float(ordered[len(ordered) // 2])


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
