"""Learning how to read a whole table: each column's spelling and kind."""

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
from skoutlier._tables.timeline import link_to_dates, with_future

#: Kinds are told from a random sample of at most so many rows, and so many cells.
_MOST_ROWS, _MOST_CELLS = 20_000, 1_000_000
#: A column that is mostly blank needs this many numbers or dates to be judged.
_FEWEST_VALUES = 10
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
    may_be_code = np.full(len(names), not cells.is_array and len(names) > 1)
    may_be_code &= "time" not in roles.values()
    may_be_code[list(chosen)] = False
    some, size = cells, min(_MOST_ROWS, max(_MOST_CELLS // len(names), 1000))
    if cells.n_rows > size:
        rows = np.random.default_rng(0).choice(cells.n_rows, size, replace=False)
        some = cells.take(np.sort(rows))

    # First the spelling, which a column with a dtype of numbers does not have.
    columns, usual_decimal = [PLAIN] * len(names), cache(lambda: _usual_decimal(some))
    for j in sorted({*np.flatnonzero(~cells.has_numbers).tolist(), *chosen, *roles}):
        column = _infer(cells, some, j, names[j], chosen.get(j), usual_decimal)
        columns[j] = replace(column, role=roles[j]) if j in roles else column

    # Then what numbers stand for. All are screened together, and few need a closer look.
    sample = _as_floats(some, columns)
    is_coded = may_be_code & (may_be_code.any() and may_be_coded(sample))
    is_sparse = np.isfinite(sample).sum(axis=0) < _FEWEST_VALUES
    for j in sorted({*np.flatnonzero(is_coded | is_sparse).tolist(), *chosen, *roles}):
        if columns[j].is_numeric:
            floats = cells.floats(j, columns)
            column = _refine(columns[j], floats, names[j], chosen.get(j), is_coded[j])
            columns[j] = replace(column, role=columns[j].role)
    if not cells.is_array:
        for j in np.flatnonzero(are_codes(names, sample)).tolist():
            if columns[j].kind in ("number", "counter") and columns[j].unit == "{}":
                columns[j] = replace(columns[j], is_code=True)

    # Last, how they move on in time.
    if any(column.kind == "date" for column in columns):
        sample = _as_floats(some, columns)
        link_to_dates(columns, sample, may_be_code & are_whole(sample))
    for j, column in enumerate(columns):
        if column.kind in ("counter", "date"):
            columns[j] = with_future(column, cells.floats(j, columns))
    return columns


def _as_floats(cells: Cells, columns: list[Column]) -> Array:
    """Return the known numbers, with 4 for a label such as "April", and else NaN."""
    floats = np.full((cells.n_rows, len(columns)), np.nan, order="F")
    is_typed = cells.has_numbers & [column.kind == "number" for column in columns]
    floats[:, is_typed] = cells.numbers(np.flatnonzero(is_typed))
    for j in np.flatnonzero(~is_typed).tolist():
        if columns[j].is_numeric:
            floats[:, j] = cells.floats(j, columns)
        elif 0 < len(columns[j].labels) <= 366:
            texts = cells.texts(j, columns[j])
            floats[:, j] = texts.spread(dates.calendar_numbers(texts.distinct), np.nan)
    floats[np.isinf(floats)] = np.nan
    return floats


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
    if kind != "category" and not (is_declared and not _are_ids(cells, some, j)):
        if (column := _by_type(some.column(j), kind)) is not None:
            return column
        texts = some.texts(j, PLAIN)
        if texts.counts().sum() < 100:  # A sparse column.
            texts = cells.texts(j, PLAIN)
        if not (sample := inference.sample_of(texts)):
            return Column("empty")
        if inference.is_binary(sample):
            return Column("id", form="binary")
        if column := inference.infer_reading(name, sample, kind, usual_decimal):
            return column
        if _are_ids(cells, some, j):
            return Column("id")
    column = inference.category_of(cells.texts(j, PLAIN), may_be_open=not kind)
    return column if column.labels else Column("empty")


def _are_ids(cells: Cells, some: Cells, j: int) -> bool:
    """Whether labels hardly repeat. Millions of ids are counted without leaving Arrow."""
    if not inference.hardly_repeat(some.texts(j, PLAIN).counts()):
        return False
    counts = cells.strings(j, PLAIN).drop_null().value_counts().field("counts")
    return len(counts) > 0 and inference.hardly_repeat(counts.to_numpy())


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


def _usual_decimal(cells: Cells) -> str | None:
    """Return the decimal mark, if the columns of amounts in text agree on one."""
    positions = (j for j, dtype in enumerate(cells.dtypes) if dtype.kind in "OSU")
    texts = (cells.texts(j, PLAIN) for j in positions)
    amounts = (inference.amounts_in(inference.sample_of(t, 50)) for t in texts)
    marks = set(map(decimal_mark, amounts)) - {None}
    return marks.pop() if len(marks) == 1 else None


def _refine(
    column: Column, floats: Array, name: Any, kind: str | None, is_coded: bool
) -> Column:
    """Tell from a column's floats whether it is empty, an id, a counter or a date."""
    known, is_time = floats[np.isfinite(floats)], column.role == "time"
    if not len(known) or (
        not kind and len(known) < min(_FEWEST_VALUES, len(floats) / 4)
    ):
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
        if date := as_date(name, known, is_time, is_date=bool(kind)):
            return replace(date, states=column.states)
        if not (kind or is_time):
            return as_counter(known, column)
    return column
