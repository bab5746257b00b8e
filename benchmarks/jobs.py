"""The jobs on raw tables, at a usual size and with ten times the rows, columns or labels.

Each case runs in a new process, whose peak memory includes the imports and the table.
"""

import string

import numpy as np
import pandas as pd

from benchmarks.command import make_orders


def _words(rng, n_words, length):
    letters = rng.choice(list(string.ascii_lowercase), (n_words, length))
    return letters.view(f"U{length}").ravel().astype(object)


def dirty_orders(n_rows=20_000, n_copies=1, n_labels=1000, n_words=2, wrong=0.01):
    """Return orders with a customer and a note, in which a share of the cells is wrong.

    Each copy adds 13 columns.
    """
    parts = []
    for seed in range(n_copies):
        rng, orders = np.random.default_rng(seed), make_orders(n_rows, seed)
        orders["customer"] = rng.choice(_words(rng, n_labels, 12), n_rows)
        words = rng.choice(_words(rng, 5000, 6), (n_labels, n_words))
        orders["note"] = rng.choice(np.array([*map(" ".join, words)], object), n_rows)
        for name, column in orders.drop(columns="order").items():
            cells = column[rng.random(n_rows) < wrong]
            orders.loc[cells.index, name] = _spoilt(cells, rng)
        parts.append(orders.add_suffix(f"_{seed}" if seed else ""))
    return pd.concat(parts, axis=1)


def _spoilt(cells, rng):
    """Shift a number's decimal point, and put a random letter into a text."""
    if cells.dtype.kind in "if":
        return cells * 100
    places, letters = rng.integers(6, size=len(cells)), _words(rng, len(cells), 1)
    return [x[:i] + c + x[i:] for x, i, c in zip(cells, places, letters, strict=True)]


TABLES = {
    "20,000 × 13, 1,000 labels": {},
    "200 rows": {"n_rows": 200, "n_labels": 10},
    "200,000 rows": {"n_rows": 200_000},
    "200,000 rows, 10,000 labels": {"n_rows": 200_000, "n_labels": 10_000},
    "200,000 rows, 100,000 labels": {"n_rows": 200_000, "n_labels": 100_000},
    "130 columns": {"n_copies": 10},
    "notes of 1,400 letters": {"n_words": 200},
    "a fifth of the cells wrong": {"wrong": 0.2},
}
