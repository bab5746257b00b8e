"""Saying in words how a row resembles the known outliers."""

from typing import Any

import numpy as np

from skoutlier._core.types import Array, TableLike
from skoutlier._findings.finding import Finding, worded
from skoutlier._findings.words import format_numbers
from skoutlier._meta.features import dense_columns
from skoutlier._meta.feedback.baseline import Baseline
from skoutlier._meta.feedback.evidence import is_beyond_chance


class Resemblance:
    """Compares single features of rows with those of the known outliers."""

    def __init__(self, baseline: Baseline, is_outlier: Array, X: TableLike) -> None:
        self._baseline, self._is_outlier = baseline, is_outlier
        self._table, self._names = (
            baseline.explainer.table(X),
            baseline.explainer.names(X),
        )
        self._rows = baseline.transform(X)
        self._sorted: dict[int, tuple[Array, Array]] = {}

    def finding(self, row: int, features: Array, is_alarm: bool) -> Finding | None:
        """Describe a row of ``X`` by those features in which the resemblance is evidence.

        If there are none, only an alarm is described, as the trees vouch for that.
        """
        compared = [self._compare(row, int(feature)) for feature in features]
        if telling := [finding for finding, is_evidence in compared if is_evidence]:
            clauses = "; and ".join(finding.reason for finding in telling)
            return telling[0]._replace(
                reason=f"it resembles the known outliers: {clauses}"
            )
        values = " and ".join(finding.reason for finding, _ in compared)
        reason = (
            "it resembles the known outliers, though in no single value; what counts "
            f"most is that {values}"
        )
        return compared[0][0]._replace(reason=reason) if is_alarm else None

    def _compare(self, row: int, feature: int) -> tuple[Finding, bool]:
        """State a value and, if that is evidence, how many known outliers share it."""
        encoder = self._baseline.features.encoder
        value = float(self._rows[row, feature])
        outliers, others = self._values(feature)
        low = high = value
        is_label = feature in self._baseline.features.labelled()
        if np.isfinite(value) and not is_label:
            low, high = _telling_range(value, outliers, others)

        expected: Any = 0 if is_label else _median(others)  # Code 0 is the commonest.
        if encoder is None:
            column = name = self._names[feature]
            shown, texts = value, format_numbers(value, low, high)
        else:
            about = encoder.features[feature]
            column, name, expected = (
                self._names[about.column],
                about.name,
                about.decode(expected),
            )
            shown, texts = (
                encoder.cell(self._table, row, feature),
                about.texts(value, low, high),
            )
        n_alike, n_others = _count(outliers, low, high), _count(others, low, high)
        chance = (n_others + 1) / (len(others) + 1)
        is_evidence = is_beyond_chance(
            n_alike, len(outliers), chance, self._rows.shape[1]
        )
        reason = f"{name} is {texts[0]}"
        if is_evidence:
            span = f"{texts[1]} to {texts[2]}" if low < high else "the same"
            reason += (
                f"; {n_alike} of {len(outliers)} known outliers have {span}, against "
                f"{100 * n_others / len(others):.3g}% of the other rows"
            )
        return worded(column, shown, expected, reason), is_evidence

    def _values(self, feature: int) -> tuple[Array, Array]:
        """Return a feature's sorted values in the known outliers and in the other rows."""
        if feature not in self._sorted:
            values = dense_columns(self._baseline.rows, np.array([feature]))[:, 0]
            groups = values[self._is_outlier], values[~self._is_outlier]
            self._sorted[feature] = np.sort(groups[0]), np.sort(groups[1])
        return self._sorted[feature]


def _telling_range(value: float, outliers: Array, others: Array) -> tuple[float, float]:
    """Return the range around a value in which outliers most outnumber the others."""
    ends = np.append(outliers[np.isfinite(outliers)], value)

    def excess_below(side: Any) -> Array:
        return outliers.searchsorted(ends, side) / len(outliers) - others.searchsorted(
            ends, side
        ) / len(others)

    low = np.where(ends <= value, excess_below("left"), np.inf).argmin()
    high = np.where(ends >= value, excess_below("right"), -np.inf).argmax()
    return ends[low], ends[high]


def _count(ordered: Array, low: float, high: float) -> int:
    """Count the values in a closed range. NaN sorts last, so it counts as a value."""
    return int(ordered.searchsorted(high, "right") - ordered.searchsorted(low))


def _median(ordered: Array) -> float:
    return float(ordered[ordered.searchsorted(np.nan) // 2])
