"""The distribution of the scores, with the threshold."""

from typing import Any, Self

import numpy as np

from skoutlier._core.adapters import outlier_scores, score_threshold, unwrap
from skoutlier._core.labels import read_labels, read_scores
from skoutlier._core.types import Array, TableLike
from skoutlier._core.validation import check_count, check_number
from skoutlier.plotting._style import BLUE, INK, VERMILION, Display, legend_below


class ScoreDistributionDisplay(Display):
    """A histogram of the outlier scores, with a line at the threshold.

    Counts are on a logarithmic axis, so that one row shows beside a million. So are
    positive scores with a long tail. Build the display with :meth:`from_estimator` or
    :meth:`from_scores`.

    Parameters
    ----------
    scores : ndarray of shape (n_samples,)
        The outlier scores: higher is more outlying.
    cut : float
        A row that scores above this is flagged.
    y : array-like of shape (n_samples,), default=None
        True labels. With them the colours show the truth; without, the verdict.

    Attributes
    ----------
    histograms_ : list of matplotlib StepPatch
        One for each group of rows.
    line_ : matplotlib Line2D
        The threshold.
    ax_ : matplotlib Axes
        The axes of the plot.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> from skoutlier import LocalOutlierFactor
    >>> from skoutlier.datasets import make_two_lines
    >>> from skoutlier.plotting import ScoreDistributionDisplay
    >>> X, y = make_two_lines(random_state=0)
    >>> display = ScoreDistributionDisplay.from_estimator(LocalOutlierFactor().fit(X))
    >>> display.cut
    1.5
    """

    def __init__(self, *, scores: Array, cut: float, y: Any = None) -> None:
        self.scores = scores
        self.cut = cut
        self.y = y

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: TableLike = None,
        y: Any = None,
        *,
        bins: int = 60,
        ax: Any = None,
    ) -> Self:
        """Draw the scores of a fitted detector.

        Parameters
        ----------
        estimator : fitted detector or Pipeline
            From this package or scikit-learn.
        X : array-like of shape (n_samples, n_features), default=None
            The rows to score. By default ``outlier_scores_`` is drawn.
        y : array-like of shape (n_samples,), default=None
            True labels, to draw outliers and normal rows apart.
        bins : int, default=60
            About how many bars to draw.
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        display : ScoreDistributionDisplay
            The display, already drawn.
        """
        cut = score_threshold(estimator)
        _, detector = unwrap(estimator)
        if X is not None:
            scores = outlier_scores(estimator, X)
        elif hasattr(detector, "outlier_scores_"):
            scores = detector.outlier_scores_
        else:
            raise ValueError(
                f"{type(detector).__name__} has no outlier_scores_: give X."
            )
        return cls.from_scores(scores, y, cut=cut, bins=bins, ax=ax)

    @classmethod
    def from_scores(
        cls, scores: Any, y: Any = None, *, cut: float, bins: int = 60, ax: Any = None
    ) -> Self:
        """Draw scores that you already have.

        Parameters
        ----------
        scores : array-like of shape (n_samples,)
            The outlier scores: higher is more outlying.
        y : array-like of shape (n_samples,), default=None
            True labels, to draw outliers and normal rows apart.
        cut : float
            A row that scores above this is flagged.
        bins : int, default=60
            About how many bars to draw.
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        display : ScoreDistributionDisplay
            The display, already drawn.
        """
        return cls(scores=read_scores(scores), cut=cut, y=y).plot(ax, bins=bins)

    def plot(self, ax: Any = None, *, bins: int = 60) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.
        bins : int, default=60
            About how many bars to draw.

        Returns
        -------
        display : ScoreDistributionDisplay
            This display.
        """
        check_number(self.cut, "cut")
        check_count(bins, "bins")
        groups = self._groups()
        edges, logarithmic = self._edges(bins)
        ax = self._use_axes(ax)
        styles: list[dict[str, Any]] = [
            {"color": BLUE, "alpha": 0.6, "fill": True},
            {"color": VERMILION, "hatch": "////", "linewidth": 1.2},
            {"color": INK, "linestyle": ":"},
        ]
        self.histograms_ = []
        for (name, rows), style in zip(groups.items(), styles, strict=False):
            # A bar holds its right edge, since a score at the threshold is not flagged.
            bars = np.searchsorted(edges[1:-1], self.scores[rows])
            counts = np.bincount(bars, minlength=len(edges) - 1)
            label = f"{name} ({rows.sum():,})"
            self.histograms_.append(ax.stairs(counts, edges, label=label, **style))
        self.line_ = ax.axvline(
            self.cut, color=INK, linestyle="--", label=f"threshold {self.cut:.3g}"
        )
        ax.set_xscale("log" if logarithmic else "linear")
        ax.set(xlabel="Outlier score", ylabel="Rows", yscale="log")
        ax.set_ylim(0.5, max(10, ax.get_ylim()[1]))
        legend_below(ax, [*self.histograms_, self.line_])
        return self

    def _groups(self) -> dict[str, Array]:
        if self.y is None:
            flagged = self.scores > self.cut
            return {"passed": ~flagged, "flagged": flagged}
        truth = read_labels(self.y, len(self.scores))
        groups = {"normal": truth.normal, "outliers": truth.outlier}
        return groups if truth.known.all() else groups | {"unknown": ~truth.known}

    def _edges(self, bins: int) -> tuple[Array, bool]:
        """Return the edges, one at the threshold, and whether they are logarithmic."""
        low, high, cut = self.scores.min(), self.scores.max(), self.cut
        positive = self.scores[self.scores > 0]
        logarithmic = bool(
            low >= 0
            and cut > 0
            and len(positive)
            and max(high, cut) > 10 * min(np.median(positive), cut)
        )
        if logarithmic:  # Scores of zero join the first bar.
            low, high, cut = np.log([positive.min(), high, cut])
        width = np.ptp([low, high, cut]) / bins or 1 / bins
        first, last = np.ceil([(low - cut) / width, (high - cut) / width])
        steps = width * np.arange(min(first, 0) - 1, max(last, 1) + 1)
        return self.cut * np.exp(
            steps
        ) if logarithmic else self.cut + steps, logarithmic
