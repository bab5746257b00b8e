"""The charts of the benchmarks page, drawn from the saved results."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

RESULTS = Path(__file__).parents[1] / "benchmarks" / "results"
# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLORS = "#0072B2", "#E69F00", "#009E73"


def _results(name):
    return pd.read_csv(RESULTS / f"{name}.csv")


def _axes(n_lines):
    _, ax = plt.subplots(figsize=(7.5, 1.3 + 0.27 * n_lines), layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _legend(ax):
    ax.figure.legend(loc="outside upper center", ncols=3, frameon=False)


def bars(name, label, columns, unit, log=False):
    """Draw a group of bars for each row; ``columns`` maps columns to legend entries."""
    table = _results(name).dropna(subset=list(columns))
    ax, height = _axes(len(table) * len(columns)), 0.8 / len(columns)
    for i, (column, entry) in enumerate(columns.items()):
        places = np.arange(len(table)) + (i + 0.5) * height - 0.4
        base = 1 if log else 0  # A speed-up starts at parity.
        drawn = ax.barh(
            places, table[column] - base, height, base, color=COLORS[i], label=entry
        )
        labels = [f"{value:,g}{'×' * log}" for value in table[column]]
        ax.bar_label(drawn, labels, padding=3, fontsize=9)
    labels = table[np.atleast_1d(label)].agg(", ".join, axis=1)
    ax.set_yticks(range(len(table)), labels)
    ax.set(xlabel=unit, xscale="log" if log else "linear")
    ax.xaxis.set_major_formatter("{x:,g}")
    ax.margins(x=0.12)
    ax.invert_yaxis()
    if len(columns) > 1:
        _legend(ax)
