"""Finding the keys that fix another column's value, in time linear in the rows.

The constants were chosen with ``benchmarks/dirty_tables.py``.
"""

from typing import TypedDict

import numpy as np
import pandas as pd

from skoutlier._checks.exceptions import Scope
from skoutlier._checks.labels import text_columns
from skoutlier._checks.rule import BROKEN, MOST_BROKEN
from skoutlier._core.types import Array
from skoutlier._tables.table import Table

#: So many columns are searched, text first, since the time grows with their square.
_MOST_COLUMNS = 60
#: A key is screened on so many pairs of rows that share it. The best few keys of a column
#: are tried, if their pairs agree this much more often than by chance.
_N_PAIRS, _KEYS_PER_COLUMN, _LEAST_AGREEMENT = 2000, 4, 0.15
#: Exceptions are accidents if they are this share of what a guess without the key gets
#: wrong. If there are more, groups of this size must show that they are evenly spread.
_FEW, _LARGE_GROUP = 0.02, 8
#: With so many rows, in groups of this size, a mere tie would show as uneven, however few
#: the labels are.
_AMPLE_ROWS, _AMPLE_GROUP = 500, 40
#: A key's second value is right if it has this share of its rows, and more than by chance.
_SECOND_VALUE = 0.05
#: An expected count is only an estimate, which a long table would always refute. So what
#: it has beyond this many counts twice.
_ROUGH_COUNT = 20


class Link(TypedDict):
    """One column that another fixes. Values are positions in the columns' vocabularies."""

    key: int
    target: int
    #: For each value of the key, and last for a new one: the target's usual value, and
    #: the evidence against another.
    usual: Array
    strength: Array
    #: The other values that a key may have, as key * number of target values + value.
    allowed: Array
    #: Whether rows that share the key are copies of one record, which must all agree.
    is_record: bool
    scope: Scope | None


def candidates(table: Table) -> tuple[list[int], Array]:
    """Return the columns whose values recur, and mark those that may be keys.

    Keys are text or whole numbers. If rows of one weight or date agree, that is no rule.
    """
    texts = [j for j in text_columns(table) if (table.labels(j).counts() > 1).any()]
    numeric = np.flatnonzero([column.is_numeric for column in table.columns])
    numbers = np.sort(table.block(numeric), axis=0)
    recurs = (numbers[1:] == numbers[:-1]).sum(axis=0) > np.isfinite(numbers).sum(
        axis=0
    ) / 10
    is_whole = (numbers > np.floor(numbers)).sum(axis=0) <= len(numbers) / 20
    whole = numeric[recurs & is_whole].tolist()
    keys = texts + [
        j
        for j in whole
        if table.columns[j].kind != "date" and not table.columns[j].form
    ]
    columns = sorted((texts + numeric[recurs].tolist())[:_MOST_COLUMNS])
    return columns, np.isin(columns, keys)


def find_links(codes: Array, may_be_key: Array, n_columns: int) -> list[Link]:
    """Return the dependencies among some of a table's ``n_columns`` columns.

    ``codes`` has a row for each, in random order, with -1 for a missing value.
    """
    counts = [np.bincount(column + 1)[1:] for column in codes]
    n_labels = np.array([len(c) for c in counts])
    chance = np.array([c @ (c - 1.0) / max(c.sum() * (c.sum() - 1), 1) for c in counts])
    agreement = np.zeros((len(codes), len(codes)))
    for k in np.flatnonzero(may_be_key).tolist():
        agreement[k] = _agreement(codes[k], codes, chance)
    np.fill_diagonal(agreement, 0)
    is_tried = agreement > _LEAST_AGREEMENT

    # If a key fixes all columns but one, which names each row's source, then its rows are
    # copies of one record: nothing is left that could make them differ.
    has_source = (agreement < -0.9 * chance).any(axis=1)
    n_fixed = (is_tried & (chance < 0.1)).sum(axis=1)
    if (is_record := has_source & (n_fixed >= max(3, n_columns - 2))).any():
        # Errors split a column's groups, so the true key is the one that repeats most.
        k = int(np.argmax(is_record * ((codes >= 0).sum(axis=1) - n_labels)))
        return [
            _Groups(codes[[k, j]], (k, j)).of_record()
            for j in np.flatnonzero(is_tried[k]).tolist()
        ]

    links = []
    for j in range(len(codes)):
        best = np.argsort(-agreement[:, j], kind="stable")[:_KEYS_PER_COLUMN]
        for k in best[is_tried[best, j]].tolist():
            is_site = (agreement[:, [k, j]] > 0.95).all(axis=1) & (
                n_labels > 2 * n_labels[k]
            )
            site = codes[np.argmax(is_site * n_labels)] if is_site.any() else None
            links.append(_link(codes[[k, j]], (k, j), site))
    return list(filter(None, links))


def _link(codes: Array, ends: tuple[int, int], site: Array | None) -> Link | None:
    """Return the link between two columns, if its exceptions look like accidents."""
    groups = _Groups(codes, ends)
    # All records of one site repeat its address, and so count as one.
    if site is not None and groups.has_recurring_exceptions():
        is_copy = pd.DataFrame(np.vstack([site, codes]).T).duplicated().to_numpy()
        sites = _Groups(np.where(is_copy, -1, codes), ends)
        if sites.are_accidents(most=5 * _FEW):
            return sites.of_key()
    return groups.of_key() if groups.are_accidents(most=MOST_BROKEN) else None


def _agreement(key: Array, codes: Array, chance: Array) -> Array:
    """Return how much more than by chance rows with one key agree in each column."""
    rows = np.argsort(key, kind="stable")
    pairs = np.flatnonzero((key[rows[1:]] == key[rows[:-1]]) & (key[rows[1:]] >= 0))
    pairs = pairs[:: 1 + len(pairs) // _N_PAIRS]
    first, second = codes[:, rows[pairs]], codes[:, rows[pairs + 1]]
    is_known = (first >= 0) & (second >= 0)
    n_pairs, n_same = is_known.sum(axis=1), (is_known & (first == second)).sum(axis=1)
    return (n_same - n_pairs * chance) / (n_pairs * (1 - chance) + 3)


class _Groups:
    """The values that the rows of each key have in one column."""

    def __init__(self, codes: Array, ends: tuple[int, int]) -> None:
        from scipy.special import pdtrc

        self._ends, (n_keys, n_values) = ends, codes.max(axis=1) + [2, 1]
        keys, values = codes[:, (codes >= 0).all(axis=0)]
        self._pairs, counts = np.unique(keys * n_values + values, return_counts=True)
        key, value = np.divmod(self._pairs, n_values)
        by_count = np.lexsort((-counts, key))
        tops = by_count[np.unique(key[by_count], return_index=True)[1]]
        self._usual, self._n_usual = np.full(n_keys, -1), np.zeros(n_keys)
        self._usual[key[tops]], self._n_usual[key[tops]] = value[tops], counts[tops]
        self._n_rows = np.bincount(key, counts, n_keys)
        #: The rows of each pair of a key and an unusual value.
        self._broken = counts * (value != self._usual[key])
        self._share = (self._broken.sum() + 1) / (len(keys) - len(tops) + 2)
        #: The rows with a value that is no key's usual one.
        self._n_strays = counts[~np.isin(value, self._usual)].sum()
        overall = np.bincount(values, minlength=n_values) / len(keys)
        self._n_choices = float(1 / (overall @ overall))
        self._error_ratio = self._share / max(1 - overall.max(), 1e-9)

        # Accidents put the same wrong values into every group.
        wrong = np.bincount(value, self._broken, n_values) + 10 * overall
        chance = wrong[value] / (wrong.sum() - wrong[self._usual[key]] + 1e-9)
        expected = self._share * self._n_rows[key] * chance
        expected += np.maximum(expected - _ROUGH_COUNT, 0)
        self._recurs = (self._broken > 1) & (pdtrc(counts - 2, expected) < 0.01)
        self._of_usual = self._broken / self._n_usual[key]

    def has_recurring_exceptions(self) -> bool:
        return bool(self._recurs.any())

    def are_accidents(self, most: float) -> bool:
        """Whether the exceptions are few, or else evenly spread and not above ``most``."""
        ratio = self._error_ratio
        return bool(ratio <= _FEW or (ratio <= most and self._is_even()))

    def _is_even(self) -> bool:
        """Whether large groups all have the same share of exceptions, within chance."""
        is_tried, share = self._n_rows > 2, self._share
        n, n_broken = (
            self._n_rows[is_tried] - 1,
            (self._n_rows - self._n_usual)[is_tried],
        )
        # Between two common values, as between two species, a weak tie looks the same.
        is_telling = self._n_choices >= 3 or self._n_strays > self._broken.sum() / 2
        is_telling |= self._error_ratio <= 2 * _FEW
        is_telling = is_telling and len(n) > 3 and n.mean() >= _LARGE_GROUP
        is_ample = (
            len(n) > 2
            and n.sum() >= _AMPLE_ROWS
            and np.median(n) >= _AMPLE_GROUP
            # Few groups cannot show whether a label of its own belongs to one of them.
            and self._n_strays <= self._broken.sum() / 10
        )
        if not (is_telling or is_ample):
            return False
        dispersion = np.mean((n_broken - share * n) ** 2 / (share * (1 - share) * n))
        return bool(
            dispersion < 1.25 + 3 * np.sqrt(2 / len(n))
            and self._broken[self._recurs].sum() <= self._broken.sum() / 10
        )

    def of_key(self) -> Link:
        """Each row that agrees makes it less likely that they agree by chance."""
        by_row, odds = np.log(max(self._n_choices, 2)), (1 - self._share) / self._share
        has_majority = (self._n_usual > 1) & (2 * self._n_usual > self._n_rows)
        strength = (np.log(odds) + self._n_usual * by_row) * has_majority
        is_second = self._recurs & (self._of_usual > _SECOND_VALUE)
        return self._link(
            strength, is_second | (self._of_usual >= 0.5), is_record=False
        )

    def of_record(self) -> Link:
        """Of a record's copies, the most that agree are taken to be right."""
        return self._link(
            BROKEN * (self._n_usual > 2), self._of_usual >= 1, is_record=True
        )

    def _link(self, strength: Array, is_allowed: Array, is_record: bool) -> Link:
        return Link(
            key=self._ends[0],
            target=self._ends[1],
            usual=self._usual,
            strength=strength,
            allowed=self._pairs[is_allowed],
            is_record=is_record,
            scope=None,
        )
