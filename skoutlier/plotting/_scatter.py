"""The rows in a plane, with circles sized by their scores."""

from typing import Any, Self

import numpy as np

from skoutlier._core.adapters import detector_and_rows, outlier_scores, score_threshold
from skoutlier._core.frames import as_table, is_frame, to_pandas
from skoutlier._core.labels import read_scores
from skoutlier._core.types import Array, TableLike
from skoutlier._core.validation import check_count, check_number
from skoutlier.plotting._plane import plane
from skoutlier.plotting._style import (
    BLUE,
    INK,
    LITERAL,
    VERMILION,
    Display,
    as_label,
    legend_below,
)

# Diameters in points.
_SMALLEST, _AT_THRESHOLD, _LARGEST = 3, 14, 36
# With more flagged rows than this, all circles shrink.
_MOST_FULL_SIZE = 25
# More rows than this are drawn as an image of their density.
_MOST_DOTS = 20_000


class OutlierScatterDisplay(Display):
    """The rows as dots, and their outlier scores as circles around them.

    Flagged rows have thick vermilion circles, and the others thin blue ones. Circles
    grow in step with the score up to the threshold, and with its logarithm beyond, so that
    one huge score does not shrink the rest. Build the display with
    :meth:`from_estimator` or :meth:`from_scores`.

    Parameters
    ----------
    points : ndarray of shape (n_samples, 2)
        Where to draw each row.
    scores : ndarray of shape (n_samples,)
        The outlier scores: higher is more outlying.
    cut : float
        A row that scores above this is flagged.
    axis_names : pair of str, default=("x0", "x1")
        The labels of the two axes.

    Attributes
    ----------
    rows_ : matplotlib Artist
        The dots; above 20,000 rows, an image of their density.
    passed_ : matplotlib PathCollection
        The circles of rows that are not flagged.
    flagged_ : matplotlib PathCollection
        The circles of flagged rows.
    ax_ : matplotlib Axes
        The axes of the plot.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from skoutlier import LocalOutlierFactor
    >>> from skoutlier.plotting import OutlierScatterDisplay
    >>> X = load_iris(as_frame=True).data
    >>> display = OutlierScatterDisplay.from_estimator(LocalOutlierFactor().fit(X), X)
    >>> display.ax_.get_xlabel()
    'Principal component 1 (73% of variance)'
    """

    def __init__(
        self,
        *,
        points: Array,
        scores: Array,
        cut: float,
        axis_names: Any = ("x0", "x1"),
    ) -> None:
        self.points = points
        self.scores = scores
        self.cut = cut
        self.axis_names = axis_names

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: TableLike,
        *,
        features: Any = None,
        max_circles: int = 300,
        ax: Any = None,
    ) -> Self:
        """Score ``X`` with a fitted detector, and draw it.

        Parameters
        ----------
        estimator : fitted detector or Pipeline
            From this package or scikit-learn. A projection shows the rows as they
            leave a Pipeline's transformers.
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones.
        features : pair of str or int, default=None
            The two columns to draw. By default, more than two numeric columns are
            standardised and projected on their principal components, and a single one
            is drawn against the row number. A missing value is drawn at its column's
            median, and infinity beyond the other values.
        max_circles : int, default=300
            Only this many rows, those that score highest, get a circle.
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        display : OutlierScatterDisplay
            The display, already drawn.
        """
        X = as_table(X)
        detector, rows = detector_and_rows(estimator, X)
        if features is None and np.shape(X)[-1] > 2:
            X = _without_ids(rows, detector)
        return cls.from_scores(
            X,
            outlier_scores(detector, rows),
            cut=score_threshold(detector),
            features=features,
            max_circles=max_circles,
            ax=ax,
        )

    @classmethod
    def from_scores(
        cls,
        X: TableLike,
        scores: Any,
        *,
        cut: float,
        features: Any = None,
        max_circles: int = 300,
        ax: Any = None,
    ) -> Self:
        """Draw ``X`` with scores that you already have.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            The rows.
        scores : array-like of shape (n_samples,)
            Their outlier scores: higher is more outlying.
        cut : float
            A row that scores above this is flagged.
        features : pair of str or int, default=None
            As in :meth:`from_estimator`.
        max_circles : int, default=300
            Only this many rows, those that score highest, get a circle.
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        display : OutlierScatterDisplay
            The display, already drawn.
        """
        X = as_table(X)
        scores = read_scores(scores, np.shape(X)[0])
        points, names = plane(X, features, _highest(scores, max_circles))
        display = cls(points=points, scores=scores, cut=cut, axis_names=names)
        return display.plot(ax, max_circles=max_circles)

    def plot(self, ax: Any = None, *, max_circles: int = 300) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        max_circles : int, default=300
            Only this many rows, those that score highest, get a circle.

        Returns
        -------
        display : OutlierScatterDisplay
            This display.
        """
        check_number(self.cut, "cut")
        circled = _highest(self.scores, max_circles)
        ax = self._use_axes(ax)
        self.rows_ = _draw_rows(ax, self.points)
        flagged = self.scores > self.cut
        self.passed_, passed_key = self._circle(circled, ~flagged, "passed", BLUE, 0.5)
        self.flagged_, flagged_key = self._circle(
            circled, flagged, f"flagged, score > {self.cut:.3g}", VERMILION, 1.6
        )
        ax.margins(0.1)
        ax.set_xlabel(as_label(self.axis_names[0]), **LITERAL)
        ax.set_ylabel(as_label(self.axis_names[1]), **LITERAL)
        # Outliers lie in the corners, where a legend would hide them.
        legend_below(ax, [flagged_key, passed_key])
        return self

    def _circle(
        self, circled: Array, group: Array, name: str, colour: str, width: float
    ) -> tuple[Any, Any]:
        """Circle the chosen rows of a group. Return the circles and a legend key."""
        from matplotlib.lines import Line2D

        rows = circled[group[circled]]
        n_alarms = int((self.scores[circled] > self.cut).sum())
        zoom = np.clip(np.sqrt(_MOST_FULL_SIZE / max(1, n_alarms)), 0.3, 1)
        circles = self.ax_.scatter(
            *self.points[rows].T,
            s=(zoom * self._diameters(self.scores[rows])) ** 2,
            facecolors="none",
            edgecolors=colour,
            linewidths=width * np.sqrt(zoom),
        )
        count = f"{group.sum():,}"
        if 0 < len(rows) < group.sum():
            count += f", top {len(rows):,} circled"
        key = Line2D([], [], ls="", marker="o", ms=9, mfc="none", mec=colour, mew=width)
        key.set_label(f"{name} ({count})")
        return circles, key

    def _diameters(self, scores: Array) -> Array:
        """Grow linearly up to the threshold, and logarithmically beyond it."""
        lowest, highest = self.scores.min(), self.scores.max()
        unit = abs(self.cut - lowest) or highest - lowest or 1
        below = np.interp(
            (scores - self.cut) / unit, [-1, 0], [_SMALLEST, _AT_THRESHOLD]
        )
        excess = np.log1p((scores - self.cut).clip(0) / unit)
        largest = excess.max(initial=2)  # A mild outlier gets no huge circle.
        return below + np.interp(excess, [0, largest], [0, _LARGEST - _AT_THRESHOLD])


def _draw_rows(ax: Any, points: Array) -> Any:
    """Draw the rows as dots, or as shades of grey where they are many."""
    from matplotlib.colors import LinearSegmentedColormap, LogNorm

    if len(points) <= _MOST_DOTS:
        size = np.clip(4000 / len(points), 1, 9)
        return ax.scatter(*points.T, s=size, color=INK, linewidths=0)
    counts, (x, y) = np.histogramdd(points, bins=300)
    ax.use_sticky_edges = False
    return ax.imshow(
        np.ma.masked_equal(counts.T, 0),
        extent=(x[0], x[-1], y[0], y[-1]),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        norm=LogNorm(1, max(2, counts.max())),
        cmap=LinearSegmentedColormap.from_list("rows", ["#BBBBBB", INK]),
    )


def _without_ids(rows: TableLike, detector: Any) -> TableLike:
    """Leave out the columns that AutoDetector ignores as ids."""
    kinds = getattr(detector, "column_kinds_", [])
    if "id" not in kinds or not is_frame(rows):
        return rows
    kept = [j for j, kind in enumerate(kinds) if kind != "id"]
    return to_pandas(rows).iloc[:, kept]


def _highest(scores: Array, count: int) -> Array:
    """Return the rows with the highest scores, highest first."""
    check_count(count, "max_circles")
    return np.argsort(-scores)[:count]
