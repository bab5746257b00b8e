"""Whether another column explains the exceptions to a rule.

If it does, they are a regular minority and no errors: the billed amount equals the
original one, except in a foreign currency. The rule then holds within a *scope*.
"""

from collections.abc import Collection
from typing import Any, TypedDict
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from skoutlier._core.types import Array
from skoutlier._findings.finding import Condition
from skoutlier._tables.table import Labels, Table

#: A column with more labels than this, in effect, names single customers or sites. That
#: all records of one of those share a value says nothing for the value.
_MOST_LABELS = 20
#: So many columns are tried, the nearest to the rule's own first.
_MOST_COLUMNS = 50
#: The evidence that it takes to believe in a minority, beyond that for the search.
_CONVINCING = 5.0
#: Every rule of a table asks the same columns.
_GROUPS = WeakKeyDictionary[Table, dict[int, tuple[bool, Labels, Array]]]()


class Scope(TypedDict):
    """The rows in which a rule holds: those with certain labels in one column."""

    column: int
    #: Whether the labels are the signs of the column's numbers.
    by_sign: bool
    labels: pd.Index
    with_missing: bool


def explaining_condition(
    table: Table, is_exception: Array, is_compared: Array, skip: Collection[int]
) -> Scope | None:
    """Return the scope that leaves out a regular minority, or None if there is none.

    The masks mark the rows that break the rule and those that it was tried on. ``skip``
    has the rule's own columns.
    """
    n_exceptions, n_rows = int(is_exception.sum()), int(is_compared.sum())
    if not 1 < n_exceptions < n_rows:
        return None
    others = [j for j in nearby_columns(table, skip) if table.columns[j].kind != "date"]
    best, highest = None, _CONVINCING + np.log(max(len(others), 1))
    exceptions, untried = np.flatnonzero(is_exception), np.flatnonzero(~is_compared)
    for j in others:
        by_sign, (codes, distinct), sizes = _groups(table, j)
        sizes = sizes - np.bincount(codes[untried] + 1, minlength=len(sizes))
        if not _has_few(sizes):
            continue
        broken = np.bincount(codes[exceptions] + 1, minlength=len(sizes))
        is_out = 2 * broken > sizes
        gain = _gain(broken[is_out].sum(), sizes[is_out].sum(), n_exceptions, n_rows)
        gain -= np.count_nonzero(is_out) * np.log(np.count_nonzero(sizes))
        if gain > highest:
            is_in = ~is_out & (sizes > 0)
            labels = pd.Index(distinct[is_in[1:]])
            highest = gain
            best = Scope(
                column=j, by_sign=by_sign, labels=labels, with_missing=bool(is_in[0])
            )
    return best


def nearby_columns(table: Table, own: Collection[int]) -> list[int]:
    """Return the other columns that are asked for an explanation."""
    others, first = set(range(len(table.columns))) - set(own), min(own, default=0)
    return sorted(others, key=lambda j: (abs(j - first), j))[:_MOST_COLUMNS]


def in_scope(scope: Scope | None, table: Table) -> Array:
    """Mark the rows in which a rule holds. Without a scope, it holds in all."""
    if scope is None:
        return np.ones(len(table), bool)
    labels = _labels(table, scope["column"], scope["by_sign"])
    is_in = labels.lookup(scope["labels"]) >= 0
    return labels.spread(is_in, scope["with_missing"])


def conditions_of(scope: Scope | None, table: Table) -> tuple[Condition, ...]:
    """Return a scope as the conditions of a finding."""
    if scope is None:
        return ()
    j, labels = scope["column"], scope["labels"].sort_values()
    name, style = table.names[j], table.columns[j].style
    if scope["by_sign"]:
        names: list[Any] = [("negative", "0", "positive")[int(s) + 1] for s in labels]
        names = ["nonzero"] if names == ["negative", "positive"] else names
    else:
        names = [table.decode(j, label) for label in labels.tolist()]
    names += [None] * scope["with_missing"]
    return (Condition(name, names[0], names[0], style, tuple(names[1:])),)


def _groups(table: Table, j: int) -> tuple[bool, Labels, Array]:
    """Return whether a column parts the rows by sign, its labels, and their sizes.

    The first size is that of the missing values.
    """
    known = _GROUPS.setdefault(table, {})
    if j not in known:
        by_sign = table.columns[j].is_numeric and not _has_few(table.labels(j).counts())
        labels = _labels(table, j, by_sign)
        sizes = np.bincount(labels.codes + 1, minlength=len(labels.distinct) + 1)
        known[j] = by_sign, labels, sizes
    return known[j]


def _labels(table: Table, j: int, by_sign: bool) -> Labels:
    if not by_sign:
        return table.labels(j)
    numbers = table.numbers(j)
    codes = np.where(np.isfinite(numbers), np.sign(numbers) + 1, -1).astype(int)
    return Labels(codes, np.array([-1.0, 0.0, 1.0]))


def _has_few(counts: Array) -> bool:
    """Whether two rows have the same label as often as among ``_MOST_LABELS`` even ones."""
    total = int(counts.sum())
    return bool(
        _MOST_LABELS * (counts * (counts - 1.0)).sum() >= total * (total - 1) > 0
    )


def _gain(n_out: int, size_out: int, n_exceptions: int, n_rows: int) -> float:
    """Return the log likelihood ratio of two shares of exceptions against one."""
    from scipy.special import xlogy

    def fit(n: int, size: int) -> float:
        return xlogy(n, n) + xlogy(size - n, size - n) - xlogy(size, size)

    inside = fit(n_exceptions - n_out, n_rows - size_out)
    return fit(n_out, size_out) + inside - fit(n_exceptions, n_rows)
