"""Telling from a column's text how to read it. Its name plays no part."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from skoutlier._core.types import Array
from skoutlier._tables import date_parsing
from skoutlier._tables import number_parsing as parsing
from skoutlier._tables.columns import Column
from skoutlier._tables.texts import Labels

#: Some of a column's distinct texts, each with the number of rows that it stands for.
Sample = dict[str, int]
#: A way to read a column, and the warning that goes with it, if any.
Reading = tuple[Column, str | None]

#: The largest share of a column of numbers or dates that can be junk: a good third.
_MOST_JUNK = 0.4
#: Up to this many distinct values may be labels, though they look like numbers.
_FEW = 10
#: Digits whose mark may be a decimal one, or may group them.
_UNCLEAR = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
#: Digits with a leading zero, a telephone number, or a code such as 85123A or C53637.
_CODE = re.compile(r"0\d+|\+\d{9,}|\d{5,}[A-Z]|[A-Z]\d{5,}")
#: Bytes that are no UTF-8, as ``as_text`` writes them.
_BYTES = re.compile(r"\\x[89a-f][0-9a-f]")
#: More digits than most measurements have.
_LONG = re.compile(r"\d{9,}")
#: What a program writes when it fails, such as a spreadsheet's #DIV/0!.
_ERROR = re.compile(r"#[A-Z].*[!?]|#+|#?err(or)?\b.*", re.I)
#: Words that say why a row has no number or date.
_STATE = re.compile(
    r"pending|open|ongoing|present|current|never|tb[acd]|cancell?ed|closed|empty|other"
    r"|exempt|suppressed|withheld|redacted|confidential|t|trace|n/?d|(not|no) [a-z ]+",
    re.I,
)
#: A number with a unit, a list of numbers, or the start of a date.
_MEASURED = re.compile(
    r"^\W*\d+([.,]\d+)?\s?[^\d\s]{1,8}$|^\[-?\d+\.\d+,"
    r"|^\d\d?(/\d\d?/|\.? \w+\.? \d{4})"
)


def warn(name: Any, message: str) -> None:
    """Warn about a column, by its name."""
    warnings.warn(f"Column {name!r} {message}", stacklevel=2)


def sample_of(texts: Labels, size: int = 500) -> Sample:
    """Return the texts at even steps through the column, once it is sorted."""
    order = np.argsort(texts.distinct)
    counts = texts.counts()[order]
    if np.count_nonzero(counts) > size:
        counts = np.diff(counts.cumsum() * size // counts.sum(), prepend=0)
    distinct = (
        text[: parsing.LONGEST + 1] for text in texts.distinct[order][counts > 0]
    )
    return dict(zip(distinct, counts[counts > 0].tolist(), strict=True))


def amounts_in(sample: Sample) -> list[re.Match[str]]:
    """Return the texts that are amounts, taken apart."""
    return list(filter(None, map(parsing.AMOUNT.fullmatch, sample)))


def infer_reading(
    name: Any, sample: Sample, kind: str | None, usual_decimal: Callable[[], str | None]
) -> Column | None:
    """Return how to read text as numbers or dates, or None if it holds labels.

    ``kind`` is the user's choice, and ``usual_decimal`` gives the table's decimal mark.
    """
    if not kind and _share(sample, _CODE.fullmatch) > 0.02:
        return None
    for column, doubt in _readings(sample, kind, usual_decimal):
        if (fitting := _fitted(column, sample, is_forced=bool(kind))) is not None:
            if doubt:
                warn(name, doubt)
            return fitting
    if kind:
        raise ValueError(
            f"column_kinds makes column {name!r} a {kind}, but its values "
            f"cannot be read as such: {', '.join(map(repr, list(sample)[:3]))}."
        )
    measured = list(filter(_MEASURED.search, sample))
    if len(measured) > max(len(sample) / 2, 3 * _FEW):
        warn(
            name,
            f"is not judged as a measurement: values such as {measured[0][:40]!r} cannot "
            "be read as one number or date each, in one unit. Convert it, or give it "
            "the kind 'category' or 'id'.",
        )
    return None


def is_binary(sample: Sample) -> bool:
    """Whether most cells are bytes that are no text, such as digests."""
    return len(sample) > _FEW and _share(sample, _BYTES.search) > 0.9


def hardly_repeat(counts: Array) -> bool:
    """Whether no label fills a twentieth of the rows, and most rows have a rare one."""
    is_common = counts >= max(3, counts.sum() / 20)
    return not is_common.any() and counts[counts < 4].sum() >= counts.sum() / 2


def category_of(texts: Labels, may_be_open: bool) -> Column:
    """Count a category's labels, and tell whether new ones are to be expected."""
    counts = texts.counts()
    order = np.argsort(texts.distinct)
    order = order[np.argsort(-counts[order], kind="stable")][: np.count_nonzero(counts)]
    labels, codes = texts.distinct[order].tolist(), texts.codes[texts.codes >= 0]
    # Good-Turing: labels that occur once tell how often a new one will come.
    many_are_new = np.count_nonzero(counts == 1) > max(3, len(codes) / 50)
    # Sessions and orders are short-lived, and numbered. Sorted cities are not numbered.
    early, late = (
        np.bincount(c, minlength=len(counts)) > 0 for c in np.array_split(codes, 2)
    )
    keep_arriving = (
        len(labels) > np.clip(len(codes) / 20, 2, 50)
        and np.mean([bool(re.search(r"\d", label)) for label in labels[:500]]) > 0.8
        and np.count_nonzero(early & late) <= max(1, np.count_nonzero(late) / 4)
    )
    is_open = may_be_open and bool(many_are_new or keep_arriving)
    return Column(
        "category", labels=labels, counts=counts[order].tolist(), is_open=is_open
    )


def _readings(
    sample: Sample, kind: str | None, usual_decimal: Callable[[], str | None]
) -> Iterator[Reading]:
    """Yield the ways in which text might be read, the likeliest first."""
    dated = {text: n for text, n in sample.items() if date_parsing.is_date(text)}
    if kind in (None, "date") and sum(dated.values()) > sum(sample.values()) / 20:
        yield _as_dates(dated)
    readings = [_as_amounts(sample, usual_decimal)]
    if kind != "date":
        is_clock = _share(sample, parsing.CLOCK.fullmatch) > 1 / 3
        readings.append((Column(form="clock" if is_clock else "duration"), None))
    # "45m" is a length among others like it, and a duration beside "1h 5m".
    some = list(sample)[:: 1 + len(sample) // 50]
    yield from sorted(readings, key=lambda r: np.isinf([*map(r[0].read, some)]).sum())


def _as_amounts(sample: Sample, usual_decimal: Callable[[], str | None]) -> Reading:
    """Choose the unit and the decimal mark that most values have."""
    amounts = amounts_in(sample)
    if _share(sample, lambda text: text.lower() in parsing.FLAGS) > 1 / 3:
        return Column(form="flag"), None
    units: Counter[str] = Counter()
    for amount in amounts:
        units[parsing.unit_of(amount)] += sample[amount.string]
    unit = max(sorted(units.keys() - {"{}"}), key=units.__getitem__, default="{}")
    # A currency is often left out. A letter that few have may be a factor, as in "1.2k".
    if units[unit] <= units.total() / (2 if unit[-1].isalpha() else 10):
        unit = "{}"
    decimal, digits = parsing.decimal_mark(amounts), [a["digits"] for a in amounts]
    example = next(filter(_UNCLEAR.fullmatch, digits), None)
    if decimal or not example:
        return Column(decimal=decimal or ".", unit=unit), None
    # Every mark has three digits after it. Beside numbers with none, it groups them.
    has_plain = any(number.isdecimal() and number != "0" for number in digits)
    decimal = usual_decimal() or ("," if has_plain and "." in example else ".")
    doubt = (
        f"has values with two readings: {example!r} is taken for "
        f"{parsing.read_number(example, decimal):.15g}. If that is wrong, convert the "
        "column to numbers first."
    )
    is_clear = has_plain and "," in example and decimal == "."
    return Column(decimal=decimal, unit=unit), None if is_clear else doubt


def _as_dates(sample: Sample) -> Reading:
    dayfirst, unclear = date_parsing.guess_dayfirst(sample)
    texts = sorted(sample, key=sample.__getitem__, reverse=True)
    column = Column(
        "date",
        form=date_parsing.guess_format(texts, dayfirst),
        dayfirst=dayfirst,
        last_year=date_parsing.guess_last_year(texts),
        has_offsets=any(map(date_parsing.OFFSET.search, texts)),
    )
    return column, unclear and (
        f"has dates with two readings: {unclear!r} is taken to begin with the "
        f"{'day' if dayfirst else 'month'}. If that is wrong, write year-month-day."
    )


def _fitted(column: Column, sample: Sample, is_forced: bool) -> Column | None:
    """Add the states and qualifiers to a reading, or return None if it does not suit."""
    read = {text: n for text, n in sample.items() if math.isfinite(column.read(text))}
    n_rows, n_read = sum(sample.values()), sum(read.values())
    if n_read <= n_rows / 20:
        return None
    # An error code never counts against a reading, however common it is.
    junk = {t: n for t, n in sample.items() if t not in read and not _ERROR.match(t)}
    codes = {text: n for text, n in junk.items() if re.search(r"\d", text)}
    states = [
        word
        for word, n in junk.items()
        if word not in codes
        and n >= (3 if _STATE.fullmatch(word) else _MOST_JUNK * n_rows)
    ]
    is_few = column.kind == "number" and len(read) <= min(_FEW, n_rows / 3)
    if is_few and not is_forced and _are_grades(column, junk, n_rows):
        return None
    n_junk = sum(n for text, n in junk.items() if text not in states)
    if column.kind == "number" and not column.form:
        # Slips take any form, so one form that most of them share is meant.
        n_codes, forms = sum(codes.values()), Counter[Any]()
        for match in filter(None, map(parsing.QUALIFIED.fullmatch, codes)):
            forms[match.lastindex] += codes[match.string]
        n_qualified = max(forms.values(), default=0)
        if n_qualified >= max(3, 2 / 3 * n_codes):
            column = replace(column, form="qualified")
            n_junk, n_codes = n_junk - n_qualified, n_codes - n_qualified
        # Among codes such as "PC 17599" or "GB232555575", many have only digits.
        are_long = _share(read, _LONG.fullmatch) > 1 / 2
        if n_codes > n_read / (20 if are_long else 3) and not is_forced:
            return None
    if n_junk > _MOST_JUNK * (n_read + n_junk) and not is_forced:
        return None
    return replace(column, states=states)


def _are_grades(column: Column, junk: Sample, n_rows: int) -> bool:
    """Whether a few numbers are labels: "4G" and "5G", 1, 2 and "3+", or 9, 10 and "J"."""
    recurring = {text: n for text, n in junk.items() if n >= max(3, n_rows / 100)}
    return (
        column.unit[-1].isalpha()
        or any(re.search(r"\d|more|other", text, re.I) for text in recurring)
        or sum(recurring.values()) > 2 / 9 * n_rows  # More than a fifth of junk.
    )


def _share(sample: Sample, is_counted: Callable[[str], Any]) -> float:
    """Return the share of the rows whose text passes a test."""
    return sum(n for t, n in sample.items() if is_counted(t)) / sum(sample.values())
