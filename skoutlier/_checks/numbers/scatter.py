"""Whether many far values look like accidents, or gather where other columns say so."""

from functools import cache

import numpy as np

from skoutlier._checks.exceptions import Scope, explaining_condition, nearby_columns
from skoutlier._core.types import Array
from skoutlier._tables.table import Table

_SEARCH_ROWS, _N_BINS = 4000, 20
#: Exceptions are not scattered if one column tells this share of what there is to know
#: about which rows they are. Fewer than this share of the rows always count as scattered.
_MOST_TOLD, _FEW, _LEAST_ROWS = 0.25, 0.005, 8
#: So many columns are looked into. If more have many far values, that is their nature.
_MOST_SEARCHES = 30
_LEAST_MINORITY = 5


def are_scattered(table: Table, is_far: Array, columns: list[int]) -> Array:
    """Answer for each column of ``is_far``, which marks values of one of ``columns``.

    Arrivals after midnight are far from the others, but only late departures have them.
    """
    n_far = is_far.sum(axis=0)
    is_scattered = n_far < max(_FEW * len(table), _LEAST_ROWS)
    if is_scattered.all():
        return is_scattered
    rows = table.sample(_SEARCH_ROWS)
    sample = table.take(rows)
    bins = cache(lambda j: _bins(sample, j))
    for place in np.flatnonzero(~is_scattered)[:_MOST_SEARCHES].tolist():
        is_own = is_far[rows, place]
        total = _entropy(is_own.sum(), len(rows))
        is_scattered[place] = all(
            total - _entropy(np.bincount(bins(j), is_own), np.bincount(bins(j)))
            < _MOST_TOLD * total + _N_BINS  # Chance tells a little in each bin.
            for j in nearby_columns(table, [columns[place]])
        )
    return is_scattered


def minorities(
    table: Table, is_far: Array, columns: list[int]
) -> list[tuple[int, Scope]]:
    """Return the place and scope of each column whose far values a label accounts for."""
    found, n_far = [], is_far.sum(axis=0)
    for place in np.argsort(-n_far, kind="stable")[:_MOST_SEARCHES].tolist():
        if n_far[place] >= _LEAST_MINORITY:
            j = columns[place]
            is_known = table.labels(j).codes >= 0
            if scope := explaining_condition(table, is_far[:, place], is_known, [j]):
                found.append((place, scope))
    return found


def _bins(table: Table, j: int) -> Array:
    """Return each row's quantile, or its label among the commonest. Time tells nothing."""
    if table.columns[j].kind == "number":
        x = table.numbers(j)
        edges = np.sort(x)[len(x) * np.arange(1, _N_BINS) // _N_BINS]
        return edges.searchsorted(x)
    if table.columns[j].kind != "category":
        return np.zeros(len(table), np.intp)
    labels = table.labels(j)
    counts = labels.counts()
    return labels.spread(
        np.arange(1, len(counts) + 1) * (_N_BINS * 2 * counts > len(table))
    )


def _entropy(n_far: Array, sizes: Array | int) -> float:
    counts = np.array([n_far, sizes - n_far])
    return -float(
        np.sum(counts * np.log(np.maximum(counts, 1e-9) / np.maximum(sizes, 1)))
    )
