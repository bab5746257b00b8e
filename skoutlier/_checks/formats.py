"""Text that breaks its column's format: an invoice number, an email address, "###"."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from skoutlier._checks.exceptions import explaining_condition
from skoutlier._checks.labels import by_frequency, matches, text_columns, typical_count
from skoutlier._checks.rule import BROKEN, MOST_BROKEN, Rule
from skoutlier._checks.shapes import common_form
from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._findings.words import quote
from skoutlier._tables.table import Table

#: The formats that need no learning, by what a sentence calls them.
_EMAIL = "an email address", r"^[^@\s,]+@[^@\s.,]+(?:\.[^@\s.,]+)+$"
_IP = (
    "an IP address",
    r"^(?:(?:\d{1,3}\.){3}\d{1,3}|[\da-fA-F]*:[\da-fA-F]*:[\da-fA-F:.]*)$",
)
_WRITTEN = "a letter or a digit", r"[^*?#_!~\s]"
#: A form is learnt from so many distinct values.
_N_EXAMPLES = 1000
#: A label such as "Unknown" is regular in any form, unless it is this many times rarer
#: than a typical one.
_RARER = 10
_CODE, _NAME = r"^[A-Z]{2,3}$", r"^\p{Lu}.*\p{Ll}{2}"
#: Codes and names mean the same if there are so many, and this share of them pair off.
_LEAST_NAMES, _MOST_NAMES = 4, 0.8


@dataclass(frozen=True)
class Format(Rule):
    """The values of a column match a regular expression."""

    check = "format"
    name: str
    pattern: str
    #: The training values, and those of them that match.
    n_compared: int
    n_usual: int

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        for j in text_columns(table):
            labels, written = table.labels(j), table.original.labels(j)
            is_known = labels.codes >= 0
            for name, pattern in _formats(table, j) if is_known.any() else ():
                is_broken = labels.spread(~matches(labels.distinct, pattern))
                if is_broken.sum() > MOST_BROKEN * is_known.sum():
                    continue
                if explaining_condition(table, is_broken, is_known, [j]) is None:
                    counts = written.counts()
                    n_usual = counts[matches(written.distinct, pattern)].sum()
                    yield cls([j], name, pattern, int(counts.sum()), int(n_usual))
                    break

    def judge(self, table: Table) -> Array:
        j = self.columns[0]
        if table.columns[j].kind == "id":  # A dictionary would only cost time.
            return BROKEN * ~matches(table.strings(j), self.pattern)[:, None]
        labels = table.labels(j)
        return labels.spread(BROKEN * ~matches(labels.distinct, self.pattern))[:, None]

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        finding = Finding("format", table.names[j], level=WRONG, rule=self.name)
        finding = finding._replace(n_compared=self.n_compared, n_usual=self.n_usual)
        return [finding._replace(value=cell) for cell in table.cells(rows, j)]


def _formats(table: Table, j: int) -> Iterator[tuple[str, str]]:
    """Yield the name and pattern of each format to try, the strictest first."""
    yield from (_EMAIL, _IP)
    labels, counts = by_frequency(table.original, j)
    typical = typical_count(counts)
    regular = labels[(counts >= max(3, typical / _RARER)) & (typical >= 3)][
        :_N_EXAMPLES
    ]
    regular = regular[matches(regular, _WRITTEN[1])]
    if code := _code_beside_names(labels[:_N_EXAMPLES], counts[:_N_EXAMPLES]):
        yield code
    examples = labels.sort_values()[:: 1 + len(labels) // _N_EXAMPLES]
    if form := common_form(examples.tolist(), regular.tolist()):
        yield f"the form of {quote(form.example)}", form.pattern
    yield _WRITTEN


def _code_beside_names(labels: pd.Index, counts: Array) -> tuple[str, str] | None:
    """Return the commoner form, if a column has both "TX" and "Texas", and so on."""
    is_code, is_name = matches(labels, _CODE), matches(labels, _NAME)
    codes, names = labels[is_code], labels[is_name]
    if min(len(codes), len(names)) < _LEAST_NAMES or not (is_code | is_name).all():
        return None
    # A code has its name's first letter, and some of the later ones.
    is_short_for = np.array(
        [matches(names, "(?i)^" + ".*".join(code)) for code in codes]
    )
    is_code_usual = counts[is_code].sum() > counts[is_name].sum()
    if is_short_for.any(axis=0 if is_code_usual else 1).mean() < _MOST_NAMES:
        return None
    usual, pattern = (codes, _CODE) if is_code_usual else (names, _NAME)
    return f"the form of {quote(usual[0])}", pattern
