"""Finding the values in which a row resembles the known outliers."""

from typing import Any

import numpy as np

from skoutlier._core.types import Array, TableLike
from skoutlier._findings.finding import Finding
from skoutlier._meta.features import dense_columns
from skoutlier._meta.feedback.baseline import Baseline
from skoutlier._meta.feedback.evidence import is_beyond_chance
from skoutlier._tables.table import Table


class Resemblance:
    """Compares single features of rows with those of the known outliers."""

    def __init__(self, baseline: Baseline, is_outlier: Array, X: TableLike) -> None:
        self._baseline, self._is_outlier = baseline, is_outlier
        self._names, schema = baseline.explainer.names(X), baseline.features.schema
        self._table = (
            None if schema is None else Table(baseline.explainer.table(X), schema)
        )
        self._rows = baseline.transform(X)
        self._sorted: dict[int, tuple[Array, Array]] = {}

    def finding(self, row: int, features: Array, is_alarm: bool) -> Finding | None:
        """Describe a row of ``X`` by those features in which the resemblance is evidence.

        If there are none, only an alarm is described, as the trees vouch for that.
        """
        compared = [self._compare(row, int(feature)) for feature in features]
        telling = [finding for finding in compared if finding.n_usual]
        if not (telling or is_alarm):
            return None
        first, *further = telling or compared
        return first._replace(details={**first.details, "further": tuple(further)})

    def _compare(self, row: int, feature: int) -> Finding:
        """State a value and, if that is evidence, how many known outliers share it."""
        value = float(self._rows[row, feature])
        outliers, others = self._values(feature)
        low = high = value
        is_label = feature in self._baseline.features.labelled()
        if np.isfinite(value) and not is_label:
            low, high = _telling_range(value, outliers, others)

        n_alike, n_others = _count(outliers, low, high), _count(others, low, high)
        chance = (n_others + 1) / (len(others) + 1)
        is_evidence = is_beyond_chance(
            n_alike, len(outliers), chance, self._rows.shape[1]
        )
        expected = 0 if is_label else _median(others)  # Code 0 is the commonest.
        finding = self._in_users_terms(row, feature, expected, (low, high))
        return finding._replace(
            n_compared=len(outliers),
            n_usual=n_alike if is_evidence else 0,
            details={**finding.details, "share_of_others": n_others / len(others)},
        )

    def _in_users_terms(
        self, row: int, feature: int, expected: float, span: tuple[float, float]
    ) -> Finding:
        value = float(self._rows[row, feature])
        if (table := self._table) is None:
            name = self._names[feature]
            details = {"name": name, "value": value}
            return Finding(
                "resemblance", name, value, expected, usual=span, details=details
            )
        about = table.schema.features[feature]
        cell = table.cells(np.array([row]), about.column)[0]
        # What is derived from a date, such as its weekday, is said in place of the cell.
        read = about.decode(value) if np.isfinite(value) else None
        is_unread = read is None and about.part == "value" and not np.isnan(value)
        return Finding(
            "resemblance",
            self._names[about.column],
            cell,
            about.decode(expected),
            usual=tuple(map(about.decode, span)),
            style=table.columns[about.column].style,
            details={"name": about.name, "value": cell if is_unread else read},
        )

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
