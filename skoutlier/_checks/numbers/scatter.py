"""Whether many far values look like accidents, or gather where other columns say so."""

from collections.abc import Callable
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
    answers, test = _are_few(is_far), _test_of_scatter(table)
    for place in np.flatnonzero(~answers)[:_MOST_SEARCHES].tolist():
        answers[place] = test(is_far[:, place], [columns[place]])
    return answers


def is_scattered(table: Table, is_exception: Array, own: list[int]) -> bool:
    """Answer for the rows that break one rule, whose ``own`` columns are not asked."""
    return bool(_are_few(is_exception)) or _test_of_scatter(table)(is_exception, own)


def _are_few(is_exception: Array) -> Array:
    return is_exception.sum(axis=0) < max(_FEW * len(is_exception), _LEAST_ROWS)


def _test_of_scatter(table: Table) -> Callable[[Array, list[int]], bool]:
    rows = cache(lambda: table.sample(_SEARCH_ROWS))
    sample = cache(lambda: table.take(rows()))
    bins = cache(lambda j: _bins(sample(), j))

    def test(is_exception: Array, own: list[int]) -> bool:
        is_own = is_exception[rows()]
        total = _entropy(is_own.sum(), len(is_own))
        return all(
            total - _entropy(np.bincount(bins(j), is_own), np.bincount(bins(j)))
            < _MOST_TOLD * total + _N_BINS  # Chance tells a little in each bin.
            for j in nearby_columns(table, own)
        )

    return test


def minorities(
    table: Table, is_far: Array, columns: list[int]
) -> list[tuple[int, Scope]]:
    """Return the place and scope of each column whose far values a label accounts for."""
    found, n_far = [], is_far.sum(axis=0)
    for place in np.argsort(-n_far, kind="stable")[:_MOST_SEARCHES].tolist():
        if n_far[place] >= _LEAST_MINORITY:
            j = columns[place]
            is_known = table.labels(j).codes >= 0
            # A refund without tax says nothing against negative taxes.
            if table.columns[j].kind == "number":
                x = table.numbers(j)
                is_known &= (x != 0) | (x[is_far[:, place]] >= 0).any()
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
