"""Telling a column's kind from its training values. Its name plays no part."""

import re
import warnings
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from skoutlier._core.types import Array
from skoutlier._tables.old import date_formats, parsing
from skoutlier._tables.old.columns import Column
from skoutlier._tables.old.dates import zone_name
from skoutlier._tables.old.values import Values, count_codes

#: A way to read a column, and the warning that goes with it, if any.
Reading = tuple[Column, str | None]
#: Numbers or dates make a column theirs if they are this share of its values.
_MOST = 0.8
#: Up to this many distinct values are taken for labels, unless they are plain numbers.
_FEW = 10
#: A number with a unit, a decimal number among other text, or the start of a date.
_MEASURED = re.compile(
    r"^\W*\d+([.,]\d+)?\s?[^\d\s]{1,8}$|(^|[\s\[(])\W?\d+\.\d+($|[,\s\])}])"
    r"|^\d\d?(/\d\d?/|\.? \w+\.? \d{4})"
)
#: Digits whose mark may be a decimal one, or may group them.
_UNCLEAR = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
#: Digits with a leading zero, or a telephone number.
_CODE = re.compile(r"0\d+|\+\d{9,}")
#: What a program writes when it fails, such as a spreadsheet's #DIV/0!.
_ERROR = re.compile(r"#[A-Z].*[!?]|#?err(or)?\b.*", re.I)


def warn(name: Any, message: str) -> None:
    """Warn about a column, by its name."""
    warnings.warn(f"Column {name!r} {message}", stacklevel=2)


def infer_column(
    values: Values, kind: str | None, decimal: str | None = None
) -> tuple[Column, Array | None]:
    """Return how to read a column, and its floats.

    ``kind`` is the user's choice, and ``decimal`` the mark that the table has elsewhere.
    """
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
            for column, doubt in _readings(values, kind, decimal):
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


def _readings(
    values: Values, kind: str | None, decimal: str | None
) -> Iterator[Reading]:
    """Yield the ways in which text might be read, the likeliest first."""
    sample = values.sample
    texts = [value for value in sample if isinstance(value, str)]
    if not kind and sum(bool(_CODE.fullmatch(t)) for t in texts) > len(sample) / 50:
        return
    readings = [_as_amounts(values, decimal)]
    if texts and kind != "date":
        has_colons = (
            sum(bool(parsing.CLOCK.fullmatch(t)) for t in texts) > len(texts) / 2
        )
        readings.append((Column(form="clock" if has_colons else "duration"), None))
    # "45m" is a length among others like it, and a duration beside "1h 5m".
    yield from sorted(readings, key=lambda r: np.isinf(r[0].parse(sample)).sum())
    if (
        kind in (None, "date")
        and sum(map(date_formats.is_date, texts)) > len(texts) / 4
    ):
        yield _as_dates(values)


def _as_amounts(values: Values, usual_decimal: str | None) -> Reading:
    """Choose the unit and the decimal mark that most values have."""
    amounts = values.amounts
    if sum(str(value).lower() in parsing.FLAGS for value in values.sample) > len(
        amounts
    ):
        return Column(form="flag"), None
    units = Counter(unit for _, unit in amounts if unit != "{}")
    unit = max(units, key=units.__getitem__, default="{}")
    # A currency is often left out. A letter that few have may be a factor, as in "1.2k".
    if units[unit] <= len(amounts) / (2 if unit[-1].isalpha() else 10):
        unit = "{}"
    decimal = parsing.decimal_mark(digits for digits, _ in amounts)
    example = next((d for d, _ in amounts if _UNCLEAR.fullmatch(d)), None)
    if decimal or not example:
        return Column(decimal=decimal or ".", unit=unit), None
    # Every mark has three digits after it. Beside numbers with none, it groups them.
    has_plain = any(digits.isdecimal() and digits != "0" for digits, _ in amounts)
    decimal = usual_decimal or ("," if has_plain and "." in example else ".")
    doubt = (
        f"has values with two readings: {example!r} is taken for "
        f"{parsing.read_number(example, decimal):.15g}. If that is wrong, convert the "
        "column to numbers first."
    )
    is_clear = has_plain and "," in example and decimal == "."
    return Column(decimal=decimal, unit=unit), None if is_clear else doubt


def _as_dates(values: Values) -> Reading:
    distinct = values.distinct[1]
    texts = map(str, distinct[:: 1 + len(distinct) // 2000])
    dated = list(filter(date_formats.is_date, texts))
    dayfirst, unclear = date_formats.guess_dayfirst(dated)
    column = Column(
        "date", form=date_formats.guess_format(dated, dayfirst), dayfirst=dayfirst
    )
    column.last_year = date_formats.guess_last_year(dated)
    return column, unclear and (
        f"has dates with two readings: {unclear!r} is taken to begin with the "
        f"{'day' if dayfirst else 'month'}. If that is wrong, write year-month-day."
    )


def _try_reading(column: Column, values: Values, is_forced: bool) -> Array | None:
    """Return the floats, if this reading suits the column, and note its placeholders."""
    if np.isfinite(column.parse(values.sample)).sum() <= len(values.sample) / 20:
        return None  # Without a look at a million ids.
    codes, distinct = values.distinct
    floats, counts = column.parse(distinct), count_codes(codes)
    is_read, n_rows = np.isfinite(floats), counts.sum()
    is_word = ~is_read & (counts >= _common(n_rows))
    is_mostly_read = counts[is_read].sum() >= _MOST * counts[~is_word].sum()
    # A few recurring values may be labels: "4G" and "5G", or 1, 2, 3 and "more".
    recurring = np.flatnonzero(~is_read & (counts > max(1, n_rows / 100)))
    are_labels = len(distinct) <= min(_FEW, n_rows / 3) and (
        column.unit[-1].isalpha()
        or any(not _ERROR.match(str(distinct[i])) for i in recurring)
    )
    if not is_forced and (are_labels or not is_mostly_read or is_read.mean() < 0.5):
        return None
    # Flagging so many rows would hide the others, so a warning speaks for them.
    column.placeholders = [str(distinct[i]) for i in np.flatnonzero(is_word)]
    floats[is_word] = np.nan
    if (unread := counts * ~is_read).sum() >= _common(n_rows):
        words = " or ".join(map(repr, column.placeholders))
        warn(
            values.name,
            f"holds {column.kind}s, but {unread.sum():,} of its values cannot be read, "
            f"such as {distinct[unread.argmax()]!r}."
            + f" {words} counts as missing, and is not flagged."
            * bool(words),
        )
    return np.append(floats, np.nan)[codes]


def _common(n_rows: int) -> float:
    """Return the number of rows from which a value counts as common."""
    return max(3, 0.05 * n_rows)


def _hardly_repeat(values: Values) -> bool:
    """Whether no label is common, and most rows have one with under four rows."""
    codes, cells = values.factorized
    counts = count_codes(codes)
    common = np.flatnonzero(counts >= _common(counts.sum()))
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
