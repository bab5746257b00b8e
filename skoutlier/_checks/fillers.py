"""Text that only fills a field: "xxx", the postcode 00000, one email address for all."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from skoutlier._checks.exceptions import explaining_condition, nearby_columns
from skoutlier._checks.labels import matches, text_columns
from skoutlier._checks.rule import BROKEN, MOST_BROKEN, Rule
from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._tables.table import Labels, Table

#: What people type to get past a field that must be filled.
_FILLER = (
    r"(?i)^(?:\W*(?:0[ ()-]*){5,}|\W*(?:9[ ()-]*){5,}|x{3,}|z{3,}|asdf\w*|qwerty|dummy"
    r"|foo|foobar|tb[acd]|todo|lorem ipsum.*"
    r"|(?:no|none|noemail|na|test|unknown|dummy|x+)@.*)$"
)
#: Among codes that each name one row, a value of so many rows names none.
_LEAST_COPIES = 10
#: One word with a digit, an email address, or a phone number. Names do repeat.
_CODE = re.compile(r"\S*[\d@]\S*|[\d\W]+")


@dataclass(frozen=True)
class Fillers(Rule):
    """A column has no placeholders in text, unless another column explains them."""

    check = "fillers"
    values: list[str]

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        for j in text_columns(table):
            labels = table.labels(j)
            is_filler = _look_like_fillers(labels) | _are_piled(table, j)
            is_found, is_known = labels.spread(is_filler), labels.codes >= 0
            if 0 < is_found.sum() <= MOST_BROKEN * is_known.sum() and (
                not explaining_condition(table, is_found, is_known, [j])
            ):
                yield cls([j], sorted(labels.distinct[is_filler]))

    def judge(self, table: Table) -> Array:
        labels = table.labels(self.columns[0])
        is_filler = labels.lookup(pd.Index(self.values)) >= 0
        return labels.spread(BROKEN * is_filler)[:, None]

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        return [
            Finding("placeholder", table.names[j], cell, level=WRONG)
            for cell in table.cells(rows, j)
        ]


def _look_like_fillers(labels: Labels) -> Array:
    """Mark those that recur and are of no series, as 00000 is beside 00001."""
    is_filler = labels.counts() > 1
    is_filler[is_filler] = matches(labels.distinct[is_filler], _FILLER)
    if is_filler.any():
        stems = {text[:-1] for text in labels.distinct[~is_filler]}
        is_filler[is_filler] = [t[:-1] not in stems for t in labels.distinct[is_filler]]
    return is_filler


def _are_piled(table: Table, j: int) -> Array:
    """Mark the few values that unrelated rows share, where all others have their own."""
    labels = table.labels(j)
    counts = labels.counts()
    is_piled, singles = counts >= _LEAST_COPIES, labels.distinct[counts == 1]
    n_repeating = np.count_nonzero(counts > 1)
    if not is_piled.any() or len(singles) < _LEAST_COPIES**2 * n_repeating:
        return is_piled & False
    examples = np.sort(singles)[:: 1 + len(singles) // 100]
    is_piled &= np.mean([bool(_CODE.fullmatch(text)) for text in examples]) > 0.9
    # Copies of a row, and the lines of an order, share their other codes too.
    for place in np.flatnonzero(is_piled).tolist():
        own = table.take(np.flatnonzero(labels.codes == place))
        is_piled[place] = any(
            2 * len(np.unique(own.hashes(k))) > len(own)
            for k in nearby_columns(table, [j])
        )
    return is_piled
