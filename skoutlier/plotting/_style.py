"""What the displays share: colours, axes, legends, and users' text."""

import textwrap
from typing import Any

# Okabe and Ito's colours, which colour-blind readers tell apart. The displays also
# mark every difference by shape or position.
BLUE = "#0072B2"
VERMILION = "#D55E00"
SKY = "#56B4E9"
GREY = "#999999"
INK = "#222222"

#: Pass to whatever draws users' text, or ``$`` would start a formula.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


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


def legend_below(ax: Any, handles: list[Any]) -> None:
    """Draw a legend under the x axis, where it hides no outlier. Labels are literal."""
    from matplotlib.transforms import ScaledTranslation

    labels = [handle.get_label() for handle in handles]
    inches = sum(0.5 + 0.06 * len(label) for label in labels)
    below_the_label = ScaledTranslation(0, -0.45, ax.figure.dpi_scale_trans)
    legend = ax.legend(
        handles,
        [""] * len(handles),  # A label that begins with _ would be dropped.
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=ax.transAxes + below_the_label,
        ncols=len(handles) if inches < 1.15 * ax.bbox.width / ax.figure.dpi else 1,
        fontsize="small",
        frameon=False,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **LITERAL)
