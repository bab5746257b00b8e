"""Labels that are a few keystrokes from a much commoner one: "Hambrug" for "Hamburg"."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from skoutlier._checks.edits import Nearest, is_plain_slip, nearest
from skoutlier._checks.exceptions import nearby_columns
from skoutlier._checks.labels import (
    against_variants,
    by_frequency,
    labels_of,
    misspellings,
    text_columns,
)
from skoutlier._checks.rule import Rule
from skoutlier._core.types import Array
from skoutlier._findings.finding import Finding
from skoutlier._tables.table import Labels, Table

#: Labels are compared with so many of the commonest, which keeps the time linear.
_MOST_COMMON = 500
#: A label is at least this many times as common as its typo.
_RATIO = 3
#: The least share of values that are mistyped, and of pairs of names that are a slip apart.
_FEW_TYPOS, _NEAR_BY_CHANCE = 0.01, 1e-4
#: A typo must be this many times as likely as a correct label.
_LEAST_ODDS = 4
#: From this many distinct typos on, a table is known to be typed carelessly.
_MANY = 20
#: With this many labels for each one that looks like a slip, chance may explain those.
_LABELS_PER_SLIP = 15
#: A label has a profile of its own if its rows have a value in another column that the
#: commoner label's rows would get less than once in so many times.
_OWN_PROFILE = 20


@dataclass(frozen=True)
class Typos(Rule):
    """A column's labels are spelt alike in every row."""

    check = "typos"
    #: The training labels and their counts.
    labels: pd.Index
    counts: Array
    #: The position of the label that each stands for, or -1, and whether that is sure.
    meant: Array
    is_sure: Array
    #: The positions of the labels that a new one may stand for.
    common: Array

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        columns = [
            j
            for j in text_columns(table)
            if table.labels(j).counts().max(initial=0) >= _RATIO
        ]
        searched = [(j, *_search(table, j)) for j in columns]
        rules, n_typos = [], 0
        for found in searched:
            rules.append(cls._of_column(table, *found, is_careless=False))
            n_typos += int(np.sum(rules[-1].meant >= 0))
            if n_typos >= _MANY:
                rules = [cls._of_column(table, *x, is_careless=True) for x in searched]
                break
        return (rule for rule in rules if len(rule.common) or (rule.meant >= 0).any())

    @classmethod
    def _of_column(
        cls,
        table: Table,
        j: int,
        labels: pd.Index,
        counts: Array,
        near: Nearest,
        is_careless: bool,
    ) -> Self:
        texts, common = labels.to_numpy(object), _common(counts)
        # Among many names that are typed with care, one may well resemble another.
        is_crowded = not is_careless and (
            len(labels) > _LABELS_PER_SLIP * (1 + near.is_slip.sum())
        )
        is_typo = _look_like_typos(texts, counts, near, is_crowded)
        if is_careless:
            is_typo |= _are_near_misses(texts, counts, near)
        typos = np.flatnonzero(is_typo)
        is_typo[typos] = ~_have_own_profile(table, j, labels, typos, near.label[typos])

        common = common[~is_typo[common]]
        odds = _odds_of_typos(texts, counts, common, is_typo)
        is_typo &= odds[near.label] >= _LEAST_ODDS * near.n_edits.astype(int) ** 2
        meant = np.where(is_typo, near.label, -1)
        meant = np.where(is_typo & is_typo[meant], meant[meant], meant)
        # Among the correct labels alone, other typos no longer tie with the right one.
        typos, is_sure = np.flatnonzero(is_typo), np.zeros(len(texts), bool)
        right = nearest(texts[typos], texts[common])
        is_sure[typos] = right.is_alone & (
            np.append(common, -1)[right.label] == meant[typos]
        )
        is_sure &= (near.n_edits == 1) | is_careless
        for i in np.flatnonzero(is_sure & is_crowded).tolist():
            is_sure[i] = is_plain_slip(texts[i], texts[meant[i]])
        common = common[odds[common] >= _LEAST_ODDS]
        # Where new labels keep coming, one is a typo only if the column has had typos.
        is_open = table.columns[j].kind == "id" or table.columns[j].is_open
        is_open &= not is_typo.any()
        return cls(
            [j], labels, counts, meant, is_sure, common[: 0 if is_open else None]
        )

    def judge(self, table: Table) -> Array:
        labels = table.labels(self.columns[0])
        return against_variants(
            labels, self._read(labels)[0] >= 0, self.labels, self.counts
        )

    def repairs(self, table: Table, rows: Array, j: int) -> Array:
        labels = labels_of(table, rows, j)
        return self.labels[labels.spread(self._read(labels)[0])].to_numpy(object)

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        labels = labels_of(table, rows, j)
        meant, is_sure = map(labels.spread, self._read(labels))
        counts = np.append(self.counts, 0)[labels.positions_in(self.labels)]
        return misspellings(table, rows, j, self.labels[meant], counts, is_sure)

    def _read(self, labels: Labels) -> tuple[Array, Array]:
        """Return what each distinct text stands for, or -1, and whether that is sure."""
        known = labels.lookup(self.labels)
        meant, is_sure = self.meant[known], self.is_sure[known]
        if (is_new := known < 0).any():
            near = nearest(
                labels.distinct[is_new], self.labels[self.common].to_numpy(object)
            )
            meant[is_new] = np.append(self.common, -1)[
                np.where(near.is_slip, near.label, -1)
            ]
            is_sure[is_new] = near.is_alone & (near.n_edits == 1)
        return meant, is_sure


def _common(counts: Array) -> Array:
    return np.flatnonzero(counts >= _RATIO)[:_MOST_COMMON]


def _search(table: Table, j: int) -> tuple[pd.Index, Array, Nearest]:
    """Return a column's labels, their counts, and the nearest far commoner one of each."""
    labels, counts = by_frequency(table, j)
    texts, common = labels.to_numpy(object), _common(counts)
    n_commoner = np.searchsorted(-counts[common], -_RATIO * counts, "right")
    return labels, counts, nearest(texts, texts[common], n_commoner)


def _look_like_typos(
    texts: Array, counts: Array, near: Nearest, is_crowded: bool
) -> Array:
    """Mark the slips, except a lone one that recurs, as "Unmarried" does."""
    n_slips = 0 if is_crowded else np.count_nonzero(near.is_slip)
    is_typo = near.is_slip & (counts <= 1 + n_slips)
    for i in np.flatnonzero(near.is_slip & ~is_typo & (near.n_edits == 1)).tolist():
        is_typo[i] = is_plain_slip(texts[i], texts[near.label[i]])
    return is_typo


def _are_near_misses(texts: Array, counts: Array, near: Nearest) -> Array:
    """Mark what is one edit from a far commoner label, and is no code like the others.

    Beside "NY" and "ME", that is "N", "NYx" and "YN", but not "MO".
    """
    is_miss = (near.n_edits == 1) & (counts * _RATIO**2 <= counts[near.label])
    regular = set(map(_outline, texts[counts * _RATIO**2 > counts[0]][:_MOST_COMMON]))
    for i in np.flatnonzero(is_miss).tolist():
        is_swap = sorted(texts[i]) == sorted(texts[near.label[i]])
        is_miss[i] = is_swap or _outline(texts[i]) not in regular
    return is_miss & (2 * counts <= counts[is_miss].sum() + 2)


def _odds_of_typos(texts: Array, counts: Array, common: Array, is_typo: Array) -> Array:
    """Return for each label the odds that a rare one near it is its typo.

    A label has typos in proportion to its rows. Correct labels lie near it by chance, in
    proportion to their number, and to how near the common ones are to each other.
    """
    crowding = nearest(texts[common], texts[common]).is_slip.sum() / (len(common) + 1)
    n_correct = np.count_nonzero(~is_typo & (counts * _RATIO <= counts[0]))
    n_by_chance = n_correct * crowding / (1 - crowding)
    genuine = 1 - n_by_chance / max(is_typo.sum(), 1)
    share = max(genuine * counts[is_typo].sum() / counts.sum(), _FEW_TYPOS)
    near_one = _NEAR_BY_CHANCE - np.log1p(-crowding) / len(common)
    return counts * share / ((n_correct + n_by_chance + 1) * near_one)


def _outline(text: str) -> str:
    return re.sub("[a-z]", "a", re.sub("[A-Z]", "A", re.sub("[0-9]", "0", text)))


def _have_own_profile(
    table: Table, j: int, labels: pd.Index, typos: Array, meant: Array
) -> Array:
    """Mark the labels whose rows differ from those of the label that they resemble.

    "Iraq" is no typo of "Iran" if its rows have another capital.
    """
    has_profile = np.zeros(len(typos), bool)
    if not len(typos):
        return has_profile
    codes = table.labels(j).positions_in(labels)
    place = pd.Index(typos).get_indexer(codes)
    own, theirs = np.flatnonzero(place >= 0), np.flatnonzero(np.isin(codes, meant))
    n_own = np.bincount(place[own], minlength=len(typos))
    n_theirs = np.bincount(codes[theirs], minlength=len(labels))[meant]
    own_keys, their_keys = meant[place[own]], codes[theirs]
    for k in nearby_columns(table, [j]):
        other, size = table.labels(k), len(table.labels(k).distinct) + 1
        seen = np.sort(their_keys * size + other.codes[theirs] + 1)
        seen = seen[np.diff(seen, prepend=-1) > 0]
        n_values = np.diff(seen.searchsorted([meant * size, (meant + 1) * size]).T)[
            :, 0
        ]
        is_fixed = (n_values <= _RATIO) & (n_theirs > _OWN_PROFILE * n_values)
        if is_fixed.any():
            is_new = ~np.isin(own_keys * size + other.codes[own] + 1, seen)
            n_new = np.bincount(
                place[own], is_new & (other.codes[own] >= 0), len(typos)
            )
            has_profile |= is_fixed & (2 * n_new > n_own)
    return has_profile
