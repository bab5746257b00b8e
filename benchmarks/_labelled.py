"""Real tables with labelled outliers, as tasks: rows to fit, rows to judge, labels.

OddBench (Ding et al., "MacrOData", 2026) is read from the folder of ``.npz`` files that
``SKOUTLIER_ODDBENCH`` names. Every third of its tables is put aside: designs and
weights are chosen on the others.
"""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from skoutlier.datasets import ADBENCH_TABLES, fetch_adbench


class Task(NamedTuple):
    name: str
    train: np.ndarray
    #: The rows to judge, or None if they are the training rows.
    test: np.ndarray | None
    is_outlier: np.ndarray


def oddbench(novelty, put_aside=False):
    """Yield tasks that fit clean rows or, without ``novelty``, the rows to be judged."""
    if "SKOUTLIER_ODDBENCH" not in os.environ:
        raise SystemExit("Set SKOUTLIER_ODDBENCH to a folder of OddBench's tables.")
    paths = sorted(Path(os.environ["SKOUTLIER_ODDBENCH"]).glob("*.npz"))
    for number, path in enumerate(paths):
        if (number % 3 == 2) == put_aside:
            with np.load(path) as table:
                test, is_outlier = table["test"], table["test_labels"] == 1
                rows = (table["train"], test) if novelty else (test, None)
            yield Task(path.stem, *rows, is_outlier)


def adbench():
    """Yield each ADBench table, cut to at most 5,000 rows."""
    for name in ADBENCH_TABLES:
        X, y = fetch_adbench(name, return_X_y=True)
        if len(X) > 5000:
            kept = np.random.default_rng(0).choice(len(X), 5000, replace=False)
            X, y = X[kept], y[kept]
        yield Task(name, X.astype(float), None, y == 1)
