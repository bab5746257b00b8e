"""Learning how to read a whole table: each column's kind, and its ties to a date."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from skoutlier._core.frames import name_columns
from skoutlier._core.types import Array
from skoutlier._findings.words import are_codes
from skoutlier._tables import dates, inference
from skoutlier._tables.cells import Cells
from skoutlier._tables.codes import are_whole, as_counter, as_date, may_be_coded
from skoutlier._tables.columns import KINDS, PLAIN, Column, is_number, is_text
from skoutlier._tables.number_parsing import decimal_mark

#: Kinds are told from a random sample of at most so many rows, and so many cells.
_MOST_ROWS, _MOST_CELLS = 20_000, 1_000_000
#: The kind that a role gives its column, unless ``column_kinds`` says otherwise.
_KIND_OF_ROLE = {"key": "id", "series": "category"}


def chosen_kinds(column_kinds: Any, names: list[Any], by_label: bool) -> dict[int, str]:
    """Validate the user's ``column_kinds``, and return them by position."""
    if column_kinds is None:
        return {}
    if not isinstance(column_kinds, Mapping):
        raise TypeError(
            "column_kinds must be a dict from columns to kinds, such as "
            f"{{'zip': 'category'}}, got {column_kinds!r}."
        )
    chosen: dict[int, str] = {}
    for key, kind in column_kinds.items():
        if not isinstance(kind, str) or kind not in KINDS:
            raise ValueError(
                f"column_kinds gives {key!r} the kind {kind!r}. The kinds are {KINDS}."
            )
        positions = [j for j, name in enumerate(names) if name == key]
        if not by_label and isinstance(key, Integral) and 0 <= int(key) < len(names):
            positions = [int(key)]
        if not positions:
            known = name_columns(names if by_label else range(len(names)))
            raise ValueError(f"column_kinds names {key!r}, but X has only {known}.")
        chosen |= dict.fromkeys(positions, kind)
    return chosen


def learn_columns(
    cells: Cells, names: list[Any], chosen: dict[int, str], roles: dict[int, str]
) -> list[Column]:
    """Return how to read each column, given the user's kinds and roles by position."""
    chosen = {j: _KIND_OF_ROLE[r] for j, r in roles.items() if r != "time"} | chosen
    # Numbers in an array, in a column that stands alone, or in a series are measurements.
    allow_codes = not cells.is_array and len(names) > 1 and "time" not in roles.values()
    size = min(_MOST_ROWS, max(_MOST_CELLS // len(names), 1000))
    some = cells
    if cells.n_rows > size:
        rows = np.random.default_rng(0).choice(cells.n_rows, size, replace=False)
        some = cells.take(np.sort(rows))
    columns, is_typed = [PLAIN] * len(names), cells.has_numbers.copy()
    is_typed[[*chosen, *roles]] = False
    untyped = np.flatnonzero(~is_typed).tolist()
    usual_decimal = cache(lambda: _usual_decimal(some, untyped))
    sample = np.full((some.n_rows, len(names)), np.nan, order="F")
    sample[:, is_typed] = some.numbers(np.flatnonzero(is_typed))
    for j in untyped:
        columns[j] = _infer(cells, some, j, names[j], chosen.get(j), usual_decimal)
        if columns[j].is_numeric:
            sample[:, j] = some.floats(j, columns)
    sample[np.isinf(sample)] = np.nan

    # Thousands of columns are screened together, and few need a look of their own.
    is_coded = may_be_coded(sample) if allow_codes else np.zeros(len(names), bool)
    is_special = is_coded | (np.isfinite(sample).sum(axis=0) < 10)
    is_special[[j for j in untyped if j in chosen or j in roles]] = True
    for j in np.flatnonzero(is_special).tolist():
        if (column := replace(columns[j], role=roles.get(j, ""))).is_numeric:
            floats = cells.floats(j, columns)
            columns[j] = _refine(column, floats, names[j], chosen.get(j), is_coded[j])
            sample[:, j] = some.floats(j, columns) if columns[j].is_numeric else np.nan
    sample[np.isinf(sample)] = np.nan
    if not cells.is_array:
        for j in np.flatnonzero(are_codes(names, sample)).tolist():
            if columns[j].kind in ("number", "counter") and columns[j].unit == "{}":
                columns[j] = replace(columns[j], is_code=True)
    if any(column.kind == "date" for column in columns):
        may_count = are_whole(sample) & allow_codes
        may_count[list(chosen)] = False
        _link_to_dates(columns, sample, some, may_count)
    for j, column in enumerate(columns):
        if column.kind in ("counter", "date"):
            columns[j] = _with_future(column, cells.floats(j, columns))
    for j, role in roles.items():
        columns[j] = replace(columns[j], role=role)
    return columns


def _infer(
    cells: Cells,
    some: Cells,
    j: int,
    name: Any,
    kind: str | None,
    usual_decimal: Callable[[], str | None],
) -> Column:
    """Tell how to read a column, from its dtype or else from its text."""
    if kind in ("id", "empty"):
        return Column(kind)
    is_declared = not kind and isinstance(cells.dtypes[j], pd.CategoricalDtype)
    if kind != "category" and not (is_declared and not _are_ids(cells, j)):
        if (column := _by_type(some.column(j), kind)) is not None:
            return column
        texts = some.texts(j, PLAIN)
        if texts.counts().sum() < 100:
            texts = cells.texts(j, PLAIN)
        if not (sample := inference.sample_of(texts)):
            return Column("empty")
        if column := inference.infer_reading(name, sample, kind, usual_decimal):
            return column
        if _are_ids(cells, j):
            return Column("id")
    column = inference.category_of(cells.texts(j, PLAIN), may_be_open=not kind)
    return column if column.labels else Column("empty")


def _are_ids(cells: Cells, j: int) -> bool:
    return inference.hardly_repeat(cells.texts(j, PLAIN).counts())


def _by_type(cells: Any, kind: str | None) -> Column | None:
    """Return the reading of typed cells, and of text that is plainly numbers."""
    if isinstance(cells, list):
        return None
    if pa.types.is_timestamp(cells.type) and kind in (None, "date"):
        return Column("date", zone=dates.zone_name(cells.type.tz))
    if pa.types.is_boolean(cells.type) or pa.types.is_duration(cells.type):
        return Column(form="flag" if is_number(cells) else "duration")
    if is_text(cells) and PLAIN.cast(cells) is not None:
        # Leading zeros make codes, and the point in 1.132 may group the digits.
        n_codes, n_unclear, n_points = (
            pc.sum(pc.match_substring_regex(cells, pattern)).as_py()
            for pattern in (r"^(0\d|\+)", r"^-?[1-9]\d?\d?\.\d{3}$", r"\.")
        )
        return None if n_codes != 0 or n_unclear == n_points != 0 else PLAIN
    return PLAIN if is_number(cells) else None


def _usual_decimal(cells: Cells, positions: list[int]) -> str | None:
    """Return the decimal mark, if the columns of amounts in text agree on one."""
    texts = (cells.texts(j, PLAIN) for j in positions if cells.is_text(j))
    amounts = (inference.amounts_in(inference.sample_of(t, 50)) for t in texts)
    marks = set(map(decimal_mark, amounts)) - {None}
    return marks.pop() if len(marks) == 1 else None


def _refine(
    column: Column, floats: Array, name: Any, kind: str | None, is_coded: bool
) -> Column:
    """Tell from a column's floats whether it is empty, an id, a counter or a date."""
    known, is_time = floats[np.isfinite(floats)], column.role == "time"
    if not len(known) or (not kind and len(known) < min(10, len(floats) / 4)):
        if len(known):
            inference.warn(
                name, f"is not judged: it has too few values ({len(known)})."
            )
        return Column("empty")
    if column.kind == "date":
        return column
    if kind in ("number", "counter"):
        return replace(column, kind=kind)
    if kind or (not column.form and column.unit == "{}" and (is_coded or is_time)):
        if date := as_date(known, is_time, is_date=bool(kind)):
            return replace(date, states=column.states)
        if not (kind or is_time):
            return as_counter(known, column)
    return column


def _with_future(column: Column, floats: Array) -> Column:
    """Note how far a date or counter may move on, and a date's hours and weekdays."""
    is_date = column.kind == "date"
    # The last day of 9999 means "no end".
    known = floats[abs(floats) < (dates.LATEST - 2 * dates.DAY if is_date else 1e300)]
    if not len(known):
        return column
    low, high = np.quantile(known, [0.05, 0.95], method="nearest").tolist()
    span = high - low
    # Training ends at its highest value, but for any that lie far beyond the others.
    start = known.max(where=known <= high + span / 8, initial=high)
    end = high + (max(span, 5 * 365 * dates.DAY) if is_date else 5 * span)
    future = [
        float(start),
        end,
        *np.unique(known[(known > start) & (known <= end)]).tolist(),
    ]
    cycles = {}
    if is_date:
        local, n_moments = (
            dates.local_seconds(known, column.zone),
            len(pd.unique(known)),
        )
        for cycle, (step, labels) in dates.CYCLES.items():
            # Every step must have had its chance, or a new one would be no surprise.
            is_covered = span >= 3 * step * len(labels) and n_moments >= 8 * len(labels)
            days = local / dates.DAY
            if is_covered and (cycle == "weekday" or (days != np.rint(days)).any()):
                steps = dates.cycle_steps(local, cycle)
                cycles[cycle] = np.bincount(steps, minlength=len(labels)).tolist()
    return replace(column, future=future, cycles=cycles)


def _link_to_dates(
    columns: list[Column], sample: Array, some: Cells, may_count: Array
) -> None:
    """Find what follows a date: its calendar parts, counters, and dates soon after it."""
    for j, column in enumerate(columns):
        if column.kind == "category" and len(column.labels) <= 400:
            texts = some.texts(j, column)
            sample[:, j] = texts.spread(dates.calendar_numbers(texts.distinct), np.nan)
    moments = [j for j, column in enumerate(columns) if column.kind == "date"]
    moments.sort(key=lambda j: _middle(sample[:, j]))  # A lag is from the earlier date.
    for place, date in enumerate(moments[:10]):
        rows = sample[np.isfinite(sample[:, date])]
        most = 0.9 * np.isfinite(rows).sum(axis=0)
        if "%y" in columns[date].form:
            shifts = rows - dates.calendar_part(rows[:, date], "year")[:, None]
            for j in np.flatnonzero(np.isin(shifts, [-100, 0, 100]).sum(axis=0) > most):
                if columns[j].kind == "number":
                    columns[date] = replace(columns[date], year_column=int(j))
                    rows[:, date] = dates.in_century_of(rows[:, date], rows[:, j])
        for part in dates.CALENDAR_PARTS:
            n_agree = dates.is_calendar_part(rows, rows[:, date], part).sum(axis=0)
            for j in np.flatnonzero(n_agree > most).tolist():
                if columns[j].follows in (None, date):
                    parts = [*columns[j].calendar_parts, part]
                    columns[j] = replace(columns[j], follows=date, calendar_parts=parts)
        for j in np.flatnonzero(may_count & _rise_with(rows, date)).tolist():
            if columns[j].is_plain and not columns[j].form:
                columns[j] = replace(columns[j], kind="counter")
        for j in moments[place + 1 :]:
            both = rows[np.isfinite(rows[:, j])]
            is_free = len(both) >= 20 and columns[j].follows is None
            if (
                is_free
                and _spread(both[:, j] - both[:, date]) < _spread(both[:, j]) / 3
            ):
                columns[j] = replace(columns[j], follows=date)


def _rise_with(rows: Array, date: int) -> Array:
    """Mark the columns that are nearly always higher a twentieth of the rows later."""
    ties = rows.sum(axis=1, where=np.isfinite(rows)) % 1009  # Not the table's order.
    rows, lag = rows[np.lexsort([ties, rows[:, date]])], 1 + len(rows) // 20
    rises = (rows[lag:] - rows[:-lag])[rows[lag:, date] > rows[:-lag, date]]
    return (rises > 0).sum(axis=0) > np.maximum(
        0.95 * np.isfinite(rises).sum(axis=0), 30
    )


def _middle(values: Array) -> float:
    """A trimmed mean, which tells two close dates apart where their medians tie."""
    known = values[np.isfinite(values)]
    return float(np.quantile(known, np.linspace(0.1, 0.9)).mean()) if len(known) else 0


def _spread(values: Array) -> float:
    return float(np.ptp(np.quantile(values, [0.1, 0.9])))
