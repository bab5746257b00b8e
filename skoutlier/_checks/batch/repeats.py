"""Rows that are empty or repeat another, and keys that repeat."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import pdtrc

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.summary import Summary
from skoutlier._checks.rule import MOST_BROKEN
from skoutlier._core.types import Array
from skoutlier._findings.finding import UNUSUAL, WRONG, Finding
from skoutlier._tables.table import Table

#: Rows must be empty or repeat this many times as often as chance is estimated to give.
_BEYOND_CHANCE = 1.5
#: Chance is estimated from so many rows, and their most varied columns.
ROWS_FOR_CHANCE, _COLUMNS = 2000, 30


def empty_rows(summary: Summary) -> Iterator[Cause]:
    """Find rows without any value, unless blanks that fall at random give as many."""
    rows = np.flatnonzero(~summary.hashes.any(axis=0))
    n_rows = summary.hashes.shape[1]
    if len(rows) and len(summary.n_blank) > 1:
        others = (summary.n_blank - len(rows)) / max(1, n_rows - len(rows))
        if _is_beyond_chance(len(rows), n_rows * others.prod()):
            yield _cause("empty_row", WRONG, None, rows, None)


def repeated_rows(summary: Summary, sample: Table, keys: list[int]) -> Iterator[Cause]:
    """Find the rows that repeat an earlier one.

    That is wrong if the key repeats too, or if every row does. Otherwise it may be
    a second payment of the same amount, which is only unusual.
    """
    contents, has_key = summary.hashes[0], summary.hashes[1:].sum(axis=0) != 0
    rows, firsts = find_repeats(summary.hashes.sum(axis=0))
    n_rows = int(np.count_nonzero(contents | has_key))
    copies = np.unique(firsts, return_counts=True)[1] + 1
    is_copied = (
        copies.sum() == n_rows and len(copies) >= 10 and np.gcd.reduce(copies) > 1
    )
    is_wrong = has_key[rows] | is_copied
    if is_wrong.any():
        yield _cause("repeated_row", WRONG, None, rows[is_wrong], firsts[is_wrong])
    if has_key.any() or is_copied:
        contents = contents.copy()
        contents[rows[is_wrong]] = 0
        rows, firsts = find_repeats(contents)
    # One or two values beside a key, such as a year's figures, repeat for good reasons.
    if len(rows) and (len(sample.columns) - len(keys) > 2 or not has_key.any()):
        expected = _repeats_by_chance(sample, keys, n_rows, n_rows - len(rows))
        if _is_beyond_chance(len(np.unique(firsts)), expected):
            yield _cause("possible_repeat", UNUSUAL, None, rows, firsts)


def repeated_keys(summary: Summary, names: list[Any], n_found: int) -> Iterator[Cause]:
    """Find the rows that have the key of an earlier row, but differ from it.

    The first ``n_found`` keys were found to be unique. One that the user named may stand
    for groups of rows, such as the lines of an order, which are then not listed.
    """
    for place, (name, hashes) in enumerate(zip(names, summary.hashes[1:], strict=True)):
        rows, firsts = find_repeats(hashes)
        if len(rows):
            is_copy = pd.Index(summary.hashes.sum(axis=0)).duplicated()[rows]
            rows, firsts = rows[~is_copy], firsts[~is_copy]
        if place >= n_found and len(rows) > MOST_BROKEN * len(hashes):
            finding = Finding("shared_key", name, details={"n_rows": len(rows)})
            yield Cause(finding, len(rows))
        elif len(rows):
            yield _cause("repeated_key", WRONG, name, rows, firsts)


def find_repeats(hashes: Array) -> tuple[Array, Array]:
    """Return the positions of the repeats of hashes other than 0, and of their firsts."""
    ordered = np.sort(hashes)
    repeated = np.unique(ordered[1:][ordered[1:] == ordered[:-1]])
    repeated = repeated[repeated != 0]
    if not len(repeated):
        return np.zeros(0, int), np.zeros(0, int)
    groups = pd.Index(repeated).get_indexer(hashes)
    rows = np.flatnonzero(groups >= 0)
    first_of = np.full(len(repeated), len(hashes))
    np.minimum.at(first_of, groups[rows], rows)
    firsts = first_of[groups[rows]]
    return rows[rows != firsts], firsts[rows != firsts]


def _cause(
    kind: str, level: str, column: Any, rows: Array, firsts: Array | None
) -> Cause:
    finding = Finding(kind, column, level=level, details={"n_rows": len(rows)})
    return Cause(finding, len(rows), rows=rows, firsts=firsts)


def _is_beyond_chance(count: int, expected: float) -> bool:
    return bool(pdtrc(count - 1, _BEYOND_CHANCE * expected) < 0.01)


def _repeats_by_chance(
    sample: Table, keys: list[int], n_rows: int, n_distinct: int
) -> float:
    """Estimate how many distinct rows would repeat if all were drawn independently."""
    some = sample.take(np.arange(min(len(sample), ROWS_FOR_CHANCE)))
    others = [j for j in range(len(some.columns)) if j not in keys]
    codes = np.array([pd.factorize(some.hashes(j))[0] for j in others])
    codes = codes[np.argsort(-codes.max(axis=1), kind="stable")[:_COLUMNS]]
    is_distinct = ~pd.DataFrame(codes.T).duplicated().to_numpy()
    unrelated = np.prod([_n_others(column) / len(some) for column in codes], axis=0)
    chances = np.fmax(unrelated[is_distinct], _chances(codes[:, is_distinct]))
    # The sample cannot tell chances apart that all but promise a repeat in it.
    return float(n_distinct * n_rows * np.fmin(chances / 2, 1 / len(some)).mean())


def _chances(codes: Array) -> Array:
    """Return the chance of each of some distinct rows, as a product over its values.

    Columns depend on each other, so each value counts with its highest chance beside
    any one earlier value of its row. That errs on the high side.
    """
    n_rows = codes.shape[1]
    chances, givens = np.ones(n_rows), [np.zeros(n_rows, int)]
    for column in codes:
        highest = np.full(n_rows, 1 / n_rows**2)
        for given in givens:
            both = given * (column.max() + 1) + column
            both = both if both.max() < 20 * n_rows else pd.factorize(both)[0]
            highest = np.fmax(highest, _n_others(both) / np.fmax(_n_others(given), 1))
        chances *= highest
        givens.append(column)
    return chances


def _n_others(codes: Array) -> Array:
    """Return the number of other rows with each row's code."""
    return np.bincount(codes)[codes] - 1
