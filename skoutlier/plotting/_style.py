"""What the displays share: colours, axes, users' text, and drawing many rows."""

import textwrap
from typing import Any

import numpy as np

from skoutlier._core.types import Array

# Okabe and Ito's colours, which colour-blind readers tell apart. The displays also
# mark every difference by shape or position.
BLUE = "#0072B2"
VERMILION = "#D55E00"
GREEN = "#009E73"
ORANGE = "#E69F00"
PURPLE = "#CC79A7"
SKY = "#56B4E9"
GREY = "#999999"
INK = "#222222"
#: A colour and a marker for each of several curves on one pair of axes.
SERIES = tuple(
    zip((BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY), "os^Dv<", strict=True)
)

#: Pass to whatever draws users' text, or ``$`` would start a formula.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}

_MOST_DOTS = 20_000
_PIXELS = 300


class Display:
    """The base of the displays."""

    ax_: Any
    figure_: Any

    def _use_axes(self, ax: Any) -> Any:
        """Set ``ax_`` and ``figure_``, on a new figure if ``ax`` is None."""
        if ax is None:
            import matplotlib.pyplot as plt

            _, ax = plt.subplots(layout="constrained")
        self.ax_, self.figure_ = ax, ax.figure
        return ax


def as_label(name: Any) -> str:
    """Return a name as it is, on several lines if it would crowd out the plot."""
    text = str(name)
    return textwrap.fill(text, 50) if len(text) > 50 else text


def legend_below(ax: Any, handles: list[Any]) -> Any:
    """Draw a legend under the x axis, where it hides no outlier. Labels are literal."""
    from matplotlib.transforms import ScaledTranslation

    labels = [handle.get_label() for handle in handles]
    inches = sum(0.5 + 0.06 * len(label) for label in labels)
    below_the_label = ScaledTranslation(0, -0.45, ax.figure.dpi_scale_trans)
    legend = ax.legend(
        handles,
        [""] * len(handles),
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=ax.transAxes + below_the_label,
        ncols=len(handles) if inches < 1.15 * ax.bbox.width / ax.figure.dpi else 1,
        fontsize="small",
        frameon=False,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **LITERAL)
    return legend


def draw_rows(ax: Any, points: Array) -> Any:
    """Draw rows in two columns as dots, or as shades of grey where they are many."""
    if len(points) <= _MOST_DOTS:
        size = np.clip(4000 / len(points), 1, 9)
        return ax.scatter(*points.T, s=size, color=INK, linewidths=0)

    from matplotlib.colors import LinearSegmentedColormap, LogNorm

    low, high = points.min(axis=0), points.max(axis=0)
    span = np.where(high > low, high - low, 1)
    x, y = np.minimum((points - low) / span * _PIXELS, _PIXELS - 1).astype(int).T
    counts = np.bincount(y * _PIXELS + x, minlength=_PIXELS**2).reshape(_PIXELS, -1)
    image = ax.imshow(
        np.ma.masked_equal(counts, 0),
        extent=(low[0], low[0] + span[0], low[1], low[1] + span[1]),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        norm=LogNorm(1, max(2, counts.max())),
        cmap=LinearSegmentedColormap.from_list("rows", ["#BBBBBB", INK]),
    )
    ax.use_sticky_edges = False
    return image
