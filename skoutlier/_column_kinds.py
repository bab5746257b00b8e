"""Telling what a column holds, and turning it into numbers.

Each kind of column is a class that is built from the training values. Called on
values, it returns ``width`` features for each, with NaN for a gap.
"""

import re
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from sklearn.preprocessing import OneHotEncoder

from skoutlier._types import Array

_DAY = 86_400
# Text counts as numbers or dates if this share of it reads so. The rest are gaps.
_MOSTLY = 0.9
_ID_NAME = re.compile(r"(^|[\W_])(id|Id|ID)$|[a-z](Id|ID)$|^(id|Id|ID)[\W_]")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
#: The days that every year has, so that none can fail to parse.
_SAFE_DATE = (
    r"^(\d{4}-(?!02-29|02-3|0[469]-31|11-31)(?:0[1-9]|1[0-2])-(?:0[1-9]|[12]\d|3[01]))"
)


class Ignored:
    """A column that says nothing: one of ids, or an empty one."""

    width = 0

    def __init__(self, kind: str) -> None:
        self.kind = kind

    def __call__(self, values: pd.Series) -> Array:
        return np.empty((len(values), 0))


class Number:
    """A measurement, a count, a flag or a duration."""

    kind, width = "number", 1

    def __init__(self, allows_text: bool = False) -> None:
        self._allows_text = allows_text

    def __call__(self, values: pd.Series) -> Array:
        numbers = _as_numbers(values)
        if not self._allows_text:
            _refuse_unread(values, numbers, "numbers")
        return numbers[:, None]


class Date:
    """A moment, with how rare its hour and its weekday are."""

    kind = "date"

    def __init__(self, seconds: Array, allows_text: bool) -> None:
        self._allows_text = allows_text
        known = seconds[~np.isnan(seconds)]
        low, high = np.quantile(known, [0.05, 0.95])
        # Time moves on: for some years, being later than the training rows is no news.
        self._present = high, high + max(5 * 365 * _DAY, high - low)
        self._last = known.max(where=known <= self._present[1], initial=high)
        self._cycles = [
            (step, _rarities(np.bincount(_phase(known, step, n), minlength=n)))
            for step, n in ((3600, 24), (_DAY, 7))
            if high - low >= 3 * step * n and (known % (step * n) != 0).any()
        ]
        self.width = 1 + len(self._cycles)

    def __call__(self, values: pd.Series) -> Array:
        seconds = _as_seconds(values)
        if not self._allows_text:
            _refuse_unread(values, seconds, "dates")
        later = (seconds > self._last) & (seconds <= self._present[1])
        features = np.column_stack(
            [np.where(later, np.nan, seconds)]
            + [
                rarities[_phase(np.nan_to_num(seconds), step, len(rarities))]
                for step, rarities in self._cycles
            ]
        )
        features[np.isnan(seconds)] = np.nan
        return features


class Category:
    """A label: how rare it is, and a flag for each common one."""

    kind = "category"

    def __init__(self, labels: pd.Index, counts: Array) -> None:
        self._labels = labels
        # A label first seen later counts as half a row, and takes the last place.
        rarities = _rarities(np.append(counts, 0))
        common = labels[(counts >= 0.05 * counts.sum()) & (counts >= 3)].sort_values()
        self._features = rarities[:, None]
        if len(common):
            flags = OneHotEncoder(sparse_output=False, handle_unknown="ignore")
            flags.fit(np.arange(len(common))[:, None])
            codes = np.append(common.get_indexer(labels), -1)[:, None]
            self._features = np.hstack([self._features, flags.transform(codes)])
        self.width = self._features.shape[1]

    def __call__(self, values: pd.Series) -> Array:
        codes, labels = _factorize(values)
        features = self._features[self._labels.get_indexer(labels)]
        return np.vstack([features, np.full(self.width, np.nan)])[codes]


def read_column(values: pd.Series, may_be_numeric_id: bool) -> Any:
    """Return the kind of column that suits the training values."""
    if values.isna().all():
        return Ignored("empty")
    if isinstance(values.dtype, pd.CategoricalDtype):
        return _read_labels(values)
    n_known = values.count()
    if _looks_like_dates(values):
        seconds = _as_seconds(values)
        if (n_read := np.count_nonzero(~np.isnan(seconds))) >= _MOSTLY * n_known:
            return Date(seconds, allows_text=n_read < n_known)
    # A look at a few values spares a long column of text the attempt to read it all.
    few = _as_numbers(values.iloc[:: 1 + len(values) // 1000].dropna())
    if 2 * np.isnan(few).sum() > len(few):
        return _read_labels(values)
    numbers = _as_numbers(values)
    numbers = numbers[~np.isnan(numbers)]
    if len(numbers) < _MOSTLY * n_known:
        return _read_labels(values)
    if may_be_numeric_id and (numbers == np.rint(numbers)).all():
        if _ID_NAME.search(str(values.name)):
            return _read_labels(values)
        if _never_repeats(numbers):
            return Ignored("id")
    return Number(allows_text=len(numbers) < n_known)


def _read_labels(values: pd.Series) -> Any:
    codes, labels = _factorize(values)
    counts = np.bincount(codes[codes >= 0], minlength=len(labels))
    if len(counts) == 0:
        return Ignored("empty")
    if _usual_count(counts) < 5 and counts.max() < max(3, 0.05 * counts.sum()):
        return Ignored("id")
    return Category(labels, counts)


def _never_repeats(integers: Array) -> bool:
    """Whether integers lie so close that, were they measured, many would coincide."""
    steps = np.diff(np.sort(integers[np.isfinite(integers)]))
    if not steps.any():
        return False
    expected_repeats = 0.35 * len(steps) / np.median(steps[steps > 0])
    return expected_repeats >= 6 and np.sum(steps == 0) < expected_repeats / 5


def _usual_count(counts: Array) -> int:
    """The count of the median row's label."""
    ordered = np.sort(counts)
    return ordered[np.searchsorted(ordered.cumsum(), ordered.sum() / 2)]


def _rarities(counts: Array) -> Array:
    """Return log(usual count / count) for labels ten times rarer than usual, else 0."""
    ratios = _usual_count(counts) / np.maximum(counts, 0.5)
    return np.where(ratios >= 10, np.log(ratios), 0)


def _phase(seconds: Array, step: int, n_steps: int) -> Array:
    return (seconds // step % n_steps).astype(np.intp)


def _factorize(values: pd.Series) -> tuple[Array, pd.Index]:
    """Return each value's code, or -1 for a gap, and the distinct labels as text.

    As text, 7, 7.0 and "7" are one label, whichever dtype a batch happens to have.
    """
    try:
        codes, distinct = pd.factorize(values)
    except TypeError:  # Lists and dicts have no hash.
        codes, distinct = pd.factorize(values.map(str, na_action="ignore"))
    texts = np.array([_as_text(label) for label in distinct.tolist()], object)
    merged, labels = pd.factorize(texts)
    return np.append(merged, -1)[codes], pd.Index(labels, dtype=object)


def _as_text(label: Any) -> str | None:
    if isinstance(label, bytes):
        label = label.decode(errors="backslashreplace")
    if isinstance(label, float) and label.is_integer():
        label = int(label)
    return str(label).strip() or None


def _as_numbers(values: pd.Series) -> Array:
    """Return floats, with NaN for a gap and for whatever is not a number."""
    if types.is_complex_dtype(values):
        raise ValueError(f"Complex data not supported, in column {values.name!r}.")
    if types.is_numeric_dtype(values):
        return values.to_numpy(float, na_value=np.nan)
    if (
        types.infer_dtype(values) in ("timedelta", "timedelta64")
        or values.dtype.kind == "m"
    ):
        return (
            pd.to_timedelta(values).dt.total_seconds().to_numpy(float, na_value=np.nan)
        )
    if values.dtype.kind == "M":
        return np.full(len(values), np.nan)
    objects = values.to_numpy(object, na_value=np.nan)
    try:
        return objects.astype(float)
    except (TypeError, ValueError, OverflowError):
        return pd.to_numeric(objects, errors="coerce").astype(float)


def _looks_like_dates(values: pd.Series) -> bool:
    if values.dtype.kind == "M" or isinstance(values.dtype, pd.PeriodDtype):
        return True
    if types.is_numeric_dtype(values):
        return False
    first = values.dropna().iloc[:20].tolist()
    return any(_ISO_DATE.match(str(value)) for value in first)


def _as_seconds(values: pd.Series) -> Array:
    """Return seconds since 1970 in UTC, with NaN for whatever is not a date."""
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    if types.is_numeric_dtype(values):
        return np.full(len(values), np.nan)
    moments = pd.to_datetime(values, utc=True, format="ISO8601", errors="coerce")
    moments = moments.dt.tz_localize(None).to_numpy().astype("datetime64[us]")
    # pandas 2 reads only the years 1677 to 2262, yet 9999-12-31 is just what to find.
    if len(unread := np.flatnonzero(np.isnat(moments) & values.notna().to_numpy())):
        days = values.iloc[unread].astype(str).str.extract(_SAFE_DATE, expand=False)
        moments[unread] = days.fillna("NaT").to_numpy().astype("datetime64[D]")
    return (moments - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def _refuse_unread(values: pd.Series, read: Array, what: str) -> None:
    gaps = np.isnan(read)
    if gaps.any() and len(unread := values[gaps].dropna()):
        labels = _factorize(unread)[1].difference(["nan"])
        if len(labels):
            raise ValueError(
                f"Column {values.name!r} held {what} in training, but now holds "
                f"{labels[0]!r}."
            )
