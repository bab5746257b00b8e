"""A column that has filled with one value, such as 0 or "unknown"."""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison
from skoutlier._checks.batch.usual import Usual, could_be_high
from skoutlier._checks.batch.values import commonest, holds, labels_of

#: In fewer rows, a value such as 0 may well be true: a shop that closed for a week.
_LEAST_SHARE = 0.1
#: What programs write for lack of a value.
_DEFAULT = re.compile(
    r"0+(\.0+)?|-1(\.0)?|-?9{3,}(\.0)?|[\W_]+|x{2,}|unk(nown)?|undefined|unspecified"
    r"|default|none|null|missing|tb[acd]|not (available|known|set|specified)",
    re.I,
)


def filled(pair: Comparison) -> Iterator[Cause]:
    """Look at the commonest values of each column."""
    n_rows = len(pair.batch)
    for j in pair.columns("number", "counter", "date", "category", "id"):
        for value, share in commonest(pair.batch, j, 3):
            if share < _LEAST_SHARE:
                break
            had_it = holds(value, pair.reference, j)
            if not could_be_high(share, n_rows, had_it.mean()):
                continue
            usual = pair.usual(had_it)
            if usual.is_passed_by(share, n_rows) and _is_default(pair, j, value, share):
                yield label_cause(pair, "filled", j, value, share, usual)
                break


def label_cause(
    pair: Comparison, kind: str, j: int, value: Any, share: float, usual: Usual
) -> Cause:
    """Return a cause about the share of one value, which explains the rows with it."""
    label = pair.batch.decode(j, value)
    details = {"label": label, "measure": f"share of {label}"}
    cause = pair.share_cause(kind, j, share, usual, details)
    finding = cause.finding._replace(style=pair.batch.columns[j].style)
    return cause._replace(finding=finding, marks=partial(holds, value))


def _is_default(pair: Comparison, j: int, value: Any, share: float) -> bool:
    """Whether a value that has become common is a default, and not a busy shop, say.

    It is if it looks like one, or if no value at all was ever that common in a part.
    """
    kind = pair.reference.columns[j].kind
    if _DEFAULT.fullmatch(str(value)):
        return True
    is_known = holds(value, pair.reference, j).any()
    if kind == "date" or (kind == "category" and share < (0.99 if is_known else 0.5)):
        return False
    usual = _favourites(pair, j)
    # Where each part has a favourite of its own, such as a session, so has the batch.
    overall = labels_of(pair.reference, j).counts().max(initial=0) / len(pair.reference)
    return usual.mean() < overall + 0.2 and usual.is_passed_by(share, len(pair.batch))


def _favourites(pair: Comparison, j: int) -> Usual:
    """Return the share of each part's own commonest value."""
    codes, distinct = labels_of(pair.reference, j)
    size = max(1, len(distinct))
    cells, counts = np.unique(
        (pair.parts * size + codes)[codes >= 0], return_counts=True
    )
    sizes = np.bincount(pair.parts)
    highest = np.zeros(len(sizes))
    np.maximum.at(highest, cells // size, counts)
    return Usual(highest[sizes > 0] / sizes[sizes > 0], sizes[sizes > 0])
