"""Listing a table's incidents: from when to when, in which columns, and of what kind."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from skoutlier._core.types import Array
from skoutlier._findings.finding import Finding
from skoutlier._series import findings, signals
from skoutlier._series.gaps import find_gaps
from skoutlier._series.layout import Key
from skoutlier._series.series import Series
from skoutlier._series.verdict import Judged, Verdict

#: Averages and neighbours stay high for up to this many rows after a fault has ended.
_LINGERING = 80
#: An incident is open if it has shown in so many of the last rows.
_RECENT = 8
#: These signals are high only while a value is wrong.
_PROMPT = signals.DEVIATION, signals.VALUE, signals.FLAT


class Incident(NamedTuple):
    """One fault of one series."""

    #: The position in the table of the row that stands for it.
    row: int
    key: Key
    start: float
    end: float
    is_open: bool
    columns: tuple[Any, ...]
    score: float
    finding: Finding


def list_incidents(verdict: Verdict) -> list[Incident]:
    """Return the incidents that a table's rows take part in, worst first."""
    found = [one for part in verdict.parts for one in _alarms(verdict, part)]
    found += [*_broken_rows(verdict), *_gaps(verdict)]
    return sorted(found, key=lambda one: (-one.score, one.row))


def _alarms(verdict: Verdict, part: Judged) -> Iterator[Incident]:
    series, details = part.series, part.details
    row_in_table = np.full(len(part.scores), -1)
    row_in_table[part.positions] = part.rows
    rows, columns = np.nonzero(details.incident.T)
    numbers = details.incident[columns, rows]
    order = np.argsort(numbers, kind="stable")
    for members in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
        own_rows, own_columns = rows[members], columns[members]
        listed = own_rows[row_in_table[own_rows] >= 0]
        if not len(listed):
            continue
        number = numbers[members[0]]
        alarm = number - 1 - series.n_before
        if alarm >= 0:
            start, score = series.batch.times[alarm], part.scores[alarm]
        else:  # It was raised in an earlier batch.
            channels = (series.before or series.after).channels
            channel = channels[channels["incident"] == number][0]
            start, score = channel["start"], channel["score"] * verdict.threshold
        row = alarm if alarm in listed else listed[part.scores[listed].argmax()]
        finding = findings.row_finding(verdict, part, row)
        blamed, kinds = (
            findings.blamed_column(part, row),
            details.signal[own_columns, own_rows],
        )
        if finding.kind == "stuck":
            remembered, first, _ = findings.flat_run(part, blamed, row)
            start = min(start, remembered.times[first])
        # Neighbours blame one column after another, so only the alarm's counts.
        involved = dict.fromkeys([blamed, *own_columns[kinds != signals.DISAGREEMENT]])
        last = _last_row(own_rows, kinds, finding)
        yield Incident(
            row_in_table[row],
            part.key,
            start,
            series.batch.times[last],
            number in series.after.channels["incident"]
            and last >= len(part.scores) - _RECENT,
            tuple(findings.column_name(verdict, j) for j in involved),
            score,
            finding,
        )


def _last_row(rows: Array, kinds: Array, finding: Finding) -> int:
    """Return an incident's last row, without those in which it only lingers."""
    last = rows[np.isin(kinds, _PROMPT)].max(initial=rows[0])
    is_sudden = finding.kind in ("spike", "stuck", "reversal") or (
        finding.kind == "shift" and finding.usual
    )
    return last if is_sudden and rows[-1] - last <= _LINGERING else rows[-1]


def _broken_rows(verdict: Verdict) -> Iterator[Incident]:
    """Yield each row with a bad time, and each run of rows with unreadable values."""
    X, times = verdict.X, verdict.X.readings.times
    runs = [(np.array([row]), False) for row in np.flatnonzero(~verdict.has_time)]
    for part in verdict.parts:
        at = np.flatnonzero(verdict.is_broken[part.rows])
        for run in np.split(at, np.flatnonzero(np.diff(at) > 1) + 1) if len(at) else ():
            runs.append(
                (part.rows[run], part.positions[run[-1]] == len(part.scores) - 1)
            )
    for rows, is_last in runs:
        row, finding = rows[0], findings.broken_finding(verdict, rows[0])
        unreadable = np.flatnonzero(X.is_unreadable[:, rows].any(axis=1)).tolist()
        names = [
            finding.column,
            *(findings.column_name(verdict, j) for j in unreadable),
        ]
        span = times[row], times[rows[-1]], bool(is_last)
        columns, key = tuple(dict.fromkeys(names)), X.keys[X.series[row]]
        yield Incident(row, key, *span, columns, verdict.scores[row], finding)


def _gaps(verdict: Verdict) -> Iterator[Incident]:
    """Yield the gaps, also of series that have stopped while the table goes on."""
    X, parts = verdict.X, verdict.parts
    if not parts:
        return
    has_times = verdict.layout.time_position is not None
    timed = np.flatnonzero(verdict.has_time)
    last_row = timed[X.readings.times[timed].argmax()]
    latest = X.readings.times[last_row] if has_times else -np.inf
    for part in parts:
        times = part.series.batch.times[part.positions]
        # A value that cannot be read is reported as such.
        is_given = np.zeros(part.series.batch.values.shape, bool)
        is_given[:, part.positions] = X.is_unreadable[:, part.rows]
        span = times[0], max(latest, times[-1])
        for one in _series_gaps(verdict, part.key, part.series, is_given, *span):
            # The first row in or after the gap, unless it has an alarm of its own.
            place = min(int(times.searchsorted(one.start)), len(times) - 1)
            place -= place > 0 and verdict.scores[part.rows[place]] > verdict.threshold
            yield one._replace(row=part.rows[place])
    # A table with just a few of the series says nothing about the others.
    if has_times and 2 * len(parts) > len(verdict.series):
        for key in verdict.known.keys() - {part.key for part in parts}:
            series = verdict.known[key]
            is_given = np.zeros(series.batch.values.shape, bool)
            for one in _series_gaps(verdict, key, series, is_given, latest, latest):
                if one.is_open:
                    yield one._replace(row=last_row)


def _series_gaps(
    verdict: Verdict,
    key: Key,
    series: Series,
    is_given: Array,
    since: float,
    until: float,
) -> Iterator[Incident]:
    rows = series.remembered
    has_value = ~np.isnan(rows.values)
    has_value[:, len(rows.times) - is_given.shape[1] :] |= is_given
    alike: dict[bytes, list[int]] = {}
    for j, mask in enumerate(np.packbits(has_value, axis=1)):
        alike.setdefault(mask.tobytes(), []).append(j)
    found: dict[tuple[float, float], Any] = {}
    for columns in alike.values():
        mask, is_dated = has_value[columns[0]], verdict.layout.is_dated
        for gap in find_gaps(rows.times, mask, since, until, is_dated):
            if gap.start <= until:
                found.setdefault((gap.start, gap.end), (gap, []))[1].extend(columns)
    for gap, columns in found.values():
        finding = findings.gap_finding(verdict, key, rows, gap, sorted(columns))
        names, score = (finding.column, *finding.others), gap.ratio * verdict.threshold
        yield Incident(0, key, gap.start, gap.end, gap.is_open, names, score, finding)
