"""The kinds of column, each of which turns cells into numbers.

A kind is a class that is built from the training values. Called on a column, it returns
``width`` features for each cell, with NaN for a gap.
"""

import warnings
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from skoutlier._core.types import Array
from skoutlier._tables.cells import Column

_DAY = 86_400


class Id:
    """Labels that only tell rows, or groups of rows, apart."""

    kind, width = "id", 0

    def __call__(self, column: Column) -> Array:
        return np.empty((len(column.values), 0))


class Empty:
    """A column with too few values in training to tell what is usual."""

    kind, width = "empty", 0

    def __init__(self, n_known: int) -> None:
        self._n_known = n_known

    def __call__(self, column: Column) -> Array:
        if column.some_labels:
            warn(
                column,
                "is ignored: it had too few values in training to tell what is usual "
                f"({self._n_known}).",
            )
        return np.empty((len(column.values), 0))


class Number:
    """A measurement, a count, a flag, a duration or a time of day."""

    kind, width = "number", 1

    def __init__(self, unread: Collection[str] = ()) -> None:
        #: The training cells that are no numbers. The user has been told of them.
        self.unread = unread

    def __call__(self, column: Column) -> Array:
        _check_unread(column, column.numbers, self.unread, "numbers")
        return column.numbers[:, None]


class Counter(Number):
    """A number that only grows, such as an odometer's."""

    kind = "counter"

    def __init__(self, known: Array, unread: Collection[str]) -> None:
        super().__init__(unread)
        self._future = _Future(known, n_spans=5)
        #: Beyond this, a value is news.
        self.highest = self._future.end

    def __call__(self, column: Column) -> Array:
        return self._future.as_gaps(super().__call__(column))


class Date:
    """A moment, with how rare its hour and its weekday are."""

    kind = "date"

    def __init__(
        self, column: Column, form: str | float, unread: Collection[str]
    ) -> None:
        self._form, self._unread, self._zone = form, unread, _zone(column)
        seconds = column.seconds(form)
        known = seconds[np.isfinite(seconds)]
        self._future = _Future(known, n_spans=1, least=5 * 365 * _DAY)
        local = self._on_the_clock(known)
        self._cycles = [
            (step, _rarities(np.bincount(local // step % n, minlength=n)))
            for step, n in ((3600, 24), (_DAY, 7))
            if self._future.span >= 3 * step * n and (local % (step * n)).any()
        ]
        self.width = 1 + len(self._cycles)

    def __call__(self, column: Column) -> Array:
        seconds = column.seconds(self._form)
        _check_unread(column, seconds, self._unread, "dates")
        gaps, local = np.isnan(seconds), self._on_the_clock(seconds)
        is_naive = column.dtype.kind == "M" and _zone(column) is None
        if is_naive and str(self._zone) not in ("None", "UTC") and not gaps.all():
            warn(
                column,
                f"was in the time zone {self._zone} in training, but now has none and "
                "is taken to be in UTC.",
            )
        features = np.column_stack(
            [self._future.as_gaps(seconds)]
            + [
                rarities[local // step % len(rarities)]
                for step, rarities in self._cycles
            ]
        )
        features[gaps] = np.nan
        return features

    def _on_the_clock(self, seconds: Array) -> Array:
        """Return whole seconds of local time, in which habits outlast summer time."""
        whole = np.floor(np.fmin(np.fmax(seconds, -1e15), 1e15)).astype(np.int64)
        if self._zone is None:
            return whole
        near = whole.clip(0, 2**32)  # Far dates would overflow.
        moments = pd.DatetimeIndex(near.astype("datetime64[s]"), tz="UTC")
        local = moments.tz_convert(self._zone).tz_localize(None).to_numpy()
        return whole + (local.astype(np.int64) - near)


class Category:
    """A label: how rare it is, and a flag for each common one."""

    kind = "category"

    def __init__(self, labels: list[str], counts: Array, expects_new: bool) -> None:
        self._places = {label: place for place, label in enumerate(labels)}
        common = sorted(np.flatnonzero(are_common(counts)), key=labels.__getitem__)
        self.width = 1 + len(common)
        # After the labels comes a row for a new one, and then one for a gap.
        self._features = np.zeros((len(labels) + 2, self.width))
        # A new label is as rare as one that training saw once, or else twice as rare.
        self._features[:-1, 0] = _rarities(np.append(counts, counts.min() == 1))
        self._features[common, range(1, self.width)] = 1
        self._features[-2 if expects_new else -1 :] = np.nan

    def __call__(self, column: Column) -> Array:
        codes, labels = column.labels
        places = np.array([*(self._places.get(label, -2) for label in labels), -1])[
            codes
        ]
        n_new = np.count_nonzero(places == -2)
        if self._features[-2, 0] > 0 and n_new > max(20, len(places) / 2):
            warn(
                column,
                f"has labels that training did not see in {n_new:,} of {len(places):,} "
                "rows, which makes them outliers. If it holds ids, drop it.",
            )
        return self._features.take(places, axis=0)


class Scarce:
    """A nearly empty column of any kind: how far a value lies beyond the others.

    The sample that the members learn from shows too little of it to fill its gaps or
    to relate it to other columns. So a gap and a usual value are both 0.
    """

    width, gaps_are_zero = 1, True

    def __init__(self, reader: Any, known: Array) -> None:
        self.kind, self._reader = reader.kind, reader
        low, high = bulk(known)
        # About four standard deviations from the centre; more, where values are few.
        reach = (high - low) * (0.75 + 10 / len(known)) + 1e-12 * abs(high)
        self._fences, self._unit = (low - reach, high + reach), reach or 1.0

    def __call__(self, column: Column) -> Array:
        values, (low, high) = self._reader(column)[:, :1], self._fences
        beyond = np.fmax(np.maximum(low - values, values - high), 0)
        return (beyond > 0) + np.log(self._unit + beyond) - np.log(self._unit)


class _Future:
    """The values that time or a counter will pass after training, which are no news."""

    def __init__(self, known: Array, n_spans: float, least: float = 0) -> None:
        low, high = bulk(known)
        self.span = high - low
        self._start = known.max(where=known <= high + self.span / 8, initial=high)
        self.end = high + max(least, n_spans * self.span)
        # A training value that is ahead of its time must neither pass as one of the
        # future, nor put off the future's start.
        self._early = np.unique(known[(known > self._start) & (known <= self.end)])

    def as_gaps(self, values: Array) -> Array:
        later = (values > self._start) & (values <= self.end)
        if len(self._early):
            later[later] = ~np.isin(values[later], self._early)
        return np.where(later, np.nan, values)


def warn(column: Column, message: str) -> None:
    """Warn about a column, by its name."""
    warnings.warn(f"Column {column.name!r} {message}", stacklevel=2)


def bulk(known: Array) -> tuple[float, float]:
    """Return the range of the values without the twentieth at each end."""
    skip = min(max(1, len(known) // 20), (len(known) - 1) // 2)
    low, high = np.partition(known, [skip, -1 - skip])[[skip, -1 - skip]].tolist()
    return low, high


def are_common(counts: Array) -> Array:
    """Mark the labels that enough rows have to learn what goes with them."""
    return counts >= max(3, 0.05 * counts.sum())


def usual_count(counts: Array) -> int:
    """Return the count of the median row's label."""
    ordered = np.sort(counts)
    return ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)]


def _rarities(counts: Array) -> Array:
    """Return log(usual count / count) for labels ten times rarer than usual, else 0."""
    ratios = usual_count(counts) / np.maximum(counts, 0.5)
    return np.where(ratios >= 10, np.log(ratios), 0)


def _zone(column: Column) -> Any:
    return getattr(getattr(column.dtype, "pyarrow_dtype", column.dtype), "tz", None)


def _check_unread(
    column: Column, read: Array, told: Collection[str], what: str
) -> None:
    """Refuse text in a column that had none in training; else warn if it is new."""
    if new := column.unread(read).keys() - set(told):
        message = f"held {what} in training, but now holds {min(new)!r}"
        if not told:
            raise ValueError(f"Column {column.name!r} {message}.")
        warn(column, f"{message}, which counts as a gap.")
