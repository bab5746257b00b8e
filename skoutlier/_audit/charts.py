"""The report's small plots, chosen by what a Finding holds.

All but those of time series are coordinates, which the template draws in SVG: they take
the page's colours, and the command does not wait for matplotlib to load.
"""

import base64
import datetime
import io
import warnings
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from skoutlier._core.types import Array
from skoutlier._findings.finding import Condition, Finding
from skoutlier._findings.sentences.comparison import with_conditions
from skoutlier._findings.words import format_number, write
from skoutlier._tables.table import Table

Chart = dict[str, Any]
#: A plot of labels has this many bars.
_BARS = 5
_FEWEST_PEERS = 20


def value_chart(
    finding: Finding, row: Table, usual: Table, clean: Table
) -> Chart | None:
    """Plot a row's value among those of the rows that its finding compares it with.

    ``clean`` is ``usual`` without its suspect values.
    """
    position = {name: j for j, name in enumerate(usual.names)}
    if (j := position.get(finding.column)) is None:
        return None
    conditions = [c for c in finding.conditions if c.column in position]
    terms = [position[name] for name in finding.others if name in position]
    terms = [k for k in terms if usual.columns[k].is_numeric]
    # The value is plotted against the finest term. The others choose rows, if enough stay.
    terms.sort(key=lambda k: len(clean.labels(k).distinct))
    for k in terms[:-1]:
        if np.count_nonzero(clean.numbers(k) == row.numbers(k)[0]) >= _FEWEST_PEERS:
            [value] = row.values(np.arange(1), k)
            conditions.append(Condition(usual.names[k], value, value))
    is_peer = np.ones(len(usual), bool)
    for condition in conditions:
        is_peer &= _holds(condition, clean, position[condition.column])

    chart = None
    if usual.columns[j].kind == "category":
        chart = _bars(finding, _label_counts(usual, j, is_peer), _label_counts(row, j))
    elif usual.columns[j].is_numeric:
        chart = _among_numbers(row, clean, [j, *terms[-1:]], is_peer)
    peers = f"rows{with_conditions(tuple(conditions))}" if conditions else "usual rows"
    return chart and chart | {"peers": peers}


def batch_charts(finding: Finding, batch: Table, reference: Table) -> list[Chart]:
    """Draw the reference beside the batch: the figure that changed, and the column."""
    charts = [_parts(finding)] if "parts" in finding.details else []
    if finding.column not in reference.names:
        return charts
    j, tables = reference.names.index(finding.column), (reference, batch)
    if reference.columns[j].is_numeric:
        old, new = (t.numbers(j)[np.isfinite(t.numbers(j))] for t in tables)
        if len(old) and len(new):
            axis = _Axis(reference, j, old, *_bulk(new))
            bars = [_heights(axis, old), _heights(axis, new)]
            charts.append({"type": "histograms", "x": axis, "bars": bars})
    elif reference.columns[j].kind == "category":
        shares = pd.concat(
            [_label_counts(t, j) / len(t) for t in tables], axis=1
        ).fillna(0)
        changes = (shares[0] - shares[1]).abs().nlargest(_BARS)
        if changes.any():
            pairs = [(label, *shares.loc[label]) for label in changes.index]
            charts.append({"type": "shares", "name": finding.column, "pairs": pairs})
    return charts


def series_charts(
    bands: pd.DataFrame, incidents: pd.DataFrame, finding: Finding, position: int
) -> list[Chart]:
    """Draw the stretch around an incident, and its whole series if it has more such."""
    table = bands[bands["column"] == finding.column].dropna(subset="time")
    if position not in table.index:
        return []
    series = table["series"].factorize()[0]
    table = table[series == series[table.index.get_loc(position)]].sort_values("time")
    incidents = incidents[incidents.index.isin(table.index)]
    incidents = incidents.loc[
        [finding.column in names for names in incidents["columns"]]
    ]
    first, last = table["time"].searchsorted([*finding.details["incident"][:2]])
    margin = max(50, (last - first) // 2)
    stretches = {"Around it": table.iloc[max(0, first - 3 * margin) : last + margin]}
    if (incidents["kind"] == finding.kind).sum() > 1 and len(table) > 8 * margin:
        stretches["The whole series"] = table
    return [
        {"type": "series", "name": name, "png": _series_png(rows, incidents)}
        for name, rows in stretches.items()
        if rows["value"].notna().any()
    ]


def _series_png(rows: pd.DataFrame, incidents: pd.DataFrame) -> str:
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    from skoutlier.plotting import TimeSeriesDisplay

    image, shaded = io.BytesIO(), incidents[incidents.index.isin(rows.index)]
    style: Any = {
        "font.size": 8.5,
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with rc_context(style), warnings.catch_warnings(action="ignore"):
        figure = Figure((4.4, 1.7), layout="constrained")
        ax = figure.add_subplot()
        TimeSeriesDisplay(table=rows, incidents=shaded).plot(ax)
        ax.set(xlabel="", title="")
        ax.legend([], frameon=False).remove()  # The caption says it.
        figure.savefig(image, format="png", dpi=170)
    return base64.b64encode(image.getvalue()).decode()


class _Axis:
    """Places values from 0 to 100, by their logarithm if they span orders of magnitude.

    It holds nearly all of ``values``, and every one of ``marks``.
    """

    def __init__(self, table: Table, j: int, values: Array, *marks: float) -> None:
        low, high = min(*_bulk(values), *marks), max(*_bulk(values), *marks)
        self.is_log = 0 < low < high / 300 and table.columns[j].kind != "date"
        self._ends = np.log([low, high]) if self.is_log else np.array([low, high])
        self.name = f"{table.names[j]}" + " (log scale)" * bool(self.is_log)
        style = table.columns[j].style
        self.low, self.high = (write(table.decode(j, x), style) for x in (low, high))

    def __call__(self, values: Any) -> Array:
        values = np.log(np.maximum(values, 1e-300)) if self.is_log else values
        low, high = self._ends / 2  # Halves, whose difference cannot overflow.
        places = (values / 2 - low) / (high - low) if high > low else values * 0 + 0.5
        return np.round(100 * places, 1)


def _bulk(values: Array) -> list[float]:
    return np.quantile(values, [0.002, 0.998], method="nearest").tolist()


def _holds(condition: Condition, table: Table, j: int) -> Array:
    if not table.columns[j].is_numeric:
        labels = table.labels(j)
        return labels.spread(labels.distinct == str(condition.low), False)
    low, high = _as_float(condition.low), _as_float(condition.high)
    return (low <= table.numbers(j)) & (table.numbers(j) <= high)


def _as_float(value: Any) -> float:
    """Undo ``Table.decode``."""
    if isinstance(value, datetime.datetime):
        return pd.Timestamp(value).timestamp()
    if isinstance(value, datetime.time):
        value = pd.Timedelta(value.isoformat())
    if isinstance(value, datetime.timedelta):
        return value.total_seconds()
    return np.nan if value is None or isinstance(value, str) else float(value)


def _label_counts(table: Table, j: int, rows: Any = slice(None)) -> pd.Series:
    codes, distinct = table.labels(j)
    counts = np.bincount(codes[rows] + 1, minlength=len(distinct) + 1)[1:]
    return pd.Series(counts, distinct)[counts > 0]


def _heights(axis: _Axis, values: Array) -> list[tuple[float, float]]:
    counts, edges = np.histogram(axis(values), 41, (-1.25, 101.25))
    heights = np.maximum(100 * counts / max(counts.max(), 1), 4).round(1)
    return [(x, h) for x, h, n in zip(edges, heights, counts, strict=False) if n]


def _among_numbers(
    row: Table, usual: Table, columns: list[int], rows: Array
) -> Chart | None:
    """Return a histogram of one column, or a scatter plot of the first against a second."""
    points, mark = usual.block(columns)[rows], row.block(columns)[0]
    points = points[np.isfinite(points).all(axis=1)]
    if not (len(points) and np.isfinite(mark).all()):
        return None
    y, *across = (_Axis(usual, j, points[:, i], mark[i]) for i, j in enumerate(columns))
    if not across:
        bars = _heights(y, points[:, 0])
        return {"type": "histogram", "x": y, "bars": bars, "mark": y(mark[0])}
    [x], points = across, points[:: 1 + len(points) // 1500]
    dots = np.unique(
        np.column_stack([x(points[:, 1]), y(points[:, 0])]).round(), axis=0
    )
    dots = dots[((dots >= 0) & (dots <= 100)).all(axis=1)].astype(int).tolist()
    marked = x(mark[1]), y(mark[0])
    return {"type": "scatter", "x": x, "y": y, "dots": dots, "mark": marked}


def _bars(finding: Finding, counts: pd.Series, own: pd.Series) -> Chart | None:
    """Count the expected label, the commonest others, and last the row's own."""
    if counts.empty or own.empty:
        return None
    others = counts.drop(own.index, errors="ignore").nlargest(len(counts))
    labels = sorted(others.index, key=lambda label: label != finding.expected)
    shown = counts.reindex([*labels[: _BARS - 1], *own.index], fill_value=0)
    widths = (100 * shown / counts.max()).round(1)
    bars = [(label, n, widths[label], label in own) for label, n in shown.items()]
    return {"type": "bars", "name": finding.column, "bars": bars}


def _parts(finding: Finding) -> Chart:
    """Set the figure of each part of the reference, in their order, before the batch's."""
    figures = np.array([*finding.details["parts"], finding.value], float)
    measure = finding.details.get("measure", "")
    is_share = measure.startswith("share")
    low, high = min(0, figures.min()), figures.max()
    heights = (100 * (figures - low) / (high - low or 1)).round(1).tolist()
    text = "{:.0%}".format if is_share else partial(format_number, digits=3)
    return {
        "type": "parts",
        "measure": measure,
        "heights": heights[:-1],
        "mark": heights[-1],
        "low": text(low),
        "high": text(high),
    }
