"""Telling from the training values what kind a column is."""

import re
import warnings
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types
from pandas.tseries.api import guess_datetime_format

from skoutlier._core.types import Array
from skoutlier._tables.cells import (
    ISO,
    Column,
    as_number,
    count_codes,
    parse_dates,
    some,
)
from skoutlier._tables.kinds import (
    Category,
    Counter,
    Date,
    Empty,
    Id,
    Number,
    Scarce,
    are_common,
    bulk,
    usual_count,
    warn,
)
from skoutlier._tables.numbers import (
    ID_NAME,
    SERIAL_NAME,
    counting_steps,
    date_form,
    has_no_tails,
    is_a_bell,
    is_named,
    is_scarce,
)

_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d|(19|20)\d\d-\d\d$")
#: A number with a currency, separators or a unit, but no IP address or date. Such text
#: is never read, as 1,234 has two meanings: it only earns a warning.
_AMOUNT = re.compile(
    r"(?!(\d+\.){3}|\d+\.\d\d?\.)([A-Z]{3} |[A-Z]{0,2}[^\w#-][^\w#]?|-[^\w#]?)?"
    r"\d[\d.,'’\s]*(E.\d+)?[^\d\s]{0,8}"
)
_MAYBE_DATE = re.compile(r"\d\D+\d|[A-Za-z]{3}\W\d")


def learn_column(column: Column, may_be_code: bool) -> tuple[Any, Array]:
    """Return the kind that suits a training column, and the column's features.

    With ``may_be_code``, numbers may stand for ids, counters or dates.
    """
    reader = _choose(column, may_be_code)
    features = reader(column)
    if reader.width:
        known = features[np.isfinite(features[:, 0]), 0]
        if is_scarce(len(known), len(features)):
            reader = Scarce(reader, known) if len(known) >= 10 else Empty(len(known))
            features = reader(column)
    return reader, features


def _choose(column: Column, may_be_code: bool) -> Any:
    if column.dtype.kind in "biufm":
        return _for_numbers(column, may_be_code and column.dtype.kind in "iuf")
    if column.dtype.kind == "M":
        return _for_dates(column, ISO) or Empty(0)
    if _holds_lists_of_measurements(column):
        warn(
            column, "is ignored: it holds lists or records. Give each number a column."
        )
        return Id()
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    if is_categorical and (labels := _for_labels(column)).kind != "id":
        return labels
    if column.holds_numbers():
        return _for_numbers(column, may_be_code and not column.holds_clock_times())
    return _for_written_dates(column) or _for_labels_that_may_be_more(column)


def _for_numbers(column: Column, may_be_code: bool) -> Any:
    known = column.numbers[np.isfinite(column.numbers)]
    if not len(known):
        return Empty(0)
    are_whole = may_be_code and (known == np.rint(known)).all()
    is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
    is_id = are_whole and is_named(column.name, ID_NAME) and not is_a_bell(known)
    if is_id or (are_whole and is_categorical):
        return _for_labels(column)
    form = may_be_code and date_form(known, column.name)
    if form and (dates := _for_dates(column, form)):
        return dates
    step = counting_steps(known[None])[0] if are_whole else 0
    if step == 1 and not _has_strays(known):
        return Id()
    unread = _tell_of_unread(column, column.numbers, "numbers")
    is_serial = are_whole and is_named(column.name, SERIAL_NAME)
    if step or (is_serial and len(np.unique(known)) > 50 and has_no_tails(known)):
        return Counter(known, unread)
    return Number(unread)


def _for_dates(column: Column, form: str | float) -> Date | None:
    seconds = column.seconds(form)
    if not column.mostly_read(seconds):
        return None
    return Date(column, form, _tell_of_unread(column, seconds, "dates"))


def _for_written_dates(column: Column) -> Date | None:
    texts = column.some_labels
    is_iso = 4 * sum(bool(_ISO_DATE.match(text)) for text in texts) >= len(texts)
    if is_iso and (dates := _for_dates(column, ISO)):
        return dates
    form = _date_format(column)
    return _for_dates(column, form) if form else None


def _for_labels(column: Column) -> Any:
    # Most ids show before their cells are turned into text, which is slow for so many.
    counts = count_codes(column.distinct[0])
    if len(counts) > 1000 and counts.max() < 5:
        return Id()
    codes, labels = column.labels
    if not labels:
        return Empty(0)
    counts = count_codes(codes)
    usual, is_id = usual_count(counts), is_named(column.name, ID_NAME)
    # So many labels are seldom a closed list: orders and sessions keep arriving.
    are_many = usual < counts.sum() / 50
    if not are_common(counts).any() and (is_id or usual < (100 if are_many else 5)):
        return Id()
    return Category(labels, counts, expects_new=is_id or are_many)


def _for_labels_that_may_be_more(column: Column) -> Any:
    """Return a kind for labels, with a warning if they look like measurements."""
    reader = _for_labels(column)
    # Among a few labels, such as the sizes of a pack, an odd one shows as it is.
    are_few = reader.kind != "id" and len(column.labels[1]) <= 10
    if are_few or is_named(column.name, ID_NAME):
        return reader
    texts = sorted(set(column.some_labels))
    amounts = [text for text in texts if _AMOUNT.fullmatch(text)]
    dates = pd.Series([t for t in texts if _MAYBE_DATE.search(t)], dtype=object)
    with warnings.catch_warnings(action="ignore"):  # Of unknown time zones.
        dates = dates[abs(parse_dates(dates, "mixed")) < 4e9].tolist()  # 1843 to 2096.
    for found, what, cure in (
        (amounts, "numbers", "read_csv's decimal and thousands, or strip the unit"),
        (dates, "dates", "pandas.to_datetime and a format"),
    ):
        if 2 * len(found) > len(texts):
            fate = "ignored" if reader.kind == "id" else "read as labels"
            example = max(found, key=lambda text: np.isnan(as_number(text)))
            warn(
                column,
                f"is {fate}: text such as {example!r} cannot be read as {what} without "
                f"guessing. Convert it with {cure}; or, if it holds ids, drop it.",
            )
            break
    return reader


def _date_format(column: Column) -> str | None:
    """Return the one format that reads most cells: none, if day and month could swap."""
    texts = column.some_labels
    dated = [text for text in texts if re.search(r"\d{4}", text) and len(text) < 50]
    if 4 * len(dated) < len(texts):
        return None
    with warnings.catch_warnings(action="ignore"):  # That the day cannot come first.
        guesses = {
            guess_datetime_format(text, dayfirst=day_first and not text[:4].isdigit())
            for text in dated[:: 1 + len(dated) // 10]
            for day_first in (False, True)
        }
    forms = sorted(form for form in guesses if form and "%Y" in form and "%d" in form)
    if not forms:
        return None
    n_gaps = {form: np.isnan(column.seconds(form)).sum() for form in forms}
    best, *rivals = (form for form in forms if n_gaps[form] == min(n_gaps.values()))
    seconds = column.seconds(best)
    agree = (np.array_equal(seconds, column.seconds(f), equal_nan=True) for f in rivals)
    return best if all(agree) else None


def _tell_of_unread(column: Column, read: Array, what: str) -> list[str]:
    """Warn of the cells that were not read, and return their commonest labels."""
    unread = column.unread(read)
    labels = sorted(unread, key=lambda label: (-unread[label], label))[:100]
    if labels:
        warn(
            column,
            f"holds {what}, but {sum(unread.values()):,} of its cells cannot be read as "
            f"such and count as gaps: {', '.join(map(repr, labels[:3]))}"
            f"{' and others' * (len(labels) > 3)}.",
        )
    return labels


def _has_strays(known: Array) -> bool:
    low, high = bulk(known)
    return max(low - known.min(), known.max() - high) > (high - low) / 2


def _holds_lists_of_measurements(column: Column) -> bool:
    if column.dtype.type not in (np.object_, list, dict):
        return False
    cells = some(column.values.dropna()).tolist()
    lists = {str(cell) for cell in cells if types.is_list_like(cell) and len(cell)}
    n_measured = sum(bool(re.search(r"[\s\[(]-?\d+\.\d", text)) for text in lists)
    return n_measured > max(10, len(cells) / 2)
