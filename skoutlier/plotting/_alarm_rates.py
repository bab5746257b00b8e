"""True against false positive rates, as a parameter varies."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from skoutlier._core.adapters import score_threshold, training_scores, unwrap
from skoutlier._core.frames import as_table
from skoutlier._core.labels import read_labels
from skoutlier._core.types import Array, TableLike
from skoutlier.metrics import outlier_report
from skoutlier.plotting._style import (
    BLUE,
    INK,
    LITERAL,
    SKY,
    VERMILION,
    Display,
    legend_below,
)

_COLOURS = BLUE, VERMILION, "#009E73", "#CC79A7", "#E69F00", SKY
_MARKERS = "os^Dv<"
# Marks the curves of this display among whatever else the axes hold.
_CURVE = "alarm rates"
_CORNERS = (
    ((4, -4), "left", "top"),
    ((4, 4), "left", "bottom"),
    ((-4, 4), "right", "bottom"),
    ((-4, -4), "right", "top"),
)


class AlarmRatesDisplay(Display):
    """The true against the false positive rate, for each value of a parameter.

    The best values lie towards the upper left. Displays on the same axes get different
    colours and markers. Build the display with :meth:`from_estimator` or
    :meth:`from_predictions`.

    Parameters
    ----------
    fpr : ndarray of shape (n_values,)
        The share of the normal rows that are flagged.
    tpr : ndarray of shape (n_values,)
        The share of the outliers that are flagged.
    param_range : array-like of shape (n_values,)
        The parameter's values, which are printed beside the points.
    param_name : str
        The parameter's name.
    name : str, default=None
        The curve's name in the legend.

    Attributes
    ----------
    line_ : matplotlib Line2D
        The curve.
    labels_ : list of matplotlib Annotation
        The printed values. One for which there is no room is hidden.
    ax_ : matplotlib Axes
        The axes of the plot.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from skoutlier import LocalOutlierFactor
    >>> from skoutlier.datasets import make_two_lines
    >>> from skoutlier.plotting import AlarmRatesDisplay
    >>> X, y = make_two_lines(random_state=0)
    >>> display = AlarmRatesDisplay.from_estimator(
    ...     LocalOutlierFactor(), X, y, param_name="threshold", param_range=[1.2, 100]
    ... )
    >>> display.tpr
    array([1., 0.])
    """

    def __init__(
        self,
        *,
        fpr: Array,
        tpr: Array,
        param_range: Any,
        param_name: str,
        name: str | None = None,
    ) -> None:
        self.fpr = fpr
        self.tpr = tpr
        self.param_range = param_range
        self.param_name = param_name
        self.name = name

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: TableLike,
        y: Any,
        *,
        param_name: str,
        param_range: Any,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Fit a detector to ``X`` with each value, and judge its labels of ``X``.

        Parameters
        ----------
        estimator : detector or Pipeline
            It is cloned, and the clones never see ``y``.
        X : array-like of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their true labels.
        param_name : str
            The parameter to vary, such as ``"n_neighbors"``, or ``"lof__n_neighbors"``
            in a Pipeline. ``"threshold"`` cuts the scores of a single fit, for any
            detector.
        param_range : array-like of shape (n_values,)
            Its values.
        name : str, default=None
            The curve's name in the legend. By default, that of the detector's class.
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        display : AlarmRatesDisplay
            The display, already drawn.
        """
        X = as_table(X)
        _check_truth(y, np.shape(X)[0])
        return cls.from_predictions(
            y,
            _flagged_by_value(estimator, X, param_name, list(param_range)),
            param_name=param_name.rpartition("__")[2],
            param_range=param_range,
            name=name or type(unwrap(estimator)[1]).__name__,
            ax=ax,
        )

    @classmethod
    def from_predictions(
        cls,
        y: Any,
        y_pred: Any,
        *,
        param_name: str,
        param_range: Any,
        name: str | None = None,
        ax: Any = None,
    ) -> Self:
        """Judge labels that you already have.

        Parameters
        ----------
        y : array-like of shape (n_samples,)
            The true labels.
        y_pred : array-like of shape (n_values, n_samples)
            The predicted labels for each value: -1 and 1, or True for an outlier, as
            in ``neighbor_sweep(...) > 1.5``.
        param_name : str
            The parameter's name.
        param_range : array-like of shape (n_values,)
            Its values.
        name : str, default=None
            The curve's name in the legend.
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        display : AlarmRatesDisplay
            The display, already drawn.
        """
        if not len(y_pred) or len(y_pred) != len(param_range):
            raise ValueError(
                "Expected one set of labels for each value, and at least one value, "
                f"but got {len(y_pred)} sets for {len(param_range)} values."
            )
        _check_truth(y, len(y_pred[0]))
        reports = [outlier_report(y, labels) for labels in y_pred]
        return cls(
            fpr=np.array([report.false_positive_rate for report in reports]),
            tpr=np.array([report.recall for report in reports]),
            param_range=param_range,
            param_name=param_name,
            name=name,
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        display : AlarmRatesDisplay
            This display.
        """
        ax = self._use_axes(ax)
        curves = [line for line in ax.lines if line.get_gid() == _CURVE]
        number = len(curves) % len(_COLOURS)
        colour, marker = _COLOURS[number], _MARKERS[number]
        prefix = f"{self.name}, by " if self.name else ""
        (self.line_,) = ax.plot(
            self.fpr,
            self.tpr,
            color=colour,
            marker=marker,
            markersize=5,
            linewidth=1,
            gid=_CURVE,
            label=prefix + self.param_name,
        )
        ax.set(xlabel="False positive rate", ylabel="True positive rate")
        ax.margins(0.1)
        ax.grid(color=INK, alpha=0.1)
        legend_below(ax, [*curves, self.line_])
        self.labels_ = [
            ax.annotate(
                text,
                point,
                xytext=(0, 0),
                textcoords="offset points",
                fontsize="small",
                color=colour,
                gid=_CURVE,
                **LITERAL,
            )
            for point, text in self._texts()
        ]
        _place_labels(ax)
        return self

    def _texts(self) -> Iterator[tuple[Any, str]]:
        """Yield each point with its value, or with the range of values that share it."""
        points = zip(self.fpr, self.tpr, self.param_range, strict=True)
        for _, run in groupby(points, lambda p: (round(p[0], 3), round(p[1], 3))):
            fpr, tpr, values = zip(*run, strict=True)
            ends = values if len(values) == 1 else (values[0], values[-1])
            texts = (f"{v:.4g}" if isinstance(v, float) else str(v) for v in ends)
            yield (fpr[0], tpr[0]), " to ".join(texts)


def _check_truth(y: Any, n_rows: int) -> None:
    truth = read_labels(y, n_rows)
    if not (truth.outlier.any() and truth.normal.any()):
        raise ValueError("The two rates need both outliers and normal rows in y.")


def _flagged_by_value(
    estimator: Any, X: TableLike, param_name: str, values: list[Any]
) -> list[Array]:
    _, detector = unwrap(estimator)
    *steps, parameter = param_name.split("__")
    owner = estimator.get_params().get("__".join(steps)) if steps else estimator
    if owner in (detector, estimator) and parameter == "threshold":
        scores = training_scores(clone(estimator).fit(X), X)
        return [scores > threshold for threshold in values]
    models = (clone(estimator).set_params(**{param_name: v}).fit(X) for v in values)
    return [training_scores(model, X) > score_threshold(model) for model in models]


def _place_labels(ax: Any) -> None:
    """Put each printed value at a corner of its point that is free, or else hide it."""
    from matplotlib.transforms import Bbox

    ax.autoscale_view()
    texts = [text for text in ax.texts if text.get_gid() == _CURVE]
    marker = 0.03 * ax.figure.dpi
    centres = [ax.transData.transform(text.xy) for text in texts]
    taken = [Bbox([centre - marker, centre + marker]) for centre in centres]
    for text in texts:
        text.set_visible(True)
        for offset, ha, va in _CORNERS:
            text.set(position=offset, ha=ha, va=va)
            box = text.get_window_extent()
            inside = all(ax.bbox.contains(*corner) for corner in box.corners())
            if inside and not box.count_overlaps(taken):
                taken.append(box.padded(2))
                break
        else:
            text.set_visible(False)
