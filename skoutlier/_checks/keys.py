"""Finding the columns that nearly fix another column's value, in time linear in the rows."""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from skoutlier._core.types import Array
from skoutlier._tables.table import Table

_MOST_COLUMNS, _MOST_PAIRED, _N_PAIRS = 60, 8, 2000


def repeating_columns(table):
    numeric = [j for j, c in enumerate(table.columns) if c.is_numeric]
    texts = [j for j, c in enumerate(table.columns) if c.kind in ("category", "id")]
    ordered = np.sort(table.block(numeric), axis=0)
    repeats = (ordered[1:] == ordered[:-1]).sum(axis=0) > 0.1 * np.isfinite(ordered).sum(axis=0)
    return sorted((texts + np.compress(repeats, numeric).tolist())[:_MOST_COLUMNS])


def sorted_codes(table, columns):
    vocabularies, codes = [], np.empty((len(columns), len(table)), np.int64)
    for place, j in enumerate(columns):
        labels = table.labels(j)
        vocabularies.append(pd.Index(labels.distinct[labels.counts() > 0]).sort_values())
        codes[place] = labels.positions_in(vocabularies[-1])
    mixed = np.zeros(len(table), np.uint64)
    for row in codes:
        mixed = pd.util.hash_array(mixed + row.astype(np.uint64))
    rng = np.argsort(pd.util.hash_array(mixed + pd.Series(mixed).groupby(mixed).cumcount().to_numpy(np.uint64)))
    return vocabularies, codes[:, rng], rng


def agreement(groups, codes, chance):
    rows = np.flatnonzero(groups >= 0)
    rows = rows[np.argsort(groups[rows], kind="stable")]
    is_pair = groups[rows[1:]] == groups[rows[:-1]]
    first, second = rows[:-1][is_pair], rows[1:][is_pair]
    step = 1 + len(first) // _N_PAIRS
    a, b = codes[:, first[::step]], codes[:, second[::step]]
    n = ((a >= 0) & (b >= 0)).sum(axis=1)
    same = ((a == b) & (a >= 0)).sum(axis=1)
    return (same - n * chance) / (n * (1 - chance) + 3)
