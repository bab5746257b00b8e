"""Real tables with labelled outliers, as tasks: rows to fit, rows to judge, labels.

OddBench and OvRBench (Ding et al., "MacrOData", 2026) are read from the folders of
``.npz`` files that ``SKOUTLIER_ODDBENCH`` and ``SKOUTLIER_OVRBENCH`` name. Every third of
their tables is put aside: designs and weights are chosen on the others.
"""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skoutlier.datasets import ADBENCH_TABLES, fetch_adbench

COLLECTIONS = "OddBench", "OvRBench", "ADBench"


class Task(NamedTuple):
    name: str
    train: np.ndarray
    #: The rows to judge, or None if they are the training rows.
    test: np.ndarray | None
    is_outlier: np.ndarray


def tasks(collection, novelty, put_aside=False):
    """Yield tasks that fit clean rows or, without ``novelty``, the rows to be judged."""
    if (
        collection == "ADBench"
    ):  # It has no clean rows, and too few tables to spare any.
        yield from () if novelty or put_aside else adbench()
        return
    variable = f"SKOUTLIER_{collection.upper()}"
    if variable not in os.environ:
        raise SystemExit(f"Set {variable} to a folder of {collection}'s tables.")
    for number, path in enumerate(sorted(Path(os.environ[variable]).glob("*.npz"))):
        if (number % 3 == 2) == put_aside:
            with np.load(path) as table:
                test, is_outlier = (
                    table["test"].astype(float),
                    table["test_labels"] == 1,
                )
                rows = (table["train"].astype(float), test) if novelty else (test, None)
            yield Task(path.stem, *rows, is_outlier)


def oddbench(novelty, put_aside=False):
    return tasks("OddBench", novelty, put_aside)


def adbench():
    """Yield each ADBench table, cut to at most 5,000 rows."""
    for name in ADBENCH_TABLES:
        X, y = fetch_adbench(name, return_X_y=True)
        if len(X) > 5000:
            kept = np.random.default_rng(0).choice(len(X), 5000, replace=False)
            X, y = X[kept], y[kept]
        yield Task(name, X.astype(float), None, y == 1)
