"""Labels that are another way to write a commoner one: "usa" for "USA", or a typo."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from os.path import commonprefix
from typing import Self

import numpy as np
import pandas as pd
from rapidfuzz.distance import OSA
from rapidfuzz.process import cdist

from skoutlier._checks.rule import BROKEN, Rule
from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._tables.table import Table

_MOST_MODELS = 500
_RATIO = 3
_LETTERS_PER_EDIT = 4
_MOST_FALSE = 0.2
_OWN_PROFILE = 3.0

MEANT, DOUBTFUL, SLIP = range(3)


@dataclass(frozen=True)
class Spelling(Rule):
    check = "spelling"
    labels: pd.Index
    counts: Array
    meant: Array
    is_sure: Array
    models: Array
    folded: pd.Index
    heads: Array

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        for j, column in enumerate(table.columns):
            if column.kind in ("category", "id"):
                labels, counts = by_frequency(table, j)
                if len(labels) and counts[0] >= 2:
                    yield cls._of(table, j, labels, counts)

    @classmethod
    def _of(cls, table, j, labels, counts):
        group, folded = pd.factorize(_fold(labels))
        heads = np.unique(group, return_index=True)[1]
        head = heads[group]
        is_word = np.array([len(x) > 2 for x in labels])
        is_variant = (head != np.arange(len(labels))) & (counts[head] > 1) & (is_word | (counts[head] >= 10 * counts))
        meant = np.where(is_variant, head, -1)
        is_sure = is_variant.copy()
        totals = np.bincount(np.where(is_variant, head, np.arange(len(labels))), counts, len(labels))
        common = np.flatnonzero(totals >= _RATIO)[:_MOST_MODELS]
        rest = np.flatnonzero(~is_variant)
        texts = labels.to_numpy(object)
        models = common
        if len(common):
            edits = _edits(texts[rest], texts[common])
            is_commoner = totals[common] >= _RATIO * totals[rest, None]
            near, kind, unique = _nearest(texts[rest], texts[common], np.where(is_commoner, edits, 255))
            near = np.where(near >= 0, common[near], -1)
            n = totals[rest]
            dirt = n[(kind == SLIP) | ((kind == DOUBTFUL) & (n <= 2))].sum()
            is_typo = (kind == SLIP) | ((kind == DOUBTFUL) & (n <= 2 + dirt / 3))
            is_typo |= (near >= 0) & (n <= n[is_typo].sum() / 20)
            is_typo[is_typo] = ~_has_own_profile(table, j, labels, rest[is_typo], near[is_typo])
            # How often is a correct label that near to another one?
            is_model = ~np.isin(common, rest[is_typo])
            models = common[is_model]
            among = edits[np.searchsorted(rest, models)][:, is_model]
            np.fill_diagonal(among, 255)
            crowded = _nearest(texts[models], texts[models], among)[1] > MEANT
            chance = crowded.sum() / (len(models) + 1)
            n_false = chance / (1 - chance) * (np.count_nonzero(~is_typo & (n * _RATIO <= totals[0])) + 1)
            if n_false > _MOST_FALSE * is_typo.sum() and chance > 0:
                is_typo &= np.isin(near, models[~crowded]) & (chance < 0.1) & (totals[near] >= 20 * n)
                models = models[:0]
            meant[rest[is_typo]] = near[is_typo]
            is_sure[rest[is_typo]] = (unique & (kind > MEANT))[is_typo]
            for _ in range(2):
                again = (meant >= 0) & (meant[meant] >= 0)
                meant[again] = meant[meant[again]]
        return cls([j], labels, counts, meant, is_sure, models, pd.Index(folded), heads)

    def _meanings(self, table: Table):
        labels = table.labels(self.columns[0])
        known = self.labels.get_indexer(labels.distinct)
        meant, is_sure = self.meant[known], self.is_sure[known]
        if (new := np.flatnonzero(known < 0)).size:
            texts = np.asarray(labels.distinct[new], object)
            same = self.folded.get_indexer(_fold(texts))
            near = np.full(len(new), -1)
            if len(self.models):
                models = self.labels[self.models].to_numpy(object)
                near, kind, unique = _nearest(texts, models, _edits(texts, models))
                near = np.where(kind > MEANT, self.models[near], -1)
            meant[new] = np.where(same >= 0, self.heads[same], near)
            is_sure[new] = same >= 0
        return labels, known, meant, is_sure

    def judge(self, table: Table) -> Array:
        labels, _, meant, _ = self._meanings(table)
        return labels.spread(BROKEN * (meant >= 0))[:, None]

    def repairs(self, table, rows, j):
        labels, _, meant, _ = self._meanings(table)
        return self.labels[meant[labels.codes[rows]]].to_numpy(object)

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        labels, known, meant, is_sure = self._meanings(table)
        return [
            Finding("spelling", table.names[j], cell, self.labels[meant[c]], WRONG, bool(is_sure[c]), n_usual=int(self.counts[meant[c]]), n_compared=int(self.counts.sum()), details={"count": int(self.counts[known[c]]) * (known[c] >= 0)})
            for cell, c in zip(table.cells(rows, j), labels.codes[rows].tolist())
        ]


def by_frequency(table, j):
    labels = table.labels(j)
    counts = pd.Series(labels.counts(), labels.distinct)
    counts = counts[counts > 0].sort_index().sort_values(ascending=False, kind="stable")
    return counts.index, counts.to_numpy()


def _fold(texts):
    return np.array([" ".join(text.casefold().split()) for text in texts], object)


def _edits(texts, models):
    edits = cdist(texts, models, scorer=OSA.distance, dtype=np.uint8, score_cutoff=12)
    lengths = np.array([len(m) for m in models])
    edits[edits > np.clip(lengths // _LETTERS_PER_EDIT, 1, 12)] = 255
    return edits


def _nearest(texts, models, edits):
    near, kind = np.full(len(texts), -1), np.full(len(texts), -1)
    unique = np.zeros(len(texts), bool)
    if not len(models):
        return near, kind, unique
    least = edits.min(axis=1)
    for i in np.flatnonzero(least < 255).tolist():
        ties = np.flatnonzero(edits[i] == least[i])[:5]
        kinds = [_kind_of_edit(texts[i], models[m], least[i]) for m in ties]
        near[i], kind[i], unique[i] = ties[np.argmax(kinds)], max(kinds), len(ties) == 1
    return near, kind, unique


def _kind_of_edit(text, model, n_edits):
    if re.sub(r"\d+", "0", text) == re.sub(r"\d+", "0", model):
        return MEANT
    words, usual = re.findall(r"[^\W_]+", text), re.findall(r"[^\W_]+", model)
    if len(model) < 3:
        return MEANT
    if words == usual:
        return DOUBTFUL
    changed = [w for w in usual if w not in words]
    novel = [w for w in words if w not in usual]
    size = sum(map(len, changed))
    if "".join(words) != "".join(usual) and (n_edits * 3 > size or (size == 3 and len(text) == len(model) and sorted(text) != sorted(model))):
        return MEANT
    if n_edits == 1 and size >= 5 and novel and novel[0][0] == changed[0][0] and novel[-1][-1] == changed[-1][-1]:
        return SLIP
    return SLIP if sorted(text) == sorted(model) and n_edits == 1 and size >= 4 else DOUBTFUL


def _has_own_profile(table, j, labels, variants, models):
    own = np.zeros(len(variants))
    if not len(variants):
        return own > 0
    codes = table.labels(j).positions_in(labels)
    place = np.full(len(labels) + 1, -1)
    place[variants] = np.arange(len(variants))
    rows = np.flatnonzero(place[codes] >= 0)
    of_row = place[codes[rows]]
    is_model = np.isin(codes, models)
    for k in sorted(range(len(table.columns)), key=lambda k: abs(k - j))[1:30]:
        other = table.labels(k)
        size = len(other.distinct) + 1
        pairs = codes.astype(np.int64) * size + other.codes + 1
        seen = np.unique(pairs[is_model])
        n_distinct = np.bincount(seen // size, minlength=len(labels))[models]
        n_rows = np.bincount(codes[is_model], minlength=len(labels))[models]
        is_new = ~np.isin(models[of_row] * size + other.codes[rows] + 1, seen)
        is_new &= other.codes[rows] >= 0
        is_new &= (other.counts() > 1)[other.codes[rows]] if size > 1 else False
        share = np.bincount(of_row, is_new, len(variants)) / np.bincount(of_row)
        own = np.maximum(own, (share > 0.5) * np.log(n_rows / n_distinct))
    return own > _OWN_PROFILE
