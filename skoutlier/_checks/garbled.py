"""Text that was decoded wrongly on its way: "MÃ¼nchen", "Smith &amp; Sons"."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from skoutlier._checks.labels import labels_of, matches, text_columns
from skoutlier._checks.rule import BROKEN, Rule
from skoutlier._core.types import Array
from skoutlier._findings.finding import WRONG, Finding
from skoutlier._tables.table import Labels, Table
from skoutlier._tables.texts import as_text

#: UTF-8 that was read as Latin-1, or an HTML entity. Only such text is worth mending.
_SIGNS = r"[Â-ô][\x{80}-\x{bf}\x{152}-\x{2dc}\x{2013}-\x{2122}]|Ã |&#?\w+;"
#: Where a column has tags or links, its entities are meant.
_MARKUP = r"</?[a-zA-Z][^>]*>|://"


@dataclass(frozen=True)
class Garbled(Rule):
    """Unlike a misspelling, this shows without a right form beside it."""

    check, is_thorough = "garbled", False

    @classmethod
    def learn(cls, table: Table) -> Iterator[Self]:
        for j in text_columns(table):
            labels = table.labels(j)
            # Searching every new id would cost more than it finds.
            is_searched = (
                table.columns[j].kind == "category" or _are_garbled(labels).any()
            )
            if is_searched and not matches(labels.distinct, _MARKUP).any():
                yield cls([j])

    def judge(self, table: Table) -> Array:
        labels = table.labels(self.columns[0])
        return labels.spread(BROKEN * _are_garbled(labels))[:, None]

    def repairs(self, table: Table, rows: Array, j: int) -> Array:
        labels = labels_of(table, rows, j)
        mended = [as_text(_mended(text)) for text in labels.distinct]
        return labels.spread(np.array(mended, object))

    def findings(self, table: Table, rows: Array, j: int) -> list[Finding]:
        from ftfy.badness import is_bad

        cells = table.cells(rows, j)
        meant = {cell: _mended(str(cell)) for cell in set(cells)}
        is_sure = {cell: not is_bad(text) for cell, text in meant.items()}
        return [
            Finding("garbled", table.names[j], cell, meant[cell], WRONG, is_sure[cell])
            for cell in cells
        ]


def _are_garbled(labels: Labels) -> Array:
    is_garbled = matches(labels.distinct, _SIGNS)
    is_garbled[is_garbled] = [_mended(t) != t for t in labels.distinct[is_garbled]]
    return is_garbled


def _mended(text: str) -> str:
    import ftfy

    return ftfy.fix_encoding(ftfy.fixes.unescape_html(text)).replace("\xa0", " ")
