import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from skoutlier._checks.rule import BROKEN, Rule
from skoutlier._findings.finding import WRONG, Finding

PATTERNS = {"a letter or a digit": r"[^*?#_!~\s]", "an email address": r"^[^@\s,;]+@[^@\s.,;]+(?:\.[^@\s.,;]+)+$"}
LEVELS = [
    [(r"[A-Z]", "A"), (r"[a-z]", "a"), (r"[0-9]", "0")],
    [(r"[A-Za-z0-9]", "x")],
    [(r"[A-Z]+", "A"), (r"[a-z]+", "a"), (r"[0-9]+", "0")],
    [(r"[A-Z0-9]+", "X"), (r"[a-z]+", "a")],
]


def shapes(texts, level):
    s = pd.Series(texts, dtype="string[pyarrow]")
    for a, b in LEVELS[level]:
        s = s.str.replace(a, b, regex=True)
    return s.to_numpy(object)


@dataclass(frozen=True)
class Pattern(Rule):
    check = "format"
    name: str

    @classmethod
    def learn(cls, table):
        for j, c in enumerate(table.columns):
            if c.kind in ("category", "id"):
                for name in PATTERNS:
                    rule = cls([j], name)
                    if (rule.judge(table) > 0).sum() < table.labels(j).counts().sum() / 3:
                        yield rule

    def judge(self, table):
        labels = table.labels(self.columns[0])
        ok = pd.Series(labels.distinct, dtype="string[pyarrow]").str.contains(PATTERNS[self.name]).to_numpy(bool)
        return labels.spread(BROKEN * ~ok)[:, None]

    def findings(self, table, rows, j):
        return [Finding("pattern", table.names[j], c, level=WRONG, rule=self.name) for c in table.cells(rows, j)]


@dataclass(frozen=True)
class Format(Rule):
    check = "format"
    level: int
    usual: pd.Index
    tag: str

    @classmethod
    def learn(cls, table):
        for j, c in enumerate(table.columns):
            if c.kind not in ("category", "id"):
                continue
            labels = table.labels(j)
            counts = labels.counts()
            texts, counts = labels.distinct[counts > 0], counts[counts > 0]
            if len(texts) < 10:
                continue
            n = counts.sum()
            rising = np.sort(counts)
            typical = rising[rising.cumsum().searchsorted(n / 2)]
            is_established = (counts >= max(3, typical / 20)) & (typical >= 3)
            for level in range(len(LEVELS)):
                shape, forms = pd.factorize(shapes(texts, level))
                rows, distinct = np.bincount(shape, counts), np.bincount(shape)
                main = rows >= 0.1 * n
                if not main.any() or distinct[main].sum() < max(10, 5 * main.sum()) or rows[main].sum() < 2 / 3 * n:
                    continue
                top = forms[rows.argmax()]
                if level < 2 and main.sum() > 1:
                    continue
                if level >= 2 and not all(re.search("0" if level == 2 else "X[^a ]", f) for f in forms[main]):
                    continue
                recurs = (rows >= max(3, 0.01 * n)) & (rows > 0.33 * (n - rows[main].sum()))
                usual = main | recurs | (np.bincount(shape, is_established) > 0)
                if (usual & ~main).any() and level < 2 and rows[usual & ~main].sum() > rows[~usual].sum():
                    continue
                yield cls([j], level, pd.Index(forms[usual]), f"L{level} {top[:30]} main={rows[main].sum() / n:.2f} nus={usual.sum()} d={len(texts)}")
                break

    def judge(self, table):
        labels = table.labels(self.columns[0])
        return labels.spread(BROKEN * (self.usual.get_indexer(shapes(labels.distinct, self.level)) < 0))[:, None]

    def findings(self, table, rows, j):
        return [Finding("format", table.names[j], c, level=WRONG, rule=self.tag) for c in table.cells(rows, j)]


