"""Saying, as data, what is wrong at one row of a series."""

from typing import Any

import numpy as np
import pandas as pd

from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._series import signals
from skoutlier._series.gaps import Gap
from skoutlier._series.layout import Key
from skoutlier._series.readings import Readings
from skoutlier._series.verdict import Judged, Verdict
from skoutlier._tables.dates import DAY

#: So many later rows tell a spike from a new level or from new unrest.
_AFTERMATH = 12


def row_finding(verdict: Verdict, part: Judged, row: int) -> Finding:
    """Describe a row of a series' latest batch, by the column that is most to blame.

    Unlike the score, this may tell what the batch's later rows show.
    """
    j, rows = blamed_column(part, row), part.series.batch
    finding = _about(verdict, part.key, j, rows.values[j, row])
    details = {**finding.details, **_moment(verdict, rows, row)}
    kind, expected, usual, more = _diagnose(part, j, row)
    if kind == "stuck":
        rows, first, last = flat_run(part, j, row)
        details |= _moment(verdict, rows, first) | {"n_rows": last + 1 - first}
        details["length"] = (
            rows.times[last] - rows.times[first] + part.series.after.step
        )
    return finding._replace(
        kind=kind, expected=expected, usual=usual, details=details | more
    )


def broken_finding(verdict: Verdict, row: int) -> Finding:
    """Describe a row of the table whose time or value cannot be right."""
    X, layout = verdict.X, verdict.layout
    if verdict.has_time[row]:
        kind, j = "bad_value", layout.value_positions[X.is_unreadable[:, row].argmax()]
    else:
        kind, j = "bad_time", layout.time_position or 0
    (cell,) = X.table.cells(np.array([row]), j)
    is_stray = kind == "bad_time" and not np.isnan(X.readings.times[row])
    name = "the index" if layout.names[j] is None else layout.names[j]
    return Finding(kind, name, cell, np.nan, WRONG, details={"is_stray": is_stray})


def gap_finding(
    verdict: Verdict, key: Key, rows: Readings, gap: Gap, columns: list[int]
) -> Finding:
    """Describe a stretch in which some of a series' columns have no values."""
    finding = _about(verdict, key, columns[0], np.nan)
    before = int(rows.times.searchsorted(gap.start - gap.step / 2)) - 1
    details = {**finding.details, **_moment(verdict, rows, before, gap.start)}
    details |= {"n_rows": gap.n_missing, "length": gap.end - gap.start + gap.step}
    details["is_open"] = gap.is_open
    others = tuple(column_name(verdict, j) for j in columns[1:])
    return finding._replace(kind="gap", expected=np.nan, others=others, details=details)


def column_name(verdict: Verdict, j: int) -> Any:
    """Return the label of a column of values."""
    return verdict.layout.names[verdict.layout.value_positions[j]]


def blamed_column(part: Judged, row: int) -> int:
    """Return the column that raised a row's alarm, or else the one that goes furthest."""
    found = part.details
    raises = found.incident[:, row] == part.series.n_before + row + 1
    is_known = ~np.isnan(part.series.batch.values[:, row])
    return int(np.lexsort((is_known, found.ratio[:, row], raises))[-1])


def flat_run(part: Judged, j: int, row: int) -> tuple[Readings, int, int]:
    """Return the remembered rows, and the first and last of the equal ones around a row."""
    rows = part.series.remembered
    known = np.flatnonzero(~np.isnan(rows.values[j]))
    runs = np.cumsum(np.diff(rows.values[j, known], prepend=np.nan) != 0)
    row += len(rows.times) - len(part.scores)
    run = known[runs == runs[known.searchsorted(row)]]
    return rows, int(run[0]), int(run[-1])


def _about(verdict: Verdict, key: Key, j: int, value: float) -> Finding:
    layout = verdict.layout
    style = layout.schema.columns[layout.value_positions[j]].style._replace(
        is_code=False
    )
    return Finding(
        "", column_name(verdict, j), value, style=style, details={"series": key}
    )


def _moment(
    verdict: Verdict, rows: Readings, row: int, time: float | None = None
) -> dict[str, Any]:
    """Return a row's local time, as a date if its neighbours have no time of day."""
    if not verdict.layout.is_dated:
        return {"when": None}
    local = (rows.times[row] if time is None else time) + rows.utc_offsets[row]
    moment = pd.Timestamp(np.datetime64(round(local), "s"))
    near = slice(max(row - 1, 0), row + 2)
    has_hours = ((rows.times[near] + rows.utc_offsets[near]) % DAY).any()
    return {"when": moment if has_hours else moment.date()}


def _diagnose(
    part: Judged, j: int, row: int
) -> tuple[str, float, tuple[float, ...], dict[str, Any]]:
    """Return a value's kind of fault, what was expected, the usual range and details."""
    ratio, _, signal, size, centre, low, high, _, forecast, *_ = (
        f[j, row] for f in part.details
    )
    values = part.series.batch.values[j]
    if np.isinf(ratio):
        return "not_judged", np.nan, (), {}
    if signal == signals.REVERSAL:
        rows, first, _ = flat_run(part, j, row)
        earlier = rows.values[j, :first][::-1]
        earlier = earlier[~np.isnan(earlier)]
        n_equal = np.append(earlier != earlier[0], True).argmax()
        return (
            "reversal",
            earlier[0],
            (),
            {"n_rows": n_equal * (n_equal >= signals.CONSTANT)},
        )
    if signal == signals.FLAT or _gets_stuck(part, j, row):
        return "stuck", np.nan, (), {}
    if signal == signals.DISAGREEMENT:
        return "disagreement", centre, (), {}
    if signal == signals.SHAPE:
        return "shape", np.nan, (), {"n_rows": int(size)}
    if signal in (signals.BURST, signals.SHIFT):
        n_rows = int(signals.SPANS[int(signal)])
        errors = part.details.error[j, max(row + 1 - n_rows, 0) : row + 1]
        offset = np.nanmean(errors)
        if 2 * abs(offset) >= np.nanmean(abs(errors)):
            details = {"offset": offset, "n_rows": len(errors)}
            return "shift", values[row] - errors[-1], (), details
        return (
            "variance",
            forecast,
            (),
            {"size": np.nanmean(abs(errors)), "n_rows": len(errors)},
        )
    if signal == signals.UNREST:
        details = {"size": size**2, "n_rows": int(signals.SPANS[signals.UNREST])}
        return "variance", forecast, (), details | {"usual": (low**2, high**2)}
    # A forecast that lags behind a trend lies outside its own usual range.
    expected = centre if low <= centre <= high else (low + high) / 2
    kind, details = _aftermath(part, j, row, values[row] - expected)
    return (
        kind,
        expected,
        _possible(low, high, part.series.remembered.values[j]),
        details,
    )


def _gets_stuck(part: Judged, j: int, row: int) -> bool:
    later = part.series.batch.values[j, row:]
    n_equal = np.append((later != later[0]) & ~np.isnan(later), True).argmax()
    run = slice(row, row + n_equal)
    found = part.details
    return bool(
        ((found.signal[j, run] == signals.FLAT) & (found.ratio[j, run] > 1)).any()
    )


def _aftermath(
    part: Judged, j: int, row: int, jump: float
) -> tuple[str, dict[str, Any]]:
    """Tell a spike from a new level or new unrest, by the next rows."""
    found, later = part.details, slice(row + 1, row + 1 + _AFTERMATH)
    # A trend gives the errors a bias, which the rows before the jump show.
    earlier = found.error[j, max(row - _AFTERMATH, 0) : row]
    earlier = earlier[~np.isnan(earlier)]
    offsets = found.error[j, later] - (np.median(earlier) if len(earlier) else 0)
    if np.count_nonzero(offsets * np.sign(jump) > abs(jump) / 2) >= _AFTERMATH - 1:
        return "shift", {"offset": np.nanmedian(offsets)}
    following = part.series.batch.values[j, later]
    n_below = np.count_nonzero(following < found.band_low[j, later])
    n_above = np.count_nonzero(following > found.band_high[j, later])
    return "variance" if min(n_below, n_above) >= _AFTERMATH // 4 else "spike", {}


def _possible(low: float, high: float, seen: Array) -> tuple[float, ...]:
    """Keep a range to whole numbers, or from below 0, if the column's values are so."""
    ends = np.array([low, high])
    if not (seen < 0).any():
        ends = ends.clip(0)
    return tuple(ends if (seen % 1 > 0).any() else ends.round())
