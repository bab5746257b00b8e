"""A column that has filled with one value, such as 0 or "unknown"."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison
from skoutlier._checks.batch.usual import Usual, could_be_high
from skoutlier._core.types import Array
from skoutlier._tables.table import Table

#: What programs write for lack of a value.
_DEFAULT = re.compile(
    r"0+(\.0+)?|-1(\.0)?|-?9{3,}(\.0)?|[\W_]+|x{2,}|unk(nown)?|undefined|unspecified"
    r"|default|none|null|missing|tb[acd]|not (available|known|set|specified)",
    re.I,
)


def filled(pair: Comparison) -> Iterator[Cause]:
    """Look at the value whose share has risen most in each column."""
    for j in pair.columns("number", "counter", "date", "category", "id"):
        column, labels = pair.reference.columns[j], pair.batch.labels(j)
        shares = labels.counts() / len(pair.batch)
        common = [
            labels.distinct[code]
            for code in np.argsort(-shares, kind="stable")[:3]
            if could_be_high(shares[code], len(pair.batch))
        ]
        for value, share in zip(common, np.sort(shares)[::-1], strict=False):
            had_it = holds(value, pair.reference, j)
            if column.calendar_parts or not could_be_high(
                share, len(pair.batch), had_it.mean()
            ):
                continue
            usual = pair.usual(had_it)
            if usual.is_passed_by(share, len(pair.batch)) and _is_no_drift(
                pair, j, value, share, usual
            ):
                label = pair.batch.decode(j, value)
                cause = pair.share_cause(
                    "filled", j, share, usual, label=label, measure=f"share of {label}"
                )
                finding = cause.finding._replace(style=column.style)
                yield cause._replace(finding=finding, marks=partial(holds, value))
                break


def holds(value: Any, table: Table, j: int) -> Array:
    """Mark the rows that have a value in a column."""
    if table.columns[j].is_numeric:
        return table.numbers(j) == value
    labels = table.labels(j)
    return labels.spread(labels.distinct == value, False)


def _is_no_drift(
    pair: Comparison, j: int, value: Any, share: float, usual: Usual
) -> bool:
    """Whether a value that has become common is a default, and not a busy shop, say.

    It is if it looks like one, or if no value at all was ever that common in a part.
    """
    column = pair.reference.columns[j]
    if _DEFAULT.fullmatch(str(value)):
        return True
    if column.kind == "date":
        return False
    if column.kind == "category" and share < (0.99 if usual.mean() else 0.5):
        return False
    return _commonest(pair, j).is_passed_by(share, len(pair.batch))


def _commonest(pair: Comparison, j: int) -> Usual:
    """Return the share of each part's own commonest value."""
    codes, distinct = pair.reference.labels(j)
    size = max(1, len(distinct))
    cells, counts = np.unique(
        (pair.parts * size + codes)[codes >= 0], return_counts=True
    )
    sizes = np.bincount(pair.parts)
    highest = np.zeros(len(sizes))
    np.maximum.at(highest, cells // size, counts)
    return Usual(highest[sizes > 0] / sizes[sizes > 0], sizes[sizes > 0])
