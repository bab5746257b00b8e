"""Five suites of labelled series, and how alarms and scores are measured on them.

SKOUTLIER_SERIES holds a folder for each suite, and in it an .npz file for each series:
``values`` (rows x columns), ``labels``, ``start`` (the first row that counts) and
``minutes`` (the step, or 0 if there is none).
"""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

SUITES = "wsd", "kpi", "ucr", "servers", "skab"


class Labelled(NamedTuple):
    suite: str
    name: str
    X: pd.DataFrame
    labels: np.ndarray
    start: int


def load_suite(suite, put_aside):
    """Yield every third series, which no design was chosen on, or else the others."""
    paths = sorted((Path(os.environ["SKOUTLIER_SERIES"]) / suite).glob("*.npz"))
    for number, path in enumerate(paths):
        if (number % 3 == 2) != put_aside:
            continue
        with np.load(path) as file:
            X = pd.DataFrame(file["values"].astype(float)).add_prefix("x")
            if step := round(60 * float(file["minutes"])):
                X.index = pd.date_range("2024", periods=len(X), freq=f"{step}s")
            yield Labelled(suite, path.stem, X, file["labels"] > 0, int(file["start"]))


def _runs(rows, reach):
    """Return the first and last of each run of rows that lie within reach of the next."""
    is_first = np.diff(rows, prepend=-np.inf) > reach
    return rows[is_first], rows[np.roll(is_first, -1)]


def measure(series, scores, flagged):
    """Return one series' figures, over the rows that count."""
    reach, longest = (100, 100) if series.suite == "ucr" else (10, 60)
    labels, scores = series.labels[series.start :], scores[series.start :]
    alarms = np.flatnonzero(flagged[series.start :])
    firsts, lasts = _runs(np.flatnonzero(labels), reach + 1)

    def is_near(rows):
        return (rows[:, None] >= firsts - reach) & (rows[:, None] <= lasts + reach)

    hits = is_near(alarms)
    starts, ends = _runs(alarms[~hits.any(axis=1)], reach)
    return {
        "precision": average_precision_score(labels, scores) if len(firsts) else np.nan,
        "top": is_near(np.array([scores.argmax()])).any(),
        "incidents": len(firsts),
        "found": hits.any(axis=0).sum(),
        "false": (1 + (ends - starts) // longest).sum(),
        "rows": len(labels),
    }


def summarise(figures):
    """Return a suite's figures, as means over its series."""
    table = pd.DataFrame(figures)
    f1 = 2 * table["found"] / (table["found"] + table["incidents"] + table["false"])
    return {
        "average precision": table["precision"].mean(),
        "F1": f1.mean(),
        "false alarms in 10,000 rows": 1e4 * (table["false"] / table["rows"]).mean(),
        "top 1, %": 100 * table["top"].mean(),
    }
