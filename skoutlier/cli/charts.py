"""The report's small plots.

All but those of time series are coordinates, which the template draws in SVG: they take
the page's colours, and the command does not wait for matplotlib to load.
"""

import base64
import io
import re
import warnings
from typing import Any

import numpy as np
import pandas as pd

from skoutlier._core.types import Array
from skoutlier._tables.encoding import Feature, TableEncoder

Chart = dict[str, Any]


class Charts:
    """Plots a listed row among the usual ones, by the columns that its reason names.

    ``blamed`` has, for each usual row, the column that is suspect in it, if any.
    """

    def __init__(
        self,
        usual: pd.DataFrame,
        blamed: Array,
        listed: pd.DataFrame,
        kinds: dict[str, str],
    ) -> None:
        # Encoded together, a later date or a new label of a listed row has its place.
        table = pd.concat([usual, listed[usual.columns]], ignore_index=True)
        with warnings.catch_warnings(action="ignore"):  # The detector has given them.
            encoder, rows = TableEncoder.fit_transform(table, kinds)
        self.features, self._blamed = encoder.features, blamed
        self._usual, self._listed = rows[: len(usual)], rows[len(usual) :]

    def chart(
        self, place: int, column: Any, expected: str, reason: str
    ) -> Chart | None:
        """Return the plot of the listed row at ``place``, or None if none would help."""
        reason = reason.partition(". ")[0]  # Later sentences are about other values.
        row, named = self._listed[place], self._named(reason)
        own = [k for k, f in enumerate(self.features) if f.column_label == column]
        k = next((k for k in [*named, *own] if k in own), None)
        if k is None or not np.isfinite(row[k]):
            return None
        feature = self.features[k]
        context = [j for j in named if j not in own and np.isfinite(row[j])]
        is_known = np.isfinite(self._usual[:, [k, *context]]).all(axis=1)
        usual = self._usual[is_known & (self._blamed != column)]
        # A number is plotted against the finest of the others, and the rest choose rows.
        axes = [
            j for j in context if not self._is_group(j, reason) and not feature.labels
        ]
        across = max(axes, key=lambda j: len(np.unique(usual[:, j])), default=None)
        conditions: list[str] = []
        for j in context:
            if j != across and len(usual):
                is_peer, condition = _peers(self.features[j], usual[:, j], row[j])
                usual, conditions = usual[is_peer], [*conditions, condition]
        if not len(usual):
            return None
        if feature.labels:
            chart = _bars(feature, usual[:, k], row[k], expected)
        elif across is None:
            chart = _histogram(feature, usual[:, k], row[k])
        else:
            pair = [across, k]
            chart = _scatter(self.features[across], feature, usual[:, pair], row[pair])
        peers = f"rows with {' and '.join(conditions)}" if conditions else "usual rows"
        return chart | {"peers": peers}

    def _named(self, reason: str) -> list[int]:
        """Return the features that a sentence names, in its order."""
        places = {}
        for k in sorted(
            range(len(self.features)), key=lambda k: -len(self.features[k].name)
        ):
            name = self.features[k].name
            if name in reason and (
                match := re.search(rf"(?<!\w){re.escape(name)}(?!\w)", reason)
            ):
                places[k] = match.start()
                reason = reason.replace(name, " " * len(name))
        return sorted(places, key=places.__getitem__)

    def _is_group(self, k: int, reason: str) -> bool:
        return (
            self.features[k].labels is not None
            or f"{self.features[k].name} = " in reason
        )


def series_chart(bands: pd.DataFrame, position: int, column: Any) -> Chart | None:
    """Draw the stretch of a series around a row, from the detector's ``expected``."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    from skoutlier.plotting import TimeSeriesDisplay

    table = bands[bands["column"] == column].dropna(subset=["time", "value"])
    if position not in table.index:
        return None
    series = table["series"].factorize()[0]
    table = table[series == series[table.index.get_loc(position)]].sort_values("time")
    place = table.index.get_loc(position)
    image = io.BytesIO()
    style: Any = {
        "font.size": 8.5,
        "axes.spines.top": False,
        "axes.spines.right": False,
    }
    with rc_context(style), warnings.catch_warnings(action="ignore"):
        figure = Figure((4.4, 2.1), layout="constrained")
        ax = figure.add_subplot()
        TimeSeriesDisplay(table=table.iloc[max(0, place - 150) : place + 50]).plot(ax)
        ax.set(xlabel="", title="")
        figure.savefig(image, format="png", dpi=170)
    return {"type": "series", "png": base64.b64encode(image.getvalue()).decode()}


def _peers(feature: Feature, values: Array, value: float) -> tuple[Array, str]:
    """Mark the rows with this value, or else the tenth that are nearest to it."""
    if feature.labels or np.count_nonzero(values == value) >= 10:
        return values == value, f"{feature.name} = {feature.text(value)}"
    distances = abs(values - value)
    is_near = distances <= np.quantile(distances, min(1, max(0.1, 20 / len(values))))
    return is_near, f"a similar {feature.name}"


class _Axis:
    """Places values from 0 to 100, by their logarithm if they span orders of magnitude."""

    def __init__(self, feature: Feature, values: Array, value: float) -> None:
        bulk = np.quantile(values, [0.002, 0.998], method="nearest")
        low, high = min(bulk[0], value), max(bulk[1], value)
        self.is_log = 0 < low < high / 300
        self._ends = np.log([low, high]) if self.is_log else np.array([low, high])
        self.name = feature.name + " (log scale)" * bool(self.is_log)
        self.low, self.high = feature.texts(low, high)

    def __call__(self, values: Any) -> Array:
        values = np.log(np.maximum(values, 1e-300)) if self.is_log else values
        low, high = self._ends
        return np.round(
            100 * (values - low) / (high - low) if high > low else values * 0 + 50, 1
        )


def _histogram(feature: Feature, values: Array, value: float) -> Chart:
    axis = _Axis(feature, values, value)
    counts, edges = np.histogram(axis(values), 41, (-1.25, 101.25))
    heights = np.maximum(100 * counts / max(counts.max(), 1), 4).round(1)
    bars = [(x, h) for x, h, n in zip(edges, heights, counts, strict=False) if n]
    return {"type": "histogram", "x": axis, "bars": bars, "mark": axis(value)}


def _scatter(across: Feature, up: Feature, points: Array, mark: Array) -> Chart:
    x, y = _Axis(across, points[:, 0], mark[0]), _Axis(up, points[:, 1], mark[1])
    points = points[:: 1 + len(points) // 1500]
    dots = np.unique(
        np.column_stack([x(points[:, 0]), y(points[:, 1])]).round(), axis=0
    )
    dots = dots[((dots >= 0) & (dots <= 100)).all(axis=1)].astype(int).tolist()
    return {
        "type": "scatter",
        "x": x,
        "y": y,
        "dots": dots,
        "mark": (x(mark[0]), y(mark[1])),
    }


def _bars(feature: Feature, codes: Array, code: float, expected: str) -> Chart:
    counts = np.bincount(codes[codes >= 0].astype(int), minlength=int(code) + 1)
    others = [i for i in np.flatnonzero(counts).tolist() if i != code]
    others.sort(key=lambda i: (feature.text(i) != expected, -counts[i]))
    widths = (100 * counts / max(counts.max(), 1)).round(1)
    shown = [*others[:4], int(code)]
    bars = [(feature.text(i), counts[i], widths[i], i == code) for i in shown]
    return {"type": "bars", "name": feature.name, "bars": bars}
