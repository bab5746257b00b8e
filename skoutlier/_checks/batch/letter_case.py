"""Text that has come in another letter case."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from skoutlier._checks.batch.cause import Cause
from skoutlier._checks.batch.comparison import Comparison
from skoutlier._checks.batch.usual import could_be_high
from skoutlier._checks.batch.values import holds_numbers
from skoutlier._core.types import Array
from skoutlier._tables.table import Labels

_CASES = {"capitals": str.isupper, "lower case": str.islower, "title case": str.istitle}
_MANY_LABELS = 8


def letter_case(pair: Comparison) -> Iterator[Cause]:
    """Find the case that many new values have, and the reference's do not.

    A few new labels may be spelt in any way, unless the reference has them in another.
    """
    for j in pair.columns("category", "id"):
        if holds_numbers(pair.reference, j):
            continue
        old, new = pair.reference.labels(j), pair.batch.labels(j)
        is_new = ~pd.Index(new.distinct, object).isin(old.distinct)
        if not could_be_high(new.spread(is_new, False).mean(), len(pair.batch)):
            continue
        cause = None
        if pair.reference.columns[j].kind == "category":
            folded = set(map(str.casefold, old.distinct))
            is_known = np.array([label.casefold() in folded for label in new.distinct])
            cause = _find_case(pair, j, is_new & is_known, False)
        if not cause and is_new.sum() >= _MANY_LABELS:
            cause = _find_case(pair, j, is_new, True)
        if cause:
            yield cause


def _find_case(pair: Comparison, j: int, where: Array, with_old: bool) -> Cause | None:
    """Compare the commonest case of some labels with the reference's, or with none."""
    old, new = pair.reference.labels(j), pair.batch.labels(j)
    marks = {name: _has_case(name, new, where) for name in _CASES}
    case = max(marks, key=lambda name: marks[name].sum())
    share = marks[case].mean()
    if not could_be_high(share, len(pair.batch)):
        return None
    usual = pair.usual(_has_case(case, old, np.full(len(old.distinct), with_old)))
    if not usual.is_passed_by(share, len(pair.batch)):
        return None
    label = new.distinct[new.codes[marks[case].argmax()]]
    details = {"case": case, "label": label, "measure": f"share in {case}"}
    return pair.share_cause("letter_case", j, share, usual, details)


def _has_case(name: str, labels: Labels, where: Array) -> Array:
    marks = where.copy()
    marks[where] = list(map(_CASES[name], labels.distinct[where]))
    return labels.spread(marks, False)
