"""Telling a column's kind from its training values. Its name plays no part."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from skoutlier._core.types import Array
from skoutlier._tables import parsing
from skoutlier._tables.columns import Column
from skoutlier._tables.dates import zone_name
from skoutlier._tables.values import Values, count_codes

#: A way to read a column, and the warning that goes with it, if any.
Reading = tuple[Column, str | None]
#: Numbers or dates make a column theirs if they are this share of its values.
_MOST = 0.8
#: Up to this many distinct values are taken for labels, unless they are plain numbers.
_FEW = 10
#: A number with a unit, a decimal number among other text, or the start of a date.
_MEASURED = re.compile(
    r"^\W*\d+([.,]\d+)?\s?[^\d\s]{1,8}$|(^|[\s\[(])\W?\d+\.\d+($|[,\s\])}])|^\d\d?/\d\d?/"
)
#: Formats that pandas does not guess: years of two digits, months, and servers' logs.
_OTHER_FORMATS = [
    day + time
    for day in ("%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%d-%b-%y", "%m-%d-%y", "%d-%m-%y")
    for time in ("", " %H:%M", " %H:%M:%S", " %I:%M %p")
] + ["%b %Y", "%B %Y", "%m/%Y", "%d/%b/%Y:%H:%M:%S %z"]


def warn(name: Any, message: str) -> None:
    """Warn about a column, by its name."""
    warnings.warn(f"Column {name!r} {message}", stacklevel=2)


def infer_column(values: Values, kind: str | None) -> tuple[Column, Array | None]:
    """Return how to read a column, and its floats. ``kind`` is the user's choice."""
    if kind in ("id", "empty"):
        return Column(kind), None
    if kind != "category":
        if values.dtype_kind == "M" and kind in (None, "date"):
            return Column("date", zone=zone_name(values.zone)), values.floats()
        if values.dtype_kind in "biufm":
            form = {"b": "flag", "m": "duration"}.get(values.dtype_kind, "")
            return Column(form=form), values.floats()
        is_declared = isinstance(values.series.dtype, pd.CategoricalDtype)
        if kind or not is_declared or _hardly_repeat(values):
            for column, doubt in _readings(values, kind):
                if (floats := _try_reading(column, values, bool(kind))) is not None:
                    if doubt:
                        warn(values.name, doubt)
                    return column, floats
        if kind and values.sample:
            raise ValueError(
                f"column_kinds makes column {values.name!r} a {kind}, but its values "
                f"cannot be read as such: {', '.join(map(repr, values.sample[:3]))}."
            )
        _warn_if_measured(values)
        if _hardly_repeat(values):
            return Column("id" if values.sample else "empty"), None
    column = _category(values, may_be_open=kind is None)
    return column, column.read(values)


def _readings(values: Values, kind: str | None) -> Iterator[Reading]:
    """Yield the ways in which text might be read, the likeliest first."""
    sample = values.sample
    texts = [value for value in sample if isinstance(value, str)]
    # Digits with leading zeros that recur are labels, such as postcodes.
    n_padded = sum(bool(re.fullmatch(r"0\d+", text)) for text in texts)
    readings = []
    if kind or n_padded <= len(sample) / 50 or _hardly_repeat(values):
        readings.append(_as_amounts(texts))
    if texts and kind != "date":
        are_times = sum(map(parsing.is_clock_time, texts)) > _MOST * len(texts)
        readings.append((Column(form="clock" if are_times else "duration"), None))
    # "45m" is a length among others like it, and a duration beside "1h 5m".
    yield from sorted(readings, key=lambda r: np.isinf(r[0].parse(sample)).sum())
    if texts and kind in (None, "date"):
        yield from _as_dates(values, texts)


def _as_amounts(texts: list[str]) -> Reading:
    """Choose the unit and the decimal mark that most values have."""
    if texts and all(text.lower() in ("true", "false") for text in texts):
        return Column(form="flag"), None
    amounts = list(filter(None, map(parsing.split_amount, texts)))
    units = Counter(unit for _, unit in amounts if unit != "{}").most_common(1)
    unit = units[0][0] if units and units[0][1] > len(amounts) / 10 else "{}"
    marked = [digits for digits, _ in amounts if "." in digits or "," in digits]
    points, commas = (
        sum(parsing.fits_decimal_mark(digits, mark) for digits in marked)
        for mark in ".,"
    )
    if points != commas or not points:
        return Column(decimal=".,"[commas > points], unit=unit), None
    # Every mark has three digits after it. Beside numbers with none, it groups them.
    example = marked[0]
    has_plain = any(digits.isdecimal() and digits != "0" for digits, _ in amounts)
    decimal = "," if has_plain and "." in example else "."
    doubt = (
        f"has values with two readings: {example!r} is taken for "
        f"{parsing.read_number(example, decimal):.15g}. If that is wrong, convert the "
        "column to numbers first."
    )
    is_clear = has_plain and "," in example
    return Column(decimal=decimal, unit=unit), None if is_clear else doubt


def _as_dates(values: Values, texts: list[str]) -> Iterator[Reading]:
    """Yield ISO 8601, and then the format that reads the most values."""
    dated = [t for t in texts if len(t) < 50 and re.search(r"\d\D+\d|\w{3}\W\d{4}", t)]
    if len(dated) < len(texts) / 4:
        return
    n_iso = sum(bool(re.match(r"\d{4}-\d\d-|[12]\d{3}-\d\d$", t)) for t in dated)
    if n_iso > len(dated) / 2:
        yield Column("date", parsing.ISO), None
    # In a tie the first guess wins: day first with points, and else month first.
    with warnings.catch_warnings(action="ignore"):  # That the day cannot come first.
        guesses = [
            guess_datetime_format(text, dayfirst=first and not text[:4].isdigit())
            for first in (("." in dated[0]), ("." not in dated[0]))
            for text in dated[:: 1 + len(dated) // 8]
        ]
    forms = [form for form in guesses if form and re.search("%[mbB]", form)]
    forms = [
        form
        for form in dict.fromkeys(forms + _OTHER_FORMATS)
        if np.isfinite(parsing.parse_dates(dated[:20], form)).any()
    ]
    if not forms:
        return
    distinct = [str(value) for value in values.distinct[1]]
    distinct = distinct[:: 1 + len(distinct) // 5000]
    read = {form: parsing.parse_dates(distinct, form) for form in forms}
    best = max(forms, key=lambda form: np.isfinite(read[form]).sum())
    doubt = None
    for seconds in read.values():
        differs = np.flatnonzero(abs(seconds - read[best]) > 0)
        if len(differs) and np.isfinite(seconds).sum() == np.isfinite(read[best]).sum():
            taken = np.datetime64(int(read[best][differs[0]]), "s").astype("M8[D]")
            doubt = (
                f"has dates with two readings: {distinct[differs[0]]!r} is taken for "
                f"{taken}. If that is wrong, write the dates as year-month-day."
            )
    yield Column("date", best), doubt


def _try_reading(column: Column, values: Values, is_forced: bool) -> Array | None:
    """Return the floats, if this reading suits the column, and note its placeholders."""
    if np.isfinite(column.parse(values.sample)).sum() <= len(values.sample) / 20:
        return None  # Without a look at a million ids.
    codes, distinct = values.distinct
    floats, counts = column.parse(distinct), count_codes(codes)
    is_read = np.isfinite(floats)
    is_word = ~is_read & _are_common(counts)
    is_mostly_read = counts[is_read].sum() >= _MOST * counts[~is_word].sum()
    # A few recurring values may be labels: "4G" and "5G", or 1, 2, 3 and "more".
    are_labels = len(distinct) <= min(_FEW, counts.sum() / 3) and (
        column.unit[-1].isalpha()
        or (counts[~is_read] > max(1, counts.sum() / 100)).any()
    )
    if not is_forced and (are_labels or not is_mostly_read or is_read.mean() < 0.5):
        return None
    if len(words := np.flatnonzero(is_word)):
        column.placeholders, floats[words] = [str(distinct[i]) for i in words], np.nan
        warn(
            values.name,
            f"holds {column.kind}s, but {counts[words].sum():,} of its values are "
            f"{' or '.join(map(repr, column.placeholders))}, which counts as missing.",
        )
    return np.append(floats, np.nan)[codes]


def _are_common(counts: Array) -> Array:
    return counts >= max(3, 0.05 * counts.sum())


def _hardly_repeat(values: Values) -> bool:
    """Whether no label is common, and most rows have one with under four rows."""
    codes, cells = values.factorized
    counts = count_codes(codes)
    common = np.flatnonzero(_are_common(counts))
    if any(parsing.plain_value(cells[i]) is not None for i in common):
        return False
    counts[common] = 0
    return counts[counts < 4].sum() >= counts.sum() / 2


def _warn_if_measured(values: Values) -> None:
    """Name a column that is taken for labels, though it seems to hold measurements."""
    texts = {str(value) for value in values.sample}
    measured = sorted(filter(_MEASURED.search, texts))
    if len(measured) > max(len(texts) / 2, 3 * _FEW):
        warn(
            values.name,
            f"is not judged as a measurement: values such as {measured[0][:40]!r} cannot "
            "be read as one number or date each, in one unit. Convert it, or give it "
            "the kind 'category' or 'id'.",
        )


def _category(values: Values, may_be_open: bool) -> Column:
    counts = values.label_counts()
    column = Column("category", labels=list(counts), counts=list(counts.values()))
    if may_be_open:
        codes = values.distinct[0]
        codes = codes[codes >= 0]
        # Good-Turing: labels that occur once tell how often a new one will come.
        many_are_new = column.counts.count(1) > max(3, len(codes) / 50)
        # Sessions and orders show as many labels, which keep arriving down the table.
        is_early = np.bincount(codes[: len(codes) // 20], minlength=codes.max() + 1) > 0
        keep_arriving = len(counts) > 50 and is_early[codes].mean() < 0.5
        column.is_open = bool(many_are_new or keep_arriving)
    return column
