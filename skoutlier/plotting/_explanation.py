"""Why one row scores as it does."""

from numbers import Real
from typing import Any, Self

import numpy as np
from scipy import sparse

from skoutlier import TimeSeriesDetector
from skoutlier._core.adapters import (
    detector_and_rows,
    outlier_scores,
    score_threshold,
    transformed_names,
)
from skoutlier._core.frames import (
    as_table,
    column_names,
    row_index,
    select_rows,
    to_pandas,
)
from skoutlier._core.types import Array, TableLike
from skoutlier._core.validation import check_count, check_number
from skoutlier._findings.words import format_number
from skoutlier.plotting._plane import numeric_columns
from skoutlier.plotting._style import LITERAL, VERMILION, Display, as_label

# The medians are those of a sample with about this many values.
_MEDIAN_VALUES = 4_000_000


class ExplanationDisplay(Display):
    """Bars for the columns with the largest shares in one row's outlyingness.

    Build the display with :meth:`from_estimator`.

    Parameters
    ----------
    shares : ndarray of shape (n_features,)
        One row of a detector's ``explain``.
    feature_names : list
        The columns' names.
    values : list, default=None
        The row's values, to print beside the bars.
    medians : list, default=None
        A usual value for each column, or None where there is none.
    title : str, default=""
        The title of the plot.

    Attributes
    ----------
    bars_ : matplotlib BarContainer
        The bars, largest first.
    ax_ : matplotlib Axes
        The axes of the plot.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from skoutlier import KNNDetector
    >>> from skoutlier.plotting import ExplanationDisplay
    >>> X = load_wine(as_frame=True).data
    >>> display = ExplanationDisplay.from_estimator(KNNDetector().fit(X), X)
    >>> display.ax_.get_yticklabels()[0].get_text()
    'proline'
    """

    def __init__(
        self,
        *,
        shares: Array,
        feature_names: Any,
        values: Any = None,
        medians: Any = None,
        title: str = "",
    ) -> None:
        self.shares = shares
        self.feature_names = feature_names
        self.values = values
        self.medians = medians
        self.title = title

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: TableLike,
        *,
        row: int | None = None,
        max_features: int = 10,
        ax: Any = None,
    ) -> Self:
        """Explain one row of ``X``, beside the medians of all of them.

        Parameters
        ----------
        estimator : fitted detector or Pipeline
            A detector of this package. If a Pipeline's transformers make new columns,
            those are the ones explained.
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones.
        row : int, default=None
            The position of the row in ``X``. By default, the one that scores highest.
        max_features : int, default=10
            How many columns get a bar of their own.
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        display : ExplanationDisplay
            The display, already drawn.
        """
        X = as_table(X)
        detector, rows = detector_and_rows(estimator, X)
        if not hasattr(detector, "explain"):
            raise ValueError(f"{type(detector).__name__} has no explain method.")
        if row is None:
            row = int(outlier_scores(detector, rows).argmax())
        n_rows = np.shape(rows)[0]
        check_count(row, "row", minimum=-n_rows)
        check_number(row, "row", max_val=n_rows - 1)
        row %= n_rows

        chosen, at = select_rows(rows, np.array([row])), 0
        if isinstance(detector, TimeSeriesDetector):  # It needs the earlier rows.
            chosen, at = rows, row
        shares = _row(detector.explain(chosen), at).astype(float)
        # An FPReducer may hold a Pipeline of its own, whose columns it then explains.
        inner = getattr(detector, "estimator_", detector)
        names = transformed_names(estimator, column_names(X), np.shape(rows)[1])
        explained = transformed_names(inner, names, len(shares))
        has_values = explained == names
        # Users know their own units best, so values come from X if it has those columns.
        shown = X if names == column_names(X) else rows
        score = outlier_scores(detector, chosen)[at]
        threshold = score_threshold(detector)
        display = cls(
            shares=shares,
            feature_names=explained,
            values=_row(shown, row) if has_values else None,
            medians=_medians(shown) if has_values and n_rows > 2 else None,
            title=f"Row {as_label(row_index(X)[row])} is "
            f"{'flagged' if score > threshold else 'not flagged'}: score {score:.3g}, "
            f"threshold {threshold:.3g}",
        )
        return display.plot(ax, max_features=max_features)

    def plot(self, ax: Any = None, *, max_features: int = 10) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        max_features : int, default=10
            How many columns get a bar of their own.

        Returns
        -------
        display : ExplanationDisplay
            This display.
        """
        check_count(max_features, "max_features")
        ax = self._use_axes(ax)
        order = np.argsort(-self.shares, kind="stable")
        top, rest = np.split(order, [max_features])
        places = np.arange(len(top))
        self.bars_ = ax.barh(places, self.shares[top], color=VERMILION)
        ax.set_yticks(places, [as_label(self.feature_names[j]) for j in top], **LITERAL)
        for place, note in enumerate(map(self._note, top)):
            ax.text(
                1.02,
                place,
                note,
                transform=ax.get_yaxis_transform(),
                va="center",
                fontsize="small",
                **LITERAL,
            )
        label = "Share of the row's outlyingness"
        if len(rest):  # As a bar, thousands of small shares would dwarf the others.
            others = f"{len(rest):,} columns" if len(rest) > 1 else "column"
            label += f"\n({self.shares[rest].sum():.0%} in the other {others})"
        ax.set(xlabel=label, ylim=(len(top) - 0.4, -0.6))
        ax.xaxis.set_major_formatter(lambda share, _: f"{100 * share:g}%")
        ax.set_title(self.title, **LITERAL)
        return self

    def _note(self, column: int) -> str:
        if self.values is None:
            return ""
        note = _as_text(self.values[column])
        if self.medians is None or self.medians[column] is None:
            return note
        return f"{note} (median {_as_text(self.medians[column])})"


def _row(table: TableLike, position: int) -> Array:
    table = select_rows(table, np.array([position]))
    if sparse.issparse(table):
        return table.toarray()[0]
    return to_pandas(table).astype(object).to_numpy()[0]


def _medians(X: TableLike) -> list[float | None]:
    """Return the median of each numeric column, over evenly spaced rows."""
    import pandas as pd

    n_rows, n_columns = np.shape(X)
    step = 1 + n_rows * n_columns // _MEDIAN_VALUES
    rows, positions = numeric_columns(select_rows(X, np.arange(0, n_rows, step)))
    medians = pd.DataFrame(rows.toarray() if sparse.issparse(rows) else rows).median()
    by_position = dict(zip(positions, medians, strict=True))
    return [by_position.get(j) for j in range(n_columns)]


def _as_text(value: Any) -> str:
    import pandas as pd

    if pd.isna(value) is True:
        return "missing"
    if isinstance(value, Real) and not isinstance(value, bool):
        return format_number(float(value))
    text = str(value)
    return text if len(text) <= 30 else f"{text[:29]}…"
