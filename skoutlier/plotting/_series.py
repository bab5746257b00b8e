"""A time series, with its usual range, its alarms and its incidents."""

from typing import Any, Self

import numpy as np

from skoutlier._core.types import Array, TableLike
from skoutlier.plotting._style import (
    INK,
    LITERAL,
    SKY,
    VERMILION,
    Display,
    as_label,
    legend_below,
)

#: A longer series is drawn as the extremes of this many stretches, which look the same.
_MOST_STRETCHES = 4000


class TimeSeriesDisplay(Display):
    """One column of one series over time, in the band of its usual range, with its alarms.

    Build the display with :meth:`from_estimator`.

    Parameters
    ----------
    table : pandas.DataFrame
        The rows of :meth:`~skoutlier.TimeSeriesDetector.expected` for one series and
        one column.
    incidents : pandas.DataFrame, default=None
        The rows of :meth:`~skoutlier.TimeSeriesDetector.incidents` to shade.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The values.
    band_ : matplotlib PolyCollection
        The usual range, given the rows before each.
    alarms_ : matplotlib PathCollection
        The flagged values.
    spans_ : list of matplotlib Patch
        The shaded incidents.
    ax_ : matplotlib Axes
        The axes of the plot.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> import numpy as np
    >>> from skoutlier import TimeSeriesDetector
    >>> from skoutlier.plotting import TimeSeriesDisplay
    >>> X = np.sin(np.arange(500) * np.pi / 10)[:, None]
    >>> X[400] = 3
    >>> display = TimeSeriesDisplay.from_estimator(TimeSeriesDetector().fit(X), X)
    >>> display.alarms_.get_offsets().tolist()
    [[400.0, 3.0]]
    """

    def __init__(self, *, table: Any, incidents: Any = None) -> None:
        self.table = table
        self.incidents = incidents

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: TableLike,
        *,
        column: Any = None,
        series: Any = None,
        ax: Any = None,
    ) -> Self:
        """Draw a series as a fitted detector sees it.

        Parameters
        ----------
        estimator : TimeSeriesDetector
            The fitted detector.
        X : array-like of shape (n_samples, n_features)
            Learnt rows or new ones.
        column : column name, default=None
            The column to draw. By default, the one with the most alarms.
        series : key, default=None
            The series to draw: a value of ``by``, or a tuple of them if that lists
            several columns. By default, the one with the most alarms.
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        display : TimeSeriesDisplay
            The display, already drawn.
        """
        table = estimator.expected(X)
        for name, wanted in ("column", column), ("series", series):
            if wanted is not None:
                table = _only(table, name, wanted)
        for name in "series", "column":
            codes, _ = table[name].factorize(use_na_sentinel=False)
            table = table[codes == np.bincount(codes, table["flagged"], 1).argmax()]
        incidents = estimator.incidents(X)
        keys = (
            incidents.iloc[:, : list(incidents).index("start")]
            .to_numpy(object)
            .tolist()
        )
        shown = [
            (key[0] if len(key) == 1 else tuple(key) or None) == series
            and column in names
            for series, column in table[["series", "column"]][:1].to_numpy()
            for key, names in zip(keys, incidents["columns"], strict=True)
        ]
        return cls(table=table, incidents=incidents.iloc[np.flatnonzero(shown)]).plot(
            ax
        )

    def plot(self, ax: Any = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        display : TimeSeriesDisplay
            This display.
        """
        from matplotlib import dates

        table = self.table.dropna(subset=["time", "value"])
        if table.empty:
            raise ValueError("There are no values to draw.")
        table = table.sort_values("time", kind="stable")
        times, is_dated = _on_axis(table["time"]), table["time"].dtype.kind == "M"
        values, flagged = table["value"].to_numpy(), table["flagged"].to_numpy()
        size = -(-len(table) // _MOST_STRETCHES)
        starts = np.arange(0, len(table), size)

        ax = self._use_axes(ax)
        self.band_ = ax.fill_between(
            times[starts],
            np.fmin.reduceat(table["low"].to_numpy(), starts),
            np.fmax.reduceat(table["high"].to_numpy(), starts),
            color=SKY,
            alpha=0.45,
            linewidth=0,
            label="usual range",
        )
        shown = _extremes(values, size)
        (self.line_,) = ax.plot(
            times[shown], values[shown], color=INK, linewidth=0.7, label="value"
        )
        self.alarms_ = ax.scatter(
            times[flagged],
            values[flagged],
            s=70,
            facecolors="none",
            edgecolors=VERMILION,
            linewidths=1.8,
            zorder=3,
            label=f"alarms ({flagged.sum():,})",
        )
        self.spans_ = []
        if self.incidents is not None:
            timed = self.incidents[self.incidents["kind"] != "bad_time"]
            # The edge shows an incident of a single row.
            style = {"color": VERMILION, "alpha": 0.15, "linewidth": 2, "zorder": 0}
            for span in zip(
                _on_axis(timed["start"]), _on_axis(timed["end"]), strict=True
            ):
                self.spans_.append(ax.axvspan(*span, label="incident", **style))
        # After a missing stretch the band is far wider than the values.
        margin = 0.15 * np.ptp(values) or 1
        ax.set_ylim(values.min() - margin, values.max() + margin)
        if is_dated:
            locator = ax.xaxis.get_major_locator()
            ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        ax.set_xlabel("Time")
        ax.set_ylabel(as_label(table["column"].iloc[0]), **LITERAL)
        if (key := table["series"].iloc[0]) is not None:
            parts = key if isinstance(key, tuple) else (key,)
            ax.set_title(as_label(", ".join(map(str, parts))), **LITERAL)
        legend_below(ax, [self.line_, self.band_, self.alarms_, *self.spans_[:1]])
        return self


def _on_axis(times: Any) -> Array:
    """Return numbers as they are, and dates as their local clock shows them."""
    return (times.dt.tz_localize(None) if times.dtype.kind == "M" else times).to_numpy()


def _only(table: Any, name: str, wanted: Any) -> Any:
    codes, found = table[name].factorize()
    if wanted not in list(found):
        raise ValueError(f"{name}={wanted!r} is not among {list(found[:8])}.")
    return table[codes == list(found).index(wanted)]


def _extremes(values: Array, size: int) -> Array:
    """Return the positions of the least and greatest value of each stretch, in order."""
    stretches = np.pad(values, (0, -len(values) % size), "edge").reshape(-1, size)
    starts = size * np.arange(len(stretches))
    return np.union1d(
        starts + stretches.argmin(axis=1), starts + stretches.argmax(axis=1)
    )
