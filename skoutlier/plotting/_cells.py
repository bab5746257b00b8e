"""The red, pink and white cells of a CellDBOutlier."""

from typing import Any, Self

import numpy as np

from skoutlier._core.adapters import detector_and_rows, transformed_names
from skoutlier._core.frames import as_table, column_names
from skoutlier._core.types import Array, TableLike
from skoutlier.plotting._plane import two_columns
from skoutlier.plotting._style import (
    GREY,
    INK,
    LITERAL,
    Display,
    as_label,
    legend_below,
)

# From light to dark, so that lightness alone tells them apart.
_FILLS = {"white": "#FFFFFF", "pink": "#F6B8CE", "red": "#B2182B"}
_EMPTY = "#E4E7EA"
# Along an axis, more cells than these are merged, and more squares get no outlines.
_MOST_SQUARES, _MOST_OUTLINED = 300, 120
_MOST_CROSSES = 5000


class CellGridDisplay(Display):
    """The occupied cells of a :class:`~skoutlier.CellDBOutlier`, and its outliers.

    A red cell has more than M rows, and a pink one touches a red one. Only white cells
    can hold outliers. Empty space is grey. Where cells hide each other, because there
    are more than two columns or more than 300 cells along an axis, red covers pink and
    pink covers white. Build the display with :meth:`from_estimator`.

    Parameters
    ----------
    corners : ndarray of shape (n_cells, 2)
        Each cell's lower corner.
    side : float
        The side of a cell.
    colors : ndarray of shape (n_cells,)
        "red", "pink" or "white".
    outliers : ndarray of shape (n_outliers, 2)
        The rows to mark with a cross. Of more than 5,000, an even share is marked.
    axis_names : pair of str, default=("x0", "x1")
        The labels of the two axes.

    Attributes
    ----------
    cells_ : matplotlib QuadMesh
        The cells. Its values are 0 for white, 1 for pink and 2 for red.
    outliers_ : matplotlib PathCollection
        The crosses.
    ax_ : matplotlib Axes
        The axes of the plot.
    figure_ : matplotlib Figure
        The figure that holds them.

    Examples
    --------
    >>> import numpy as np
    >>> from skoutlier import CellDBOutlier
    >>> from skoutlier.plotting import CellGridDisplay
    >>> X = np.random.default_rng(0).normal(size=(5000, 2))
    >>> display = CellGridDisplay.from_estimator(CellDBOutlier(radius=0.7).fit(X), X)
    >>> display.ax_.get_xlabel()
    'x0'
    """

    def __init__(
        self,
        *,
        corners: Array,
        side: float,
        colors: Array,
        outliers: Array,
        axis_names: Any = ("x0", "x1"),
    ) -> None:
        self.corners = corners
        self.side = side
        self.colors = colors
        self.outliers = outliers
        self.axis_names = axis_names

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: TableLike, *, features: Any = (0, 1), ax: Any = None
    ) -> Self:
        """Draw the training rows' cells, and mark the outliers among ``X``.

        Parameters
        ----------
        estimator : fitted CellDBOutlier, or a Pipeline that ends in one
            The cells lie in the space that the detector sees.
        X : array-like of shape (n_samples, n_features)
            Training rows or new ones.
        features : pair of str or int, default=(0, 1)
            The two columns to draw, by name or position.
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        display : CellGridDisplay
            The display, already drawn.
        """
        X = as_table(X)
        detector, rows = detector_and_rows(estimator, X)
        if not hasattr(type(detector), "cells_"):
            raise TypeError(
                f"Only CellDBOutlier has cells, not {type(detector).__name__}."
            )
        flagged = detector.predict(rows) == -1
        names = transformed_names(estimator, column_names(X), np.shape(rows)[1])
        pair = two_columns(features, names)
        grid = detector.cells_
        return cls(
            corners=grid.corners[:, pair],
            side=grid.side,
            colors=grid.colors,
            outliers=np.asarray(rows)[flagged][:, pair].astype(float),
            axis_names=[names[j] for j in pair],
        ).plot(ax)

    def plot(self, ax: Any = None) -> Self:
        """Draw the display.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            Where to draw. By default, in a new figure.

        Returns
        -------
        display : CellGridDisplay
            This display.
        """
        from matplotlib.colors import ListedColormap
        from matplotlib.patches import Patch

        edges, shades = self._squares()
        ax = self._use_axes(ax)
        ax.set_facecolor(_EMPTY)
        self.cells_ = ax.pcolormesh(
            *edges,
            np.ma.masked_less(shades.T, 0),
            cmap=ListedColormap(list(_FILLS.values())),
            vmin=-0.5,
            vmax=2.5,
            edgecolors=_EMPTY if max(shades.shape) <= _MOST_OUTLINED else "none",
            linewidth=0.2,
            rasterized=True,
        )
        self.outliers_ = ax.scatter(
            *self.outliers[:: 1 + len(self.outliers) // (_MOST_CROSSES + 1)].T,
            marker="x",
            s=np.clip(4000 / (len(self.outliers) + 1), 4, 24),
            linewidths=0.9,
            color=INK,
            label=f"outliers: {len(self.outliers):,}",
        )
        ax.use_sticky_edges = False
        ax.set_aspect("equal", adjustable="datalim")
        ax.set_xlabel(as_label(self.axis_names[0]), **LITERAL)
        ax.set_ylabel(as_label(self.axis_names[1]), **LITERAL)
        keys = [
            Patch(fc=fill, ec=GREY, label=f"{name}: {(self.colors == name).sum():,}")
            for name, fill in reversed(_FILLS.items())
        ]
        legend_below(ax, [*keys, self.outliers_])
        return self

    def _squares(self) -> tuple[list[Array], Array]:
        """Return the edges along each axis, and each square's shade; -1 is empty."""
        low = self.corners.min(axis=0)
        span = float(np.ptp(self.corners, axis=0).max())
        if not np.isfinite(span):
            raise ValueError("The cells lie too far apart to be drawn.")
        side = self.side or span / 50 or 1.0  # With a radius of 0, cells are points.
        width = side * (1 + span / side // _MOST_SQUARES)
        x, y = ((self.corners - low + side / 2) // width).astype(int).T
        shades = np.full((x.max() + 1, y.max() + 1), -1)
        for shade, name in enumerate(_FILLS):
            shades[x[self.colors == name], y[self.colors == name]] = shade
        return [low[j] + width * np.arange(shades.shape[j] + 1) for j in (0, 1)], shades
