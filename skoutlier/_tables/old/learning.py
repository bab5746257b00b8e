"""Learning how to read a whole table: each column's kind, and its ties to a date."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np

from skoutlier._core.frames import is_frame, name_columns, to_pandas
from skoutlier._core.types import Array, TableLike
from skoutlier._findings.words import are_codes
from skoutlier._tables.old import dates
from skoutlier._tables.old.codes import infer_code, may_be_coded
from skoutlier._tables.old.columns import KINDS, Column
from skoutlier._tables.old.inference import infer_column, warn
from skoutlier._tables.old.parsing import decimal_mark
from skoutlier._tables.old.values import Values

#: A column of plain numbers. Wide tables share this one object, which is never changed.
PLAIN = Column()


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


def some_rows(n_rows: int, size: int = 500) -> Array:
    """Return the positions of a fixed sample of rows, which follows no period."""
    if n_rows <= size:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, size, replace=False))


def learn_columns(
    X: TableLike, chosen: dict[int, str]
) -> tuple[list[Column], dict[int, Array]]:
    """Return each column's reading, and the floats of those that are not plain numbers."""
    rows = some_rows(len(X))
    is_numeric_array = isinstance(X, np.ndarray) and X.dtype.kind in "iuf"
    if is_numeric_array and not chosen and np.isfinite(X[rows]).sum(axis=0).min() >= 10:
        return [PLAIN] * X.shape[1], {}
    # Numbers in an array, or in a column that stands alone, are measurements.
    allow_codes, frame = is_frame(X) and X.shape[1] > 1, to_pandas(X)
    is_plain = np.array([dtype.kind in "iuf" for dtype in frame.dtypes])
    is_plain[list(chosen)] = False
    sample = np.full((len(rows), frame.shape[1]), np.nan)
    numbers = frame.take(rows).iloc[:, is_plain]
    sample[:, is_plain] = numbers.to_numpy(float, na_value=np.nan)
    # Thousands of columns are screened together, and few need a look of their own.
    is_plain &= np.isfinite(sample).sum(axis=0) >= 10
    if allow_codes:
        is_plain &= ~may_be_coded(sample)

    columns, read = [PLAIN] * frame.shape[1], {}
    decimal = _usual_decimal(frame.take(some_rows(len(X), 50)).iloc[:, ~is_plain])
    for j in np.flatnonzero(~is_plain).tolist():
        values = Values(frame.iloc[:, j])
        column, floats = infer_column(values, chosen.get(j), decimal)
        if floats is not None:
            column, floats = _refine(column, floats, values, chosen.get(j), allow_codes)
        columns[j] = column
        if floats is not None:
            sample[:, j] = floats[rows]
            if column != PLAIN or values.dtype_kind not in "iuf":
                read[j] = floats
    for j in np.flatnonzero(are_codes(frame.columns, sample)).tolist():
        if columns[j].kind in ("number", "counter") and columns[j].unit == "{}":
            columns[j] = replace(columns[j], is_code=True)
    _link_to_dates(columns, sample)
    return columns, read


def _usual_decimal(frame: Any) -> str | None:
    """Return the decimal mark, if the columns of amounts in text agree on one."""
    texts = (Values(cells) for _, cells in frame.items() if cells.dtype.kind in "OUS")
    marks = {decimal_mark(digits for digits, _ in text.amounts) for text in texts}
    marks.discard(None)
    return marks.pop() if len(marks) == 1 else None


def _refine(
    column: Column, floats: Array, values: Values, kind: str | None, allow_codes: bool
) -> tuple[Column, Array | None]:
    """Tell from a column's floats whether it is empty, an id, a counter or a date."""
    known = floats[np.isfinite(floats)]
    if not len(known) or (not kind and len(known) < min(10, len(floats) / 4)):
        if len(known):
            warn(values.name, f"is not judged: it has too few values ({len(known)}).")
        return Column("empty"), None
    if column.kind == "number":
        is_bare = not column.form and column.unit == "{}"
        may_be_code = allow_codes and is_bare and not kind
        some = known[some_rows(len(known)), None]
        if kind == "date" or (may_be_code and may_be_coded(some)[0]):
            column = infer_code(column, floats, kind)
        elif kind:
            column.kind = kind
        if column.kind == "id":
            return column, None
        if column.kind == "date":
            floats = column.read(values)
            known = floats[np.isfinite(floats)]
    if column.kind in ("counter", "date") and len(known):
        _learn_future(column, known)
    return column, floats


def _learn_future(column: Column, known: Array) -> None:
    """Note how far a date or counter may move on, and a date's hours and weekdays."""
    low, high = np.quantile(known, [0.05, 0.95], method="nearest").tolist()
    span = high - low
    # Where training ends: its highest value, but for those far ahead of their time.
    start = known.max(where=known <= high + span / 8, initial=high)
    end = high + (max(span, 5 * 365 * dates.DAY) if column.kind == "date" else 5 * span)
    early = np.unique(known[(known > start) & (known <= end)])
    column.future = [float(start), end, *early.tolist()]
    if column.kind == "date":
        local = dates.local_seconds(known, column.zone)
        n_moments = len(np.unique(known[some_rows(len(known), 5000)]))
        for cycle, (step, labels) in dates.CYCLES.items():
            steps = dates.cycle_steps(local, cycle)
            counts = np.bincount(steps[steps >= 0], minlength=len(labels))
            # Every step must have had its chance, or a new one would be no surprise.
            is_covered = span >= 3 * step * len(labels) and n_moments >= 8 * len(labels)
            if is_covered and (cycle == "weekday" or (local % dates.DAY).any()):
                column.cycles[cycle] = counts.tolist()


def _link_to_dates(columns: list[Column], sample: Array) -> None:
    """Find the columns that follow a date: its calendar parts, and dates soon after it."""
    moments = [j for j, column in enumerate(columns) if column.kind == "date"]
    moments.sort(key=lambda j: _middle(sample[:, j]))  # A lag is from the earlier date.
    for j, column in enumerate(columns):
        if moments and column.kind == "category":
            meanings = [*dates.calendar_numbers(column.labels[:400]), np.nan]
            codes = np.fmin(sample[:, j], len(meanings) - 1)
            sample[:, j] = np.take(meanings, codes.astype(int))
    for place, date in enumerate(moments[:10]):
        rows = sample[np.isfinite(sample[:, date])]
        n_known = np.isfinite(rows).sum(axis=0)
        for part, numbers in dates.calendar_parts(rows[:, date]).items():
            n_agree = (numbers[..., None] == rows).any(axis=0).sum(axis=0)
            for j in np.flatnonzero(n_agree > 0.9 * n_known).tolist():
                if columns[j].kind != "id" and columns[j].follows in (None, date):
                    parts = [*columns[j].calendar_parts, part]
                    columns[j] = replace(columns[j], follows=date, calendar_parts=parts)
        for j in moments[place + 1 :]:
            both = rows[np.isfinite(rows[:, j])]
            if len(both) >= 20 and columns[j].follows is None:
                lags = both[:, j] - both[:, date]
                if _spread(lags) < _spread(both[:, j]) / 3:
                    columns[j].follows = date


def _middle(values: Array) -> float:
    """A trimmed mean, which tells two close dates apart where their medians tie."""
    known = values[np.isfinite(values)]
    return float(np.quantile(known, np.linspace(0.1, 0.9)).mean()) if len(known) else 0


def _spread(values: Array) -> float:
    return float(np.ptp(np.quantile(values, [0.1, 0.9])))
