"""One label written in several ways: "USA", "usa" and "U.S.A."."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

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

#: Case tells short codes apart ("Aa", "AA"), and a capital or a space inside a name can
#: make another ("LeRoy", "New Castle"). Those are variants only of a label this many times
#: as common.
_RATIO = 10
#: Among more labels than the months in two forms, one may begin another by chance.
_MOST_WITH_SHORT_FORMS = 24
_YES_AND_NO = ("true", "false"), ("1", "0")
_WORD = re.compile(r"[^\s_-]+")
#: What changes no label's meaning, in RE2, and what takes its place.
_FOLDS = [
    (r"[‘’`´]", "'"),
    (r"""^"(.+)"$|^'(.+)'$""", r"\1\2"),
    (r" & ", " and "),
    # Only Latin letters lose their marks: in other scripts, those make another word.
    (r"([a-z])(?:\p{Mn}+|\.)", r"\1"),
    (r"(\pL\pL)-(\pL\pL)|[\s_\p{Cf}]+", r"\1\2"),
    (r"^(\pL[^,]+),(\pL[^,]+)$", r"\2\1"),  # "Smith, Anna"
]


@dataclass(frozen=True)
class Variants(Rule):
    """Labels that differ only in case, accents, spaces or marks are one label."""

    check = "variants"
    #: The training labels, their counts, and the position of each one's usual form.
    labels: pd.Index
    counts: Array
    usual: Array
    #: The labels once folded, and the position of each one's usual form.
    folded: pd.Index
    usual_of_folded: Array

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        for j in text_columns(table):
            if table.labels(j).counts().max(initial=0) < 2:
                continue
            labels, counts = by_frequency(table, j)
            alike, folded = pd.factorize(_fold(labels))
            spelt_out = _spelt_out(folded)
            group = spelt_out[alike]
            order = _best_first(labels, counts, group)
            heads = np.zeros(len(folded), int)
            heads[group[order[::-1]]] = order[::-1]
            heads = heads[spelt_out]
            head = heads[group]
            is_clear = counts[head] > 1
            is_alike = (alike == alike[head]) & (head != np.arange(len(head)))
            for i in np.flatnonzero(is_clear & is_alike).tolist():
                is_rare = counts[head[i]] >= _RATIO * counts[i]
                is_clear[i] = is_rare or not _may_differ(labels[i], labels[head[i]])
            usual = np.where(is_clear, head, np.arange(len(labels)))
            heads[counts[heads] < 2] = -1
            if (
                table.columns[j].kind == "category"
                or (usual != np.arange(len(usual))).any()
            ):
                yield cls([j], labels, counts, usual, pd.Index(folded), heads)

    def judge(self, table: Table) -> Array:
        labels = table.labels(self.columns[0])
        return against_variants(
            labels, self._meant(labels) >= 0, self.labels, self.counts
        )

    def repairs(self, table: Table, rows: Array, j: int) -> Array:
        labels = labels_of(table, rows, j)
        return self.labels[labels.spread(self._meant(labels))].to_numpy(object)

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        labels, is_sure = labels_of(table, rows, j), np.ones(len(rows), bool)
        meant = self.labels[labels.spread(self._meant(labels))]
        counts = np.append(self.counts, 0)[labels.positions_in(self.labels)]
        return misspellings(table, rows, j, meant, counts, is_sure)

    def _meant(self, labels: Labels) -> Array:
        """Return the position of the label that each text is a variant of, or -1."""
        known = labels.lookup(self.labels)
        meant = np.where(self.usual[known] == known, -1, self.usual[known])
        if (is_new := known < 0).any():
            alike = self.folded.get_indexer(_fold(labels.distinct[is_new]))
            meant[is_new] = np.append(self.usual_of_folded, -1)[alike]
        return meant


def _best_first(labels: pd.Index, counts: Array, group: Array) -> Array:
    """Order the labels by their claim to be the usual form of their group.

    A form counts more if the column's other groups mostly take its case too. However
    common they are, "berlin" among names with capitals and "New  York" come last.
    """
    is_lower = np.asarray(labels.str.islower(), bool)
    is_odd = (is_lower & (is_lower.mean() < 0.5)) | labels.str.contains("  ")
    case = is_lower + 2 * np.asarray(labels.str.isupper(), int)
    n_in_case = np.bincount(case, counts * (np.bincount(group)[group] > 1))
    return np.lexsort([-counts * n_in_case[case], is_odd])


def _spelt_out(folded: Array) -> Array:
    """Return each label's position, but for a short form that of its word.

    Two labels or more of one length must all have one, as "m" and "f" do beside "male"
    and "female", or "jan" and "feb" beside "january" and "february".
    """
    positions = np.arange(len(folded))
    if len(folded) <= _MOST_WITH_SHORT_FORMS:
        place = {text: i for i, text in enumerate(folded)}
        for answers in _YES_AND_NO:
            if place.keys() >= {*answers, "yes", "no"}:
                positions[[place[text] for text in answers]] = place["yes"], place["no"]
        for length in 1, 3:
            words = [text for text in folded if len(text) > length and text.isalpha()]
            starts = pd.Index([word[:length] for word in words], dtype=object)
            short = [text for text in folded if len(text) == length]
            if len(short) > 1 and starts.is_unique and set(short) <= set(starts):
                meant = [place[words[i]] for i in starts.get_indexer(short)]
                positions[[place[text] for text in short]] = meant
    return positions[positions]


def _may_differ(text: str, other: str) -> bool:
    has_inner_capital = re.search("[a-z][A-Z]", f"{text} {other}") is not None
    return (
        max(len(text), len(other)) <= 2
        or has_inner_capital
        or len(_WORD.findall(text)) != len(_WORD.findall(other))
    )


def _fold(texts: Array) -> Array:
    plain = pc.utf8_normalize(pc.utf8_lower(pa.array(texts, pa.string())), "NFD")
    for pattern, replacement in _FOLDS:
        plain = pc.replace_substring_regex(plain, pattern, replacement)
    return plain.to_numpy(zero_copy_only=False)
