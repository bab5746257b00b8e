"""Detection quality without labels."""

import numpy as np

from skoutlier.datasets import ADBENCH_TABLES, fetch_adbench


def labelled_tables():
    """Return each ADBench table, cut to at most 5,000 rows, with its labels."""
    tables = {}
    for name in ADBENCH_TABLES:
        X, y = fetch_adbench(name, return_X_y=True)
        if len(X) > 5000:
            kept = np.random.default_rng(0).choice(len(X), 5000, replace=False)
            X, y = X[kept], y[kept]
        tables[name] = X.astype(float), y
    return tables
